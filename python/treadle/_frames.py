"""The requests that keep their connection to the feed service; see feed/internal/wire."""

from __future__ import annotations

import contextlib
import enum
import io
import socket
import struct
from collections.abc import Sequence

from treadle._errors import DataError, Error

_HEADER = struct.Struct("<IIQ")
_PROTOCOL_VERSION = 2

Buffers = Sequence["bytes | memoryview"]


class Kind(enum.IntEnum):
    HELLO = 1
    END = 8
    DATA_ERROR = 10
    RESULTS = 14
    COLUMNS = 15
    ROWS = 16
    CLOSE = 17
    ABANDON = 18
    PEEK = 20
    STATISTICS = 21
    VOCABULARY = 22
    TOKENS = 23


def frame(kind: Kind, payload: Buffers = (), number: int = 0) -> list[bytes | memoryview]:
    return [_HEADER.pack(kind, number, sum(map(len, payload))), *payload]


def request(kind: Kind, spec: bytes, key: bytes) -> Buffers:
    """Returns the frames that a connection begins with."""
    return frame(Kind.HELLO, [key], _PROTOCOL_VERSION) + frame(kind, [spec])


def exchange(connection: socket.socket, buffers: Buffers) -> bytes:
    """Sends frames, and returns the answer. Raises the service's error, or else OSError."""
    # If the service has failed and hung up, its error message can still be read below.
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        for buffer in buffers:
            if len(buffer):
                connection.sendall(buffer, socket.MSG_NOSIGNAL)
    kind, answer = _receive_frame(connection)
    if kind == Kind.ROWS:  # A long answer comes in pieces, before the frame that ends it.
        pieces = io.BytesIO()
        while kind == Kind.ROWS:
            pieces.write(answer)
            kind, answer = _receive_frame(connection)
        if kind == Kind.END:
            return pieces.getvalue()
    if kind != Kind.END:
        raise (DataError if kind == Kind.DATA_ERROR else Error)(answer.decode(errors="replace"))
    return answer


def _receive_frame(connection: socket.socket) -> tuple[int, bytes]:
    kind, _, size = _HEADER.unpack(_receive(connection, _HEADER.size))
    return kind, _receive(connection, size)


def _receive(connection: socket.socket, size: int) -> bytes:
    received = bytearray()
    while len(received) < size:
        if not (more := connection.recv(min(size - len(received), 1 << 20))):
            raise ConnectionResetError("it closed the connection")
        received += more
    return bytes(received)
