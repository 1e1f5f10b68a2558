from pathlib import Path

import numpy as np
import pytest

import treadle

ROWS, WIDTH = 5000, 6


class Table:
    """Three CSV parts in which each row's values follow from its id."""

    rows = ROWS

    def __init__(self, folder):
        self.folder = folder
        for part, ids in enumerate(np.array_split(np.arange(ROWS), 3)):
            lines = [
                f"{i},{','.join(map(str, self.vector(i)))},w{i},{self.text(i).decode()}\n"
                for i in ids
            ]
            (folder / f"part-{part}").write_text("".join(lines))

    @staticmethod
    def vector(i):
        return [i / 4 + column for column in range(WIDTH)]

    @staticmethod
    def text(i):
        return f"{i}".encode() * (i % 12)

    def feed(self, **options):
        features = {
            "id": treadle.Feature("int64", columns=0),
            "vector": treadle.Feature("float32", [WIDTH], columns=range(1, 1 + WIDTH)),
            "word": treadle.Feature("string", columns=WIDTH + 1),
            "text": treadle.Feature("string", columns=WIDTH + 2),
        }
        return treadle.Feed(self.folder, features, **{"batch_size": 20, **options})

    def ids_of(self, batches):
        """Checks every row of batches that were all collected first, and returns their ids."""
        ids = []
        for batch in list(batches):
            columns = {name: np.asarray(values) for name, values in batch.items()}
            ids += columns["id"].tolist()
            assert columns["vector"].tolist() == [self.vector(i) for i in columns["id"]]
            assert columns["word"].tolist() == [f"w{i}".encode() for i in columns["id"]]
            assert columns["text"].tolist() == [self.text(i) for i in columns["id"]]
        return ids


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return Table(tmp_path_factory.mktemp("table"))


@pytest.fixture
def ring_ranges():
    """Gives the address ranges of this process that the kernel maps to a ring."""

    def read():
        lines = Path("/proc/self/maps").read_text().splitlines()
        spans = [line.split()[0].split("-") for line in lines if "memfd:treadle-ring" in line]
        return [range(int(start, 16), int(end, 16)) for start, end in spans]

    return read
