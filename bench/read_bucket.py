"""Sides that read a bucket: a whole feed, and one connection that only moves the bytes."""

import http.client
import itertools
import os
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

import treadle
from contenders import Window
from corpus import Corpus
from read_feed import feed_of
from synthetic import Batch

_STEP_BYTES = 1 << 20


class EpochReader:
    """Each step is a new feed's only epoch. It is timed with its listing, checks and inference."""

    fewest_steps = 1

    def __init__(self, corpus: Corpus, inferred: bool = False, **settings: Any) -> None:
        self._corpus, self._is_inferred, self._settings = corpus, inferred, settings
        # The benchmark meters only the processes that exist before a run, so start the service.
        next(self.one_epoch())

    def one_epoch(self) -> Iterator[Batch]:
        if self._is_inferred:
            size = self._corpus.workload.batch_size
            return iter(treadle.Feed(self._corpus.paths, batch_size=size, **self._settings))
        return iter(feed_of(self._corpus, 1, **self._settings))

    def consume(self, steps: int) -> Window:
        name, start = self._corpus.workload.fields[0].name, time.time()
        rows = sum(len(batch[name]) for _ in range(steps) for batch in self.one_epoch())
        return Window(rows, start, time.time())


class OneConnection:
    """Requests whole objects one by one. A step is a MiB, or the rest of an object."""

    fewest_steps = 8

    def __init__(self, corpus: Corpus, folder: str) -> None:
        """`folder` has the files that the server serves."""
        self._corpus, self._bucket = corpus, urlsplit(corpus.paths[0])
        prefix = self._bucket.path.strip("/")
        self._keys = [f"{prefix}/{name}" for name in sorted(os.listdir(f"{folder}/{prefix}"))]

    def consume(self, steps: int) -> Window:
        connection = http.client.HTTPConnection(urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc)
        start = time.time()
        size = sum(map(len, itertools.islice(self._read(connection), steps)))
        end = time.time()
        connection.close()
        return Window(size * self._corpus.digest.rows // self._corpus.size, start, end)

    def _read(self, connection: http.client.HTTPConnection) -> Iterator[bytes]:
        name = self._bucket.netloc
        for key in itertools.cycle(self._keys):
            if self._bucket.scheme == "gs":
                connection.request("GET", f"/storage/v1/b/{name}/o/{quote(key, '')}?alt=media")
            else:
                connection.request("GET", f"/{name}/{key}")
            answer = connection.getresponse()
            if answer.status != http.HTTPStatus.OK:
                raise RuntimeError(f"the server answered {answer.status} for {key}")
            while content := answer.read(_STEP_BYTES):
                yield content
