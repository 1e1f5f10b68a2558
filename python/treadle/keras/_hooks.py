"""Routes some methods of Keras's Model through `_routes`, without importing Keras.

This happens when `treadle` is imported. Later would be too late, since Python looks up `model.fit`
before it evaluates the arguments, which may be the script's first use of a feed.
"""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

from treadle._sitecustomize import ImportWatcher

_METHODS = ("fit", "evaluate", "predict", "save", "save_weights", "export")
# Until one of these is loaded, the script has neither a feed's dataset nor the strategy.
_USERS = ("treadle._peeks", "treadle.keras._strategy")


def install() -> None:
    for name in ("keras", "tf_keras"):
        if name in sys.modules:
            _hook(name)
        else:
            sys.meta_path.insert(0, ImportWatcher(name, functools.partial(_hook, name)))


def _hook(module: str) -> None:
    keras = sys.modules[module]
    model = getattr(keras, "Model", None)
    for name in _METHODS:
        if model is not None and hasattr(model, name):
            setattr(model, name, _routed(keras, name, getattr(model, name)))


def _routed(keras: Any, name: str, original: Any) -> Any:
    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not any(user in sys.modules for user in _USERS):
            return original(self, *args, **kwargs)
        routes = importlib.import_module("treadle.keras._routes")
        return routes.call(keras, name, original, self, args, kwargs)

    return method
