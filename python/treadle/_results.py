"""Passes results to the feed service, which cuts them into parts; see feed/internal/wire."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import json
import os
import socket
import sys
import threading
import weakref
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from treadle import _client, _frames
from treadle._dtypes import DTYPE_NAMES
from treadle._errors import ArgumentError, Error
from treadle._task import in_job

# The service answers Abandon at once, unless its storage hangs.
_ABANDON_SECONDS = 10


def check_dtypes(dtypes: Mapping[str, str] | None, format: str) -> dict[str, str]:
    """Checks the argument of `Feed.results`."""
    if dtypes is None:
        return {}
    if format != "parquet":
        raise ArgumentError(f'dtypes is for format="parquet", since {format} has no schema')
    if not isinstance(dtypes, Mapping):
        raise ArgumentError('dtypes takes a dict, such as {"image": "binary"}')
    choices = [*DTYPE_NAMES.values(), "binary"]
    for name, dtype in dtypes.items():
        if not isinstance(dtype, str) or dtype not in choices:
            raise ArgumentError(f"dtypes[{name!r}] must be one of {choices}, not {dtype!r}")
    return dict(dtypes)


class Results:
    """An open folder of results, as `Feed.results` returns it.

    A task writes one result here for each row that it takes from the feed. Use it in a `with`
    statement, which closes it. If the block raises, the results stay incomplete and can be resumed.
    """

    def __init__(self, spec: bytes, format: str, dtypes: Mapping[str, str]) -> None:
        self._format = format
        self._dtypes = dtypes
        self._path: str = json.loads(spec)["output"]["path"]
        self._lock = threading.Lock()
        self._kinds: dict[str, str | None] = {}
        self._described = b""
        self._final_error: Error | None = None
        self._has_failed = False
        self._socket, key = _client.connect()
        self._exchange(_frames.request(_frames.Kind.RESULTS, spec, key))
        _unclosed[self._path] = weakref.ref(self)

    def write(self, columns: Mapping[str, Any]) -> None:
        """Writes the results of the next rows, which may be any number of rows.

        Raises `Error` if that makes more results than the rows that this task has taken.

        Args:
            columns: A dict from names to arrays, tensors or lists, each with one entry for each
                row. An entry is a number, a boolean, a string or an array of those. Every write
                must have the same names.
        """
        from treadle import _columns

        given = _columns.gather(columns)
        with self._lock:
            if self._final_error is not None:
                raise self._final_error
            if next(iter(given.values())).rows == 0:
                return
            self._check_same_columns(given)
            described = json.dumps(
                [given[name].describe(name, self._dtypes.get(name)) for name in self._kinds]
            ).encode()
            frames = _frames.frame(
                _frames.Kind.ROWS, _columns.lay_out([given[name] for name in self._kinds])
            )
            if described != self._described:
                frames = _frames.frame(_frames.Kind.COLUMNS, [described]) + frames
                self._described = described
            self._exchange(frames)

    def close(self) -> None:
        """Finishes this task's results. The last task to close adds `_SUCCESS` to the folder.

        Raises `Error` if some row has no result.
        """
        with self._lock:
            if self._has_failed:
                assert self._final_error is not None
                raise self._final_error
            if self._final_error is None:
                self._exchange(_frames.frame(_frames.Kind.CLOSE))
                self._end(Error("the results have been closed"))

    @property
    def closed(self) -> bool:
        """Whether the results have been closed, or have failed."""
        return self._final_error is not None

    def __enter__(self) -> Results:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if kind is None:
            self.close()
        else:
            self._abandon()

    def _abandon(self) -> None:
        with self._lock, contextlib.suppress(Error):
            if self._final_error is None:
                self._socket.settimeout(_ABANDON_SECONDS)
                self._exchange(_frames.frame(_frames.Kind.ABANDON))

    def _check_same_columns(self, given: Mapping[str, Any]) -> None:
        if not self._kinds:
            if unknown := [name for name in self._dtypes if name not in given]:
                raise ArgumentError(f"dtypes names {unknown}, but the columns are {list(given)}")
            self._kinds = dict.fromkeys(given)
        if given.keys() != self._kinds.keys():
            raise ArgumentError(
                f"every write needs the same columns, but the first had {list(self._kinds)} "
                f"and this one has {list(given)}"
            )
        for name, column in given.items():
            if self._format == "tfrecord" and column.values.size > 0:
                kind = {"string": "strings", "float": "floats"}.get(
                    column.dtype.rstrip("2346"), "integers"
                )
                if self._kinds[name] not in (None, kind):
                    raise ArgumentError(
                        f"column {name!r} had {self._kinds[name]} and now has {kind}, which no one "
                        "specification could parse; give it a dtype"
                    )
                self._kinds[name] = kind

    def _exchange(self, buffers: _frames.Buffers) -> None:
        """Sends frames and waits for the service's answer. Any failure ends the results."""
        try:
            _frames.exchange(self._socket, buffers)
        except OSError as error:
            raise self._fail(Error(f"the feed service went away: {error}")) from None
        except Error as error:
            raise self._fail(error) from None
        except BaseException:
            self._fail(Error("a write of results was interrupted, so no more can follow"))
            raise

    def _fail(self, error: Error) -> Error:
        self._has_failed = True
        self._end(error)
        return error

    def _end(self, error: Error) -> None:
        self._final_error = error
        if _unclosed.get(self._path) == weakref.ref(self):
            del _unclosed[self._path]
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # a forked child may hold it too
        self._socket.close()


# These are the results that this process has opened and not ended, by their paths.
_unclosed: dict[str, weakref.ref[Results]] = {}
os.register_at_fork(after_in_child=_unclosed.clear)


@atexit.register
def _fail_if_unclosed() -> None:
    """Fails a script that leaves results unclosed outside a job. In a job, the master does so."""
    if in_job() or not _unclosed:
        return
    for path, reference in list(_unclosed.items()):
        results = reference()
        if results is not None and not results._lock.locked():
            results._abandon()  # the service then says how many parts are missing
        print(
            f"treadle: the results in {path} were never closed, so they are incomplete and have "
            'no _SUCCESS; use `with feed.results(path, mode="resume") as out:` to finish them',
            file=sys.stderr,
        )
    # Python ignores what an exit handler raises, and os._exit would lose what other files have
    # buffered. The C library's handlers run once Python has finished.
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(1), None)
