"""Keeps the sidecar's TensorBoard off the network, and off the node's shared loopback.

TensorBoard has no login. So it serves on a Unix socket in a private folder, and the runner passes
on the requests of those who may see the job; see container/tensorboard.go.

This file is loaded by its path, and imports nothing of the package, which needs a newer Python
than TensorBoard does.
"""

import functools
import logging
import os
import sys
from typing import Any


class _PrivateServer:
    """Implements TensorBoard's `TensorBoardServer`."""

    def __init__(self, app: Any, flags: Any) -> None:
        from werkzeug.serving import make_server

        # A container's folder has too long a path for a socket's name.
        folder, name = os.path.split(os.environ["TREADLE_TB_SOCKET"])
        short_path = f"/proc/self/fd/{os.open(folder, os.O_PATH)}/{name}"
        logging.getLogger("werkzeug").setLevel(logging.WARNING)  # or it logs every request
        self._server = make_server(f"unix://{short_path}", 0, app, threaded=True)
        self._port = flags.port

    def serve_forever(self) -> None:
        self._server.serve_forever()

    def get_url(self) -> str:
        return f"http://localhost:{self._port}/"

    def print_serving_message(self) -> None:
        from tensorboard.version import VERSION

        # The URL is a secret, and what a task prints goes into YARN's logs.
        print(f"TensorBoard {VERSION} at the URL that `treadle status` shows", file=sys.stderr)


def confine() -> None:
    """Makes any TensorBoard of this process whose port is TB_PORT serve on the Unix socket."""
    from tensorboard.program import TensorBoard

    configure = TensorBoard.configure

    @functools.wraps(configure)
    def configure_privately(board: Any, *arguments: Any, **options: Any) -> Any:
        result = configure(board, *arguments, **options)
        if str(getattr(board.flags, "port", None)) == os.environ.get("TB_PORT"):
            board.server_class = _PrivateServer
            # The fast reader is a second server, which answers anybody on loopback.
            board.flags.load_fast = "false"
        return result

    TensorBoard.configure = configure_privately


if __name__ == "__main__":
    # Behave like `python -m`: this folder on sys.path would let the package's modules hide others.
    if os.path.realpath(sys.path[0]) == os.path.dirname(os.path.realpath(__file__)):
        sys.path[0] = os.getcwd()
    from tensorboard.main import run_main

    confine()  # sitecustomize does this too, but `python -I` skips sitecustomize
    run_main()
