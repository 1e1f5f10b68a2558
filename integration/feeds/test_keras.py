"""Keras's fit on several workers. The scripts in tasks/ hold the checks and their oracles."""

import json
import os
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from repository import REPOSITORY, TASKS

# Two workers of two replicas take 32 rows a step. The last step has 6, 0, 5 and 0 real rows.
ROWS = 107
TF_KERAS = "--shell_env=TF_USE_LEGACY_KERAS=1"
COMMON = ["sample_weights", "batch_normalization", "dataset", "static_size"]
RARER = ["class_weight", "outputs", "masks", "own_step", "optimizers", "ragged", "eager"]
OWN_LOSSES = ["own_reductions", "inner_gradients", "recomputation", "summed_loss", "tracked_loss"]
slow = pytest.mark.slow


def table():
    numbers = random.Random(1)
    lines = [
        f"{i},{numbers.random():.3f},{numbers.gauss(0, 1):.3f},{numbers.choice('abcd')},{i % 3 % 2}"
        for i in range(ROWS)
    ]
    return "\n".join(["id,a,b,city,y", *lines, ""])


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.csv").write_text(table())
    return f"file://{tmp_path}/rows.csv"


def run_checks(submitter, rows, out, workers, replicas, checks, *flags):
    job = submitter.start(
        f"--src_dir={TASKS}",
        "--executes=keras_fit.py",
        f"--task_params={rows} {out} {replicas} {' '.join(checks)}",
        *flags,
        worker=workers,
    )
    job.finish()
    assert [line.split()[1] for line in job.said("worker:0") if line.startswith("passed")] == checks
    return job


@pytest.mark.parametrize(
    ("workers", "replicas", "checks", "flags"),
    [
        (2, 2, ["defaults", "nested_losses", "ignored_class", "refusals", *OWN_LOSSES], []),
        pytest.param(2, 2, OWN_LOSSES, [TF_KERAS], marks=slow),
        pytest.param(2, 2, [*COMMON, "arrays"], [], marks=slow),
        pytest.param(2, 2, [*RARER, "mean_with_sample_weight", "fixed_divisor"], [], marks=slow),
        pytest.param(2, 2, ["defaults", "ignored_class", *COMMON], [TF_KERAS], marks=slow),
        pytest.param(2, 2, RARER, [TF_KERAS], marks=slow),
        pytest.param(2, 1, ["defaults", "callbacks"], [TF_KERAS], marks=slow),
        pytest.param(3, 1, ["defaults", "callbacks", "unequal_epochs"], [], marks=slow),
        pytest.param(1, 4, ["defaults", "batch_normalization", "callbacks"], [], marks=slow),
        pytest.param(1, 1, ["defaults"], [], marks=slow),
    ],
)
@pytest.mark.timeout(900)  # Tracing all these models takes minutes of a core that it has to share.
def test_workers_train_as_one_process_would(local, rows, workers, replicas, checks, flags):
    job = run_checks(local, rows, local.folder / "out", workers, replicas, checks, *flags)
    feeds = json.loads(local.manage("status", "--json", job.id).finish())["feeds"]
    assert feeds or workers == 1
    assert all(feed["repeated_rows"] == feed["undelivered_rows"] == 0 for feed in feeds)
    assert "treadle: warning" not in job.output


def test_the_readmes_example_trains(local):
    script = re.search(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)[1]
    (local.folder / "clicks").mkdir()
    columns = {"site": ["a", "b", None] * 700, "clicked": [1, 0, 0] * 700}
    pq.write_table(pa.table(columns), local.folder / "clicks" / "part-0.parquet")
    job = local.start_script(script, worker=2)
    job.finish()
    losses = [float(each) for each in re.findall(r"loss: (\S+)", "\n".join(job.said("worker:0")))]
    assert len(losses) == 3
    assert losses == sorted(losses, reverse=True)


def test_callbacks_and_saves_of_two_workers_share_paths_on_hdfs(yarn, rows):
    out = f"hdfs:///user/trainer/keras-{os.urandom(8).hex()}"
    run_checks(yarn, rows, out, 2, 1, ["callbacks"])


@slow
def test_independent_workers_train_every_row_of_unequal_epochs(local, rows):
    script = f"""
        import keras, treadle
        feed = treadle.Feed({rows!r}, batch_size=4, shuffle=True)
        model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(feed.dataset().map(lambda batch: (batch["a"][:, None], batch["b"])), epochs=4)
        print("rows", feed.stats()["rows"])
    """
    job = local.start_script(script, worker=2)
    job.finish()
    said = job.said("worker:0") + job.said("worker:1")
    assert sum(int(line.split()[1]) for line in said if line.startswith("rows ")) == 4 * ROWS


@slow
def test_a_step_that_scales_its_own_loss_trains_as_in_keras_own_loop(local, rows):
    script = f"""
        import tensorflow as tf, treadle
        strategy = tf.distribute.MultiWorkerMirroredStrategy()

        class Scaled(tf.keras.Model):
            def train_step(self, batch):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_sum(batch["real"] * self.slope) / 64
                self.optimizer.apply_gradients([(tape.gradient(loss, self.slope), self.slope)])
                return {{"loss": loss}}

        with strategy.scope():
            model = Scaled()
            model.slope = tf.Variable(0.0)
            model.compile(tf.keras.optimizers.SGD(1.0))
        feed = treadle.Feed({rows!r}, batch_size=32, weight="real")
        model.fit(feed.distribute(strategy), steps_per_epoch=2, verbose=0)
        assert model.slope.numpy() == -{ROWS} / 64, model.slope
    """
    local.start_script(script, TF_KERAS, worker=2).finish()


def resume(submitter, rows, backup, parameters, *flags, workers=2, code=0):
    job = submitter.start(
        f"--src_dir={TASKS}",
        "--executes=keras_resume.py",
        f"--task_params={rows} {backup} {parameters}",
        *flags,
        worker=workers,
    )
    job.finish(code)
    reports = [line for line in job.said("worker:0") if line.startswith("report ")]
    return job, json.loads(reports[0].removeprefix("report ")) if reports else None


def check_counts(report, times):
    assert report["counts"] == [times] * ROWS + [0] * (len(report["counts"]) - ROWS)


def check_exact_resume(submitter, rows, backup, deaths, options, *flags):
    retries = f"--conf=tony.am.retry-count={len(deaths)}"
    parameters = f"--uninterrupted --deaths={','.join(deaths)} {options}"
    job, report = resume(submitter, rows, backup, parameters, retries, *flags)
    assert job.output.count("dying at") == job.output.count("Resuming") == len(deaths)
    check_counts(report, 3)
    expected = report["uninterrupted"]
    assert (report["weights"], report["rate"]) == (expected["weights"], expected["rate"])
    assert report["loss"] == pytest.approx(expected["loss"], rel=1e-5)


@pytest.mark.parametrize(
    ("deaths", "options", "flags"),
    [
        (["step-1-5"], "", []),
        pytest.param(["save", "validation-0", "end-1", "begin-2"], "", [], marks=slow),
        pytest.param(["step-1-7"], "--data=dataset", [], marks=slow),
        pytest.param(["step-0-5", "validation-1"], "", [TF_KERAS], marks=slow),
        pytest.param(["step-1-7"], "--plain --data=dataset", [TF_KERAS], marks=slow),
    ],
)
def test_a_killed_job_ends_as_one_that_was_not(local, rows, deaths, options, flags):
    check_exact_resume(local, rows, local.folder / "backup", deaths, options, *flags)


@slow
def test_a_kill_in_mid_save_leaves_the_former_backup_on_hdfs(yarn, rows):
    check_exact_resume(yarn, rows, f"keras-{os.urandom(8).hex()}", ["save"], "")


@slow
@pytest.mark.parametrize("has_ledger", [False, True])
def test_another_number_of_workers_trains_the_rows_that_are_left(local, rows, has_ledger):
    options = f"--epochs=1 --ledger={local.folder}/ledger" if has_ledger else "--epochs=2"
    resume(local, rows, local.folder / "backup", f"{options} --deaths=step-0-5", code=255)
    job, report = resume(local, rows, local.folder / "backup", options, workers=3)
    assert "Resuming after step 3 of epoch 1" in job.output
    check_counts(report, 1 if has_ledger else 2)


@slow
@pytest.mark.parametrize("watches", [False, True])
def test_a_later_job_goes_on_from_a_stop(local, rows, watches):
    backup, moment = local.folder / "backup", "stop-0-2"
    options = f"--epochs=1 --ledger={local.folder}/ledger" if watches else "--epochs=3"
    job = local.start(
        f"--src_dir={TASKS}",
        "--executes=keras_resume.py",
        f"--task_params={rows} {backup} {options} --deaths={moment} {'--watch' * watches}",
        worker=2,
    )
    job.await_line("awaiting a stop")
    local.manage("stop", job.id).finish()
    job.finish()
    job, report = resume(local, rows, backup, options)
    assert "Resuming" in job.output
    check_counts(report, 1 if watches else 3)


@slow
def test_keras_3_under_the_plain_strategy_gets_advice(local):
    script = """
        import keras, tensorflow as tf
        with tf.distribute.MultiWorkerMirroredStrategy().scope():
            model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
            model.compile("sgd", "mse")
        model.fit(tf.data.Dataset.from_tensors((tf.ones([4, 1]), tf.ones([4, 1]))))
    """
    job = local.start_script(script, worker=2)
    job.finish(255)
    assert "treadle.keras.strategy()" in job.output
    assert "TF_USE_LEGACY_KERAS=1" in job.output
