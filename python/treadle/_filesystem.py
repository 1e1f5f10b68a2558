"""Registers the file system plugin with TensorFlow.

A job's sitecustomize loads this file without the package, which would load the feed's ops too and
needs a newer Python. So this file must run in any Python 3, and has its types in comments.
"""

import ctypes
import os
import sys
import threading

_SCHEMES = ("hdfs", "viewfs", "s3", "s3a", "s3n", "gs")
_LIBRARY = os.path.join(os.path.dirname(os.path.realpath(__file__)), "lib", "libtreadle_files.so")
_lock = threading.Lock()


def register():
    # type: () -> None
    """Registers the schemes that TensorFlow lacks. TensorFlow must have been imported."""
    tensorflow = sys.modules["tensorflow"]
    if not hasattr(tensorflow.io.gfile, "get_registered_schemes"):
        return  # before 2.6, HDFS and S3 were built in
    with _lock:
        taken = tensorflow.io.gfile.get_registered_schemes()
        missing = [scheme for scheme in _SCHEMES if scheme not in taken]
        if not missing:
            return
        plugin = ctypes.CDLL(_LIBRARY)
        if "TREADLE_FEED_ADDRESS" in os.environ:
            address, key = os.environb[b"TREADLE_FEED_ADDRESS"], os.environb[b"TREADLE_FEED_KEY"]
            plugin.treadle_use_service(address, key)
        for scheme in missing:
            plugin.treadle_claim_scheme(scheme.encode())
        tensorflow.experimental.register_filesystem_plugin(_LIBRARY)
