"""Remote paths in plain TensorFlow. test_mnist.py has the examples that train on them."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest

from no_proxy import DIRECT
from repository import TASKS


def await_scalars(board, expected):
    """The test's own timeout bounds the wait."""
    while True:
        try:
            with DIRECT.open(f"{board}data/plugin/scalars/scalars?run=train&tag=loss") as response:
                if [value for _, _, value in json.load(response)] == expected:
                    return
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
        time.sleep(0.1)


@pytest.mark.every_hadoop
def test_an_unmodified_script_uses_hdfs_and_s3_while_tensorboard_watches(yarn, sandbox, bucket):
    root, gate = f"hdfs:///user/trainer/remote-{os.urandom(8).hex()}", yarn.folder / "gate"
    job = yarn.start(
        f"--src_dir={TASKS}",
        "--executes=remote_files.py",
        f"--task_params={gate} {root} {bucket.url.replace('s3', 's3a', 1)}/root",
        f"--sidecar_tensorboard_log_dir={root.removeprefix('hdfs:///user/trainer/')}/logs",
        *bucket.flags,
        worker=1,
    )
    board = job.await_line(r"TensorBoard is at (http://localhost:\d+/\w+/)")[1]
    job.await_line(r"TensorBoard reads hdfs://\S*/user/trainer/remote-\w+/logs")
    job.await_line(r"\[tensorboard:0\] TensorBoard \S+ at")
    job.await_line(r"\[worker:0\] checked")
    await_scalars(board, [0.5])
    gate.with_suffix(".seen").touch()
    await_scalars(board, [0.5, 0.25])

    manager = f"http://127.0.0.1:{sandbox.port('resourcemanager.webapp.address')}"
    with DIRECT.open(f"{manager}/proxy/{job.id}/tensorboard/data/runs") as response:
        assert json.load(response) == ["train"]

    gate.touch()
    output = job.finish()
    assert "YARN will delete (forgotten/ckpt-1.data-00000-of-00001)" in output
    assert 'a local folder named "hdfs:"' in output
    assert output.count("keras/model.keras is left as it was") == 2


def test_one_call_turns_it_on_outside_a_job(bucket):
    bucket.put("kept", b"good")
    script = f"""if True:
        import ctypes, treadle
        treadle.enable_remote_files()
        treadle.enable_remote_files()
        import tensorflow as tf
        paths = [f"{bucket.url}/{{name}}" for name in ("dropped", "leaked", "kept")]
        dropped, leaked, kept = [tf.io.gfile.GFile(path, "w") for path in paths]
        for file in (dropped, leaked, kept):
            file.write("open at exit")
        for file in (leaked, kept):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(file))
    """
    # The service has the script's standard error, so this waits for both.
    ended = subprocess.run(
        [sys.executable, "-c", script], env=bucket.env, capture_output=True, text=True, timeout=120
    )
    assert ended.returncode == 0, ended.stderr
    assert bucket.get("dropped") == bucket.get("leaked") == b"open at exit"
    assert bucket.get("kept") == b"good"
    assert "kept is left as it was" in ended.stderr


@pytest.mark.parametrize(
    ("flags", "modules", "schemes", "warnings"),
    [
        ([], [], [], 1),
        (["--conf=treadle.filesystem.enabled=false"], [], [], 0),
        ([], ["tensorflow_io"], [], 0),
        ([], [], ["hdfs", "viewfs", "s3", "s3a", "s3n", "gs"], 0),
    ],
    ids=["cannot load", "switched off", "tensorflow-io", "built in"],
)
def test_the_plugin_never_breaks_an_import(local, flags, modules, schemes, warnings):
    """This TensorFlow has no library for the plugin to bind to, so every try to load it shows."""
    (local.folder / "tensorflow.py").write_text(
        f"class io:\n class gfile:\n  get_registered_schemes = lambda: {schemes}"
    )
    for module in modules:
        (local.folder / f"{module}.py").touch()
    path = f"--shell_env=PYTHONPATH={local.folder}"
    output = local.start_script("import tensorflow", path, *flags, worker=1).finish()
    assert output.count("TensorFlow cannot open hdfs://") == warnings
