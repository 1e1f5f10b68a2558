"""Programs that are for another processor than the node's, as the kernel and YARN report them."""

import os

import pytest

# No emulator is registered for this machine type, which is unassigned.
FOREIGN = b"\x7fELF\2\1\1" + bytes(9) + b"\2\0\xfe\xfe" + bytes(200)

MAKE_THE_NODES_COPY_FOREIGN = f"""
    import os
    if os.environ["JOB_NAME"] == "first":
        cached = os.readlink(f"/proc/{{os.getppid()}}/exe")  # The task's own is a copy.
        os.remove(cached)
        with open(cached, "wb") as file:
            file.write({FOREIGN!r})
        os.chmod(cached, 0o555)
"""


@pytest.mark.alone
def test_a_node_that_cannot_run_treadle_is_explained(yarn):
    # With its own staging folder, the job has its own copy of Treadle on each node. Two tasks of
    # two GPUs each reach both nodes.
    staging = f"--conf=treadle.staging.dir=hdfs:///user/trainer/foreign-{os.urandom(8).hex()}"
    stages = ["--conf=tony.first.gpus=2", "--conf=tony.application.prepare-stage=first"]
    job = yarn.start_script(MAKE_THE_NODES_COPY_FOREIGN, staging, *stages, first=2, worker=1)
    job.finish(255)
    assert "worker:0 on " in job.summary
    assert "The node's architecture is not " in job.summary

    job = yarn.start("--executes=true", staging, worker=1)
    job.finish(255)
    assert "the application master's node cannot execute Treadle's binary" in job.summary
    assert "Submit from a machine like the nodes" in job.summary


def test_a_foreign_interpreter_is_explained(local, tmp_path):
    python = tmp_path / "python3"
    python.write_bytes(FOREIGN)
    python.chmod(0o755)
    job = local.start_script("", f"--python_binary_path={python}", worker=1)
    job.finish(255)
    assert "That program is not for the node's architecture, linux/" in job.summary
