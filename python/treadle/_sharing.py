"""Fits the sharing of a feed's rows to what TensorFlow, Keras and PyTorch do with them.

No framework is imported here. One that the script has not imported cannot be in use.
"""

from __future__ import annotations

import sys
import traceback
from types import FrameType
from typing import Any

from treadle import _ranks, _task
from treadle._errors import Error

_KERAS_MODULES = ("keras.", "tf_keras.", "tensorflow.python.keras.")


def is_tensorflow_in_lock_step(strategy: Any) -> bool:
    """Whether the given strategy, or else the one in scope, makes workers wait for each other."""
    if "tensorflow" not in sys.modules:
        return False
    from treadle import _tensorflow

    return _tensorflow.is_synchronous_multi_worker(strategy)


def has_parameter_servers(strategy: Any) -> bool:
    """Whether a strategy runs its datasets in other processes than the one that has made them."""
    return any(kind.__name__ == "ParameterServerStrategyV2" for kind in type(strategy).__mro__)


def is_pytorch_in_lock_step() -> bool:
    """Whether this process shares rows with others that DDP would have it wait for at each step."""
    if _ranks.current() is not None:
        return True
    return _task.has_peers() and (_task.framework() == "pytorch" or _ranks.process_group()[1] > 1)


def refuse_data_loader_worker() -> None:
    """Raises in a DataLoader's worker, where a feed cannot know if it should get all rows."""
    data = sys.modules.get("torch.utils.data")
    if data is not None and data.get_worker_info() is not None:
        raise Error(
            "a feed cannot be iterated in a DataLoader's worker processes, where rows would be "
            "repeated or lost; give the DataLoader num_workers=0, or the dataset of feed.torch()"
        )


def refuse_adapt() -> None:
    """Raises if Keras's adapt() is running on any thread: tf.data may open a feed on another."""
    # A variable that held this function's own frame would keep its caller's iterator open.
    if any(map(_is_adapting, sys._current_frames().values())):
        raise Error(
            "Keras's adapt() would see only this worker's share of the feed's rows, so "
            "the workers' layers would differ; adapt to a feed that has shard=False"
        )


def _is_adapting(innermost: FrameType) -> bool:
    return any(
        frame.f_code.co_name == "adapt"
        and frame.f_globals.get("__name__", "").startswith(_KERAS_MODULES)
        for frame, _ in traceback.walk_stack(innermost)
    )
