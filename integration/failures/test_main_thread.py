"""A task whose main thread has failed fails its job, whatever keeps its process alive."""

import pytest

# The subprocess's failure is handled, and so must not count.
RAISES_BESIDE_A_THREAD = """
    import atexit, subprocess, sys, threading, time, treadle
    assert subprocess.run([sys.executable, "-c", "raise KeyError"]).returncode == 1
    if treadle.task().index == int(sys.argv[1]):
        atexit.register(print, "cleaned up")
        threading.Thread(target=time.sleep, args=[1000], name="loader").start()
        raise ValueError("no such label")
"""


@pytest.mark.parametrize("index", [0, 1], ids=["chief", "worker"])
def test_an_exception_fails_the_job_before_the_task_is_stopped_as_idle(local, index):
    flags = [f"--task_params={index}", "--conf=treadle.stall.timeout=1s"]
    job = local.start_script(RAISES_BESIDE_A_THREAD, *flags, worker=2)
    job.finish(255)
    assert f"worker:{index} on 127.0.0.1 failed: exit code 1" in job.summary
    assert "ValueError: no such label" in job.summary
    assert "its other threads: loader" in job.summary
    assert "cleaned up" in job.said(f"worker:{index}")


def test_a_worker_that_hangs_with_rows_unread_fails_the_job(local):
    (local.folder / "rows.csv").write_text("x\n" + "1\n" * 1000)
    code = """
        import time, treadle
        if treadle.task().index == 1:
            for batch in treadle.Feed("rows.csv", batch_size=10):
                time.sleep(1000)
    """
    job = local.start_script(code, "--conf=treadle.stall.timeout=1s", worker=2)
    job.finish(255)
    assert "worker:1 on 127.0.0.1 failed: it was idle, with rows of its feed unread" in job.summary
