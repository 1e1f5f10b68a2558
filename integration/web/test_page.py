"""A job's page, in Chromium: live through YARN's proxy, and afterwards from `treadle history`."""

import json
import os
import re
import shutil
import signal
import urllib.parse

import pytest
from playwright.sync_api import expect

from browsing import fetch, open_tab, page_of, serve_history

MARKUP = "<img src=x onerror=document.title='run'></script>"

SECRETS = "opensesame|swordfish|letmein|hunter22"
TRAINING = """
    import os, sys, time, treadle

    folder, markup = sys.argv[1], os.environ["MARKUP"]
    print("begins", markup)
    print(sys.argv, os.environ["DB_TOKEN"])
    for batch in treadle.Feed("file://" + folder + "/rows.csv", batch_size=10, epochs=None):
        time.sleep(0.02)
        if treadle.task().index == 1 and os.path.exists(folder + "/speak"):
            os.remove(folder + "/speak")
            print('spoken {"late": 1}', file=sys.stderr)
        if treadle.task().index == 1 and os.path.exists(folder + "/fail"):
            raise ValueError(markup)
"""
BOARD = "python3 -m http.server --bind localhost $TB_PORT"
SMI = """#!/bin/sh
echo '<nvidia_smi_log><gpu><uuid>GPU-{uuid}</uuid>
<fb_memory_usage><total>16000 MiB</total><used>3000 MiB</used></fb_memory_usage>
<utilization><gpu_util>60 %</gpu_util></utilization></gpu></nvidia_smi_log>'
"""


@pytest.fixture
def page():
    with open_tab() as tab:
        yield tab


def expect_text_stayed_text(page):
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#log")).to_contain_text(f"begins {MARKUP}")
    assert page.locator("main img").count() == 0


def expect_the_failure(page):
    expect(page.locator("#heading .pill")).to_have_text("failed")
    failure = page.locator("#outcome")
    expect(failure).to_contain_text("worker:1 on localhost failed: exit code 1")
    expect(failure.locator("pre")).to_contain_text(f"ValueError: {MARKUP}")


@pytest.mark.every_hadoop
@pytest.mark.alone
def test_a_job_is_shown_through_the_proxy_and_then_from_its_history(yarn, page):
    (yarn.folder / "rows.csv").write_text("a,b\n" + "1,2\n" * 5000)
    job = yarn.start_script(
        TRAINING,
        f"--task_params={yarn.folder} --api-key opensesame ${{db.password}}",
        f"--conf=tony.application.name={MARKUP}",
        "--conf=db.password=swordfish",
        f"--shell_env=MARKUP={MARKUP}",
        "--shell_env=LOGIN=letmein",
        "--shell_env=DB_TOKEN=hunter22",
        "--sidecar_tensorboard_log_dir=logs",
        f"--conf=tony.tensorboard.command={BOARD}",
        worker=2,
    )
    url = page_of(job)
    assert url.endswith(f"/proxy/{job.id}/")
    page.goto(url.rstrip("/"))
    expect_text_stayed_text(page)
    expect(page.locator("#timeline tr", has_text="worker:1").locator("i.working")).to_be_visible()
    rows = page.locator("figure", has_text="Rows a second")
    expect(rows.locator("polyline")).to_have_count(2)
    board = job.await_line(r"TensorBoard is at (\S+)")[1]
    expect(page.get_by_role("link", name="TensorBoard")).to_have_attribute("href", board)
    while fetch(board)[0] == 502:  # The test's own timeout bounds this.
        page.wait_for_event("response")
    assert "task.py" in fetch(board)[1]
    job.await_line("listens on TB_PORT itself")
    settings = page.locator("#settings")
    expect(settings).to_contain_text("--api-key (hidden) (hidden)")
    expect(settings).to_contain_text("LOGIN=(hidden)")
    expect(page.locator("#log")).to_contain_text("'--api-key', '(hidden)', '(hidden)'] (hidden)")
    assert not re.search(SECRETS, fetch(url + "job.json")[1])
    assert fetch(url + "job.json", "PUT")[0] == 405

    page.locator("#timeline").get_by_role("button", name="worker:1").click()
    (yarn.folder / "speak").touch()
    expect(page.locator("#log")).to_contain_text("spoken")
    expect(page.locator("#log")).not_to_contain_text("worker:0")
    page.get_by_label("Search the logs").fill('SPOKEN {"late": 1}')
    expect(page.locator("#log-lines div")).to_have_count(1)

    (yarn.folder / "fail").touch()
    assert "hunter22" in job.finish(255)
    # The master waits only a moment for a page, which a busy machine can miss.
    expect(page.locator("#outcome h2, #trouble:visible")).to_contain_text(
        re.compile(f"First failure|treadle history {job.id}")
    )

    page.goto(serve_history(yarn))
    page.get_by_label("Filter the jobs").fill(job.id)
    page.get_by_role("link", name=MARKUP).click()
    expect_the_failure(page)
    expect_text_stayed_text(page)
    expect(rows.locator("polyline")).to_have_count(2)
    assert not re.search(
        SECRETS, fetch(page.url + "job.json")[1] + fetch(page.url + "output.json")[1]
    )
    stored = json.loads(fetch(page.url + "job.json")[1])
    phases = "staging queueing allocating launching initializing working finishing"
    assert [phase["name"] for phase in stored["phases"]] == phases.split()
    for run in (run for run in stored["runs"] if run["task"].startswith("worker")):
        last = dict(zip(stored["point_columns"], run["points"][-1], strict=True))
        assert last["rows"] == run["usage"]["rows"] > 0
        assert last["memory_mb"] > 0
        assert last["cpu_seconds"] > 0


def test_only_the_owner_and_viewers_get_past_the_proxy(yarn, sandbox):
    job = yarn.start("--executes=sleep 600", "--conf=treadle.acls.view=analyst", worker=1)
    url = page_of(job)
    for path in ("", "job.json", "output.json"):
        codes = [
            fetch(f"{url}{path}?user.name={name}")[0] for name in ("trainer", "analyst", "eve")
        ]
        assert codes == [200, 200, 403]
    code, refusal = fetch(url, Cookie="proxy-user=trainer")
    assert code == 403
    assert "dr.who" in refusal
    assert "treadle.acls.view" in refusal

    # On the master's own port the cookie could be forged, but there the path is not known.
    address = re.search(r"--master (\S+)", job_process(job, "treadle container"))[1]
    for path in ("/", "/job.json", f"/{'0' * 32}/job.json"):
        code, answer = fetch(f"http://{address}{path}", Cookie="proxy-user=trainer")
        assert code == 404
        assert job.id not in answer


def job_process(job, name):
    job.await_line("worker:0 started")
    return next(command for command in job.processes().values() if name in command)


def test_a_crashed_jobs_history_has_its_gpu_charts_and_a_long_log(local, page, tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text(SMI.format(uuid=os.urandom(8).hex()))
    smi.chmod(0o755)
    job = local.start(
        "--executes=echo -e line{1..1200}'\\n'; sleep 600",
        "--conf=tony.worker.gpus=1",
        f"--conf=tony.gpu-exec-path={smi}",
        worker=1,
    )
    page.goto(page_of(job))
    expect(page.locator("#figures div", has_text="GPU use")).to_contain_text("60%")
    folder = tmp_path / ".treadle" / "history" / job.id
    while not any(folder.glob("series-*")):  # The test's own timeout bounds this.
        page.wait_for_event("response")

    # The client goes first, or it would record an end.
    master = job.master()
    os.kill(job.process.pid, signal.SIGSTOP)
    os.kill(master, signal.SIGKILL)
    copy = shutil.copytree(folder, tmp_path / "copied" / job.id)
    os.kill(job.process.pid, signal.SIGCONT)
    expect(page.locator("#trouble")).to_contain_text(f"treadle history {job.id}")
    (copy / "events-001-000099.jsonl").write_text(
        '{"format":"treadle-history","version":1}\n{"attempt":1,"seq":'
    )

    page.goto(serve_history(local, copy.parent))
    expect(page.locator("#outcome")).to_contain_text("This history has no end")
    expect(page.get_by_role("img", name="GPU use, at most 60%")).to_be_visible()
    expect(page.get_by_role("img", name="GPU memory, at most 2.9 GB")).to_be_visible()
    page.get_by_label("Search the logs").fill("line")
    lines = page.locator("#log-lines span")
    expect(lines.first).to_have_text("line701")
    for first in ("line201", "line1"):
        page.get_by_role("button", name="Show earlier lines").click()
        expect(lines.first).to_have_text(first)
    assert [text.strip() for text in lines.all_inner_texts()] == [
        f"line{n + 1}" for n in range(1200)
    ]


def test_missing_parts_are_shown_live_and_from_history(local, page, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abc":
        (tmp_path / "in" / name).write_text("id\n1\n")
    output = tmp_path / "<img src=x>"
    job = local.start_script(
        f"""
        import time, treadle
        out = treadle.Feed("{tmp_path}/in", batch_size=1).results("{output}")
        print("open")
        while not treadle.task().stopping:
            time.sleep(0.01)
        """,
        worker=1,
    )

    def expect_missing_parts():
        expect(page.locator("#heading .pill")).to_have_text(["stopped", "3 parts missing"])
        expect(page.locator("#outcome")).to_contain_text(f"{output} has 3 parts missing")

    job.await_line(r"\] open")
    page.goto(page_of(job))
    expect(page.locator("#heading .pill")).to_have_text("running")
    local.manage("stop", "--no-wait", job.id).finish()
    # The master waits only a moment for a page, which a busy machine can miss.
    expect(page.locator("#outcome h2, #trouble:visible").first).to_be_visible()
    if page.locator("#outcome h2").count():
        expect_missing_parts()
    job.finish()

    page.goto(serve_history(local))
    expect(page.locator("#jobs .pill")).to_have_text(["stopped", "3 parts missing"])
    page.locator("#jobs a").click()
    expect_missing_parts()


def test_history_keeps_other_users_out_unless_told_otherwise(local, tmp_path):
    local.start("--executes=true", worker=1).finish()
    private = serve_history(local)
    assert private.startswith("http://127.0.0.1:")
    assert len(json.loads(fetch(private + "jobs.json")[1])["jobs"]) == 1
    assert fetch(urllib.parse.urljoin(private, "/jobs.json"))[0] == 404
    assert fetch(private + "jobs/local_1_1/")[0] == 404
    assert fetch(urllib.parse.urljoin(serve_history(local, "--path=/"), "/jobs.json"))[0] == 200

    taken = f"--port={urllib.parse.urlsplit(private).port}"
    assert "choose another --port" in local.manage("history", taken).finish(2)
    assert "has no history of a Treadle job" in local.manage("history", tmp_path / "tools").finish(
        2
    )
