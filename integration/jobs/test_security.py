"""A job on a cluster with Kerberos. The soak has the rest."""

import pytest

TASK = """
    import os, subprocess, treadle

    held = open(os.environ["HADOOP_TOKEN_FILE_LOCATION"], "rb").read()
    print("kinds:", b"HDFS_DELEGATION_TOKEN" in held, b"YARN_AM_RM_TOKEN" in held)
    print("ticket:", "KRB5CCNAME" in os.environ)
    feed = treadle.Feed("secure/rows.csv", {"id": treadle.Feature("int64")}, batch_size=4096)
    with feed.results("secure/doubled", format="csv") as out:
        for batch in feed:
            out.write({"double": 2 * batch["id"]})
"""


@pytest.mark.every_hadoop
@pytest.mark.mode("--kerberos --protection privacy")
def test_containers_with_only_tokens_read_and_write_hdfs(jar, sandbox, tmp_path):
    # Many packets' worth, each way. Hadoop's own client writes the input and reads the output.
    ids = range(60_000)
    (tmp_path / "secure").mkdir()
    (tmp_path / "secure" / "rows.csv").write_text("id\n" + "".join(f"{i}\n" for i in ids))
    sandbox.run("hdfs", "dfs", "-put", "-f", tmp_path / "secure", ".")

    job = jar.start_script(TASK, worker=2)
    job.finish()

    for task in ("worker:0", "worker:1"):
        assert job.said(task) == ["kinds: True False", "ticket: False"]
    written = sandbox.run("hdfs", "dfs", "-cat", "secure/doubled/part-*").stdout.split()
    assert [int(word) for word in written if word != "double"] == [2 * i for i in ids]
