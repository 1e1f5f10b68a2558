"""`treadle profile` mends jobs that train with TensorFlow, or that YARN holds to their memory."""

import sys

import pytest

from profiles import Profile, far_away, put_small_files

PYTHON = f"--python_binary_path={sys.executable}"
FIT = """
    import sys, tensorflow as tf, treadle
    x, y = treadle.Feature("float32", [1], columns=[0]), treadle.Feature("float32", columns=1)
    feed = treadle.Feed(sys.argv[1], {"x": x, "y": y}, batch_size=500)
    wide = [tf.keras.layers.Dense(1024, activation="tanh") for _ in range(4)]
    model = tf.keras.Sequential([*wide, tf.keras.layers.Dense(1)])
    model.compile("sgd", "mae")
    model.fit(feed.dataset().map(lambda batch: (batch["x"], batch["y"])), verbose=0)
"""
ALL_REDUCE = """
    import sys, time, tensorflow as tf, treadle
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    feed = treadle.Feed(sys.argv[1], {"x": treadle.Feature("float32", columns=0)}, batch_size=100)

    @tf.function
    def step(batch):
        return strategy.reduce("SUM", strategy.run(tf.reduce_sum, (batch["x"],)), None)

    for batch in feed.distribute(strategy):
        until = time.thread_time() + 0.06 * treadle.task().index
        while time.thread_time() < until:
            pass
        step(batch)
"""
HOLD = "import time; held = b'x' * (700 << 20); time.sleep(4)"


def describe(profile):
    workers, lines = profile.workers, " ".join(profile.pasted()) or "no settings"
    wait = workers["input_wait_percent"]
    return (
        f"{workers['tasks'][0]['seconds']:.1f} s, "
        + ("" if wait is None else f"{wait:.0f}% input wait, ")
        + f"{workers['peak_memory_mb']} of {workers['granted']['memory_mb']} MB; {lines}"
    )


def test_keras_starved_of_input_is_mended(local, bucket, record_property):
    source = put_small_files(bucket, files=150, rows=500)
    with far_away(bucket, latency=0.6) as far:
        flags = [f"--task_params={source}", "--conf=tony.worker.memory=8g", PYTHON, *far]
        flags.append("--conf=treadle.feed.open-files=2")
        before = Profile(local, local.start_script(FIT, *flags, worker=1))
        record_property("before", describe(before))
        assert {("input_wait", "worker"), ("too_much_memory", "worker")} <= before.found, (
            before.text
        )
        after = Profile(local, local.start_script(FIT, *flags, *before.pasted(), worker=1))
    record_property("after", describe(after))
    # A machine with many cores lends the task more than it has asked for.
    assert after.found <= {("too_few_cores", "worker")}, after.text


def test_the_worker_that_all_reduce_waits_for_is_found(local, tmp_path, record_property):
    (tmp_path / "rows.csv").write_text("1\n" * 30_000)
    flags = [f"--task_params={tmp_path}/rows.csv", "--conf=tony.worker.memory=1g", PYTHON]
    profile = Profile(local, local.start_script(ALL_REDUCE, *flags, worker=2))
    assert [task["rows"] for task in profile.workers["tasks"]] == pytest.approx(
        [15_000] * 2, abs=100
    )
    (found,) = (each for each in profile.job["findings"] if each["kind"] == "straggler")
    assert found["subject"] == "worker:1", profile.text
    record_property("found", found["measurement"])


@pytest.fixture
def memory_check(sandbox):
    nodes = ["nodemanager1", "nodemanager2"]
    # Without the first, a NodeManager skips the check.
    checks = [
        "resource.memory.enforced=false",
        "pmem-check-enabled=true",
        "container-monitor.interval-ms=100",
    ]
    sandbox.control("restart", *nodes, *(f"yarn.nodemanager.{check}" for check in checks))
    yield
    sandbox.control("restart", *nodes)


@pytest.mark.usefixtures("memory_check")
def test_advice_on_memory_passes_yarns_check(yarn, record_property):
    # The kill also shows that the check is on.
    for memory, exit_code, finding in (("512m", 255, "too_little"), ("7g", 0, "too_much")):
        asked = f"--conf=tony.worker.memory={memory}"
        before = Profile(yarn, yarn.start_script(HOLD, asked, worker=1), exit_code=exit_code)
        assert before.found == {(f"{finding}_memory", "worker")}, before.text
        after = Profile(yarn, yarn.start_script(HOLD, asked, *before.pasted(), worker=1))
        record_property(memory, f"{describe(before)}, then {describe(after)}")
        assert after.found == set(), after.text
