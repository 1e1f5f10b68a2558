from pathlib import Path

import corpus
import hdfs
from workloads import WORKLOADS


def test_many_files_hold_the_same_lines(tmp_path):
    def lines(paths):
        return sorted(line for path in paths for line in Path(path).read_bytes().splitlines(True))

    files = corpus.prepare(WORKLOADS["criteo-tsv"].scaled(0.001), tmp_path)
    parts = hdfs.split_lines(files, tmp_path, 7)
    assert len(parts) == 7
    assert lines(parts) == lines(files.paths)


def test_only_the_calls_about_a_folders_files_are_counted():
    log = "".join(
        f"INFO audit: allowed=true\tugi=trainer\tcmd={command}\tsrc={path}\tdst=null\n"
        for command, path in [("listStatus", "/a"), ("open", "/a/b"), ("open", "/ab/c")]
    )
    assert hdfs.audited_calls(log + "INFO StateChange: DIR* /a/b\n", "hdfs:///a") == 1
