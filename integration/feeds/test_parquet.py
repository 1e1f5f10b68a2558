"""Workers that share Parquet files, resume in them, and take them as they arrive."""

import io
import itertools
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from repository import TASKS

ROWS, BATCH_SIZE, WORKERS = 300_000, 500, 3
END = ROWS - 20_123  # A filter keeps the rows from here on.
LAYOUTS = {"indexed": {"write_page_index": True}, "plain": {}}
ORDERS = {"ordered": {}, "shuffled": {"shuffle": True, "seed": 7}}
KEPT = {"all": None, "end": [("id", ">=", END)]}

SHARING = """
import json, pathlib, sys, numpy, treadle
folder = pathlib.Path(sys.argv[1])
features = {"id": treadle.Feature("int64"), "twice": treadle.Feature("int64", [None])}
for name, arguments in json.loads((folder / "feeds.json").read_text()).items():
    feed = treadle.Feed(features=features, name=name, weight="real", **arguments)
    batches = []
    for batch in feed:
        assert (batch["twice"].values == batch["id"].repeat(2)).all()
        batches.append(numpy.where(batch["real"] == 1, batch["id"], -1))
    numpy.save(folder / f"{name}.{treadle.task().index}.npy", batches)
"""


def table_of(start, end):
    ids = np.arange(start, end)
    twice = pa.ListArray.from_arrays(np.arange(0, 2 * len(ids) + 1, 2), ids.repeat(2))
    return pa.table({"id": ids, "twice": twice})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_row_group_feeds_three_workers_evenly(local, layout, record_property):
    path = local.folder / "table.parquet"
    options = {"row_group_size": ROWS, "data_page_size": 1 << 16, "use_dictionary": False}
    pq.write_table(table_of(0, ROWS), path, **options, **LAYOUTS[layout])
    assert pq.read_metadata(path).num_row_groups == 1
    feeds = {
        f"{order}-{kept}-{tail}": {
            "paths": str(path),
            "batch_size": BATCH_SIZE,
            "filters": KEPT[kept],
            "tail": tail,
            **ORDERS[order],
        }
        for order, kept, tail in itertools.product(ORDERS, KEPT, ["pad", "drop"])
    }
    (local.folder / "feeds.json").write_text(json.dumps(feeds))
    local.start_script(SHARING, f"--task_params={local.folder}", worker=WORKERS).finish()

    step, faults = WORKERS * BATCH_SIZE, []
    for name, arguments in feeds.items():
        wanted = np.arange(END if arguments["filters"] else 0, ROWS)
        batches = [np.load(local.folder / f"{name}.{i}.npy") for i in range(WORKERS)]
        shares = [own[own >= 0] for own in batches]
        record_property(name, f"{len(batches[0])} steps, {[len(own) for own in shares]} rows")
        ids = np.sort(np.concatenate(shares))
        assert len({own.shape for own in batches}) == 1, name
        assert len(np.unique(ids)) == len(ids), name
        assert np.isin(ids, wanted).all(), name
        if arguments["tail"] == "pad":
            assert len(ids) == len(wanted), name
        # At most two steps' worth of rows is filler, or is dropped.
        if abs(len(batches[0]) * step - len(wanted)) >= 2 * step:
            faults.append((name, len(wanted), [len(own) for own in shares]))
    assert faults == []


def test_a_filter_that_folders_settle_for_the_largest_file_still_shares_evenly(local):
    # It takes this many rows for reading all of them to be dear.
    for day, rows in enumerate([(0, 600_000), *[(0, 500_000)] * 4]):
        (local.folder / f"table/day={day}").mkdir(parents=True)
        pq.write_table(table_of(*rows), local.folder / f"table/day={day}/part-0.parquet")
    arguments = {
        "paths": str(local.folder / "table"),
        "batch_size": 1000,
        "filters": [[("day", "=", 0)], [("id", "<", 0)]],
        "tail": "drop",
    }
    (local.folder / "feeds.json").write_text(json.dumps({"either": arguments}))
    local.start_script(SHARING, f"--task_params={local.folder}", worker=WORKERS).finish()
    ids = np.concatenate([np.load(local.folder / f"either.{i}.npy") for i in range(WORKERS)])
    assert np.array_equal(np.sort(ids, axis=None), np.arange(600_000))


def test_one_epoch_on_three_then_two_then_four_workers(local):
    rows, steps = 30_000, 7
    for layout, options in {"groups": {"row_group_size": 1700}, **LAYOUTS}.items():
        (local.folder / layout).mkdir()
        for start, end in itertools.pairwise([0, 21_000, 21_000, 21_001, rows]):
            path = local.folder / layout / f"{start:05}-{end:05}.parquet"
            pq.write_table(table_of(start, end), path, data_page_size=4096, **options)
    kept = {"all": None, "some": [[("id", "<", 999)], [("id", ">=", 17_001)]]}
    orders = {**ORDERS, "windowed": {"shuffle": True, "seed": 7, "shuffle_buffer": 100_000}}
    feeds = {
        f"{layout}-{order}-{part}": {
            "paths": layout,
            "format": "parquet",
            "batch_size": 250,
            "tail": "pad",
            "filters": kept[part],
            **orders[order],
        }
        for layout, order, part in itertools.product(["groups", *LAYOUTS], orders, kept)
    }
    (local.folder / "feeds.json").write_text(json.dumps(feeds))
    for job, (workers, limit) in enumerate([(3, steps), (2, steps), (4, 0)]):
        flags = [f"--src_dir={TASKS}", "--executes=resume.py"]
        local.start(*flags, f"--task_params={local.folder} {job} {limit}", worker=workers).finish()
    for name, arguments in feeds.items():
        logs = [json.loads(log.read_text()) for log in sorted(local.folder.glob(f"{name}.?.?"))]
        assert [len(log) for log in logs[:5]] == [steps] * 5, name
        wanted = [*range(999), *range(17_001, rows)] if arguments["filters"] else [*range(rows)]
        assert sorted(i for log in logs for batch in log for i in batch) == wanted, name


def test_a_watch_takes_files_as_they_arrive_and_a_ledger_remembers_them(local):
    inbox, ledger, output = (local.folder / name for name in ("inbox", "ledger", "out"))
    inbox.mkdir()
    script = f"""
        import treadle
        features = dict(id=treadle.Feature("int64"))
        feed = treadle.Feed("{inbox}", features, batch_size=64, watch=True, ledger="{ledger}")
        with feed.results("{output}", "parquet") as out:
            for batch in feed:
                out.write(dict(id=batch["id"], half=batch["id"] / 2))
                for last in batch["id"][batch["id"] % 1000 == 999]:
                    print("reached", last)
    """

    def content(number):
        file = io.BytesIO()
        pq.write_table(table_of(1000 * number, 1000 * number + 1000), file, row_group_size=300)
        return file.getvalue()

    def deliver(number):
        (inbox / ".next").write_bytes(content(number))
        (inbox / ".next").rename(inbox / f"{number}.parquet")

    job = local.start_script(script, worker=2)
    deliver(0)
    job.await_line("reached 999$")
    with (inbox / "1.parquet").open("wb", buffering=0) as unfinished:
        unfinished.write(content(1)[:5000])
        # The listing that finds this file also shows the one that has no footer yet.
        deliver(2)
        job.await_line("reached 2999$")
        unfinished.write(content(1)[5000:])
    job.await_line("reached 1999$")
    local.manage("stop", job.id).finish()
    assert "warning" not in job.finish()

    deliver(3)
    job = local.start_script(script, worker=3)
    job.await_line("reached 3999$")
    local.manage("stop", job.id).finish()
    assert job.finish().count("reached") == 1
    results = pq.read_table(output).sort_by("id").to_pydict()
    assert results == {"id": list(range(4000)), "half": [i / 2 for i in range(4000)]}
    assert (output / "_SUCCESS").exists()
