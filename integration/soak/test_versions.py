"""The same build on other versions of Hadoop and TensorFlow than those of `make test`."""

import os
import re
import subprocess
import sys

import pytest

from repository import REPOSITORY, TASKS, TOOLS

MAKEFILE = (REPOSITORY / "Makefile").read_text()

USE_REMOTE_FILES = """
    import sys, keras, tensorflow, remote_files as checks

    root = sys.argv[1]
    checks.check_gfile(root)
    checks.check_records(root)
    checks.check_forks(root)
    checks.check_checkpoints(root)
    # The oldest Keras writes a weights file with h5py alone, which knows no remote paths.
    checks.check_keras(f"{root}/keras", keras, weights_file=keras.__version__ >= "3")
    checks.check_kills(root)
    print("checked", tensorflow.__version__)
"""

pytestmark = pytest.mark.timeout(1800)


def versions(variable):
    """The Makefile lists them, since it installs them."""
    return re.search(rf"^{variable} := (.*)", MAKEFILE, re.MULTILINE)[1].split()


def python_with(tensorflow):
    return TOOLS / f"tensorflow-{tensorflow}" / "bin" / "python"


def run_tests(python, *arguments, **variables):
    """Runs some of the other tests in a process of their own, and returns pytest's count."""
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    env = {**os.environ, **variables}
    ended = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return re.search(r"\d+ passed", ended.stdout.splitlines()[-1])[0]


@pytest.mark.parametrize("hadoop", versions("NEWEST_HADOOP"))
def test_the_main_tests_on_hadoop(hadoop, record_property):
    chosen = ["integration", "-m", "every_hadoop and sandbox"]
    record_property("tests", run_tests(sys.executable, *chosen, TREADLE_HADOOP_VERSION=hadoop))


@pytest.mark.parametrize("hadoop", versions("OLDEST_HADOOP"))
def test_gpu_jobs_on_hadoop(hadoop, record_property):
    chosen = [
        "integration/jobs/test_gpus.py::test_two_users_jobs_get_distinct_cards_and_a_ps_sees_none",
        "integration/jobs/test_yarn.py::test_no_task_starts_until_the_whole_gang_has_gpus",
    ]
    variables = {"TREADLE_HADOOP_VERSION": hadoop, "JAVA_HOME": str(TOOLS / "jdk-8")}
    record_property("tests", run_tests(sys.executable, *chosen, **variables))


@pytest.mark.parametrize("tensorflow", versions("OTHER_TENSORFLOWS"))
def test_the_feeds_ops_under_tensorflow(tensorflow, record_property):
    record_property("tests", run_tests(python_with(tensorflow), "python/tests/test_tensorflow.py"))


@pytest.mark.parametrize("tensorflow", versions("OTHER_TENSORFLOWS"))
def test_the_file_system_plugin_under_tensorflow(local, bucket, tensorflow):
    job = local.start_script(
        USE_REMOTE_FILES,
        f"--python_binary_path={python_with(tensorflow)}",
        f"--shell_env=PYTHONPATH={TASKS}",
        f"--task_params={bucket.url}/root",
        *bucket.flags,
        worker=1,
    )
    assert f"] checked {tensorflow}" in job.finish()
