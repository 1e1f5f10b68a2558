"""Fixtures shared by the integration tests. Their classes are in the folder `support`."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from buckets import Bucket, serving
from cloud import Cloud
from cluster import Sandbox
from parallel import is_worker, locked, shared_folder
from repository import JAR, REPOSITORY, TREADLE
from row_log import RowLog
from submitting import Submitter
from wide_table import WideTable


@pytest.fixture(scope="session")
def sandbox(request, tmp_path_factory):
    """The sandbox in TREADLE_SANDBOX_DIR if that is up in the test's mode, or else a new one.

    The mode is the fixture's parameter, so pytest ends one sandbox before it starts the next.
    """
    flags = shlex.split(getattr(request, "param", None) or "")
    named = os.environ.get("TREADLE_SANDBOX_DIR")
    if named and Sandbox.at(named).is_up_with(flags):
        yield Sandbox.at(named).up(flags)
    elif is_worker(request.config) and not flags:
        # The first worker starts it, and the process that started the workers ends it.
        yield Sandbox.at(shared_folder(request.config) / "sandbox").up(flags)
    else:
        own = Sandbox.at(tmp_path_factory.mktemp("sandbox"))
        try:
            yield own.up(flags)
        finally:
            own.control("down")


@pytest.fixture(autouse=True)
def _idle_cluster(request):
    if request.node.get_closest_marker("alone"):
        request.getfixturevalue("sandbox").await_idle()


@pytest.fixture(scope="session")
def make_once(request, tmp_path_factory):
    """`make_once(name, fill)` returns a folder that `fill(folder)` has filled for all workers."""
    config = request.config
    parent = shared_folder(config) if is_worker(config) else tmp_path_factory.getbasetemp()

    def make(name, fill):
        folder, done = parent / name, parent / f"{name}.done"
        with locked(parent / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return make


@pytest.fixture(scope="session")
def stand_in_jar(make_once):
    """The launcher's jar with a bin/treadle that runs the shell code in the variable STAND_IN."""

    def build(folder):
        command = folder / "bundle" / "bin" / "treadle"
        command.parent.mkdir(parents=True)
        command.write_text('#!/bin/sh\neval "$STAND_IN"\n')
        command.chmod(0o755)
        module = folder / "bundle" / "python" / "treadle" / "a module.py"
        module.parent.mkdir(parents=True)
        module.write_text("carried = True\n")
        script = REPOSITORY / "scripts" / "build-jar"
        subprocess.run([script, folder / "bundle", folder / "treadle.jar"], check=True, timeout=120)

    return make_once("stand-in", build) / "treadle.jar"


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("s3"), "moto_server", "--host=127.0.0.1", "--port") as url:
        yield url


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    flags = ["-scheme=http", "-backend=memory", "-host=127.0.0.1", "-port"]
    with serving(tmp_path_factory.mktemp("gcs"), "fake-gcs-server", *flags) as url:
        yield url


@pytest.fixture
def bucket(s3):
    return Bucket(s3, f"bucket-{os.urandom(8).hex()}")


@pytest.fixture(scope="session")
def wide_table(make_once):
    return WideTable(make_once("wide-table", WideTable.write))


@pytest.fixture
def cloud(tmp_path):
    yield Cloud(tmp_path / "cloud")
    shutil.rmtree(tmp_path / "cloud")  # Each install is over 100 MB.


@pytest.fixture(scope="session")
def confinement(tmp_path_factory):
    """Flags that keep a job's tasks to loopback, and away from metadata addresses."""
    library = tmp_path_factory.mktemp("loopback") / "loopback.so"
    source = Path(__file__).with_name("loopback.c")
    build = ["cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o", library, source]
    subprocess.run(build, check=True, timeout=60)
    variables = ["NO_GCE_CHECK=true", "AWS_EC2_METADATA_DISABLED=true", f"LD_PRELOAD={library}"]
    variables.append("OPENBLAS_NUM_THREADS=1")  # Idle threads of NumPy's would spin.
    return [f"--shell_env={variable}" for variable in variables]


@pytest.fixture
def local(tmp_path, confinement):
    """`treadle submit --local` where there is no Hadoop and no Java."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for tool in ("bash", "sleep"):
        (tools / tool).symlink_to(shutil.which(tool))
    env = {
        "PATH": f"{Path(sys.executable).parent}:{tools}",
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path),
    }
    command = [TREADLE, "submit", "--local", *confinement]
    with contextlib.closing(Submitter(command, env, tmp_path)) as submitter:
        yield submitter


@pytest.fixture
def yarn(sandbox, tmp_path, confinement):
    """`treadle submit` on the sandbox."""
    command = [TREADLE, "submit", *confinement]
    with contextlib.closing(Submitter(command, sandbox.env, tmp_path)) as submitter:
        yield submitter


@pytest.fixture
def jar(sandbox, tmp_path, confinement):
    """`yarn jar` on the sandbox."""
    command = ["yarn", "jar", JAR, *confinement]
    with contextlib.closing(Submitter(command, sandbox.env, tmp_path)) as submitter:
        yield submitter


@pytest.fixture(params=["local", "yarn"])
def anywhere(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def row_log(yarn, sandbox):
    return RowLog(yarn, sandbox)
