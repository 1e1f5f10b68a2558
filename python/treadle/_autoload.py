"""Loads the ops along with TensorFlow, inside a job.

Under ParameterServerStrategy a worker runs a graph that the chief built. Its own script only starts
a server, and the ops must be registered before that.
"""

import importlib
import sys

from treadle._sitecustomize import ImportWatcher
from treadle._task import in_job


def install() -> None:
    if not in_job():
        return
    if "tensorflow" in sys.modules:
        _load_ops()
    else:
        sys.meta_path.insert(0, ImportWatcher("tensorflow", _load_ops))


def _load_ops() -> None:
    importlib.import_module("treadle._ops").load()
