"""Reaches the feed service through the C client that native/client.h describes."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import enum
import functools
import json
import os
import secrets
import select
import socket
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator
from typing import Any

from treadle import _bundle
from treadle._errors import DataError, Error

_ADDRESS_VARIABLE = "TREADLE_FEED_ADDRESS"
_KEY_VARIABLE = "TREADLE_FEED_KEY"
# Each wait in C is short, because Python runs its signal handlers only between calls.
_WAIT_MILLISECONDS = 100
_SERVICE_TIMEOUT_SECONDS = 30


class Request(enum.IntEnum):
    ITERATE = 2
    COUNT = 3
    STATS = 4
    INFER = 11
    POSITION = 19


class _Outcome(enum.IntEnum):
    BATCH = 0
    END = 1
    FAILED = 2
    BAD_DATA = 3


@functools.cache
def library() -> ctypes.CDLL:
    client = ctypes.CDLL(_bundle.library("client"))
    pointer, text = ctypes.c_void_p, ctypes.c_char_p
    prototypes: dict[str, tuple[Any, list[Any]]] = {
        "treadle_use_service": (None, [text, text]),
        "treadle_open": (pointer, [ctypes.c_int, text, ctypes.c_size_t]),
        "treadle_wait": (ctypes.c_bool, [pointer, ctypes.c_int]),
        "treadle_next": (ctypes.c_int, [pointer, ctypes.POINTER(pointer)]),
        "treadle_message": (text, [pointer]),
        "treadle_close": (None, [pointer]),
        "treadle_batch_slot": (pointer, [pointer]),
        "treadle_batch_release": (None, [pointer]),
    }
    for name, (result, arguments) in prototypes.items():
        function = getattr(client, name)
        function.restype, function.argtypes = result, arguments
    if _ADDRESS_VARIABLE in os.environ:
        client.treadle_use_service(
            os.environ[_ADDRESS_VARIABLE].encode(), os.environ.get(_KEY_VARIABLE, "").encode()
        )
    return client


class _ChildService:
    """The feed service of a script that runs outside a job. It ends when its input closes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._runs_until_exit = False
        self.address = self.key = b""
        atexit.register(self._stop)
        os.register_at_fork(after_in_child=self._disown)

    def ensure_running(self, until_exit: bool) -> None:
        """With `until_exit`, the service outlives atexit's functions and ends with the process."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                until_exit = until_exit or self._runs_until_exit
                self._runs_until_exit = False
                self._stop()
                self._start()
            if until_exit and not self._runs_until_exit:
                # Files are closed after atexit's functions have run. This copy of the service's
                # input is left for the kernel to close, here and in forked children.
                assert self._process
                assert self._process.stdin
                os.dup(self._process.stdin.fileno())
                self._runs_until_exit = True

    def _start(self) -> None:
        # In its own session the service gets no Ctrl-C, which the script may catch and survive.
        process = self._process = subprocess.Popen(
            [_bundle.binary(), "feed-service"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        key = secrets.token_hex(16).encode()
        address = b""
        with process.stdout, contextlib.suppress(BrokenPipeError):
            process.stdin.write(key + b"\n")
            poller = select.poll()
            poller.register(process.stdout, select.POLLIN)
            if poller.poll(_SERVICE_TIMEOUT_SECONDS * 1000):
                address = process.stdout.readline().strip()
        if not address:
            self._stop()
            raise Error("the feed service did not start; its reason is on standard error")
        self.address, self.key = address, key
        library().treadle_use_service(address, key)

    def _stop(self) -> None:
        if self._runs_until_exit:
            self._disown()
        process, self._process = self._process, None
        if process is not None:
            with process:
                process.kill()  # it holds nothing that needs saving

    def _disown(self) -> None:
        process, self._process = self._process, None
        self._lock = threading.Lock()
        if process is not None and process.stdin:
            process.stdin.close()
            process.returncode = 0  # it is not this process's to wait for


_child_service = _ChildService()


def ensure_service(*, until_exit: bool = False) -> None:
    if _ADDRESS_VARIABLE not in os.environ:
        _child_service.ensure_running(until_exit)


def address() -> bytes:
    """Returns that of this process's feed service, which it starts if need be."""
    ensure_service()
    return os.environ.get(_ADDRESS_VARIABLE, "").encode() or _child_service.address


def service() -> tuple[str, str]:
    """Returns what `use_service` needs for another process to use this one's feed service."""
    return address().decode(), os.environ.get(_KEY_VARIABLE) or _child_service.key.decode()


def use_service(address: str, key: str) -> None:
    """Makes this process use the feed service of another, from now on."""
    os.environ.update({_ADDRESS_VARIABLE: address, _KEY_VARIABLE: key})
    library().treadle_use_service(address.encode(), key.encode())


def connect() -> tuple[socket.socket, bytes]:
    """Returns a socket for a request that has no batches, and the key to send on it."""
    name, key = (each.encode() for each in service())
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(None)  # whatever the script's default
    try:
        connection.connect(b"\0" + name[1:])
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3I"))
        if struct.unpack("3I", peer)[1] != os.geteuid():
            raise PermissionError("it belongs to another user")
    except OSError as error:
        connection.close()
        raise Error(f"cannot reach the feed service: {error}") from None
    return connection, key


class Loan:
    """A borrowed batch. Its arrays all reference this object, and freeing it returns the slot."""

    def __init__(self, batch: int | None) -> None:
        self._release = functools.partial(library().treadle_batch_release, batch)
        address = self.address = library().treadle_batch_slot(batch)
        size = ctypes.c_uint64.from_address(address).value
        read_only = True
        self.__array_interface__ = {
            "version": 3,
            "data": (address, read_only),
            "shape": (size,),
            "typestr": "|u1",
        }

    def allow_writes(self) -> None:
        """Makes the arrays that are made from now on writable. The service refills a whole slot."""
        self.__array_interface__["data"] = (self.address, False)

    def __del__(self) -> None:
        self._release()


class _Reader:
    """Sends one request to the feed service, and reads its batches or its answer.

    This is not a generator, because a generator looks finished after an error or Ctrl-C.
    """

    def __init__(
        self, request: Request, spec: bytes, check: Callable[[], None] | None = None
    ) -> None:
        self._request, self._spec, self._check = request, spec, check
        self._handle: int | None = None
        self._failure: tuple[type[Error], str] | None = None
        self._lock = threading.Lock()
        self.answer: bytes | None = None

    def take(self) -> Loan | None:
        """Returns the next batch, or None once the request has ended and `answer` is set."""
        with self._lock:
            loan = self._receive() if self.answer is None and self._failure is None else None
            if self._failure is not None:
                kind, message = self._failure
                raise kind(message)
            return loan

    def _receive(self) -> Loan | None:
        client = library()
        if self._handle is None:
            if self._check is not None:
                self._check()
            ensure_service()
            self._close = client.treadle_close
            self._handle = client.treadle_open(self._request, self._spec, len(self._spec))
            if not self._handle:
                raise MemoryError
        while not client.treadle_wait(self._handle, _WAIT_MILLISECONDS):
            pass
        batch = ctypes.c_void_p()
        outcome = client.treadle_next(self._handle, ctypes.byref(batch))
        if outcome == _Outcome.BATCH:
            return Loan(batch.value)
        message = client.treadle_message(self._handle)
        if outcome == _Outcome.END:
            self.answer = message
        else:
            kind = DataError if outcome == _Outcome.BAD_DATA else Error
            self._failure = kind, message.decode(errors="replace")
        self.close()
        return None

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle:
            self._close(handle)

    __del__ = close


def borrow_batches(spec: bytes, check: Callable[[], None] | None = None) -> Iterator[Loan]:
    """Iterates a feed. `check` is called when the first batch is asked for, and may raise."""
    return iter(_Reader(Request.ITERATE, spec, check).take, None)


def ask(request: Request, spec: bytes) -> Any:
    """Sends a request that has no batches, and returns its decoded JSON answer."""
    reader = _Reader(request, spec)
    try:
        reader.take()
    finally:
        reader.close()  # a traceback would keep it open
    assert reader.answer is not None
    return json.loads(reader.answer)
