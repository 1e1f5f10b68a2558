"""Loads the file system plugin for a script that does not get it from its job."""

import importlib

from treadle import _bundle, _client, _filesystem


def enable_remote_files() -> None:
    """Lets TensorFlow open `hdfs://`, `viewfs://`, `s3://`, `s3a://` and `s3n://` paths.

    It imports TensorFlow, and applies to this process. A job normally does this by itself. A scheme
    that TensorFlow has already is left alone, and a second call does no harm.
    """
    _bundle.library("files")  # raises an error with advice if the library is missing
    importlib.import_module("tensorflow")
    _client.ensure_service(until_exit=True)
    _filesystem.register()
