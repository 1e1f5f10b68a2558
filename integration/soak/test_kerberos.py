"""Ways to log in to a secure cluster, at each protection, and what is said when one fails."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from repository import TASKS, TREADLE

REALM = "SANDBOX.TEST"

# test_kerberos_lifetimes.py is at integrity, and test_security.py at privacy without AES.
PAIRED = "--kerberos --ha"
STRICT = (
    "--kerberos --protection privacy --set dfs.encrypt.data.transfer=true"
    " --set dfs.encrypt.data.transfer.cipher.suites=AES/CTR/NoPadding"
    " --set yarn.acl.enable=true --set yarn.admin.acl=yarn"
    " --set yarn.scheduler.capacity.root.acl_administer_queue=yarn"
    " --set hadoop.proxyuser.analyst.hosts=127.0.0.1 --set hadoop.proxyuser.analyst.users=trainer"
)
COPY = (TASKS / "copy_rows.py").read_text()
IDS = range(60_000)


def put_rows(sandbox, tmp_path):
    """Returns a new folder in HDFS, with a file of many packets that Hadoop's client wrote."""
    folder = tmp_path / f"rows-{time.time_ns()}"
    folder.mkdir()
    (folder / "rows.csv").write_text("".join(f"{i}\n" for i in IDS))
    sandbox.run("hdfs", "dfs", "-put", folder, "/user/trainer")
    return f"/user/trainer/{folder.name}"


def reconfigured(sandbox, tmp_path, settings):
    """Returns the sandbox as a client with other settings sees it."""
    folder = tmp_path / f"conf-{time.time_ns()}"
    shutil.copytree(sandbox.env["HADOOP_CONF_DIR"], folder)
    added = "".join(
        f"<property><name>{key}</name><value>{escape(value)}</value></property>"
        for key, value in settings.items()
    )
    for file in folder.glob("*-site.xml"):
        file.write_text(file.read_text().replace("</configuration>", f"{added}</configuration>"))
    return sandbox.with_env(HADOOP_CONF_DIR=str(folder))


def without_ticket(sandbox, tmp_path):
    return sandbox.with_env(KRB5CCNAME=f"FILE:{tmp_path}/no-cache")


def refusal(sandbox, *args):
    result = sandbox.run(TREADLE, *args, check=False, timeout=60)
    assert result.returncode != 0, result.stderr
    return result.stderr


def refused_job(sandbox, *flags):
    return refusal(sandbox, "submit", "--executes", "true", *flags)


@pytest.mark.mode(PAIRED, STRICT)
def test_tasks_read_and_write_with_tokens(yarn, sandbox, tmp_path):
    folder = put_rows(sandbox, tmp_path)
    job = yarn.start_script(COPY, f"--task_params=hdfs://{folder} tensorflow", worker=1)
    job.finish()

    written = sandbox.run("hdfs", "dfs", "-cat", f"{folder}/tensorflow/part-*", f"{folder}/gfile")
    assert written.stdout.split() == ["id", *map(str, IDS), *map(str, IDS)]
    assert "copied" in sandbox.run(TREADLE, "logs", job.id).stdout
    # The ResourceManager could renew the token, so its renewer and its service were right.
    logs = "".join(map(Path.read_text, sandbox.folder.glob("logs/resourcemanager*.log")))
    assert re.search(rf"Renewed delegation-token.*HDFS_DELEGATION_TOKEN.*{job.id}", logs)


@pytest.mark.mode(PAIRED)
def test_tokens_are_fetched_for_mounts_and_other_namenodes(yarn, sandbox, tmp_path):
    folder = put_rows(sandbox, tmp_path)
    # The same NameNodes, under names for which a job needs tokens of their own.
    settings = {
        "fs.defaultFS": "viewfs://all",
        "fs.viewfs.mounttable.all.link./user": "hdfs://sandbox/user",
        "fs.viewfs.mounttable.all.link./data": f"hdfs://mounted{folder}",
        "dfs.nameservices": "sandbox,mounted,unnamed",
    }
    addresses = {n: f"127.0.0.1:{sandbox.port(f'namenode{n}.rpc-address')}" for n in "12"}
    for name in ("mounted", "unnamed"):
        settings[f"dfs.ha.namenodes.{name}"] = "1,2"
        settings |= {f"dfs.namenode.rpc-address.{name}.{n}": at for n, at in addresses.items()}
    # The ResourceManager has not heard of that name.
    settings["mapreduce.job.hdfs-servers.token-renewal.exclude"] = "mounted"
    other = f"hdfs://{addresses[sandbox.active('namenode')[-1]]}"
    yarn.env = reconfigured(sandbox, tmp_path, settings).env
    code = """
        import sys, treadle
        for path in sys.argv[1:]:
            try:
                features = {"id": treadle.Feature("int64", columns=0)}
                feed = treadle.Feed(path, features, batch_size=4096)
                print(sum(len(batch["id"]) for batch in feed))
            except Exception as error:
                print(error)
    """
    paths = f"/data/rows.csv {other}{folder}/rows.csv hdfs://unnamed{folder}/rows.csv"
    job = yarn.start_script(
        code, f"--task_params={paths}", f"--conf=tony.other.namenodes={other}", worker=1
    )
    job.finish()

    mounted, named, unnamed = job.said("worker:0")
    assert mounted == named == str(len(IDS))
    assert "no delegation token for hdfs://unnamed; name it in tony.other.namenodes" in unnamed


@pytest.mark.mode(PAIRED)
def test_less_protection_than_configured_is_refused(sandbox, tmp_path):
    rows = f"hdfs://{put_rows(sandbox, tmp_path)}/rows.csv"
    for key in ("hadoop.rpc.protection", "dfs.data.transfer.protection"):
        said = refusal(reconfigured(sandbox, tmp_path, {key: "privacy"}), "cat", rows)
        assert f"{key} asks for privacy, but the server offers only [authentication]" in said
    demanding = reconfigured(sandbox, tmp_path, {"hadoop.rpc.protection": "integrity"})
    assert "asks for integrity" in refused_job(demanding)
    # Hadoop would skip an empty value.
    unset = reconfigured(sandbox, tmp_path, {"dfs.data.transfer.protection": " "})
    assert "dfs.data.transfer.protection" in refusal(unset, "cat", rows)


@pytest.mark.mode(STRICT)
def test_a_keytab_a_token_file_and_a_proxy_user(yarn, sandbox, tmp_path):
    tokens = tmp_path / "tokens"
    # As a workflow engine would. The sandbox's `hadoop` has no command for the second token.
    subprocess.run(
        ["java", "-cp", sandbox.run("hadoop", "classpath").stdout.strip(),
         f"-Djava.security.krb5.conf={sandbox.env['KRB5_CONFIG']}",
         TASKS / "FetchTokens.java", tokens, f"rm/localhost@{REALM}"],
        env=sandbox.env, check=True, timeout=120,
    )  # fmt: skip
    folder, stranger = put_rows(sandbox, tmp_path), without_ticket(sandbox, tmp_path)
    ways = {
        "keytab": (stranger, "--principal=trainer", f"--keytab={sandbox.keytab()}"),
        "tokens": (stranger.with_env(HADOOP_TOKEN_FILE_LOCATION=str(tokens)),),
        "proxy": (sandbox.as_user("analyst").with_env(HADOOP_PROXY_USER="trainer"),),
    }
    for way, (client, *flags) in ways.items():
        yarn.env = client.env
        yarn.start_script(COPY, f"--task_params=hdfs://{folder} {way}", *flags, worker=1)
    for job in yarn.jobs:
        assert f"submitted {job.id} as trainer" in job.finish()

    marks = [f"{folder}/{way}/_SUCCESS" for way in ways]
    assert sandbox.run("hdfs", "dfs", "-stat", "%u", *marks).stdout.split() == ["trainer"] * 3
    # Borrowed tokens are not cancelled with the job.
    assert ways["tokens"][0].run(TREADLE, "cat", "-n1", f"hdfs://{folder}/rows.csv").stdout
    forbidden = sandbox.with_env(HADOOP_PROXY_USER="analyst")
    assert "not allowed to impersonate analyst" in refused_job(forbidden)


@pytest.mark.mode(STRICT)
def test_commands_work_after_kinit(yarn, sandbox, tmp_path):
    code = """
        import time, treadle
        print("waiting")
        while not treadle.task().stopping:
            time.sleep(0.05)
    """
    stopped, killed = (yarn.start_script(code, worker=1) for _ in range(2))
    stopped.await_line("waiting$")
    killed.await_line("waiting$")
    listed = json.loads(sandbox.run(TREADLE, "list", "--json").stdout)
    assert {job["id"] for job in listed if job["state"] == "running"} >= {stopped.id, killed.id}
    assert json.loads(sandbox.run(TREADLE, "status", "--json", killed.id).stdout)["tasks"]
    assert "waiting" in sandbox.run(TREADLE, "logs", killed.id).stdout
    sandbox.run(TREADLE, "stop", stopped.id)
    keytab = f"--conf=treadle.kerberos.keytab={sandbox.keytab()}"
    without_ticket(sandbox, tmp_path).run(
        TREADLE, "kill", killed.id, keytab, "--conf=treadle.kerberos.principal=trainer"
    )
    stopped.finish()
    killed.finish(255)

    folder = f"hdfs://{put_rows(sandbox, tmp_path)}"
    sandbox.run(TREADLE, "convert", f"{folder}/rows.csv", f"{folder}/out", "--format=tfrecord")
    assert len(sandbox.run(TREADLE, "cat", f"{folder}/out").stdout.splitlines()) >= len(IDS)


@pytest.mark.mode(STRICT)
def test_a_file_that_is_being_written_is_read(sandbox):
    name, block = f"hdfs:///user/trainer/open-{time.time_ns()}.csv", 1 << 16
    command = ["hdfs", "dfs", f"-Ddfs.blocksize={block}", "-put", "-d", "-", name]
    with subprocess.Popen(command, env=sandbox.env, stdin=subprocess.PIPE) as writer:
        writer.stdin.write(b"1234567\n" * (block * 3 // 16))
        writer.stdin.flush()
        # Until the first packet of the second block is there. The rest stays with the writer.
        while len(wanted := sandbox.run("hdfs", "dfs", "-cat", name, check=False).stdout) <= block:
            assert writer.poll() is None
        assert sandbox.run(TREADLE, "cat", name).stdout.count("1234567") == wanted.count("1234567")


@pytest.mark.mode(STRICT)
def test_a_failed_login_names_the_fix(sandbox, tmp_path):
    stranger = without_ticket(sandbox, tmp_path)
    assert f"no ticket cache at {tmp_path}/no-cache; run kinit" in refused_job(stranger)
    for cache in ("KEYRING:persistent:1000", "KCM:"):
        said = refused_job(sandbox.with_env(KRB5CCNAME=cache))
        assert "cannot be read; export KRB5CCNAME=FILE:" in said

    stale = tmp_path / "stale.keytab"
    entry = f"addent -password -p trainer@{REALM} -k 9 -e aes256-cts\nwrong\nwkt {stale}\n"
    subprocess.run(["ktutil"], input=entry, text=True, env=sandbox.env, check=True, timeout=30)
    for keytab, fix in {
        sandbox.keytab("analyst"): f"no key of trainer@{REALM}; it has those of: analyst@{REALM}",
        stale: "that the keytab has the current key",
        sandbox.env["KRB5_CONFIG"]: "this is not a keytab",
    }.items():
        assert fix in refused_job(stranger, "--principal=trainer", f"--keytab={keytab}")

    plain = reconfigured(sandbox, tmp_path, {"hadoop.security.authentication": "simple"})
    assert "requires a Kerberos login; set HADOOP_CONF_DIR" in refused_job(plain)

    stranger.run("kinit", "-l", "1s", "-kt", sandbox.keytab(), "trainer")
    while stranger.run("klist", "-s", check=False).returncode == 0:
        time.sleep(0.2)
    assert "has expired; run kinit" in refused_job(stranger)


@pytest.mark.mode(STRICT)
def test_a_server_must_be_the_configured_principal(sandbox, tmp_path):
    for key in ("yarn.resourcemanager.principal", "dfs.namenode.kerberos.principal"):
        wrong = {key: f"nm/_HOST@{REALM}", f"{key}.pattern": " "}
        said = refused_job(reconfigured(sandbox, tmp_path, wrong))
        assert re.search(rf"says that it is \w+/localhost@{REALM}, but {key} is nm/_HOST", said)
        allowed = reconfigured(sandbox, tmp_path, {**wrong, f"{key}.pattern": "{rm,nn}/*"})
        allowed.run(TREADLE, "submit", "--dry-run", "--executes", "true")


@pytest.mark.mode(STRICT)
def test_a_distributions_krb5_conf_is_followed(sandbox, tmp_path):
    (tmp_path / "krb5.conf.d").mkdir()
    shutil.copy(sandbox.env["KRB5_CONFIG"], tmp_path / "krb5.conf.d" / "site")
    (tmp_path / "caches").mkdir()
    (tmp_path / "krb5.conf").write_text(f"""
includedir {tmp_path}/krb5.conf.d/
[logging]
    default = STDERR
[libdefaults]
    ticket_lifetime = 24h
    spake_preauth_groups = edwards25519
    dns_canonicalize_hostname = fallback
    qualify_shortname = ""
    default_ccache_name = DIR:{tmp_path}/caches
""")
    client = sandbox.with_env(KRB5_CONFIG=str(tmp_path / "krb5.conf"))
    del client.env["KRB5CCNAME"]
    client.run("kinit", "-kt", sandbox.keytab("analyst"), "analyst")
    plan = client.run(TREADLE, "submit", "--dry-run", "--executes", "true").stdout
    assert "/user/analyst" in plan


@pytest.mark.mode("")
def test_a_cluster_without_kerberos_is_not_taken_for_one_with(sandbox, tmp_path):
    # Any token makes its owner the user, so this needs no KDC.
    identifier = b"\x00\x07trainer\x00\x00\x01\x02\x01\x01"
    fields = [b"alias", identifier, b"password", b"HDFS_DELEGATION_TOKEN", b"elsewhere:1"]
    tokens = tmp_path / "tokens"
    tokens.write_bytes(b"HDTS\0\1" + b"".join(bytes([len(f)]) + f for f in fields) + b"\0")
    settings = {"hadoop.security.authentication": "kerberos"}
    holder = sandbox.with_env(HADOOP_TOKEN_FILE_LOCATION=str(tokens), KRB5_CONFIG="/dev/null")
    said = refused_job(reconfigured(holder, tmp_path, settings))
    assert "the server does not use Kerberos" in said

    settings["ipc.client.fallback-to-simple-auth-allowed"] = "true"
    lenient = reconfigured(holder, tmp_path, settings)
    lenient.run(TREADLE, "submit", "--dry-run", "--executes", "true")
