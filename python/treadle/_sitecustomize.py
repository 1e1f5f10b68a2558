"""Ends a task's failed Pythons, lets the runner ask for their stacks, and adds remote files.

Inside a job this is `sitecustomize`, so it runs in any interpreter, whatever the script imports.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any, Callable  # noqa: F401


class ImportWatcher:
    """An import hook that calls `step` right after the named module has been imported."""

    def __init__(self, module, step):
        # type: (str, Callable[[], None]) -> None
        self._module = module
        self._step = step
        self._searching = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name != self._module or self._searching:
            return None
        from importlib.util import find_spec

        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.origin is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_with_step(module):
            # type: (Any) -> None
            execute(module)
            if module.__name__ == name:
                self._step()

        spec.loader.exec_module = execute_with_step  # type: ignore[method-assign]
        return spec


def _load(name):
    # type: (str) -> Any
    """Loads a file of the package without the rest, which needs NumPy and a newer Python."""
    from importlib.util import module_from_spec, spec_from_file_location

    file = os.path.join(os.path.dirname(__file__), "treadle", name + ".py")
    spec = spec_from_file_location("_treadle" + name, file)  # type: Any
    loaded = module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def _add_remote_files():
    # type: () -> None
    from importlib.util import find_spec

    try:
        # Importing tensorflow-io fails if one of its schemes is taken.
        if "tensorflow_io" in sys.modules or find_spec("tensorflow_io"):
            return
        _load("_filesystem").register()
    except Exception as error:
        sys.stderr.write(
            "treadle: warning: TensorFlow cannot open hdfs:// and s3:// paths here ("
            + str(error)
            + "); if it need not, set treadle.filesystem.enabled=false\n"
        )


def _confine_tensorboard():
    # type: () -> None
    _load("_tensorboard").confine()


def _dump_stacks_on_request():
    # type: () -> None
    import faulthandler
    import signal

    file = os.open(os.environ["TREADLE_STACKS_FILE"], os.O_WRONLY | os.O_APPEND)
    # SIGURG is ignored by default, so it cannot hurt a process that has dropped the handler.
    faulthandler.register(signal.SIGURG, file=file, all_threads=True)


class _Exit:
    """Replaces sys.exit, which before Python 3.12 may exit without making a SystemExit object."""

    __module__ = "sys"

    def __init__(self):
        # type: () -> None
        self.__name__ = self.__qualname__ = "exit"

    def __call__(self, status=None):
        # type: (Any) -> None
        if isinstance(status, SystemExit):
            raise status
        raise SystemExit() if status is None else SystemExit(status)

    def __reduce__(self):
        # type: () -> str
        return self.__name__


def _record_exit_codes(codes):
    # type: (list[Any]) -> None
    """Arranges for the code of a SystemExit that ends the main thread to be appended to `codes`.

    Python has no hook for that, and does not reveal the code before it waits for the other threads.
    But it reads the exception's `code` attribute, and it alone does so with no frame on the stack.
    """
    import gc

    (attributes,) = gc.get_referents(SystemExit.__dict__)
    member, current_frame = attributes["code"], sys._getframe

    def read(error):
        # type: (SystemExit) -> Any
        code = member.__get__(error)
        if current_frame().f_back is None:
            codes.append(code)
        return code

    attributes["code"] = property(read, member.__set__, member.__delete__)
    if sys.version_info < (3, 12):
        sys.exit = _Exit()  # type: ignore[assignment]


def _has_main_thread_failed(codes):
    # type: (list[Any]) -> bool
    if sys.flags.inspect:
        return False  # an interactive prompt carries on after an exception
    if codes:
        code = codes[-1]
        return code % 256 != 0 if isinstance(code, int) else code is not None
    # Python sets this whatever sys.excepthook is. So does pytest, for what it has caught.
    last = getattr(sys, "last_traceback", None)
    return (
        last is not None
        and last.tb_frame.f_back is None
        and last.tb_frame.f_code.co_name in ("<module>", "_run_module_as_main")
    )


def _exit_when_main_thread_fails():
    # type: () -> None
    import atexit
    import threading

    codes = []  # type: list[Any]
    deadlines = []  # type: list[Any]
    join_threads = threading._shutdown  # type: ignore[attr-defined]

    def shut_down():
        # type: () -> None
        caller = sys._getframe().f_back
        # A child of multiprocessing catches its own exception, and calls this itself.
        if caller is not None and caller.f_globals.get("__name__") == "multiprocessing.process":
            if caller.f_locals.get("exitcode"):
                _load("_failure").Deadline().join_threads(join_threads)
                return
        elif _has_main_thread_failed(codes):
            deadline = _load("_failure").Deadline()
            deadlines.append(deadline)
            deadline.limit_cleanup()
            deadline.join_threads(join_threads)
            return
        join_threads()

    # As the first to be registered, this runs last.
    @atexit.register
    def stop_interrupting():
        # type: () -> None
        for deadline in deadlines:
            deadline.stop_interrupting()

    _record_exit_codes(codes)
    # Python calls this first when it exits, before any of atexit's functions.
    threading._shutdown = shut_down  # type: ignore[attr-defined]


def _run_shadowed_sitecustomize():
    # type: () -> None
    """Runs the environment's own sitecustomize, which this file precedes on sys.path."""
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    here = os.path.dirname(os.path.realpath(__file__))
    spec = PathFinder.find_spec(__name__, [p for p in sys.path if os.path.realpath(p) != here])
    if spec is not None and spec.loader is not None:
        hidden = sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(hidden)


# Python 2 must be able to run this file without an error, which is also why types are in comments.
if __name__ == "sitecustomize" and sys.version_info[0] >= 3:
    try:  # noqa: SIM105 (importing contextlib would slow every start)
        _dump_stacks_on_request()
    except (KeyError, OSError):
        pass
    if sys.implementation.name == "cpython" and sys.version_info >= (3, 6):
        _exit_when_main_thread_fails()
    if os.environ.get("TREADLE_REMOTE_FILES") == "true":
        sys.meta_path.insert(0, ImportWatcher("tensorflow", _add_remote_files))
    if "TREADLE_TB_SOCKET" in os.environ:
        sys.meta_path.insert(0, ImportWatcher("tensorboard.program", _confine_tensorboard))
    _run_shadowed_sitecustomize()
