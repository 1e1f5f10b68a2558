"""Prints a digest of a feed's statistics, and how many bytes the task's runner has read for them.

The arguments are the data, a folder for markers, and a case. In the case "kill", worker 0 dies in
mid-pass. In "pause" it stops its runner there. The other tasks ask only from then on.
"""

import hashlib
import os
import signal
import sys
import threading
import time
from pathlib import Path

import treadle

FEATURES = {
    "id": treadle.Feature("int64"),
    "x": treadle.Feature("float32", default=0),
    "y": treadle.Feature("float32"),
    "word": treadle.Feature("string"),
}
MID_PASS_BYTES = 2 << 20


def digest(feed):
    found = feed.statistics(max_tokens=1000)
    described = [(found[name], found[name].vocabulary) for name in FEATURES]
    return f"{found['id'].count}-{hashlib.sha256(repr(described).encode()).hexdigest()}"


def find_runner():
    process = os.getppid()
    while b"treadle\0container" not in Path(f"/proc/{process}/cmdline").read_bytes():
        process = int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])
    return process


def bytes_read(process):
    return int(Path(f"/proc/{process}/io").read_text().split()[1])


def await_marker(marker):
    while not marker.exists():
        time.sleep(0.01)


def strike(case, runner, start, marker):
    while bytes_read(runner) < start + MID_PASS_BYTES:
        time.sleep(0.001)
    if case == "pause":
        os.kill(runner, signal.SIGSTOP)
    marker.with_suffix(".new").write_text(str(runner))
    marker.with_suffix(".new").rename(marker)
    if case == "kill":
        os.kill(os.getpid(), signal.SIGKILL)


def main(data, folder, case):
    task, runner = treadle.task(), find_runner()
    struck, answered = Path(folder, "struck"), Path(folder, "answered")
    feed = treadle.Feed(data, FEATURES, batch_size=4096)
    start = bytes_read(runner)
    if task.type == "evaluator":
        await_marker(answered)
    elif case != "plain" and task.index > 0:
        await_marker(struck)
    elif case != "plain" and not struck.exists():
        threading.Thread(target=strike, args=(case, runner, start, struck), daemon=True).start()
    answer = digest(feed)
    print("answer", answer, bytes_read(runner) - start, flush=True)
    answered.touch()
    if task.type == "worker" and case == "plain":
        print("rows", feed.epoch, sum(len(batch["id"]) for batch in feed))


if __name__ == "__main__":
    main(*sys.argv[1:])
