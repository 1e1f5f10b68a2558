"""Tab completion, as a real bash does it on a terminal, and as fish does it."""

import os
import pty
import select
import socket
import subprocess

import pytest

from repository import TREADLE

BIN = TREADLE.parent
SET_UP = """PS1=
source /usr/share/bash-completion/bash_completion
source <(treadle completion bash)
bind -x '"\\C-t": echo "<$READLINE_LINE>"; exit'
"""


def after_tab(local, typed):
    (local.folder / "bashrc").write_text(SET_UP)
    env = {**local.env, "PATH": f"{BIN}:{os.defpath}", "TERM": "dumb", "INPUTRC": os.devnull}
    ours, theirs = pty.openpty()
    command = ["bash", "--rcfile", "bashrc", "-i"]
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    with subprocess.Popen(command, env=env, cwd=local.folder, **terminal) as bash:
        try:
            os.write(ours, f"{typed}\t\x14".encode())
            shown = ""
            while ">\r\n" not in shown:
                assert select.select([ours], [], [], 60)[0], shown
                shown += os.read(ours, 4096).decode()
        finally:
            bash.kill()
            os.close(ours)
            os.close(theirs)
    return shown[shown.rindex("<") + 1 : shown.rindex(">\r\n")]


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("treadle vers", "ion "),
        ("treadle submit --local --python_v", "env "),
        ("treadle submit -python_v", "env "),
        ("treadle submit --python_venv my-e", "nv.zip "),
        ("treadle submit --conf tony.worker.ins", "tances="),
        ("treadle submit --conf=treadle.stop.g", "race="),
        ("treadle submit --conf tony.application.secu", ""),
        ("treadle list --conf treadle.history.d", "ir="),
        ("treadle convert a b --compression zs", "td "),
    ],
)
def test_words(local, typed, added):
    (local.folder / "my-env.zip").touch()
    assert after_tab(local, typed) == typed + added


def test_job_ids(local):
    job = local.start("--executes=true", worker=1)
    job.finish()
    assert after_tab(local, "treadle logs -f ") == f"treadle logs -f {job.id} "


def test_a_silent_cluster_hides_no_local_job(local):
    job = local.start("--executes=true", worker=1)
    job.finish()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        setting = f"<name>yarn.resourcemanager.address</name><value>{address}</value>"
        site = f"<configuration><property>{setting}</property></configuration>"
        (local.folder / "yarn-site.xml").write_text(site)
        local.env["HADOOP_CONF_DIR"] = str(local.folder)
        assert after_tab(local, "treadle logs ") == f"treadle logs {job.id} "
        assert select.select([silent], [], [], 0)[0], "the cluster was not asked"


def test_fish_completes_a_key_that_is_joined_to_its_flag(local):
    script = "treadle completion fish | source; complete -C 'treadle submit --conf=tony.worker.ins'"
    env = {**local.env, "PATH": f"{BIN}:{os.defpath}", "HOME": str(local.folder)}
    fish = subprocess.run(
        ["fish", "-Nc", script], env=env, capture_output=True, text=True, check=True
    )
    assert fish.stderr == ""
    assert fish.stdout.split()[0] == "--conf=tony.worker.instances="
