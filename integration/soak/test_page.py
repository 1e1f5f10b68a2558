"""A job's page on clusters that restrict who may view, and for the largest of jobs."""

import json
import time

import pytest
from playwright.sync_api import expect

from browsing import fetch, open_tab, page_of, serve_history

# A queue's administrators, by default everybody, may view its applications too.
WITH_ACLS = (
    "--set yarn.acl.enable=true --set yarn.admin.acl=yarn"
    " --set yarn.scheduler.capacity.root.acl_administer_queue=yarn"
)


def codes_of(job, *users):
    return [fetch(f"{page_of(job)}job.json?user.name={user}")[0] for user in users]


@pytest.mark.mode(WITH_ACLS)
def test_yarn_tells_the_path_only_to_those_who_may_view(yarn, sandbox):
    private = yarn.start("--executes=sleep 600", worker=1)
    shared = yarn.start("--executes=sleep 600", "--conf=treadle.acls.view=analyst", worker=1)
    assert codes_of(private, "trainer", "yarn", "analyst", "dr.who") == [200, 200, 403, 403]
    assert codes_of(shared, "trainer", "yarn", "analyst", "dr.who") == [200, 200, 200, 403]

    def master_seen_by_analyst(job):
        told = sandbox.as_user("analyst").run("yarn", "application", "-status", job.id).stdout
        return "AM Host : localhost" in told

    assert master_seen_by_analyst(shared)
    assert not master_seen_by_analyst(private)


@pytest.mark.mode("--kerberos")
def test_a_secure_cluster_admits_only_the_owner(yarn):
    job = yarn.start("--executes=sleep 600", worker=1)
    assert codes_of(job, "analyst") == [403]
    assert "does not know who you are" in fetch(page_of(job))[1]
    with open_tab() as page:
        page.goto(f"{page_of(job)}?user.name=trainer")
        expect(page.locator("#heading .pill")).to_have_text("running")


def test_an_open_page_has_each_line_once_through_a_new_master_and_to_the_end(yarn):
    gate = yarn.folder / "gate"
    counting = (
        f"until [ -e {gate} ]; do echo $((++n)); sleep 0.1; done; seq $((n + 1)) $((n + 800))"
    )
    job = yarn.start(f"--executes={counting}; echo last; exit 3", worker=1)
    with open_tab() as page:
        page.goto(page_of(job))
        lines = page.locator("#log-lines span")
        expect(lines.nth(60)).to_be_attached()
        job.kill_master()
        expect(page.locator("#messages")).to_contain_text("application master 2 takes over")
        page.locator("#log").evaluate("log => log.scrollTop = 0")
        gate.touch()
        expect(page.locator("#outcome")).to_contain_text("exit code 3")
        expect(lines.last).to_have_text("last")
        job.finish(255)
        assert lines.all_inner_texts() == job.said("worker:0")


def write_lines(path, name, lines):
    header = {"format": name, "version": 1}
    path.write_text("".join(json.dumps(line) + "\n" for line in (header, *lines)))


def test_a_week_of_5000_tasks_can_be_browsed(local, tmp_path, record_property):
    tasks, week = [f"worker:{index}" for index in range(5000)], 7 * 86400
    began, ended = "2025-01-01T00:00:00Z", "2025-01-08T00:00:00Z"
    size = {"memory_mb": 8192, "vcores": 4, "gpus": 0}
    job = {"id": "big", "name": "big", "submitted": began, "instances": {"worker": len(tasks)}}
    usage = {"peak_memory_mb": 4000, "cpu_seconds": week, "first_batch_seconds": 9, "rows": week}
    events = [{"kind": "job_started", "time": began, "job": job}]
    for task in tasks:
        where = {"task": task, "container": task, "host": f"node-{task[7:]}", "resources": size}
        result = "failed" if task == "worker:4321" else "succeeded"
        events += [
            {"kind": "task_allocated", "time": began, **where},
            {"kind": "task_started", "time": began, "task": task},
            {"kind": "task_ended", "time": ended, "task": task, "result": result, "usage": usage},
        ]
    events.append({"kind": "job_ended", "time": ended, "result": "succeeded"})
    points = [[at, at, 4000, 0, 0, at, 0] for at in range(week // 10, week + 1, week // 10)]
    folder = tmp_path / "big"
    folder.mkdir()
    numbered = ({"attempt": 1, "seq": seq, **event} for seq, event in enumerate(events, 1))
    write_lines(folder / "events-001-000001.jsonl", "treadle-history", numbered)
    tracks = ({"task": task, "usage": usage, "points": points} for task in tasks)
    write_lines(folder / "series-001-000001.jsonl", "treadle-series", tracks)

    url = serve_history(local, folder)
    with open_tab() as page:
        opened = time.monotonic()
        page.goto(url)
        expect(page.locator("#lines")).to_contain_text("5,000 workers: median and range")
        record_property("seconds until drawn", round(time.monotonic() - opened, 1))
        names = page.locator("#timeline tbody button")
        expect(names.first).to_have_text("worker:4321")
        page.get_by_label("Filter the tasks").fill("node-4999")
        expect(names).to_have_text(["worker:4999"])
