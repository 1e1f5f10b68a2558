"""Permissions, owners and versions of files, on real HDFS."""

import os
import re
import shlex

import pytest

from go_tests import run_go_tests
from repository import TREADLE

WRITER = """
import sys, time, tensorflow as tf, treadle
out = sys.argv[1]
features = {"id": treadle.Feature("int64")}
feed = treadle.Feed(f"{out}/theirs/rows.csv", features, batch_size=8, ledger=f"{out}/ours/ledger")
with feed.results(f"{out}/ours/deep/results") as results:
    for batch in feed:
        results.write({"id": batch["id"]})
tf.io.gfile.makedirs(f"{out}/ours/plugin/made")
for name, mode in [("implied/written", "w"), ("appended", "a"), ("appended", "a")]:
    with tf.io.gfile.GFile(f"{out}/ours/plugin/{name}", mode) as file:
        file.write("text")
print("written", flush=True)
while not tf.io.gfile.exists(sys.argv[2]):
    time.sleep(0.05)
"""

READER = """
import os, sys, tensorflow as tf, treadle
local, remote = sys.argv[1:]
features = {"id": treadle.Feature("int64")}

def read(path, **options):
    try:
        feed = treadle.Feed(path, features, batch_size=8, **options)
        return sum(len(batch["id"]) for batch in feed)
    except treadle.Error as error:
        return error

print("absolute:", read(local))
print("suggested:", read(f"file://{local}"))
open("beside.csv", "w").write("id\\n1\\n")
print("relative:", read("beside.csv"))
print("own copy:", read("file://" + os.path.abspath("beside.csv"), shard=False))

def write(first):
    with tf.io.gfile.GFile(remote, "w") as file:
        file.write("id\\n" + "".join(f"{first + row}\\n" for row in range(300_000)))

write(1_000_000)
# DataNodes keep the old blocks for some seconds, in which an epoch may end. The next one must fail.
feed = treadle.Feed(
    remote, features, batch_size=100, epochs=None, shuffle=True, shuffle_buffer=1 << 18
)
newest = 0
try:
    for step, batch in enumerate(feed):
        newest = max(newest, batch["id"].max())
        if step == 0:
            write(2_000_000)
        assert step < 9000, "three epochs have passed"
except treadle.Error as error:
    print("replaced:", newest < 2_000_000, error)
feed = treadle.Feed(remote, features, batch_size=9999)
print("new feed:", min(batch["id"].min() for batch in feed))
"""


def acls_below(sandbox, folder):
    """Maps each path to its entries, as `hdfs dfs -getfacl` prints them."""
    listed = sandbox.run("hdfs", "dfs", "-getfacl", "-R", folder).stdout
    blocks = [block.splitlines() for block in listed.strip().split("\n\n")]
    return {
        lines[0].removeprefix("# file: "): [line for line in lines if not line.startswith("#")]
        for lines in blocks
    }


@pytest.mark.timeout(600)  # It may have to compile them first.
def test_the_go_packages_for_storage_against_real_daemons(sandbox):
    run_go_tests("hadoop", "internal/storage", sandbox.env)


def test_a_default_acl_gives_what_hadoops_client_gets_and_staging_stays_private(yarn, sandbox):
    out, rows = f"/user/trainer/acl-{os.urandom(4).hex()}", yarn.folder / "rows.csv"
    rows.write_text("id\n1\n2\n")
    sandbox.hdfs.mkdir(out)
    sandbox.hdfs.add_acl(out, "default:user:analyst:rwx")
    sandbox.run("hdfs", "dfs", "-mkdir", f"{out}/theirs")
    sandbox.run("hdfs", "dfs", "-put", rows, f"{out}/theirs")
    sandbox.run(TREADLE, "convert", "--format=tfrecord", rows, f"hdfs://{out}/ours/converted")
    gate = yarn.folder / "gate"
    flags = [f"--conf=treadle.staging.dir={out}/staging", f"--task_params=hdfs://{out} {gate}"]
    job = yarn.start_script(WRITER, *flags, worker=1)
    job.await_line(r"\] written$")
    acls = acls_below(sandbox, out)
    key = f"{out}/staging/jobs/{job.id}/key"
    assert key in acls
    intrusion = sandbox.as_user("analyst").run("hdfs", "dfs", "-cat", key, check=False)
    gate.touch()
    job.finish()

    assert "Permission denied" in intrusion.stderr
    for private in ("", "/cache", f"/jobs/{job.id}", f"/history/{job.id}"):
        assert {"mask::---", "other::---"} <= set(acls[f"{out}/staging{private}"])
    folder, file = acls[f"{out}/theirs"], acls[f"{out}/theirs/rows.csv"]
    assert "mask::rw-" in file
    ours = {name: acl for name, acl in acls.items() if name.startswith(f"{out}/ours")}
    for kind in ("converted/part-", "results/part-", "ledger/", "implied/written", "appended"):
        assert any(kind in name for name in ours), kind
    for name, acl in ours.items():
        assert acl == (folder if acl[-1].startswith("default:") else file), name


def test_folders_that_another_user_could_replace_are_refused_until_they_are_fixed(yarn, sandbox):
    root, admin = f"/tmp/owners-{os.urandom(4).hex()}", sandbox.as_user("hdfs")
    theirs, opened, granted, team = (f"{root}/{name}" for name in ("a", "b", "c", "d"))
    for folder in (root, granted, team):
        admin.hdfs.mkdir(folder, "775")
    for folder in (theirs, opened):
        admin.hdfs.mkdir(folder, "777")
    admin.hdfs.chown(theirs, owner="analyst")
    admin.hdfs.chown(team, group="users")
    admin.hdfs.add_acl(granted, "user:trainer:rwx,user:analyst:rwx")

    def refusal(*flags):
        return yarn.start("--executes=true", *flags, worker=1).finish(2)

    assert f"{theirs} belongs to another user, analyst" in refusal(
        f"--conf=treadle.history.dir={theirs}"
    )
    assert f"the group users can write to {team}," in refusal(
        f"--conf=treadle.staging.dir={team}/staging", "--dry-run"
    )
    flags = [f"--conf=treadle.staging.dir={granted}/mine", f"--conf=treadle.history.dir={opened}"]
    causes = [f"the user analyst can write to {granted},", f"every user can write to {opened},"]
    for _ in range(len(causes)):
        refused = refusal(*flags)
        causes.remove(next(cause for cause in causes if cause in refused))
        admin.run(*shlex.split(re.search(r"have hdfs run `(.*)`", refused)[1]))
    yarn.start("--executes=true", *flags, worker=1).finish()


def test_a_home_that_is_open_to_all_as_on_emr_gets_the_sticky_bit(yarn, sandbox):
    user = f"emr{os.urandom(4).hex()}"
    home, admin = f"/user/{user}", sandbox.as_user("hdfs")
    admin.hdfs.mkdir(home, "777")
    admin.hdfs.chown(home, owner=user)
    yarn.env = sandbox.as_user(user).env
    assert "now has the sticky bit" in yarn.start("--executes=true", worker=1).finish()
    assert admin.hdfs.stat(home)["permission"] == "1777"


def test_a_feed_on_yarn_names_a_replaced_file_and_suggests_a_local_path(yarn):
    local, remote = yarn.folder / "rows.csv", f"hdfs:///user/trainer/ids-{os.urandom(4).hex()}.csv"
    local.write_text("id\n1\n2\n")
    job = yarn.start_script(READER, f"--task_params={local} {remote}", worker=1)
    job.finish()
    said = dict(line.split(": ", 1) for line in job.said("worker:0") if ": " in line)
    assert f"give file://{local}" in said["absolute"]
    assert '"file://" + os.path.abspath("beside.csv") and shard=False' in said["relative"]
    assert (said["suggested"], said["own copy"]) == ("2", "1")
    assert re.match(r"True .*/ids-\w+\.csv: it has been replaced", said["replaced"])
    assert said["new feed"] == "2000000"
