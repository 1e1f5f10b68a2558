"""The S3 and GCS servers of the tests, on loopback."""

import contextlib
import json
import select
import socket
import socketserver
import subprocess
import threading
import time

import pytest

from no_proxy import send
from repository import TOOLS

SERVERS = TOOLS / "servers" / "bin"


@contextlib.contextmanager
def serving(folder, name, *flags):
    """Runs a server whose last flag takes a port, and yields its URL."""
    if not (SERVERS / name).exists():
        pytest.fail(f"{name} is not installed; run `make test-servers`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    log = folder / f"{name}.log"
    env = {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
    with log.open("w") as output:
        command = [SERVERS / name, *flags, str(address[1])]
        server = subprocess.Popen(command, env=env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    break
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(timeout=0.05)
            assert server.returncode is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
        yield f"http://127.0.0.1:{address[1]}"
    finally:
        server.kill()
        server.wait()


class Meter(socketserver.ThreadingTCPServer):
    """A way to a server, which counts all that the server sends, even if the client hangs up."""

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._port, self._sizes = int(server.rpartition(":")[2]), []
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def finish_request(self, request, _):
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            ends = [server, request]
            while server in ends:
                source = select.select(ends, [], [])[0][0]
                content = b""
                with contextlib.suppress(ConnectionError):
                    content = source.recv(1 << 20)
                    if source is server:
                        self._sizes.append(len(content))
                    (request if source is server else server).sendall(content)
                if not content:
                    ends.remove(source)
                    with contextlib.suppress(OSError):
                        server.shutdown(socket.SHUT_WR)

    def total(self):
        """Waits for the connections to end, and returns the number of bytes."""
        self.shutdown()
        self.server_close()
        return sum(self._sizes)


class Bucket:
    """A new bucket on the S3 server, and the variables that lead to it."""

    def __init__(self, server, name):
        self.url = f"s3://{name}"
        self._address = f"{server}/{name}"
        self.env = {
            "AWS_ENDPOINT_URL": server,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
        }
        self.flags = [f"--shell_env={name}={value}" for name, value in self.env.items()]
        self.put("", b"")
        # The tests' own requests are not signed.
        reading = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
        policy = {"Statement": [{**reading, "Resource": f"arn:aws:s3:::{name}/*"}]}
        self.put("?policy", json.dumps(policy).encode())

    def put(self, key, content):
        send("PUT", f"{self._address}/{key}", content)

    def get(self, key):
        return send("GET", f"{self._address}/{key}")
