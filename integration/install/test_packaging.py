"""The files of a release, each used as someone with no checkout would use it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from cloud import make_environment
from repository import RELEASE, REPOSITORY
from treadle import __version__

SAMPLE = ("--src_dir", REPOSITORY / "examples" / "sample", "--executes=train.py")
COUNT_ROWS = """if True:
    import pathlib, treadle
    rows = pathlib.Path("rows.csv").absolute()
    rows.write_text("x\\n1\\n2\\n3\\n")
    feed = treadle.Feed(f"file://{rows}", {"x": treadle.Feature("int32")}, batch_size=1)
    print(feed.count(), "rows with", treadle.__version__)
"""


def output_of(*command, **options):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=280, **options
    ).stdout


@pytest.fixture
def unpacked(tmp_path):
    (tarball,) = RELEASE.glob("*.tar.gz")
    output_of("tar", "-xzf", tarball, "-C", tmp_path)
    return tmp_path / f"treadle-{__version__}"


def test_every_file_has_its_checksum():
    checked = output_of("sha256sum", "--check", "SHA256SUMS", cwd=RELEASE).splitlines()
    files = {file.name for file in RELEASE.iterdir()} - {"SHA256SUMS"}
    assert set(checked) == {f"{name}: OK" for name in files}


def test_each_archive_has_the_whole_bundle_and_its_licences():
    (wheel,) = RELEASE.glob(f"treadle-{__version__}-py3-none-manylinux_2_17_*.whl")
    with (
        zipfile.ZipFile(wheel) as wheel,
        zipfile.ZipFile(RELEASE / "treadle.jar") as jar,
        tarfile.open(next(RELEASE.glob("*.tar.gz"))) as tarball,
    ):
        listings = [wheel.namelist(), jar.namelist(), tarball.getnames()]
        notices = jar.read("META-INF/NOTICES").decode()
    for listing in listings:
        names = {Path(name).name for name in listing}
        assert {"treadle", "treadle-nvml", "_feed.py", "py.typed", "LICENSE", "NOTICES"} <= names
        assert {"libtreadle_client.so", "libtreadle_files.so", "libtreadle_ops.so"} <= names
        assert "__pycache__" not in names
    for program in ("treadle", "treadle-nvml"):
        built_from = output_of("go", "version", "-m", REPOSITORY / "bin" / program)
        for module, version in re.findall(r"\tdep\t(\S+)\t(\S+)", built_from):
            assert f"==== {module} {version}: " in notices


def test_the_binary_is_static_and_the_rest_needs_only_glibc_2_17(unpacked):
    assert "no dynamic section" in output_of("readelf", "-d", unpacked / "bin" / "treadle")
    versions = output_of("readelf", "-V", unpacked / "bin/treadle-nvml", *unpacked.rglob("*.so"))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions))) <= 17


def test_the_tarball_runs_a_job_through_a_link(local, unpacked, tmp_path):
    local.command[0] = tmp_path / "link"
    local.command[0].symlink_to(unpacked / "bin" / "treadle")
    job = local.start_script(COUNT_ROWS, worker=1)
    assert f"[worker:0] 3 rows with {__version__}\n" in job.finish()


def test_the_jar_alone_runs_a_job(jar, tmp_path):
    jar.command[2] = shutil.copy(RELEASE / "treadle.jar", tmp_path)
    python = make_environment(tmp_path / "env") / "bin" / "python"
    job = jar.start_script(COUNT_ROWS, f"--python_binary_path={python}", worker=1)
    assert f"[worker:0] 3 rows with {__version__}\n" in job.finish()
    assert __version__ in jar.manage("--version", program=jar.command[:3]).finish()
    described = jar.manage("version", "--json", program=jar.command[:3]).finish()
    assert json.loads(described.splitlines()[-1])["version"] == __version__


def the_wheel(_):
    return next(RELEASE.glob("*.whl"))


def a_git_repository(folder):
    """Holds the checkout's files as they are now, committed or not."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull}
    output_of("git", "init", "--quiet", folder, env=env)
    git = ["git", f"--git-dir={folder}/.git", "-c", "user.name=test", "-c", "user.email=test"]
    for command in (["add", "--all"], ["commit", "--quiet", "--message=Test"]):
        output_of(*git, f"--work-tree={REPOSITORY}", *command, cwd=REPOSITORY, env=env)
    return f"git+file://{folder}"


@pytest.mark.parametrize(
    "source", [the_wheel, pytest.param(a_git_repository, marks=pytest.mark.slow)]
)
def test_pip_gives_a_command_and_a_package_that_train(local, tmp_path, source):
    folder = make_environment(tmp_path / "env")
    python = folder / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", python]
    # The build's tools are among the borrowed packages, so the test needs no registry.
    output_of(*pip, "install", "--no-index", "--no-build-isolation", source(tmp_path / "clone"))
    (nvml,) = folder.rglob("treadle-nvml")
    assert os.access(nvml, os.X_OK)
    printed = output_of(python, "-c", COUNT_ROWS + "    print(treadle.__file__)", cwd=tmp_path)
    assert printed.startswith(f"3 rows with {__version__}\n{folder}/")

    local.command[0] = folder / "bin" / "treadle"
    assert output_of(local.command[0], "version").startswith(f"treadle {__version__} (linux/")
    places = f"--task_params=--data_dir {tmp_path} --working_dir {tmp_path}"
    job = local.start(*SAMPLE, places, f"--python_binary_path={python}", worker=1)
    assert "[worker:0] held-out accuracy: " in job.finish()
    assert list(tmp_path.glob("treadle-sample-*-model/saved_model.pb"))
