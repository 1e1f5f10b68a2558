"""Turns the specifications of tf.io.parse_example and parse_sequence_example into reads.

Nothing here runs an op: that would start TensorFlow's runtime, after which a multi-worker strategy
can no longer be made.
"""

from __future__ import annotations

import math
from typing import Any

import tensorflow as tf

from treadle._dtypes import flatten
from treadle._errors import ArgumentError
from treadle._feature import Feature
from treadle._output import Indexed, Output, Padded, Partitioned, Place, Read, Sparse


def to_output(key: str, spec: Any, place: Place) -> Output | None:
    """Returns None if `spec` is not one of TensorFlow's specifications."""
    if isinstance(spec, tf.io.FixedLenSequenceFeature):
        return _fixed_len_sequence(key, spec, place)
    # The other kinds have one more dimension over a feature list. A tensor's rank must be known
    # before any data is read, so without a wrapper they read only an Example or a context.
    place = Place.EXAMPLE if place is Place.ANYWHERE else place
    if isinstance(spec, tf.io.FixedLenFeature):
        return _fixed_len(key, spec, place)
    if isinstance(spec, tf.io.VarLenFeature):
        return Output((_any_length(key, spec.dtype, place),), Sparse())
    if isinstance(spec, tf.io.RaggedFeature):
        return _ragged(key, spec, place)
    if isinstance(spec, tf.io.SparseFeature):
        return _sparse(spec, place)
    return None


def _fixed_len(key: str, spec: Any, place: Place) -> Output:
    if place is Place.LISTS:
        raise ArgumentError("a feature list has any number of steps; use FixedLenSequenceFeature")
    shape = _sizes(spec.shape)
    if spec.default_value is not None:
        _check_default(spec.default_value, math.prod(shape))
    feature = Feature(_dtype(spec.dtype), shape, default=spec.default_value)
    return Output((Read(key, feature, place, strict=True),))


def _fixed_len_sequence(key: str, spec: Any, place: Place) -> Output:
    if not spec.allow_missing:
        if place is Place.CONTEXT:
            raise ArgumentError("outside a feature list, it needs allow_missing=True")
        place = Place.LISTS
    feature = Feature(_dtype(spec.dtype), [None, *_sizes(spec.shape)])
    read = Read(key, feature, place, strict=True, required=not spec.allow_missing)
    if spec.default_value is None:
        return Output((read,), Padded(b"" if feature.dtype == "string" else 0))
    _check_default(spec.default_value, 1)
    (padding,) = flatten(Feature(feature.dtype, default=spec.default_value).default)
    if feature.dtype == "string":
        return Output((read,), Padded(tf.compat.as_bytes(padding)))
    return Output((read,), Padded(int(padding) if feature.dtype == "int64" else float(padding)))


def _ragged(key: str, spec: Any, place: Place) -> Output:
    partitions = list(spec.partitions)
    uniform = tf.io.RaggedFeature.UniformRowLength
    _sizes([each.length for each in partitions if isinstance(each, uniform)])
    # The innermost uniform partitions are the shape of an item, which the service checks by row.
    item: list[int] = []
    while partitions and isinstance(partitions[-1], uniform):
        item.insert(0, partitions.pop().length)
    values = _any_length(spec.value_key or key, spec.dtype, place, *item)
    keys = [each.key for each in partitions if not isinstance(each, uniform)]
    reads = (values, *(_any_length(each, tf.int64, place) for each in keys))
    return Output(reads, Partitioned(tuple(partitions), spec.row_splits_dtype.name))


def _sparse(spec: Any, place: Place) -> Output:
    if place is Place.LISTS:
        raise ArgumentError("a feature list cannot be a SparseFeature; use VarLenFeature")
    keys = [spec.index_key] if isinstance(spec.index_key, str) else list(spec.index_key or ())
    size = _sizes(spec.size)
    if not keys or len(size) != len(keys):
        raise ArgumentError(f"size {spec.size!r} needs one number for each index_key in {keys}")
    values = _any_length(spec.value_key, spec.dtype, place)
    reads = (values, *(_any_length(each, tf.int64, place) for each in keys))
    return Output(reads, Indexed(size, bool(spec.already_sorted)))


def _any_length(key: str, dtype: Any, place: Place, *item: int) -> Read:
    variable = [None, None] if place is Place.LISTS else [None]
    return Read(key, Feature(_dtype(dtype), [*variable, *item]), place, strict=True)


def _dtype(dtype: Any) -> str:
    name = Feature(dtype).dtype
    if name not in ("int64", "float32", "string"):
        raise ArgumentError(
            f"TensorFlow parses only int64, float32 and string; treadle.Feature reads {name}"
        )
    return name


def _sizes(shape: Any) -> tuple[int, ...]:
    problem = f"every size in {shape!r} must be known and positive"
    try:
        sizes = tuple(tf.TensorShape(shape).as_list())
    except (TypeError, ValueError):
        raise ArgumentError(problem) from None
    if not all(sizes):
        raise ArgumentError(problem)
    return sizes


def _check_default(default: Any, size: int) -> None:
    if (given := len(flatten(default))) != size:
        raise ArgumentError(f"default_value has {given} values, but needs {size}")
