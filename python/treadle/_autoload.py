"""Loads the ops along with TensorFlow, inside a job.

Under ParameterServerStrategy a worker runs a graph that the chief built. Its own script only starts
a server, and the ops must be registered before that.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from treadle._task import in_job


def install() -> None:
    if not in_job():
        return
    if "tensorflow" in sys.modules:
        _load_ops()
    else:
        sys.meta_path.insert(0, _TensorFlowWatcher())


def _load_ops() -> None:
    importlib.import_module("treadle._ops").load()


class _TensorFlowWatcher:
    """Has the usual finders find TensorFlow, and adds a step to its loading."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        if name != "tensorflow" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_load_ops(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                _load_ops()

        spec.loader.exec_module = execute_and_load_ops  # type: ignore[method-assign]
        return spec
