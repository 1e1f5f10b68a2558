"""Takes a task's first steps, and writes a line of JSON for each to file descriptor 3."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

Facts = dict[str, str]
REPORT = os.fdopen(3, "w")


def python() -> Facts:
    facts = {"path": sys.executable}
    try:
        import ssl

        facts["ssl"] = ssl.OPENSSL_VERSION
    except ImportError:
        traceback.print_exc()
    return facts


def tensorflow() -> Facts:
    import tensorflow as tf

    build = tf.sysconfig.get_build_info()
    facts = {"version": tf.__version__, "cuda": str(build.get("cuda_version", ""))}
    facts["cudnn"] = str(build.get("cudnn_version", ""))
    facts["tf_keras"] = "installed" if find_spec("tf_keras") else ""
    for card in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(card, True)
    multiply(tf, "/CPU:0")
    return facts


def multiply(tf: Any, device: str) -> None:
    tf.config.set_soft_device_placement(False)
    with tf.device(device):
        total = float(tf.reduce_sum(tf.matmul(tf.ones([64, 64]), tf.ones([64, 64]))))
    tf.config.set_soft_device_placement(True)
    if total != 64**3:
        raise ArithmeticError(f"a product of matrices on {device} sums to {total}, not {64**3}")


def cuda() -> Facts:
    import tensorflow as tf

    if not tf.config.list_physical_devices("GPU"):
        raise LookupError("TensorFlow finds no GPU")
    multiply(tf, "/GPU:0")
    with tf.device("/GPU:0"):  # This is what loads cuDNN.
        tf.nn.conv2d(tf.ones([1, 8, 8, 1]), tf.ones([3, 3, 1, 1]), 1, "SAME").numpy()
    return {}


def feed(into_tensorflow: bool) -> Facts:
    import numpy

    import treadle

    with tempfile.NamedTemporaryFile("w", suffix=".csv", dir=".") as file:
        file.write("1\n2\n3\n")
        file.flush()
        features = {"n": treadle.Feature("int64", columns=0)}
        rows = treadle.Feed(os.path.abspath(file.name), features, batch_size=3, header=False)
        batches = rows.dataset() if into_tensorflow else rows
        numbers = [int(n) for batch in batches for n in numpy.asarray(batch["n"])]
    if numbers != [1, 2, 3]:
        raise ArithmeticError(f"the rows 1, 2 and 3 came out as {numbers}")
    return {"into": "TensorFlow" if into_tensorflow else "NumPy", "numpy": numpy.__version__}


def attempt(name: str, step: Callable[[], Facts]) -> bool:
    outcome: dict[str, object] = {"step": name}
    try:
        outcome["facts"] = step()
    except Exception as error:
        traceback.print_exc()
        outcome["error"] = f"{type(error).__name__}: {error}"[:1000]
    print(json.dumps(outcome), file=REPORT, flush=True)
    return "error" not in outcome


def main(has_gpu: bool) -> None:
    os.set_inheritable(REPORT.fileno(), False)
    attempt("python", python)
    has_tensorflow = attempt("tensorflow", tensorflow)
    attempt("feed", lambda: feed(has_tensorflow))
    if has_tensorflow and has_gpu:
        attempt("cuda", cuda)


main(has_gpu="gpu" in sys.argv[1:])
