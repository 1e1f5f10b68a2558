"""What a running job keeps from others: its control port, its feed, its folders and its secrets."""

import base64
import contextlib
import hmac
import http.client
import os
import re
import socket
import ssl
import struct
import subprocess
from pathlib import Path

import pytest

from repository import TREADLE

NOBODY = 65534

# As in test_kerberos.py, so that one sandbox serves both.
STRICT = (
    "--kerberos --protection privacy --set dfs.encrypt.data.transfer=true"
    " --set dfs.encrypt.data.transfer.cipher.suites=AES/CTR/NoPadding"
    " --set yarn.acl.enable=true --set yarn.admin.acl=yarn"
    " --set yarn.scheduler.capacity.root.acl_administer_queue=yarn"
    " --set hadoop.proxyuser.analyst.hosts=127.0.0.1 --set hadoop.proxyuser.analyst.users=trainer"
)
pytestmark = pytest.mark.mode(STRICT)

TASK = """
    import os, time, treadle
    print("task", os.getpid())
    while not treadle.task().stopping:
        time.sleep(0.05)
"""


class Running:
    """A job with a keytab, and what its owner can find out about it."""

    def __init__(self, yarn, sandbox, *flags):
        self.flags = ["--principal=trainer", f"--keytab={sandbox.keytab()}", *flags]
        self.job = yarn.start_script(TASK, *self.flags, worker=1)
        self.variables = self.variables_of("worker:0")
        self.token_file = Path(self.variables["HADOOP_TOKEN_FILE_LOCATION"])
        self.key = (self.token_file.parent / "__treadle_key__").read_bytes()
        self.master = re.search(r"--master (\S+)", " ".join(self.job.processes().values()))[1]

    def variables_of(self, task):
        pid = self.job.await_line(rf"^\[{task}\] task (\d+)")[1]
        pairs = Path(f"/proc/{pid}/environ").read_text().split("\0")
        return dict(pair.split("=", 1) for pair in pairs if pair)


def post(address, path, folder, key):
    """Calls the master as the holder of a key, or for None of no certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if key:
        # PKCS #8's header for an Ed25519 seed.
        der = bytes.fromhex("302e020100300506032b657004220420")
        der += hmac.digest(key, b"control", "sha256")
        private, certificate = folder / "key.pem", folder / "certificate.pem"
        private.write_text(ssl.DER_cert_to_PEM_cert(der).replace("CERTIFICATE", "PRIVATE KEY"))
        command = ["openssl", "req", "-x509", "-subj", "/CN=x", "-key", private]
        subprocess.run([*command, "-out", certificate], check=True, timeout=30)
        context.load_cert_chain(certificate, private)
    connection = http.client.HTTPSConnection(address, context=context, timeout=30)
    try:
        connection.request("POST", path, "{}")
        return connection.getresponse().read()
    finally:
        connection.close()


def ask_feed(address, key, user):
    """Asks for the feed service's files, and returns its refusal, or nothing."""
    hello, end, files, version = 1, 8, 13, 2
    frames = struct.pack("<IIQ", hello, version, len(key)) + key + struct.pack("<IIQ", files, 0, 0)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        own = os.geteuid()
        os.seteuid(user)  # The kernel notes who connects.
        try:
            connection.connect("\0" + address.lstrip("@"))
        finally:
            os.seteuid(own)
        with contextlib.suppress(BrokenPipeError):  # Its answer can still be read.
            connection.sendall(frames)
        kind, _, size = struct.unpack("<IIQ", connection.recv(16))
        return "" if kind == end else connection.recv(size).decode()


def test_only_the_jobs_key_opens_its_port_its_feed_and_its_folders(yarn, sandbox, tmp_path):
    running = Running(yarn, sandbox)
    job = running.job

    assert job.id.encode() in post(running.master, "/v1/events", tmp_path, running.key)
    for call in ("sync", "stop", "kill", "follow", "events", "tokens", "feed/claim"):
        for key in (None, os.urandom(32)):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                post(running.master, f"/v1/{call}", tmp_path, key)
    plain = http.client.HTTPConnection(running.master, timeout=30)
    plain.request("POST", "/v1/stop")
    assert plain.getresponse().status == 404
    plain.close()

    address = running.variables["TREADLE_FEED_ADDRESS"]
    key = running.variables["TREADLE_FEED_KEY"].encode()
    assert ask_feed(address, key, os.geteuid()) == ""
    assert "refused this process's key" in ask_feed(address, key[::-1], os.geteuid())
    if os.geteuid() == 0:  # Only root can become another user.
        assert "belongs to another user" in ask_feed(address, key, NOBODY)

    root = "/user/trainer/.treadle"
    folders = [root, f"{root}/cache", f"{root}/jobs/{job.id}", f"{root}/history/{job.id}"]
    assert sandbox.run("hdfs", "dfs", "-stat", "%a", *folders).stdout.split() == ["700"] * 4
    for file in (running.token_file, running.token_file.parent / "__treadle_key__"):
        assert any(each.stat().st_mode & 0o005 == 0 for each in file.resolve().parents[:2])
    analyst, pointed = sandbox.as_user("analyst"), f"--conf=treadle.staging.dir={root}"
    for command in ("logs", "stop", "kill"):
        refused = analyst.run(TREADLE, command, job.id, pointed, check=False)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert "permission denied" in refused.stderr
    assert analyst.run(TREADLE, "kill", job.id, check=False).returncode == 1

    assert "stopping" not in sandbox.run(TREADLE, "status", job.id).stdout
    sandbox.run(TREADLE, "stop", job.id)
    job.finish()


def test_a_folder_that_another_user_has_prepared_is_refused(yarn, sandbox):
    root = f"/tmp/shared-{os.urandom(4).hex()}"
    mkdir = ["hdfs", "dfs", "-Dfs.permissions.umask-mode=000", "-mkdir", "-p", f"{root}/cache"]
    sandbox.as_user("hdfs").run(*mkdir)
    job = yarn.start("--executes", "true", f"--conf=treadle.staging.dir={root}", worker=1)
    assert "that are not another user's" in job.finish(2)


def tokens_in(content):
    """Returns the passwords by kind, and the secrets by alias, of a token file of version 0."""
    rest = memoryview(content)[5:]

    def take(size=None):
        nonlocal rest
        size = number() if size is None else size
        taken, rest = bytes(rest[:size]), rest[size:]
        return taken

    def number():
        (first,) = take(1)
        return first if first < 0x80 else int.from_bytes(take(0x90 - first), "big")

    tokens = [[take() for _ in range(5)] for _ in range(number())]
    secrets = [(take().decode(), take()) for _ in range(number())]
    return {kind.decode(): password for _, _, password, kind, _ in tokens}, dict(secrets)


def spellings(secret):
    """A secret's bytes, and their hex and base64, wherever in a longer text they were encoded."""
    found = [secret, secret.hex().encode(), secret.hex().upper().encode()]
    found += [separator.join(b"%d" % byte for byte in secret) for separator in (b" ", b",")]
    for start in range(3):
        whole = secret[start:][: (len(secret) - start) // 3 * 3]
        found += [base64.b64encode(whole), base64.urlsafe_b64encode(whole)]
    return found


def holds(content, secret):
    return any(spelling in content for spelling in spellings(secret))


def test_no_secret_is_shown_and_the_masters_stay_with_it(yarn, sandbox, tmp_path):
    hosted = ["--conf=tony.ps.instances=1", "--conf=treadle.ps.in-am=true"]
    password = os.urandom(12).hex()
    given = [f"--shell_env=FIRST={password}", f"--container_env=SECOND={password}"]
    running = Running(yarn, sandbox, *hosted, *given)
    assert running.variables["FIRST"] == running.variables["SECOND"] == password
    job, daemons = running.job, sandbox.folder / "daemons"
    hosted_file = Path(running.variables_of("ps:0")["HADOOP_TOKEN_FILE_LOCATION"])
    (kept,) = daemons.glob(f"*/data/local/nmPrivate/{job.id}/*_000001/*.tokens")
    masters, _ = tokens_in(kept.read_bytes())
    keys = re.findall(r"\(0x(\w+)\)", sandbox.run("klist", "-kK", sandbox.keytab()).stdout)
    masters_own = {"its YARN token": masters["YARN_AM_RM_TOKEN"]}
    masters_own |= {f"keytab key {i}": bytes.fromhex(key) for i, key in enumerate(keys)}
    secrets = {
        **masters_own,
        "the job's key": running.key,
        "the HDFS token": masters["HDFS_DELEGATION_TOKEN"],
        "the feed's key": bytes.fromhex(running.variables["TREADLE_FEED_KEY"]),
    }
    assert len(masters_own) == 3
    assert all(holds(kept.read_bytes(), secret) for secret in masters_own.values())
    for file in (running.token_file, hosted_file):
        passwords, others = tokens_in(file.read_bytes())
        assert (list(passwords), others) == (["HDFS_DELEGATION_TOKEN"], {})
    for file in daemons.glob(f"*/data/local/usercache/*/appcache/{job.id}/**/*"):
        if file.is_file() and file.stat().st_size < 1 << 20:
            assert not any(holds(file.read_bytes(), each) for each in masters_own.values()), file

    shown = {}
    for pid, command in job.processes().items():
        shown[f"the command line of {command}"] = command.encode()
        if "task.py" not in command:
            shown[f"the variables of {command}"] = Path(f"/proc/{pid}/environ").read_bytes()
    scripts = list(daemons.glob(f"*/data/local/usercache/*/appcache/{job.id}/*/*.sh"))
    assert sum(script.name == "launch_container.sh" for script in scripts) == 2
    shown |= {script: script.read_bytes() for script in scripts}
    manifest = (running.token_file.parent / "__treadle_job__").read_bytes()
    assert not any(holds(manifest, secret) for secret in secrets.values())
    secrets["a variable's value"] = password.encode()
    shown["YARN's page"] = str(sandbox.application(job.id)).encode()
    shown["the status"] = sandbox.run(TREADLE, "status", "--json", job.id).stdout.encode()
    dry_run = ["submit", "--dry-run", "--debug", "--executes", "true", *running.flags]
    dry_run.append("--conf=tony.worker.instances=1")
    shown["a dry run"] = sandbox.run(TREADLE, *dry_run).stdout.encode()
    sandbox.run(TREADLE, "stop", job.id)
    shown["the terminal"] = job.finish().encode()
    sandbox.run("hdfs", "dfs", "-get", f".treadle/history/{job.id}", tmp_path / "history")
    for files in (
        list((tmp_path / "history").iterdir()),
        list(daemons.glob(f"*/data/container-logs/{job.id}/*/*")),
        list(sandbox.folder.glob("logs/*.log")),
    ):
        assert files
        shown |= {file: file.read_bytes() for file in files}

    assert [
        f"{name} is in {place}"
        for place, content in shown.items()
        for name, secret in secrets.items()
        if holds(content, secret)
    ] == []
