"""The whole of `make dist`, and an install with TensorFlow from pip's registry."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest

from repository import REPOSITORY, TREADLE

pytestmark = pytest.mark.timeout(1800)


def output_of(*command):
    return subprocess.check_output(command, text=True)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    output_of(sys.executable, REPOSITORY / "scripts" / "build_release.py", folder)
    output_of("tar", "-xf", *folder.glob("*arm64.tar.gz"), "-C", folder, "--strip-components=1")
    return folder


def test_the_files_for_arm64(release):
    binary = release / "bin" / "treadle"
    others = [release / "bin" / "treadle-nvml", *release.rglob("*.so")]
    assert (
        re.findall(r"Machine: +(.*)", output_of("readelf", "-h", binary, *others))
        == ["AArch64"] * 5
    )
    assert "no dynamic section" in output_of("readelf", "-d", binary)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", output_of("readelf", "-V", *others)))) <= 17
    (wheel,) = release.glob("*manylinux_2_17_aarch64.whl")
    with zipfile.ZipFile(wheel) as wheel, zipfile.ZipFile(release / "treadle.jar") as jar:
        copies = {wheel.read("treadle/bin/treadle"), jar.read("bundle/linux-arm64/bin/treadle")}
        assert copies == {binary.read_bytes()}
        assert jar.getinfo("bundle/linux-amd64/bin/treadle")


def test_under_emulation_it_converts_and_reads_the_same_rows(release, tmp_path):
    treadle = ["qemu-aarch64-static", release / "bin" / "treadle"]
    assert json.loads(output_of(*treadle, "version", "--json"))["platform"] == "linux/arm64"
    rows = "".join(f'{i},{i / 8},"text, {i}"\n' for i in range(20_000))
    (tmp_path / "rows.csv").write_text("id,x,note\n" + rows)
    flags = ["--format=tfrecord", "--compression=gzip"]
    output_of(*treadle, "convert", tmp_path / "rows.csv", tmp_path / "records", *flags)
    for path in (tmp_path / "rows.csv", tmp_path / "records"):
        native = output_of(TREADLE, "cat", path)
        assert native.count("\n") == 20_000
        assert output_of(*treadle, "cat", path) == native


def test_a_job_from_arm64_is_told_that_the_nodes_are_not(release, yarn):
    yarn.command[:1] = ["qemu-aarch64-static", release / "bin" / "treadle"]
    job = yarn.start("--executes=true", worker=1)
    job.finish(255)
    assert "The node's architecture is not arm64" in job.summary


@pytest.mark.parametrize(
    "metadata",
    [{}, {"tf_version": "2.13.1", "ps_instances": "1"}, {"tf_version": "2.16"}],
    ids=["defaults", "2.13.1-with-servers", "2.16"],
)
def test_the_action_installs_real_tensorflow(cloud, sandbox, confinement, metadata):
    cloud.run_jobs_on(sandbox, confinement)
    # Pip needs this machine's way to its registry.
    del cloud.env["PIP_NO_INDEX"], cloud.env["PIP_CONFIG_FILE"]
    cloud.env |= {k: v for k, v in os.environ.items() if re.match(r"(?i)pip_|home$|\w+_proxy$", k)}
    cloud.node().dataproc(treadle_python=sys.executable, **metadata)
    assert f", on TensorFlow {metadata.get('tf_version', '2.22')}" in cloud.run_tonys_test()
