import corpus
import shared_file
from workloads import WORKLOADS


def test_the_bytes_of_a_shared_file_are_counted_for_each_epoch(tmp_path):
    files = corpus.prepare(WORKLOADS["mnist-csv"].scaled(0.04), tmp_path)
    shape = "shuffled with max_bad_rows"
    first, later = shared_file.measure(files, {shape: shared_file.SHAPES[shape]})[shape]
    assert 1 <= later <= 1.2 < first <= 2.2
