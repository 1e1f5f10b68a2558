"""The library of TensorFlow ops."""

import functools
import importlib
from typing import Any

from treadle import _bundle, _client


@functools.cache
def load() -> Any:
    _client.library()  # it tells the ops where a job's feed service is
    return importlib.import_module("tensorflow").load_op_library(_bundle.library("ops"))
