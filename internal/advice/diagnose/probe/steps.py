"""Tries what a task does first: starts Python, imports TensorFlow, reads a feed and uses a GPU.

The probe (python.go) runs it with the job's interpreter. It writes a line of JSON for each step to
file descriptor 3, apart from whatever the libraries print.
"""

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


def check_python() -> Facts:
    facts = {"path": sys.executable}
    try:
        import ssl

        facts["ssl"] = ssl.OPENSSL_VERSION
    except ImportError:
        traceback.print_exc()
    return facts


def check_tensorflow() -> Facts:
    import tensorflow as tf

    build = tf.sysconfig.get_build_info()
    facts = {"version": tf.__version__, "cuda": str(build.get("cuda_version", ""))}
    facts["cudnn"] = str(build.get("cudnn_version", ""))
    facts["tf_keras"] = "installed" if find_spec("tf_keras") else ""
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)
    check_matmul(tf, "/CPU:0")
    return facts


def check_matmul(tf: Any, device: str) -> None:
    tf.config.set_soft_device_placement(False)
    with tf.device(device):
        total = float(tf.reduce_sum(tf.matmul(tf.ones([64, 64]), tf.ones([64, 64]))))
    tf.config.set_soft_device_placement(True)
    if total != 64**3:
        raise ArithmeticError(f"a product of matrices on {device} sums to {total}, not {64**3}")


def check_cuda() -> Facts:
    import tensorflow as tf

    if not tf.config.list_physical_devices("GPU"):
        raise LookupError("TensorFlow finds no GPU")
    check_matmul(tf, "/GPU:0")
    with tf.device("/GPU:0"):  # This is what loads cuDNN.
        tf.nn.conv2d(tf.ones([1, 8, 8, 1]), tf.ones([3, 3, 1, 1]), 1, "SAME").numpy()
    return {}


def check_feed(into_tensorflow: bool) -> Facts:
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


def run_step(name: str, step: Callable[[], Facts]) -> bool:
    """Reports the step's facts or its error, and returns whether it succeeded."""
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
    run_step("python", check_python)
    has_tensorflow = run_step("tensorflow", check_tensorflow)
    run_step("feed", lambda: check_feed(has_tensorflow))
    if has_tensorflow and has_gpu:
        run_step("cuda", check_cuda)


main(has_gpu="gpu" in sys.argv[1:])
