"""What the tests of `treadle profile` share."""

import contextlib
import json
import re
import socket
import socketserver
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit


class Profile:
    """One job's profile, as it is printed and as JSON."""

    def __init__(self, submitter, job, *flags, exit_code=0):
        job.finish(exit_code)
        self.text = submitter.manage("profile", job.id, *flags).finish()
        self.folder = Path(re.search(r"the report is (\S+)", self.text)[1]).parent
        report = json.loads((self.folder / "profiling_summary.json").read_text())
        self.hardware, (self.job,) = report["hardware"], report["jobs"]
        found = {(each["kind"], each["subject"]) for each in self.job["findings"]}
        self.found = found - {("slow_start", "")}  # As any job may have on a loaded machine.
        self.workers = next(each for each in self.job["types"] if each["name"] == "worker")

    def pasted(self):
        """The words that a shell makes of the printed lines."""
        block = "\n".join(re.findall(r"^ *--conf .*$", self.text, re.MULTILINE))
        command = ["bash", "-c", f"printf '%s\\n' \\\n{block}\n"]
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
        assert not done.stderr
        return done.stdout.split()


class _Delaying(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as storage:
            answers = threading.Thread(target=_relay, args=(storage, self.request, 0), daemon=True)
            answers.start()
            _relay(self.request, storage, self.server.latency)
            answers.join(timeout=60)


def _relay(source, sink, latency):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            time.sleep(latency)
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128


@contextlib.contextmanager
def far_away(bucket, latency):
    """Yields a job's flags for reaching the bucket with that many seconds added to each request."""
    server = urlsplit(bucket.env["AWS_ENDPOINT_URL"])
    with _Proxy(("127.0.0.1", 0), _Delaying) as proxy:
        proxy.target, proxy.latency = (server.hostname, server.port), latency
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        endpoint = f"--shell_env=AWS_ENDPOINT_URL=http://127.0.0.1:{proxy.server_address[1]}"
        try:
            yield [*bucket.flags, endpoint]
        finally:
            proxy.shutdown()


def put_small_files(bucket, files, rows):
    """Fills the folder `rows` with CSV files of two columns, and returns its URL."""

    def put(file):
        ids = range(file * rows, (file + 1) * rows)
        bucket.put(f"rows/{file:04}.csv", "".join(f"{i},{i % 2}\n" for i in ids).encode())

    with ThreadPoolExecutor(4) as uploads:
        list(uploads.map(put, range(files)))
    return f"{bucket.url}/rows"
