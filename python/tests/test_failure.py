"""Inside a job, a Python whose main thread has failed exits, whatever would keep it alive."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treadle

PRELUDE = """
import atexit, concurrent.futures, multiprocessing, pickle, sys, threading, time
log = open("log", "w")
log.write("buffered")
atexit.register(lambda: (time.sleep(0.3), print("cleaned up")))
forever = threading.Thread(target=time.sleep, args=[1000])
late = threading.Timer(0.6, print, ["late"])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The bundle's folder, with shorter limits."""
    package, folder = Path(treadle.__file__).parent, tmp_path_factory.mktemp("site")
    shutil.copy(package / "_sitecustomize.py", folder / "sitecustomize.py")
    (folder / "treadle").mkdir()
    limits = "_THREAD_LIMIT = _ATEXIT_WAIT_LIMIT = 0.1\n"
    (folder / "treadle" / "_failure.py").write_text((package / "_failure.py").read_text() + limits)
    return folder


@pytest.fixture
def run(site, tmp_path):
    def run(code, *arguments):
        (tmp_path / "task.py").write_text(PRELUDE + code)
        return subprocess.run(
            [os.environ.get("TREADLE_TEST_PYTHON", sys.executable), *(arguments or ["task.py"])],
            env={"PYTHONPATH": str(site)},
            cwd=tmp_path,
            input="",
            capture_output=True,
            text=True,
            timeout=60,
        )

    return run


@pytest.mark.parametrize(
    ("code", "exit_code", "said"),
    [
        ("forever.start(); 1 / 0", 1, "ZeroDivisionError"),
        ("forever.start(); sys.ps1 = 'as IPython sets it'; 1 / 0", 1, "has failed"),
        ("forever.start(); sys.exit(3)", 3, "its other threads: Thread-1"),
        ("forever.start(); raise SystemExit('no data')", 1, "no data"),
        ("forever.start(); sys.excepthook = lambda *_: None; 1 / 0", 1, "has failed"),
        ("forever.start(); sys.excepthook = lambda *_: sys.exit(4); 1 / 0", 4, "has failed"),
        ("concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 1000); exit(5)", 5, "failed"),
        ("multiprocessing.Process(target=time.sleep, args=[1000]).start(); 1 / 0", 1, "child"),
        ("forever.daemon = True; forever.start(); atexit.register(forever.join); 1/0", 1, "atexit"),
    ],
)
def test_a_failure_ends_python_after_its_clean_up(run, code, exit_code, said):
    result = run(code)
    assert (result.returncode, result.stdout) == (exit_code, "cleaned up\n"), result.stderr
    assert said in result.stderr
    assert "_Abandoned" not in result.stderr


def test_a_failed_child_ends_and_its_parent_may_go_on(run):
    result = run(
        "import faulthandler; faulthandler.dump_traceback_later(1000)\n"
        "child = multiprocessing.get_context('fork').Process(target=lambda: forever.start() + 1)\n"
        "child.start(); child.join(); print(child.exitcode)"
    )
    assert (result.returncode, result.stdout[-13:]) == (0, "1\ncleaned up\n"), result.stderr


def test_a_failed_module_ends_too_and_its_files_are_closed(run, tmp_path):
    assert run("forever.start(); 1 / 0", "-m", "task").returncode == 1
    assert (tmp_path / "log").read_text() == "buffered"


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        ("sys.exit(0)", []),
        ("assert sys.exit.__qualname__ == 'exit'", []),
        ("pickle.loads(pickle.dumps(sys.exit))()", []),
        ("try: sys.exit(1)\nexcept SystemExit as error: assert error.code == 1", []),
        ("import code; code.InteractiveInterpreter().runsource('1 / 0')", []),
        ("1 / 0", ["-i"]),
    ],
)
def test_without_a_failure_threads_are_awaited(run, code, flags):
    result = run(f"late.start()\n{code}", *flags, "task.py")
    assert (result.returncode, result.stdout) == (0, "late\ncleaned up\n"), result.stderr
