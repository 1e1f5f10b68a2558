"""Input without end is refused after a bounded part of it."""

import gzip
import os

import pytest

import treadle

FEATURES = {"a": treadle.Feature("int32", columns=0), "b": treadle.Feature("string", columns=1)}


@pytest.mark.parametrize("max_bad_rows", [0, 10**9])
@pytest.mark.parametrize("rows", [0, 100_000])
def test_an_unclosed_quote_in_a_huge_file(tmp_path, rows, max_bad_rows):
    (tmp_path / "part").write_text("1,a\n" * rows + '2,"' + "b\n" * 9999)
    os.truncate(tmp_path / "part", 10 << 30)
    feed = treadle.Feed(tmp_path, FEATURES, batch_size=9999, max_bad_rows=max_bad_rows)
    with pytest.raises(treadle.DataError, match=f"line {rows + 1}: the row is longer than 64 MiB"):
        list(feed)


@pytest.mark.parametrize("features", [FEATURES, None])
@pytest.mark.parametrize("text", [b"x", b"1,"])
def test_a_gzip_file_that_inflates_to_one_endless_line(tmp_path, text, features):
    (tmp_path / "part").write_bytes(gzip.compress(text * (16 << 20)) * 1000)
    with pytest.raises(treadle.DataError, match="line 1: the row is longer than 64 MiB"):
        list(treadle.Feed(tmp_path, features, batch_size=1))
