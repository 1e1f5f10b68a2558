"""Writes a workload's files from the seed, and keeps them until the generator changes."""

import functools
import hashlib
import importlib.metadata
import json
import multiprocessing
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import digest
import prepared
import serialize
import synthetic
import variants
import workloads
from digest import Digest
from synthetic import Batch, Column, Ragged
from workloads import FILE_COUNT, Field, Workload

SEED = 1
_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Corpus:
    workload: Workload
    paths: tuple[str, ...]
    size: int
    """Bytes on disk."""
    digest: Digest
    """Of the values that were drawn, so it owes nothing to any parser."""


def prepare(workload: Workload, root: Path) -> Corpus:
    """Generates the files if need be, and leaves them in the page cache."""
    folder = root / workload.name
    manifest = folder / "manifest.json"
    paths = tuple(str(folder / f"part-{part}") for part in range(FILE_COUNT))
    recipe = _recipe(workload)
    if not _is_current(manifest, recipe, paths):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        drawn = _write_files(workload, paths)
        manifest.write_text(json.dumps({"recipe": recipe, "digest": drawn}))
    size = sum(map(_read_through, paths))
    return Corpus(workload, paths, size, Digest(*json.loads(manifest.read_text())["digest"]))


def as_one_file(corpus: Corpus) -> str:
    """Joins the files end to end. The result goes when they are generated again."""
    joined = Path(corpus.paths[0]).with_name("joined")
    if not joined.exists() or joined.stat().st_size != corpus.size:
        with joined.open("wb") as whole:
            for path in corpus.paths:
                with open(path, "rb") as part:
                    shutil.copyfileobj(part, whole)
    _read_through(str(joined))
    return str(joined)


@functools.lru_cache(3)
def row_hashes(workload: Workload, hashing: str = prepared.FARMHASH) -> NDArray[np.uint64]:
    """Draws the rows again, and returns their hashes in the order of the files."""
    batches = (batch for part in range(FILE_COUNT) for batch in _draw(workload, part))
    delivered = (_as_delivered(workload, one, hashing) for one in batches)
    return np.concatenate(list(map(digest.row_hashes, delivered)))


def _recipe(workload: Workload) -> str:
    recipe = hashlib.sha256(f"{workload.batches_per_file} {np.__version__}".encode())
    if workload.is_parquet:
        recipe.update(importlib.metadata.version("pyarrow").encode())
    for source in (
        __file__,
        digest.__file__,
        prepared.__file__,
        serialize.__file__,
        synthetic.__file__,
        variants.__file__,
        workloads.__file__,
    ):
        recipe.update(Path(source).read_bytes())
    return recipe.hexdigest()


def _is_current(manifest: Path, recipe: str, paths: tuple[str, ...]) -> bool:
    try:
        kept_recipe = json.loads(manifest.read_text())["recipe"]
    except (FileNotFoundError, json.JSONDecodeError):
        return False
    return kept_recipe == recipe and all(map(os.path.exists, paths))


def _read_through(path: str) -> int:
    with open(path, "rb") as file:
        return sum(map(len, iter(lambda: file.read(1 << 20), b"")))


def _write_files(workload: Workload, paths: tuple[str, ...]) -> Digest:
    jobs = [(workload, part, path) for part, path in enumerate(paths)]
    processes = min(len(jobs), len(os.sched_getaffinity(0)))
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        return digest.combine(pool.starmap_async(_write_file, jobs).get(_TIMEOUT_SECONDS))


def _write_file(workload: Workload, part: int, path: str) -> Digest:
    if workload.is_parquet:
        return _write_parquet(workload, part, path)
    if workload.delimiter is not None:
        with open(path, "wb") as file:
            return _draw_into(
                lambda batch: file.write(serialize.csv_text(batch, workload)),
                workload,
                part,
            )

    import tensorflow as tf

    examples = serialize.examples
    if workload.shuffled_keys:
        key_orders = np.random.default_rng([SEED, part, 1])
        examples = functools.partial(serialize.examples_with_shuffled_keys, random=key_orders)

    with tf.io.TFRecordWriter(path, "GZIP" if workload.gzip else "") as writer:

        def write_records(batch: Batch) -> None:
            for record in examples(batch):
                writer.write(record)

        return _draw_into(write_records, workload, part)


def _write_parquet(workload: Workload, part: int, path: str) -> Digest:
    # Imported late, since every contender's process imports this module.
    import pyarrow as pa
    from pyarrow import parquet

    tables = []

    def keep(batch: Batch) -> None:
        columns = {}
        for field in workload.fields:
            column = batch[field.name]
            if field.ragged:
                columns[field.name] = pa.ListArray.from_arrays(column.row_splits, column.values)
            else:
                elements = column.reshape(-1, field.width).T
                for name, each in zip(field.parquet_columns, elements, strict=True):
                    nulls = np.ma.getmaskarray(each) if field.may_be_blank else None
                    array = pa.array(np.ma.getdata(each), mask=nulls)
                    columns[name] = array.cast(pa.string()) if field.dtype == "string" else array
        tables.append(pa.table(columns))

    drawn = _draw_into(keep, workload, part)
    # One call with whole columns leaves the row groups and the pages to pyarrow's defaults.
    parquet.write_table(pa.concat_tables(tables).combine_chunks(), path)
    return drawn


def _draw_into(write: Callable[[Batch], object], workload: Workload, part: int) -> Digest:
    digests = []
    for batch in _draw(workload, part):
        write(batch)
        digests.append(digest.digest_of([_as_delivered(workload, batch)]))
    return digest.combine(digests)


def _draw(workload: Workload, part: int) -> Iterator[Batch]:
    random = np.random.default_rng([SEED, part])
    names = [field.name for field in workload.fields]
    for _ in range(workload.batches_per_file):
        yield dict(zip(names, workload.draw(random, workload.batch_size), strict=True))


def _as_delivered(workload: Workload, batch: Batch, hashing: str = prepared.FARMHASH) -> Batch:
    return {
        field.name: prepared.expected(field, _filled(field, batch[field.name]), hashing)
        for field in workload.fields
    }


def _filled(field: Field, column: Column | Ragged) -> Column | Ragged:
    if isinstance(column, Ragged):
        return Ragged(_filled(field, column.values), column.row_splits)
    dtype = object if field.dtype == "string" else field.dtype
    return np.ma.filled(column, field.default).astype(dtype)
