"""No row is lost or doubled in silence, whatever the workers do."""

import collections
import itertools
import json
import textwrap

import pytest

ROWS, BATCH_SIZE = 40_000, 100

PROLOGUE = """
import json, os, pathlib, signal, sys, time, treadle
root, task = pathlib.Path({root!r}), treadle.task()
is_first_run_of_peer = (task.index, task.attempt) == (1, 0)

def make(path="train.csv", **arguments):
    return treadle.Feed(path, {{"id": treadle.Feature("int64")}}, batch_size=100, **arguments)

def log(batch, kind="train"):
    with (root / f"{{kind}}-{{task.index}}.log").open("a") as file:
        print(*map(int, batch["id"]), file=file)

def mark(name):
    (root / name).touch()

def await_mark(name):
    while not (root / name).exists():
        time.sleep(0.01)
"""


class Run:
    """A job of two workers that has ended, with the ids that they have logged."""

    def __init__(self, local, code, *flags, exit_code=0):
        self.folder = local.folder
        (self.folder / "train.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(ROWS)))
        (self.folder / "test.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(ROWS // 4)))
        script = PROLOGUE.format(root=str(self.folder)) + textwrap.dedent(code)
        job = local.start_script(script, *flags, worker=2)
        self.output = job.finish(exit_code)
        self.feeds = json.loads(local.manage("status", "--json", job.id).finish())["feeds"]

    def counts(self, kind="train"):
        logs = self.folder.glob(f"{kind}-*.log")
        return collections.Counter(int(word) for log in logs for word in log.read_text().split())

    def check_every_row_came(self, repeated_rows):
        account = self.feeds[0]
        assert set(self.counts()) == set(range(ROWS))
        assert (account["undelivered_rows"], account["progress"]) == (0, 1)
        assert account["repeated_rows"] == account["rows"] - ROWS
        assert self.counts().total() - ROWS <= account["repeated_rows"] <= repeated_rows


@pytest.mark.parametrize(
    ("tail", "peek"),
    [
        *itertools.product(["keep", "pad"], ["next(iter(feed))", "next(kept := iter(feed))"]),
        ("keep", "next(iter(feed.dataset().shuffle(1000)))"),
        ("pad", "list(feed.dataset().shuffle(50).take(1))"),
        ("keep", "next(kept := iter(feed.dataset().shuffle(1000)))"),
    ],
)
def test_a_peek_of_the_chief_alone_changes_nothing(local, tail, peek):
    code = f"""
        feed = make(tail={tail!r}, shuffle=True)
        if task.is_chief:
            {peek}
            mark("peeked")
        await_mark("peeked")
        for epoch in range(2):
            for batch in feed:
                log(batch, f"epoch{{epoch}}")
        """
    run = Run(local, code)
    assert run.counts("epoch0") == run.counts("epoch1") == dict.fromkeys(range(ROWS), 1)
    assert (run.feeds[0]["rows"], run.feeds[0]["repeated_rows"]) == (2 * ROWS, 0)
    assert "did not share" not in run.output


def test_a_worker_that_reads_an_epoch_alone_is_named(local):
    code = """
        feed = make()
        for epoch in range(2 if task.is_chief else 1):
            for batch in feed:
                pass
        """
    assert "so they did not share every epoch" in Run(local, code).output


def test_the_rows_of_a_stream_that_is_left_early_are_estimated(local):
    code = """
        for step, batch in enumerate(make(ledger="ledger", tail="pad"), 1):
            if step == 10:
                break
        """
    assert Run(local, code).feeds[0]["undelivered_rows"] == pytest.approx(38_000, rel=0.5)


def test_the_rows_of_a_worker_that_leaves_early_go_to_the_other(local):
    code = """
        for step, batch in enumerate(make(shuffle=True), 1):
            log(batch)
            if task.is_chief:
                await_mark("left")
            elif step == 5:
                break
        mark("left")
        """
    Run(local, code).check_every_row_came(repeated_rows=BATCH_SIZE)


def test_rows_that_all_workers_leave_are_in_the_summary(local):
    code = """
        for step, batch in enumerate(make(tail="pad"), 1):
            if step == 50:
                break
        """
    run = Run(local, code)
    assert run.feeds[0]["undelivered_rows"] == pytest.approx(30_000, rel=0.2)
    assert "train.csv never came, since worker:0 left its loop early" in run.output


TOLERANT = "--conf=tony.application.fail-on-worker-failure-enabled=false"


def test_the_rows_of_a_worker_that_may_fail_go_to_the_other(local):
    code = """
        for step, batch in enumerate(make(), 1):
            log(batch)
            if task.is_chief:
                await_mark("failing")
            elif step == 5:
                mark("failing")
                os.kill(os.getpid(), signal.SIGKILL)
        """
    run = Run(local, code, TOLERANT)
    run.check_every_row_came(repeated_rows=BATCH_SIZE)
    assert "train.csv came again, since worker:1 failed" in run.output


def test_rows_that_a_failure_keeps_from_every_worker_fail_the_job(local):
    code = """
        if task.is_chief:
            await_mark("reading")
        for step, batch in enumerate(make(), 1):
            if not task.is_chief and step == 5:
                mark("reading")
                await_mark("finished")
                sys.exit(3)
        mark("finished")
        """
    run = Run(local, code, TOLERANT, exit_code=255)
    assert "train.csv never came, since worker:1 failed" in run.output
    assert run.feeds[0]["undelivered_rows"] > 0


def test_a_worker_that_is_stopped_for_a_peers_failure_is_not_blamed(local):
    code = """
        for step, batch in enumerate(make(), 1):
            if step == 5 and task.is_chief:
                mark("reading")
                await_mark("never")
            elif step == 5:
                await_mark("reading")
                sys.exit(3)
        """
    assert "train.csv never came, since the job failed" in Run(local, code, exit_code=255).output


def test_no_worker_is_blamed_for_a_kill(local):
    (local.folder / "train.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(ROWS)))
    code = """
        for step, batch in enumerate(make(), 1):
            if step == 5:
                print("reading", flush=True)
                await_mark("never")
        """
    script = PROLOGUE.format(root=str(local.folder)) + textwrap.dedent(code)
    job = local.start_script(script, worker=2)
    job.await_line("reading")
    local.manage("kill", job.id).finish()
    assert "train.csv never came, since the job was killed" in job.finish(255)


def test_the_rows_left_of_an_epoch_that_began_on_other_workers_are_estimated(local):
    code = """
        feed, own = make(shuffle=True), make(shuffle=True, shard=False)
        batches = iter(own)
        for _ in range(100):
            next(batches)
        (root / f"state-{task.index}").write_text(json.dumps(own.state_dict()))
        mark(f"saved-{task.index}")
        await_mark("saved-0")
        feed.load_state_dict(json.loads((root / "state-0").read_text()))
        for step, batch in enumerate(feed, 1):
            if step == 10:
                break
        """
    assert Run(local, code).feeds[0]["undelivered_rows"] == pytest.approx(28_000, rel=0.2)


RESTARTING = "--conf=treadle.worker.max-restarts=1"


def test_the_rows_in_the_buffers_of_a_worker_that_restarts_come_again(local):
    code = """
        for step, batch in enumerate(make().dataset().shuffle(90).prefetch(8), 1):
            log(batch)
            if is_first_run_of_peer and step == 5:
                mark("failing")
                os.kill(os.getpid(), signal.SIGKILL)
            await_mark("failing") if task.is_chief else None
        """
    run = Run(local, code, RESTARTING)
    run.check_every_row_came(repeated_rows=(5 + 90 + 8 + 2) * BATCH_SIZE)
    assert "train.csv came again, since worker:1 failed" in run.output


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_worker_that_restarts_in_its_evaluation_rejoins_the_evaluation(local, has_checkpoint):
    code = f"""
        train, test = make(), make("test.csv")
        for epoch in range(1 if task.attempt and {has_checkpoint} else 0, 3):
            for batch in train:
                log(batch)
            if task.is_chief and epoch == 1:
                await_mark("failing")
            for step, batch in enumerate(test, 1):
                log(batch, "test")
                if is_first_run_of_peer and (epoch, step) == (1, 3):
                    mark("failing")
                    os.kill(os.getpid(), signal.SIGKILL)
                if task.is_chief and epoch == 1:
                    await_mark("restarted")
            if task.is_chief and epoch == 0:
                await_mark("evaluated")
            mark("evaluated")
        """
    code = 'if task.attempt: mark("restarted")\n' + textwrap.dedent(code)
    run = Run(local, code, RESTARTING)
    assert run.counts() == dict.fromkeys(range(ROWS), 3)
    assert set(run.counts("test").values()) == {3, 4}
    assert run.counts("test").total() - 3 * ROWS // 4 == run.feeds[1]["repeated_rows"] == BATCH_SIZE
