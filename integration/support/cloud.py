"""Runs the real install scripts under temporary roots, among stand-ins for a cloud's commands."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from xml.etree import ElementTree

from repository import RELEASE

STAND_INS = ("gcloud", "gsutil", "aws", "sudo", "mount", "mountpoint")
# The PATH has nothing else, so that a machine's real gcloud or aws cannot be reached.
COMMANDS = """awk bash cat chmod cp dirname env flock grep gzip ln mkdir mktemp mv od readlink rm
    sha256sum sort tar timeout tr uname unzip zip"""

# As the test of Dataproc's own TonY action types it.
TONYS_TEST = """gcloud dataproc jobs submit hadoop --cluster=trial
    --class=com.linkedin.tony.cli.ClusterSubmitter
    --jars=file:///opt/tony/TonY-samples/tony-cli.jar --
    --src_dir=/opt/tony/TonY-samples/jobs/TFJob/src
    --task_params="--data_dir /tmp --working_dir /tmp"
    --conf_file=/opt/tony/TonY-samples/jobs/TFJob/tony.xml --executes=mnist_keras_distributed.py
    --python_venv=/opt/tony/TonY-samples/deps/tf.zip --python_binary_path=tf/bin/python3"""


def pretend_tensorflow(version, cuda=False):
    """The source of a module that answers the installer's two questions."""
    return f"__version__ = {version!r}\nclass test:\n    is_built_with_cuda = lambda: {cuda}\n"


def make_environment(folder, tensorflow=None):
    """A new venv with that source as its TensorFlow, or else with the tests' own packages."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    if tensorflow is None:
        # Python reads no further .pth files there, so the checkout stays out of sight.
        borrowed = sysconfig.get_path("purelib")
        (packages / "borrowed.pth").write_text(f"{borrowed}\nimport quick_imports\n")
    else:
        (packages / "tensorflow.py").write_text(tensorflow)
    return folder


class Cloud:
    """Two buckets, gs://bucket and s3://bucket, each with the release in the folder `treadle`."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        self.bin.mkdir(parents=True)
        for tool in COMMANDS.split():
            (self.bin / tool).symlink_to(shutil.which(tool))
        for name in STAND_INS:
            command = [sys.executable, "-IS", Path(__file__).with_name("stand_in.py"), folder, name]
            self.script(self.bin / name, f'exec {shlex.join(map(str, command))} "$@"')
        command = [Path(__file__).with_name("get_metadata_value"), folder]
        self.script(self.bin / "get_metadata_value", f'exec {shlex.join(map(str, command))} "$@"')
        assert (RELEASE / "SHA256SUMS").exists(), "run `make test-setup`"
        for scheme in ("gs", "s3"):
            shutil.copytree(
                RELEASE, self.object(f"{scheme}://bucket/treadle"), copy_function=os.symlink
            )
        (folder / "tmp").mkdir()
        self.env = {
            "PATH": str(self.bin),
            "HOME": str(folder),
            "TMPDIR": str(folder / "tmp"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "CLOUDSDK_DATAPROC_REGION": "nowhere1",
            "TREADLE_DIST": str(RELEASE),
        }

    @staticmethod
    def script(path, code):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{code}\n")
        path.chmod(0o755)

    def object(self, url):
        return self.folder / "buckets" / url.replace("://", "/")

    def upload(self, url, content):
        self.object(url).unlink(missing_ok=True)  # It may be a link to the built file.
        self.object(url).write_bytes(content)
        return url

    def upload_environment(self, url, tensorflow=None):
        folder = make_environment(self.folder / f"env-{os.urandom(4).hex()}", tensorflow)
        pack = ["zip", "-qry"] if url.endswith(".zip") else ["tar", "-czf"]
        subprocess.run([*pack, self.object(url), "."], cwd=folder, check=True, timeout=60)
        return url

    def tell(self, what, text):
        """Makes the stand-ins `fail` or `hold` a command with that text, or give a `job-output`."""
        (self.folder / what).write_text(text)

    def calls(self, *commands):
        lines = (self.folder / "calls").read_text() if (self.folder / "calls").exists() else ""
        return [words for words in map(json.loads, lines.splitlines()) if words[0] in commands]

    def run_jobs_on(self, sandbox, confinement):
        variables = ",".join(flag.removeprefix("--shell_env=") for flag in confinement)
        site = f"<property><name>tony.execution.envs</name><value>{variables}</value></property>"
        (self.folder / "tony-site.xml").write_text(f"<configuration>{site}</configuration>")
        env = {**sandbox.env, "TONY_CONF_DIR": str(self.folder), "HOME": str(self.folder)}
        (self.folder / "sandbox.json").write_text(json.dumps(env))

    def node(self, name="m"):
        return Node(self, self.folder / "clusters" / "trial" / name)

    @contextlib.contextmanager
    def started(self, *command, **variables):
        with subprocess.Popen(
            command,
            env={**self.env, **variables},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            umask=0o077,
        ) as process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, *command, code=0, **variables):
        """Returns both streams as one. The test's own timeout bounds it."""
        with self.started(*command, **variables) as process:
            output = process.communicate()[0]
        assert process.returncode == code, output
        return output

    def run_tonys_test(self):
        return self.run(*shlex.split(TONYS_TEST))


def await_hold(process):
    assert "the stand-in is holding\n" in iter(process.stdout.readline, "")


class Node:
    """A machine of the cluster `trial`, with what both clouds' images have."""

    def __init__(self, cloud, root):
        self.cloud = cloud
        self.root = root
        self.install = root / "opt" / "treadle"
        self._instance = root / "mnt/var/lib/info/instance.json"
        self.variables = {"TREADLE_INSTALL_ROOT": str(root)}
        for folder in ("opt", "usr/local/bin", "usr/share/google", "mnt/var/lib/info"):
            (root / folder).mkdir(parents=True)
        (root / "usr/share/google/get_metadata_value").symlink_to(cloud.bin / "get_metadata_value")
        (root / "metadata").mkdir()
        self._instance.touch()

    def dataproc_action(self, role="Master", **metadata):
        known = {"dataproc-role": role, "treadle_release": "gs://bucket/treadle", **metadata}
        for earlier in (self.root / "metadata").iterdir():
            earlier.unlink()
        for key, value in known.items():
            if value is not None:
                (self.root / "metadata" / key).write_text(value)
        return self.cloud.object("gs://bucket/treadle/treadle.sh")

    def dataproc(self, code=0, **metadata):
        return self.cloud.run(self.dataproc_action(**metadata), code=code, **self.variables)

    def emr(self, *arguments, primary=True, code=0):
        instance = json.dumps({"instanceGroupId": "ig-1", "isMaster": primary}, indent=2)
        self._instance.write_text(instance)
        action = self.cloud.object("s3://bucket/treadle/bootstrap.sh")
        return self.cloud.run(action, *arguments, code=code, **self.variables)

    def files(self):
        """Every path but the metadata's, with what shows that a file has not been made again."""
        paths = set(self.root.rglob("*")) - {*self.root.glob("metadata/*"), self._instance}
        return {
            path: (status.st_ino, status.st_mode, path.is_file() and status.st_mtime_ns)
            for path in paths
            if (status := path.lstat())
        }

    def sample_settings(self):
        file = self.root / "opt/tony/TonY-samples/jobs/TFJob/tony.xml"
        settings = {key.text: value.text for key, value in ElementTree.parse(file).getroot()}
        del settings["tony.application.name"]
        return settings
