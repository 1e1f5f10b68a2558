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
            self._send_close()
        finally:
            self.close()

    def _send_close(self) -> None:
        if self._connection is not None:
            with contextlib.suppress(OSError):  # the iteration itself will miss the service
                _frames.exchange(self._connection, _frames.frame(_frames.Kind.CLOSE))

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with connection, contextlib.suppress(OSError):
                if self._process == os.getpid():
                    connection.shutdown(socket.SHUT_RDWR)  # a forked child may hold it too

    __del__ = close


class LoaderLoop(Declaration):
    """A loop over a DataLoader's workers, from a peek until it is closed; see feed/loader.go."""

    _is_peek = True

    def withdraw(self) -> None:
        if self._is_peek:
            self._is_peek = False
            self._send_close()

    def end(self) -> None:
        """Says that the script has been given every batch, and has asked for another."""
        self.withdraw()
        super().withdraw()
