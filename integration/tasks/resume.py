"""Reads some steps of several feeds, each from the state that the job before has saved.

For each feed it leaves its batches' ids in FOLDER/NAME.JOB.INDEX, and the chief leaves the state.
"""

import json
import sys
import time
from pathlib import Path

import treadle

folder, job, steps = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
task = treadle.task()
workers = len(task.cluster["worker"])


def await_condition(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read(name, arguments):
    is_parquet = arguments.get("format") == "parquet"
    features = {"id": treadle.Feature("int64", columns="id" if is_parquet else 0)}
    feed = treadle.Feed(features=features, name=name, weight="real", **arguments)
    state, rows_before = folder / f"{name}.state", 0
    if state.exists():
        saved = json.loads(state.read_text())
        feed.load_state_dict(saved)
        rows_before = saved["rows"]
    batches, taken = iter(feed), []
    for batch in batches:
        taken.append(batch["id"][batch["real"] == 1].tolist())
        if len(taken) == steps:
            break
    (folder / f"{name}.{job}.{task.index}").write_text(json.dumps(taken))
    await_condition(lambda: len(list(folder.glob(f"{name}.{job}.*"))) == workers)
    if task.is_chief and steps:
        # An independent peer's last batch is in flight, and word of those before is on its way.
        consumed = rows_before + (workers * (steps - 1) + 1) * arguments["batch_size"]
        is_independent = arguments["tail"] == "keep"
        await_condition(lambda: not is_independent or feed.state_dict()["rows"] >= consumed)
        state.write_text(json.dumps(feed.state_dict()))
    if task.is_chief:
        (folder / f"{name}.saved-{job}").touch()
    await_condition((folder / f"{name}.saved-{job}").exists)


for case in json.loads((folder / "feeds.json").read_text()).items():
    read(*case)
