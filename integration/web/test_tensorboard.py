"""The TensorBoard sidecar: whole for those who may see the job's page, and closed to all others."""

import contextlib
import json
import os
import re
import stat
import time
import urllib.parse
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browsing import fetch, open_tab, page_of

WRITER = """
    import os, time
    from tensorboard.compat.proto import event_pb2
    from tensorboard.plugins.hparams import summary_v2
    from tensorboard.summary import Writer
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    run = os.environ["TB_LOG_DIR"] + "/train"
    scalars = Writer(run)
    scalars.add_scalar("loss", 0.5, 1)
    scalars.close()
    settings = EventFileWriter(run)
    settings.add_event(event_pb2.Event(summary=summary_v2.hparams_pb({"optimizer": "adagrad"})))
    settings.close()
    print("written")
    time.sleep(600)
"""
TAGS = "data/plugin/scalars/tags"


def await_board(job):
    board = job.await_line(r"TensorBoard is at (\S+)")[1]
    job.await_line(r"\[tensorboard:0\] TensorBoard \S+ at")
    job.await_line(r"\] written")
    while "loss" not in fetch(board + TAGS)[1]:  # The test's own timeout bounds this.
        time.sleep(0.1)
    return board


def listening_ports(job):
    """The TCP ports on which the job's own processes listen, at any address."""
    sockets = set()
    for pid in job.processes():
        with contextlib.suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    sockets.add(os.readlink(descriptor))
    tables = "".join(table.read_text() for table in Path("/proc/net").glob("tcp*"))
    return {
        int(row[1].split(":")[1], 16)
        for row in map(str.split, tables.splitlines())
        if row[3] == "0A" and f"socket:[{row[9]}]" in sockets
    }


def expect_closed_to_others(job, board):
    url = urllib.parse.urlsplit(board)
    secret = url.path.strip("/")
    for path in ("/", f"/{TAGS}", f"/{'0' * len(secret)}/{TAGS}"):
        assert fetch(f"http://{url.netloc}{path}")[0] == 404
    commands = job.processes()
    master = int(re.search(r"--master \S+:(\d+)", " ".join(commands.values()))[1])
    assert listening_ports(job) == {url.port, master}
    assert not any(secret in command for command in commands.values())

    runner = next(pid for pid, command in commands.items() if "--task tensorboard:0" in command)
    assert stat.S_IMODE(Path(f"/proc/{runner}/cwd/__treadle_board__").stat().st_mode) == 0o700
    # YARN's logs may have more readers than the page.
    for pid in (runner, job.master()):
        variables = Path(f"/proc/{pid}/environ").read_text()
        logs = Path(re.search(r"LOG_DIRS=([^,\0]+)", variables)[1]).iterdir()
        assert not any(secret in log.read_text(errors="replace") for log in logs if log.is_file())


def test_only_the_pages_viewers_get_to_tensorboard_and_they_get_all_of_it(yarn):
    job = yarn.start_script(
        WRITER,
        f"--sidecar_tensorboard_log_dir={yarn.folder}",
        "--conf=treadle.acls.view=analyst",
        worker=1,
    )
    page, board = page_of(job), await_board(job)
    expect_closed_to_others(job, board)
    assert json.loads(yarn.manage("status", "--json", job.id).finish())["tensorboard"] == board
    assert "loss" in fetch(f"{page}tensorboard/{TAGS}?user.name=analyst")[1]
    for path in ("job.json", f"tensorboard/{TAGS}"):
        assert fetch(f"{page}{path}?user.name=eve")[0] == 403

    with open_tab() as tab:
        tab.goto(f"{page}?user.name=analyst")
        tab.get_by_role("link", name="via proxy").click()
        expect(tab.locator("tf-scalar-card")).to_contain_text("loss")
        tab.goto(page)
        tab.get_by_role("link", name="TensorBoard").click()
        # Time Series and HParams send the POST requests that YARN's proxy cannot pass on.
        expect(tab.locator("scalar-card", has_text="loss")).to_contain_text("0.5")
        tab.goto(board.rstrip("/") + "#hparams")
        expect(tab.locator("tf-hparams-table-view")).to_contain_text("adagrad")


def test_a_tensorboard_of_ones_own_command_is_closed_too(local):
    command = 'cd / && tensorboard --logdir "$TB_LOG_DIR" --port "$TB_PORT" --bind_all'
    job = local.start_script(
        WRITER,
        "--sidecar_tensorboard_log_dir=logs",
        f"--conf=tony.tensorboard.command={command}",
        worker=1,
    )
    expect_closed_to_others(job, await_board(job))


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        (
            "tony.python-exec-path=/no/python3",
            "did not find TensorBoard's interpreter, /no/python3",
        ),
        ("tony.python-exec-path=python3 -S", "TensorBoard's interpreter lacks the module tensorb"),
        ("tony.tensorboard.command=tensorbored", "did not find TensorBoard's command"),
    ],
)
def test_a_sidecar_that_cannot_start_says_that_it_is_tensorboards(local, setting, advice):
    flags = ["--executes=sleep 600", "--sidecar_tensorboard_log_dir=logs", f"--conf={setting}"]
    job = local.start(*flags, worker=1)
    assert advice in job.await_line("the job goes on without tensorboard:0.*")[0]


def test_an_interpreter_that_is_not_shipped_is_refused_as_tensorboards(local):
    flags = ["--executes=true", "--sidecar_tensorboard_log_dir=logs"]
    job = local.start(*flags, "--conf=tony.python-exec-path=env/bin/python", worker=1)
    assert re.search("TensorBoard's .*tony.python-exec-path.*env/bin/python", job.finish(2))
