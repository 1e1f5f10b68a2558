"""Takes rows from a feed, and notes each one's id before it takes more.

The files FOLDER/hold and FOLDER/linger pause it after five batches and at the end, so that a test
decides how far a job has come when a fault strikes.
"""

import sys
import time
from pathlib import Path

import treadle

source, folder = sys.argv[1], Path(sys.argv[2])
task = treadle.task()


def pause(name: str) -> None:
    print(name)
    while (folder / name).exists():
        time.sleep(0.05)


feed = treadle.Feed(source, {"id": treadle.Feature("int64", columns=0)}, batch_size=50)
with (folder / f"ids-{task.index}-{task.attempt}").open("w") as ids:
    for step, batch in enumerate(feed):
        print(*batch["id"], file=ids, flush=True)
        if step == 4:
            pause("hold")
pause("linger")
