"""Feeds CSV, Parquet and TFRecord files to TensorFlow and NumPy through shared memory.

Start with `Feed`, which reads files, and `Feature`, which says what to read from each row.
TensorFlow is imported only when a method that needs it is called.
"""

from treadle import _autoload
from treadle import keras as keras
from treadle._errors import DataError, Error
from treadle._feature import Context, Feature, FeatureList, Ragged
from treadle._feed import Feed, Stats
from treadle._remote_files import enable_remote_files
from treadle._results import Results
from treadle._statistics import Statistics
from treadle._task import Task, path, task
from treadle._transforms import Bucketize, Hash, Log1p, Lookup, Normalize
from treadle._version import __version__
from treadle.keras import _hooks

__all__ = [
    "Bucketize",
    "Context",
    "DataError",
    "Error",
    "Feature",
    "FeatureList",
    "Feed",
    "Hash",
    "Log1p",
    "Lookup",
    "Normalize",
    "Ragged",
    "Results",
    "Statistics",
    "Stats",
    "Task",
    "__version__",
    "enable_remote_files",
    "path",
    "task",
]

_autoload.install()
_hooks.install()
