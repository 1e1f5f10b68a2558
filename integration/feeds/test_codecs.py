"""The feed reads compressed files as Hadoop's and TensorFlow's own code writes them."""

import functools
import shutil

import pytest

import treadle

SUFFIXES = ["snappy", "lz4", "deflate", "bz2", "gz"]
# The large files span several blocks of every codec.
ROWS = {"empty": 0, "small": 3, "lines": 60_000, "at-once": 60_000, "mixed": 60_000}

# One long write makes a block of several chunks, and short ones make a chunk of each block.
WRITER = """
import java.io.*;
import java.nio.file.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.compress.*;

public class Compress {
  public static void main(String[] targets) throws IOException {
    CompressionCodecFactory codecs = new CompressionCodecFactory(new Configuration());
    for (String target : targets) {
      String source = target.substring(0, target.lastIndexOf('.'));
      byte[] text = Files.readAllBytes(Paths.get(source));
      int[] sizes = source.endsWith("at-once") ? new int[] {text.length}
          : source.endsWith("mixed") ? new int[] {1000, 600000} : new int[] {30};
      CompressionCodec codec = codecs.getCodec(new org.apache.hadoop.fs.Path(target));
      try (OutputStream out = codec.createOutputStream(new FileOutputStream(target))) {
        for (int at = 0, i = 0; at < text.length; at += sizes[i++ % sizes.length]) {
          out.write(text, at, Math.min(sizes[i % sizes.length], text.length - at));
        }
      }
    }
  }
}
"""


@functools.cache
def rows(count):
    return [(i, f"word-{i * 2654435761 % 2**32:x}-{i % 7}".encode()) for i in range(count)]


def read(path, features, **options):
    feed = treadle.Feed(path, features, batch_size=4096, **options)
    return [row for batch in feed for row in zip(batch["id"].tolist(), batch["word"], strict=True)]


def read_csv(path):
    features = {
        "id": treadle.Feature("int64", columns=0),
        "word": treadle.Feature("string", columns=1),
    }
    return read(path, features, header=False)


@pytest.fixture(scope="module")
def written(sandbox, make_once):
    """A folder with each of the texts in each of Hadoop's codecs."""
    return make_once("codecs", lambda folder: write_with_hadoop(sandbox, folder))


def write_with_hadoop(sandbox, folder):
    for name, count in ROWS.items():
        (folder / name).write_bytes(b"".join(b"%d,%s\n" % row for row in rows(count)))
    (folder / "Compress.java").write_text(WRITER)
    classpath = sandbox.run("hadoop", "classpath").stdout.strip()
    sandbox.run("javac", "-proc:none", "-cp", classpath, folder / "Compress.java")
    targets = [folder / f"{name}.{suffix}" for name in ROWS for suffix in SUFFIXES]
    sandbox.run("java", "-cp", f"{classpath}:{folder}", "Compress", *targets)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_hadoops_files_give_their_rows(written, suffix):
    for name, count in ROWS.items():
        assert read_csv(written / f"{name}.{suffix}") == rows(count), name


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_hadoops_files_need_no_suffix(written, suffix, tmp_path):
    for name in ROWS.keys() - {"empty"}:
        copy = shutil.copy(written / f"{name}.{suffix}", tmp_path / name)
        assert read_csv(copy) == rows(ROWS[name]), name


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_hadoops_files_can_be_joined_as_getmerge_does(written, suffix, tmp_path):
    parts = ["empty", "small", "at-once", "empty", "small"]
    joined = tmp_path / "joined"
    joined.write_bytes(b"".join((written / f"{name}.{suffix}").read_bytes() for name in parts))
    assert read_csv(joined) == [row for name in parts for row in rows(ROWS[name])]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_cut_file_is_a_data_error(written, suffix, tmp_path):
    content = (written / f"lines.{suffix}").read_bytes()
    cut = tmp_path / f"cut.{suffix}"
    cut.write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(treadle.DataError, match=rf"cut\.{suffix}.*cut short"):
        read_csv(cut)


@pytest.mark.parametrize(
    "options",
    [
        {"compression_type": "GZIP"},
        {"compression_type": "ZLIB"},
        {"compression_type": "ZLIB", "compression_level": 0},
        {"compression_type": "ZLIB", "compression_level": 3},
        {"compression_type": "ZLIB", "window_bits": 9},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
@pytest.mark.parametrize("count", [0, 1, 5000])
def test_tensorflows_files_give_their_rows(options, count, tmp_path):
    import tensorflow as tf

    path = tmp_path / "examples.tfrecord"
    with tf.io.TFRecordWriter(str(path), tf.io.TFRecordOptions(**options)) as writer:
        for number, word in rows(count):
            example = tf.train.Example()
            example.features.feature["id"].int64_list.value.append(number)
            example.features.feature["word"].bytes_list.value.append(word)
            writer.write(example.SerializeToString())
    features = {"id": treadle.Feature("int64"), "word": treadle.Feature("string")}
    assert read(path, features) == rows(count)
