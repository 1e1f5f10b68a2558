"""Tells the feed service that an iteration is a peek, however much it fetches; see feed/peek.go."""

from __future__ import annotations

import contextlib
import os
import socket

from treadle import _client, _frames
from treadle._errors import Error


class Declaration:
    """Declares a feed's next iteration a peek. That stands unless it is withdrawn."""

    def __init__(self, spec: bytes) -> None:
        self._connection: socket.socket | None = None
        self._process = os.getpid()
        with contextlib.suppress(Error, OSError):  # the iteration itself will report the cause
            self._connection, key = _client.connect()
            _frames.exchange(self._connection, _frames.request(_frames.Kind.PEEK, spec, key))

    def withdraw(self) -> None:
        try:
            if self._connection is not None:
                with contextlib.suppress(OSError):  # the iteration itself will miss the service
                    _frames.exchange(self._connection, _frames.frame(_frames.Kind.CLOSE))
        finally:
            self.close()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with connection, contextlib.suppress(OSError):
                if self._process == os.getpid():
                    connection.shutdown(socket.SHUT_RDWR)  # a forked child may hold it too

    __del__ = close
