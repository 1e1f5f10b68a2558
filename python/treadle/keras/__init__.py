"""Trains Keras models on a job's workers.

TensorFlow is imported when one of these names is first used.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treadle.keras._backup import BackupAndRestore
    from treadle.keras._strategy import strategy

__all__ = ["BackupAndRestore", "strategy"]

_MODULES = {"BackupAndRestore": "_backup", "strategy": "_strategy"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
