"""Lets the runner ask a task's Python processes for their stacks.

Inside a job this is `sitecustomize`, so it runs in any interpreter, whatever the script imports.
"""

import os
import sys


def _dump_stacks_on_request():
    # type: () -> None
    import faulthandler
    import signal

    file = os.open(os.environ["TREADLE_STACKS_FILE"], os.O_WRONLY | os.O_APPEND)
    # SIGURG is ignored by default, so it cannot hurt a process that has dropped the handler.
    faulthandler.register(signal.SIGURG, file=file, all_threads=True)


def _run_the_one_that_this_hides():
    # type: () -> None
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    here = os.path.dirname(os.path.realpath(__file__))
    spec = PathFinder.find_spec(__name__, [p for p in sys.path if os.path.realpath(p) != here])
    if spec is not None and spec.loader is not None:
        hidden = sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(hidden)


# Python 2 must get through this file in silence, hence the type comments too.
if __name__ == "sitecustomize" and sys.version_info[0] >= 3:
    try:  # noqa: SIM105 (importing contextlib would slow every start)
        _dump_stacks_on_request()
    except (KeyError, OSError):
        pass
    _run_the_one_that_this_hides()
