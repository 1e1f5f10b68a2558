"""Real workers that share a feed."""

import gzip
import json
import os
import re

import pytest

from repository import TASKS

WORKERS, EPOCHS, BATCH_SIZE = 3, 3, 30
LAYOUTS = {
    "skewed": [2500, 40, 0, 1, 300],
    "two-files": [700, 900],
    "gzip": [1800],
    "few-rows": [2],
}


def write_layouts(root):
    for name, counts in LAYOUTS.items():
        (root / name).mkdir()
        first = 0
        for part, count in enumerate(counts):
            text = "id,x\n" + "".join(f"{i},0.5\n" for i in range(first, first + count))
            content = gzip.compress(text.encode()) if name == "gzip" else text.encode()
            (root / name / f"part-{part}").write_bytes(content)
            first += count
    return " ".join(f"file://{root / name}" for name in LAYOUTS)


@pytest.mark.parametrize(
    ("way", "loop", "replicas"),
    [
        ("yarn", "custom", 1),
        pytest.param("local", "custom", 2, marks=pytest.mark.slow),
        ("local", "fit", 1),
    ],
)
def test_allreduce_workers_finish_every_epoch_with_no_step_count(request, way, loop, replicas):
    submitter = request.getfixturevalue(way)
    root = submitter.folder
    # Keras divides each batch into a step for every worker, so both loops take steps of one size.
    batch_size = BATCH_SIZE * WORKERS if loop == "fit" else BATCH_SIZE
    submitter.start(
        f"--src_dir={TASKS}",
        "--executes=lockstep.py",
        f"--task_params={loop} {replicas} {batch_size} {write_layouts(root)}",
        "--shell_env=TF_USE_LEGACY_KERAS=1",
        worker=WORKERS,
    ).finish()
    step_rows = WORKERS * replicas * batch_size
    for name, counts in LAYOUTS.items():
        total = sum(counts)
        for tail in ("pad", "drop"):
            if (loop, name, tail) == ("fit", "few-rows", "drop"):
                continue
            files = [root / f"{name}-{tail}-{worker}.json" for worker in range(WORKERS)]
            reports = [json.loads(file.read_text()) for file in files]
            epochs = [epoch for report in reports for epoch in report["epochs"]]
            ((steps, rows),) = {(epoch["steps"], epoch["rows"]) for epoch in epochs}
            assert len(epochs) == WORKERS * EPOCHS
            if tail == "pad":
                assert rows == total, name
            else:
                assert rows % step_rows == 0 <= total - rows <= 0.02 * total + step_rows, name
            if loop == "fit":  # Keras divides the batches, and shows neither them nor the ids
                assert tail == "drop" or steps >= total / (replicas * batch_size)
                continue
            assert abs(steps * step_rows - total) <= 0.02 * total + step_rows
            for number in range(EPOCHS):
                ids = [i for report in reports for i in report["epochs"][number]["ids"]]
                assert len(ids) == len(set(ids) & set(range(total))) == rows
            waste = sum(r["stats"]["filler_rows"] + r["stats"]["dropped_rows"] for r in reports)
            assert waste == EPOCHS * abs(steps * step_rows - total)


def test_a_slow_worker_gets_fewer_rows_and_bad_ones_are_skipped_once(local):
    lines = [f"{i}\n" if i % 5000 else "bad\n" for i in range(1, 20001)]
    (local.folder / "rows.csv").write_text("id\n" + "".join(lines))
    for gate in ("started", "finished"):
        os.mkfifo(local.folder / gate)
    output = local.start_script(
        f"""
        import json, pathlib, treadle
        root = pathlib.Path({str(local.folder)!r})
        features = {{"id": treadle.Feature("int32")}}
        feed = treadle.Feed("rows.csv", features, batch_size=100, max_bad_rows=4)
        batches, ids = iter(feed), []
        if treadle.task().index == 0:
            ids += next(batches)["id"].tolist()
            (root / "started").write_text("")
            (root / "finished").read_text()
        else:
            (root / "started").read_text()
        ids += [i for batch in batches for i in batch["id"].tolist()]
        if treadle.task().index == 1:
            (root / "finished").write_text("")
        (root / f"{{treadle.task().index}}.json").write_text(json.dumps([ids, feed.stats()]))
        """,
        worker=2,
    ).finish()
    (slow, slow_stats), (fast, fast_stats) = (
        json.loads((local.folder / f"{i}.json").read_text()) for i in range(2)
    )
    assert sorted(slow + fast) == [i for i in range(1, 20001) if i % 5000]
    assert len(slow) < len(fast) / 3
    assert slow_stats["bad_rows"] + fast_stats["bad_rows"] == 4
    assert len(re.findall(r"skipped a bad row: \S+rows.csv, line \d+001: ", output)) == 4


def test_a_peer_of_an_abandoned_iteration_gets_an_error_and_the_next_one_works(local):
    (local.folder / "rows.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(9000)))
    output = local.start_script(
        """
        import treadle
        train, validation = (treadle.Feed("rows.csv", batch_size=10, tail="drop") for _ in "ab")
        try:
            for step, _ in enumerate(train):
                if step == 3:
                    print("validated on", sum(1 for _ in validation))
                    if treadle.task().index == 0:
                        break
        except treadle.Error as error:
            print(error)
        print("trained on", sum(1 for _ in train))
        """,
        worker=2,
    ).finish()
    assert "[worker:1] worker:0 left the feed before step" in output
    counts = re.findall(r"(?:validated|trained) on (\d+)", output)
    assert counts in (["449"] * 4, ["450"] * 4)


def test_adapt_refuses_a_share_of_the_rows_and_takes_all_of_an_unshared_feed(local):
    (local.folder / "rows").mkdir()
    for part in range(4):
        lines = [f"{i},word{i // 2}\n" for i in range(part * 25, part * 25 + 25)]
        (local.folder / "rows" / f"part-{part}").write_text("id,word\n" + "".join(lines))
    output = local.start(f"--src_dir={TASKS}", "--executes=adapt.py", worker=2).finish()
    first, second = map(json.loads, re.findall(r"\] report (.*)", output))
    for package in ("keras", "tf_keras"):
        assert first[package]["vocabulary"] == second[package]["vocabulary"]
        assert set(first[package]["vocabulary"]) == {"[UNK]", *(f"word{i}" for i in range(50))}
        assert first[package]["mean"] == second[package]["mean"] == pytest.approx(49.5)
        for refusal in first[package]["refusals"] + second[package]["refusals"]:
            assert "adapt to a feed that has shard=False" in refusal


def test_a_feed_that_is_made_anew_is_shuffled_anew_unless_it_has_a_seed(local):
    (local.folder / "rows.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(200)))
    output = local.start_script(
        """
        import json, treadle
        def order(**arguments):
            feed = treadle.Feed("rows.csv", batch_size=10, shuffle=True, weight="w", **arguments)
            return [i for batch in feed for i in batch["id"][batch["w"] == 1].tolist()]
        print("orders", json.dumps({
            "shared": [order(tail="pad") for _ in range(3)],
            "named": [order(tail="pad", name=f"epoch {epoch}") for epoch in range(3)],
            "own": [order(shard=False) for _ in range(3)],
            "seeded": [order(tail="pad", seed=5) for _ in range(3)],
        }))
        """,
        worker=2,
    ).finish()
    first, second = map(json.loads, re.findall(r"\] orders (.*)", output))
    for kind, different in {"shared": 3, "named": 3, "own": 3, "seeded": 1}.items():
        assert len({tuple(order) for order in first[kind]}) == different, kind
    assert first["own"] == second["own"]
    for one, other in zip(first["shared"], second["shared"], strict=True):
        assert sorted(one + other) == list(range(200))
