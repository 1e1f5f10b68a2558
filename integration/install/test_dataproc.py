"""The Dataproc action, and through it the installer that all three ways to install share."""

import os
import platform
import signal
import stat
import sys
import zipfile

import pytest

from cloud import await_hold, make_environment, pretend_tensorflow
from repository import RELEASE

DEFAULTS = {"tony.worker.instances": "2", "tony.worker.memory": "4g"}
CPU_SUFFIX = "-cpu" if platform.machine() == "x86_64" else ""


@pytest.fixture
def master(cloud):
    return cloud.node()


@pytest.fixture
def ready_made(cloud):
    tensorflow = pretend_tensorflow("2.19.1", cuda=True)
    return {"treadle_environment": cloud.upload_environment("gs://bucket/env.tar.gz", tensorflow)}


@pytest.mark.slow
def test_tonys_test_command_trains_the_sample(cloud, master, sandbox, confinement):
    cloud.run_jobs_on(sandbox, confinement)
    master.dataproc(treadle_environment=cloud.upload_environment("gs://bucket/env.tar.gz"))
    output = cloud.run_tonys_test()
    assert "[worker:1] training in step, with 2 replicas" in output
    assert "[worker:0] held-out accuracy: " in output
    model = output.partition("saved the model in ")[2].split()[0]
    left = sandbox.run("hdfs", "dfs", "-ls", "-C", model.replace("-model", "-*")).stdout.split()
    assert f"{model}/saved_model.pb" in left
    assert all(name.startswith(model) for name in left)


def test_each_master_installs_and_a_worker_does_nothing(cloud, ready_made):
    worker = cloud.node("w-0")
    before = worker.files()
    assert worker.dataproc(role="Worker", worker_memory="not even checked") == ""
    assert (worker.files(), cloud.calls("gsutil", "gcloud")) == (before, [])

    for master in (cloud.node(f"m-{index}") for index in range(3)):
        master.dataproc(**ready_made)
        assert master.sample_settings() == DEFAULTS
    assert cloud.run(master.root / "usr/local/bin/treadle", "version").startswith("treadle 0.")
    jar = master.root / "opt/tony/TonY-samples/tony-cli-0.4.0-uber.jar"
    assert jar.is_symlink()
    assert jar.read_bytes() == (RELEASE / "treadle.jar").read_bytes()
    for path in master.install.resolve().rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) in (0o644, 0o755), path
    assert list((cloud.folder / "tmp").iterdir()) == []


def test_a_second_run_changes_nothing_and_other_settings_lose_nothing(master, ready_made):
    master.dataproc(**ready_made)
    (notes := master.install.resolve() / "notes.txt").write_text("mine")
    before = master.files()
    assert "already installed" in master.dataproc(**ready_made)
    assert master.files() == before

    assert str(notes.parent) in master.dataproc(**ready_made, worker_instances="5")
    assert master.sample_settings()["tony.worker.instances"] == "5"
    master.dataproc(**ready_made)
    assert (master.install / "notes.txt").read_text() == "mine"


def test_a_new_environment_at_the_same_address_is_installed(cloud, master, ready_made):
    master.dataproc(**ready_made)
    cloud.upload_environment(ready_made["treadle_environment"], pretend_tensorflow("2.20.0"))
    master.dataproc(**ready_made)
    assert "2.20.0" in packed(master, "tensorflow.py")


def packed(master, ending):
    with zipfile.ZipFile(master.install / "tf.zip") as archive:
        return "".join(archive.read(n).decode() for n in archive.namelist() if n.endswith(ending))


@pytest.mark.parametrize(
    ("metadata", "settings", "warning"),
    [
        (
            "worker_instances=3 worker_memory=6g tf_gpu=true worker_gpus=2",
            "worker.instances=3 worker.memory=6g worker.gpus=2",
            None,
        ),
        ("ps_instances=2 ps_memory=3g", "ps.instances=2 ps.memory=3g chief.instances=1", None),
        (
            "tf_gpu=True ps_instances=1 tf_version=2.19",
            "worker.gpus=1 ps.instances=1 ps.memory=2g chief.instances=1",
            None,
        ),
        ("worker_gpus=2", "", "worker_gpus counts only with tf_gpu=true"),
        ("tf_gpu=true worker_gpus=0", "worker.gpus=0", "the sample asks for no GPUs"),
        ("ps_instances=0 ps_memory=8g", "", "ps_memory counts only with ps_instances above 0"),
    ],
)
def test_tonys_keys_shape_the_sample(master, ready_made, metadata, settings, warning):
    output = master.dataproc(**ready_made, **dict(pair.split("=") for pair in metadata.split()))
    expected = dict(f"tony.{pair}".split("=") for pair in settings.split())
    assert master.sample_settings() == DEFAULTS | expected
    assert warning in output if warning else "warning" not in output


def write_wheel(folder, name, version):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        if name != "cuda":
            wheel.writestr("tensorflow.py", pretend_tensorflow(version, cuda="cpu" not in name))
            metadata += 'Provides-Extra: and-cuda\nRequires-Dist: cuda; extra == "and-cuda"\n'
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")


@pytest.mark.parametrize(
    ("metadata", "packages"),
    [
        ({}, [f"tensorflow{CPU_SUFFIX}\nVersion: 2.22.0"]),
        ({"tf_version": "2.19", "tf_gpu": "true"}, ["tensorflow\nVersion: 2.19.1", "cuda\n"]),
        ({"tf_version": "tf-nightly"}, [f"tf-nightly{CPU_SUFFIX}\n"]),
    ],
)
def test_real_pip_installs_the_tensorflow_that_is_asked_for(cloud, master, metadata, packages):
    for name in ("tensorflow", "tensorflow-cpu"):
        for version in ("2.19.0", "2.19.1", "2.22.0", "3.0.0"):
            write_wheel(cloud.folder, name, version)
    for name in ("tf-nightly", "tf-nightly-cpu", "cuda"):
        write_wheel(cloud.folder, name, "2.23.0.dev1")
    cloud.env["PIP_FIND_LINKS"] = str(cloud.folder)
    cloud.script(master.root / "opt/conda/default/bin/python3", f'exec {sys.executable} "$@"')
    master.dataproc(**metadata)
    installed = packed(master, "/METADATA")
    assert all(f"Name: {package}" in installed for package in packages)
    assert ("Name: cuda" in installed) == ("tf_gpu" in metadata)


def assert_refused(master, message, code=1, **metadata):
    before = master.files()
    assert message in master.dataproc(code=code, **metadata).splitlines()[-1]
    assert master.files() == before
    assert list((master.cloud.folder / "tmp").iterdir()) == []


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("worker_instances", "0", "worker_instances must be a whole number from 1 to 9999"),
        ("worker_instances", "", "worker_instances must be"),
        ("worker_instances", "2\n3", "and it is $'2\\n3'"),
        ("worker_memory", "4 g", "worker_memory must be a size such as 512m or 4g"),
        ("worker_memory", "4", "of 100m at least"),
        ("treadle_environment", "/usr", "treadle_environment is a folder"),
        ("ps_memory", "2g</value>", "ps_memory must be"),
        ("ps_instances", "a[$(:>ran)]", "ps_instances must be a whole number"),
        ("worker_gpus", "-1", "worker_gpus must be a whole number"),
        ("tf_gpu", "yes", "tf_gpu must be true or false"),
        ("tf_version", "2.19.1; :>ran", "tf_version must be a version such as"),
        ("tf_version", "--index-url=x", "tf_version must be"),
        ("tf_version", "2.4.1", "Treadle needs TensorFlow 2.13 or newer"),
        ("treadle_release", None, "--metadata treadle_release=gs://BUCKET/FOLDER"),
        ("treadle_release", "gs://bucket/`:>ran`", "treadle_release must be a gs:// folder"),
        ("treadle_environment", "gs://bucket/*.zip", "treadle_environment must be a gs://"),
        ("treadle_python", "python3 -c 1", "treadle_python must be the absolute path"),
    ],
)
def test_bad_metadata_is_named_and_never_run(cloud, master, key, value, message):
    assert_refused(master, message, code=2, **{key: value})
    assert not (cloud.folder / "ran").exists()


@pytest.mark.parametrize("pattern", ["install.sh", "treadle.jar", "*.tar.gz"])
def test_a_damaged_release_is_refused(cloud, master, ready_made, pattern):
    (file,) = RELEASE.glob(pattern)
    cloud.upload(f"gs://bucket/treadle/{file.name}", file.read_bytes() + b"\n")
    assert_refused(master, f"{file.name} does not match SHA256SUMS", **ready_made)


def test_a_key_that_cannot_be_read_does_not_get_its_default(cloud, master, ready_made):
    cloud.tell("fail", "attributes/tf_gpu")
    assert_refused(master, "did not answer for tf_gpu", **ready_made, tf_gpu="true")


def test_a_damaged_install_is_named_and_can_be_made_again(master, ready_made):
    master.dataproc(**ready_made)
    (master.install / "tf.zip").unlink()
    assert_refused(master, f"{master.install.resolve()} has lost its tf.zip", **ready_made)
    master.install.resolve().rename(master.root / "moved")
    master.dataproc(**ready_made)
    assert "2.19.1" in packed(master, "tensorflow.py")


def test_a_missing_release_is_named(master):
    message = "cannot copy gs://bucket/elsewhere/SHA256SUMS"
    assert_refused(master, message, treadle_release="gs://bucket/elsewhere/")


def test_another_architecture_is_named(cloud, master):
    machine, name = ("aarch64", "arm64") if CPU_SUFFIX else ("x86_64", "amd64")
    cloud.script(cloud.bin / "uname", f"echo {machine}")
    assert_refused(master, f"has no build for this machine's architecture, linux/{name}")
    cloud.script(cloud.bin / "uname", "echo ppc64le")
    assert_refused(master, "this machine is ppc64le")


def test_a_bad_environment_leaves_the_earlier_install_in_use(cloud, master, ready_made):
    master.dataproc(**ready_made)
    for tensorflow, metadata, code, message in [
        ("raise ImportError", {}, 1, "cannot import TensorFlow"),
        (pretend_tensorflow("2.9.3"), {}, 1, "has TensorFlow 2.9.3, and Treadle needs 2.13"),
        (pretend_tensorflow("2.19.10"), {"tf_version": "2.19.1"}, 2, "has TensorFlow 2.19.10"),
        (pretend_tensorflow("2.19.1"), {"tf_gpu": "true"}, 2, "is built without CUDA"),
    ]:
        url = cloud.upload_environment("gs://bucket/other.tar.gz", tensorflow)
        assert_refused(master, message, code, treadle_environment=url, **metadata)
    cloud.upload(url, cloud.object(url).read_bytes()[:-300])
    assert_refused(master, "is not a whole zip, tar or tar.gz", treadle_environment=url)
    assert_refused(master, "has no bin/python", treadle_environment=str(RELEASE / "treadle.jar"))


def test_with_no_internet_the_error_names_the_way_out(master):
    message = "with no internet give a ready-made treadle_environment"
    assert_refused(master, message, treadle_python=sys.executable)


def test_an_environment_in_a_folder_of_a_zip_with_gcloud_alone(cloud, master):
    make_environment(cloud.folder / "my env", pretend_tensorflow("2.13.0"))
    cloud.run("zip", "-qry", cloud.object("gs://bucket/env.zip"), "my env")
    (cloud.bin / "gsutil").unlink()
    master.dataproc(treadle_environment="gs://bucket/env.zip")
    assert "2.13.0" in packed(master, "tensorflow.py")


def test_a_real_tony_is_not_overwritten(master, ready_made):
    jar = master.root / "opt/tony/TonY-samples/tony-cli.jar"
    jar.parent.mkdir(parents=True)
    jar.write_text("TonY's own")
    assert_refused(master, f"{jar} is in the way", **ready_made)


def test_links_are_taken_back_if_the_last_step_fails(master, ready_made):
    (master.root / "opt/tony/TonY-samples").mkdir(parents=True)
    (master.root / "opt/tony/TonY-samples/deps").write_text("not a folder")
    assert_refused(master, "cannot make", **ready_made)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_install_is_never_in_use(cloud, master, ready_made, number):
    before = master.files()
    cloud.tell("hold", "treadle.jar")
    with cloud.started(master.dataproc_action(**ready_made), **master.variables) as action:
        await_hold(action)
        os.killpg(action.pid, number)
        action.communicate()
    left = master.files().keys() - before.keys()
    assert all(".treadle-partial" in path.parts for path in left)
    assert bool(left) == (number == signal.SIGKILL)
    cloud.tell("hold", "nothing")
    master.dataproc(**ready_made)
    assert not (master.root / "opt/.treadle-partial").exists()


def test_a_gateway_installs_from_a_folder_without_root(cloud, ready_made):
    root = cloud.folder / "my home"
    environment = cloud.object(ready_made["treadle_environment"])
    settings = [f"treadle_release={RELEASE}", f"treadle_environment={environment}"]
    cloud.run(RELEASE / "install.sh", *settings, TREADLE_INSTALL_ROOT=str(root))
    assert cloud.run(root / "usr/local/bin/treadle", "version").startswith("treadle 0.")
    again = cloud.run(RELEASE / "install.sh", *settings, TREADLE_INSTALL_ROOT=f"{root}/")
    assert "already installed" in again
    assert cloud.calls("gsutil", "gcloud", "aws", "sudo", "get_metadata_value") == []
