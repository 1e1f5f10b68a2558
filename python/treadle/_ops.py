"""Loads the TensorFlow ops of native/ops.c, and lets Ctrl-C interrupt them."""

from __future__ import annotations

import _thread
import ctypes
import functools
import importlib
import signal
import threading
from types import FrameType
from typing import Any

from treadle import _bundle, _client


def load() -> Any:
    """Returns the ops, and lets Ctrl-C end their waits."""
    ops = _register()
    _watch_for_interrupts()
    return ops


@functools.cache
def _register() -> Any:
    _client.library()  # it tells the ops where a job's feed service is
    return importlib.import_module("tensorflow").load_op_library(_bundle.library("ops"))


@functools.cache
def _library() -> ctypes.PyDLL:
    # PyDLL keeps the GIL, which a signal handler should not have to wait for.
    library = ctypes.PyDLL(_bundle.library("ops"))
    library.treadle_note_interrupts.restype = library.treadle_clear_interrupt.restype = None
    return library


def _watch_for_interrupts() -> None:
    """Wraps Python's SIGINT handler, but not a script's own, which may want the feed to go on."""
    raises = signal.getsignal(signal.SIGINT) in (signal.default_int_handler, _raise_interrupt)
    if raises and threading.current_thread() is threading.main_thread():
        library = _library()
        signal.signal(signal.SIGINT, _raise_interrupt)
        library.treadle_note_interrupts()


def _raise_interrupt(number: int, frame: FrameType | None) -> object:
    _library().treadle_clear_interrupt()
    # The first Python code to run after a cancelled op is the constructor of the op's error.
    # TensorFlow's bindings would turn a KeyboardInterrupt from there into a RuntimeError.
    if frame is not None and _constructs_an_error(frame):
        return _InterruptAgain()
    raise KeyboardInterrupt


def _constructs_an_error(frame: FrameType) -> bool:
    return frame.f_code.co_name == "__init__" and isinstance(frame.f_locals.get("self"), Exception)


class _InterruptAgain:
    """Repeats the signal when it is freed, which is after the handler has returned it.

    A signal that was repeated sooner would be handled inside the handler itself.
    """

    __del__ = staticmethod(_thread.interrupt_main)
