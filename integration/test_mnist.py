"""The examples, on real TensorFlow and real digits."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parent.parent / "examples" / "mnist"


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits") / "mnist"
    subprocess.run([sys.executable, EXAMPLES / "prepare.py", folder], check=True, timeout=120)
    return folder


@pytest.fixture(scope="module")
def digits_in_hdfs(sandbox, digits):
    sandbox.run("hdfs", "dfs", "-put", "-f", digits, ".")
    # Only the submitter may read them, so a container that acts as anyone else fails.
    sandbox.run("hdfs", "dfs", "-chmod", "-R", "go-rwx", "mnist")


def train(submitter, script, parameters, *flags, **instances):
    job = submitter.start(
        "--src_dir",
        EXAMPLES,
        "--executes",
        script,
        "--task_params",
        parameters,
        *flags,
        **instances,
    )
    output = job.finish()
    accuracy = re.search(r"held-out accuracy: ([\d.]+)% of 1000 digits", output)
    assert accuracy, output
    assert float(accuracy[1]) >= 90
    return output


def assert_workers_shared_every_row(output):
    fed = re.findall(r"fed (\d+) rows in (\d+) batches, 0 copied", output)
    assert sum(int(rows) for rows, _ in fed) == 8 * 4000
    assert [batches for _, batches in fed] == [fed[0][1]] * 2


@pytest.mark.usefixtures("digits_in_hdfs")
def test_allreduce_on_csv_through_the_jar(jar):
    output = train(jar, "allreduce.py", "--format csv", "--conf", "tony.worker.gpus=1", worker=2)
    assert_workers_shared_every_row(output)
    for worker in ("worker:0", "worker:1"):
        assert re.search(rf"{worker} got container_\S+ on \S+ \(2048 MB, 1 vcore, 1 GPU\)", output)
        has_gpu = any(Path("/dev").glob("nvidia[0-9]*"))
        assert (f"warning: {worker}: it asked for 1 GPU, but" in output) != has_gpu


@pytest.mark.usefixtures("digits_in_hdfs")
def test_allreduce_on_tfrecord(yarn):
    assert_workers_shared_every_row(train(yarn, "allreduce.py", "--format tfrecord", worker=2))


@pytest.mark.usefixtures("digits_in_hdfs")
def test_parameter_server_is_stopped_when_training_ends(yarn):
    output = train(yarn, "parameter_server.py", "--epochs 4", chief=1, ps=1, worker=2)
    assert "ps:0 stopped" in output
    for task in ("chief:0", "worker:0", "worker:1"):
        assert f"{task} succeeded" in output


def test_allreduce_without_hadoop(local, digits):
    assert_workers_shared_every_row(train(local, "allreduce.py", f"--data {digits}", worker=2))
