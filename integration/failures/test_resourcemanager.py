"""A job outlives its ResourceManager."""

import re

import pytest

WHOLE_NODE = "--conf=tony.worker.gpus=2"


@pytest.mark.every_hadoop
@pytest.mark.alone
def test_jobs_run_wait_and_end_through_a_restart(yarn, sandbox, row_log):
    gate = yarn.folder / "gate"
    until_gate = f"--executes=echo waits; until [ -e {gate} ]; do sleep 0.05; done"
    ending = yarn.start(until_gate, worker=1)
    reading = row_log.start(WHOLE_NODE)
    ending.await_line(r"\] waits")
    asking = yarn.start("--executes=echo $CONTAINER_ID", WHOLE_NODE, worker=1)
    sandbox.await_open_ask(asking.id)

    sandbox.control("stop", "resourcemanager")
    try:
        gate.touch()
        row_log.resume(linger=True)
        ending.await_line(r"worker:0 succeeded")
        for worker in range(2):
            reading.await_line(rf"\[worker:{worker}\] linger")
    finally:
        sandbox.control("restart", "resourcemanager")

    ending.finish()
    row_log.resume()
    reading.finish()
    assert row_log.ids() == row_log.ids(attempt=0) == row_log.EVERY_ROW
    # Its ask was repeated, and the new ResourceManager's ids have an epoch.
    assert re.search(r"\] container_e\d+_\d+_\d+_01_", asking.finish())
    for job in (ending, reading, asking):
        report = sandbox.application(job.id)
        assert (report["finalStatus"], report["attempts"]) == ("SUCCEEDED", 1)
