"""Runs `treadle diagnose`, and reads its archive."""

import json
import subprocess
import tarfile
import uuid

from repository import REPOSITORY, TREADLE

# Avoids the import of TensorFlow, where a test is about something else.
NO_PYTHON = "--python_binary_path=no-such-python"


class Diagnosis:
    def __init__(self, submitter, *flags, code=1, program=(TREADLE,)):
        folder = submitter.folder / f"diagnosis-{uuid.uuid4().hex}"
        command = submitter.manage("diagnose", f"--local_folder={folder}", *flags, program=program)
        self.output = command.finish(code)
        (self.archive,) = folder.iterdir()
        with tarfile.open(self.archive) as packed:
            self.files = {
                member.name.partition("/")[2]: packed.extractfile(member).read().decode()
                for member in packed
            }
        self.report = json.loads(self.files["report.json"])
        self.client = by_name(self.report["client"])
        self.nodes = {node["address"]: by_name(node["checks"]) for node in self.report["nodes"]}


def by_name(checks):
    """Each check as one line: its status, its detail and its fix."""
    return {c["name"]: f"{c['status']}: {c['detail']} {c.get('fix', '')}".strip() for c in checks}


def with_status(status, checks):
    return {name for name, line in checks.items() if line.startswith(status)}


def stand_in_cards(folder, count):
    """Flags that give each node a driver with so many cards, which CUDA knows nothing of."""
    source = REPOSITORY / "cmd" / "treadle-nvml" / "testdata" / "nvml.c"
    build = ["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source]
    subprocess.run(build, check=True, timeout=60)
    variables = {
        "LD_LIBRARY_PATH": folder,
        "FAKE_NVML_NODE": uuid.uuid4().hex,
        "FAKE_NVML_CARDS": "i" * count,
    }
    return [f"--container_env={name}={value}" for name, value in variables.items()]


def stand_in_tensorflow(folder, code):
    """The flag that makes `import tensorflow` run this code."""
    modules = folder / f"modules-{uuid.uuid4().hex}"
    modules.mkdir()
    (modules / "tensorflow.py").write_text(code)
    return f"--shell_env=PYTHONPATH={modules}"
