"""Jobs whose master and runners get no PATH, as under the sandbox's NodeManagers."""

import shutil
import sys
from pathlib import Path

import pytest

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Counts the PATHs that the runner was started with, which is the parent of the command's shell.
SHOW = r"--executes=tr '\0' '\n' < /proc/$PPID/environ | grep -c ^PATH=; printenv PATH; true"


@pytest.mark.every_hadoop
def test_tasks_get_the_sites_folders_or_else_the_systems(yarn, tmp_path):
    job = yarn.start(SHOW, worker=1)
    job.finish()
    assert job.said("worker:0") == ["0", f"{Path(sys.executable).parent}:{DEFAULT_PATH}"]

    conf = shutil.copytree(yarn.env["HADOOP_CONF_DIR"], tmp_path / "conf")
    lines = (conf / "core-site.xml").read_text().splitlines(keepends=True)
    (conf / "core-site.xml").write_text("".join(x for x in lines if "treadle." not in x))
    yarn.env = {**yarn.env, "HADOOP_CONF_DIR": str(conf)}
    job = yarn.start(SHOW, "--container_env=PATH=/mine:$PATH", worker=1)
    job.finish()
    assert job.said("worker:0") == ["0", f"/mine:{DEFAULT_PATH}"]


def test_a_local_job_needs_no_variable_but_its_folders(local):
    del local.env["PATH"]
    job = local.start("--executes=printenv PATH", worker=1)
    job.finish()
    assert job.said("worker:0") == [DEFAULT_PATH]
