"""The examples, on real TensorFlow and real digits."""

import gzip
import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import treadle
from repository import REPOSITORY

EXAMPLES = REPOSITORY / "examples" / "mnist"


@pytest.fixture(scope="module")
def digits(make_once):
    def prepare(folder):
        command = [sys.executable, EXAMPLES / "prepare.py", folder / "mnist"]
        subprocess.run(command, check=True, timeout=120)

    return make_once("digits", prepare) / "mnist"


@pytest.fixture(scope="module")
def digits_in_hdfs(sandbox, digits, make_once):
    def upload(_):
        sandbox.hdfs.put(digits, "mnist")
        # Only the submitter may read them, so a container that acts as anyone else fails.
        sandbox.hdfs.chmod("mnist", "700")
        for path, status in sandbox.hdfs.walk("mnist").items():
            sandbox.hdfs.chmod(path, "600" if status["type"] == "FILE" else "700")

    make_once(f"digits-in-{sandbox.folder.name}", upload)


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
@pytest.mark.every_hadoop
def test_allreduce_on_csv_through_the_jar(jar):
    output = train(jar, "allreduce.py", "--format csv", "--conf", "tony.worker.gpus=1", worker=2)
    assert_workers_shared_every_row(output)
    for worker in ("worker:0", "worker:1"):
        assert re.search(rf"{worker} got container_\S+ on \S+ \(2048 MB, 1 vcore, 1 GPU\)", output)
        has_gpu = any(Path("/dev").glob("nvidia[0-9]*"))
        assert (f"warning: {worker}: it asked for 1 GPU, but" in output) != has_gpu


@pytest.mark.slow
@pytest.mark.usefixtures("digits_in_hdfs")
def test_allreduce_on_tfrecord(yarn):
    assert_workers_shared_every_row(train(yarn, "allreduce.py", "--format tfrecord", worker=2))


@pytest.mark.usefixtures("digits_in_hdfs")
@pytest.mark.parametrize(
    ("parameters", "workers"),
    [
        ("--input feed", 2),
        pytest.param("--input tensorflow --format tfrecord", 1, marks=pytest.mark.slow),
    ],
)
@pytest.mark.alone
def test_a_parameter_server_costs_no_container(yarn, sandbox, parameters, workers):
    flags = ["--conf=treadle.ps.in-am=true", "--conf=treadle.network.interface=lo"]
    instances = {"chief": 1, "ps": 1, "worker": workers}
    output = train(yarn, "parameter_server.py", f"--epochs 4 {parameters}", *flags, **instances)
    assert "ps:0 stopped" in output
    assert len(re.findall(r"(chief|worker):\d succeeded", output)) == 1 + workers
    number = yarn.jobs[-1].id.removeprefix("application_")
    logs = Path(sandbox.env["TREADLE_SANDBOX_DIR"]).glob("logs/nodemanager*.log")
    started = rf"Start request for (container_\w*{number}\w+)"
    containers = {name for log in logs for name in re.findall(started, log.read_text())}
    assert len(containers) == 2 + workers


@pytest.mark.usefixtures("digits_in_hdfs")
def test_a_retried_job_resumes_from_its_checkpoint_in_hdfs(yarn):
    home = "hdfs:///user/trainer"
    folders = f"--data {home}/mnist/tfrecord --model {home}/resumed-{os.urandom(8).hex()}"
    # The first attempt cannot end before it is killed.
    command = f"{sys.executable} resumable.py {folders} --epochs $((SESSION_ID ? 8 : 10000))"
    flags = ["--src_dir", EXAMPLES, f"--conf=tony.worker.command=exec {command}"]
    job = yarn.start(*flags, "--conf=tony.am.retry-count=1", worker=2)
    job.await_line("saved epoch 2:")
    workers = [pid for pid, line in job.processes().items() if line.startswith(sys.executable)]
    os.kill(workers[0], signal.SIGKILL)
    output = job.finish()

    resumed = re.findall(r"resumed after epoch (\d+), at step (\d+)", output)
    epoch, step = map(int, resumed[0])
    assert resumed == [resumed[0]] * 2
    assert epoch >= 2
    assert step == 40 * epoch
    later = re.findall(r"saved epoch (\d+)", output[output.index("resumed after") :])
    assert list(map(int, later)) == list(range(epoch + 1, 9))
    assert float(re.search(r"accuracy: ([\d.]+)%", output)[1]) >= 90
    assert "YARN will delete" not in output


@pytest.mark.slow
def test_data_and_model_are_both_on_s3(yarn, bucket, digits):
    for part in digits.glob("tfrecord/*/part-*"):
        bucket.put(str(part.relative_to(digits)), part.read_bytes())
    folders = f"--data {bucket.url}/tfrecord --model {bucket.url}/model --epochs 5"
    train(yarn, "resumable.py", folders, *bucket.flags, worker=1)
    assert b'model_checkpoint_path: "ckpt-5"' in bucket.get("model/checkpoints/checkpoint")
    assert bucket.get("model/digits.keras").startswith(b"PK")


@pytest.mark.usefixtures("digits_in_hdfs")
def test_a_model_is_trained_on_a_stream_and_then_predicts(yarn, sandbox, digits, tmp_path):
    folder = f"stream-{os.urandom(8).hex()}"
    lines = [line for part in sorted((digits / "csv/train").iterdir()) for line in part.open()]
    for number, count in enumerate([7, 4000, 4000, 4000]):
        (tmp_path / f"{number}.csv").write_text("".join(random.Random(number).sample(lines, count)))

    def start(script, parameters):
        flags = ["--src_dir", EXAMPLES, "--executes", script, "--task_params", parameters]
        return yarn.start(*flags, worker=2)

    sandbox.hdfs.mkdir(f"{folder}/in")
    job = start("stream.py", f"--inbox {folder}/in --model {folder}/model")
    job.await_line("watching")
    sandbox.run("hdfs", "dfs", "-put", *sorted(tmp_path.glob("*.csv")), f"{folder}/in")
    job.await_line("rows so far")
    yarn.manage("stop", job.id).finish()
    stops = re.findall(r"stopped after (\d+) steps on (\d+) rows", job.finish())
    assert stops == [(stops[0][0], "12007")] * 2

    start(
        "predict.py", f"--input mnist/csv/test --model {folder}/model --output {folder}/out"
    ).finish()
    results = sandbox.hdfs.cat(f"{folder}/out", "part-*").splitlines()
    pairs = [line.split(",") for line in results if line != "label,prediction"]
    labels = [line[0] for part in sorted((digits / "csv/test").iterdir()) for line in part.open()]
    assert [label for label, _ in pairs] == labels
    assert sum(label == guess for label, guess in pairs) >= 850


@pytest.mark.slow
def test_allreduce_without_hadoop(local, digits):
    assert_workers_shared_every_row(train(local, "allreduce.py", f"--data {digits}", worker=2))


def test_label_sorted_digits_train_as_well_as_shuffled_ones(digits, tmp_path):
    lines = [line for part in sorted((digits / "csv/train").iterdir()) for line in part.open()]
    (tmp_path / "mixed").write_text("".join(lines))
    in_order = "".join(sorted(lines, key=lambda line: line[0])).encode()
    (tmp_path / "sorted").write_bytes(in_order)
    (tmp_path / "sorted.gz").write_bytes(gzip.compress(in_order, 1))
    features = {
        "label": treadle.Feature("int64", columns=0),
        "image": treadle.Feature("float32", [784], columns=range(1, 785)),
    }
    (held_out,) = treadle.Feed(digits / "csv/test", features, batch_size=1000)

    def accuracy(name, seed, shuffle=True):
        """Of softmax regression, which forgets the labels that it has not seen lately."""
        weights = np.zeros((784, 10))
        # A window holds a seventh of the rows.
        options = {"shuffle": shuffle, "seed": seed, "shuffle_buffer": 2 << 20, "epochs": 2}
        for batch in treadle.Feed(tmp_path / name, features, batch_size=50, **options):
            images = batch["image"] / 255
            errors = np.exp(images @ weights)
            errors /= errors.sum(axis=1, keepdims=True)
            errors[np.arange(len(images)), batch["label"]] -= 1
            weights -= 0.004 * images.T @ errors
        return np.mean((held_out["image"] @ weights).argmax(axis=1) == held_out["label"])

    mean = {
        name: np.mean([accuracy(name, seed) for seed in range(8)])
        for name in ("mixed", "sorted", "sorted.gz")
    }
    assert min(mean["sorted"], mean["sorted.gz"]) > mean["mixed"] - 0.01 > 0.84, mean
    assert accuracy("sorted", 0, shuffle=False) < 0.7
