"""Checks `filters`, which is in pyarrow's form, and describes it to the feed service."""

from __future__ import annotations

import datetime
import decimal
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from treadle._errors import ArgumentError

_OPERATORS = ("=", "==", "!=", "<", "<=", ">", ">=", "in", "not in")
_FORM = (
    'filters must be a list of conditions, such as [("dt", ">=", "2026-12-01")], '
    'or for "or" a list of such lists'
)


def described(filters: Any) -> list[list[dict[str, Any]]] | None:
    """Returns lists of conditions. A row is kept if it meets all those of one list."""
    if filters is None:
        return None
    if not _is_list(filters):
        kind = type(filters).__name__
        raise ArgumentError(f"{_FORM}, not {repr(filters) if kind == 'str' else 'a ' + kind}")
    if not filters:
        raise ArgumentError("filters is empty; to keep every row, give None")
    lists = [filters] if _is_condition(filters[0]) else filters
    if not all(_is_list(each) and each and all(map(_is_condition, each)) for each in lists):
        raise ArgumentError(f"{_FORM}, not {filters!r}")
    return [[_condition(*condition) for condition in each] for each in lists]


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes))


def _is_condition(value: Any) -> bool:
    return _is_list(value) and len(value) == 3 and isinstance(value[0], str)


def _condition(column: str, operator: Any, given: Any) -> dict[str, Any]:
    try:
        if not column:
            raise ValueError("names no column")
        if not isinstance(operator, str) or operator not in _OPERATORS:
            raise ValueError(f"has the operator {operator!r}; use one of {', '.join(_OPERATORS)}")
        values = _values(operator, given)
    except ValueError as error:
        raise ArgumentError(f"filters: the condition on {column!r} {error}") from None
    return {
        "column": column,
        "operator": "=" if operator == "==" else operator,
        "values": [{"kind": kind, "text": text} for kind, text in values],
    }


def _values(operator: str, given: Any) -> list[tuple[str, str]]:
    is_many = (
        isinstance(given, Iterable)
        and not isinstance(given, (str, bytes, Mapping))
        and getattr(given, "ndim", 1) > 0
    )
    if operator in ("in", "not in"):
        if not is_many:
            raise ValueError(f"needs a list after {operator!r}, such as [{given!r}]")
        # A set's order differs from one process to the next, and workers must send the same.
        return sorted(set(map(_value, given)))
    if is_many:
        raise ValueError(f"needs one value after {operator!r}; for several, use 'in' or 'not in'")
    if given is None:
        raise ValueError("compares with None, which no row would meet; use 'in' or 'not in' [None]")
    return [_value(given)]


def _value(value: Any) -> tuple[str, str]:
    """Returns a value's kind and its text."""
    import numpy as np

    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if value is None:
        return "null", ""
    if isinstance(value, (bool, np.bool_)):
        return "bool", "true" if value else "false"
    if isinstance(value, (str, bytes)):
        try:
            return "string", (value.encode() if isinstance(value, str) else value).decode()
        except UnicodeError:
            raise ValueError(f"has {value!r}, which is not UTF-8") from None
    if isinstance(value, (int, np.integer)) and not isinstance(value, np.timedelta64):
        return "number", str(int(value))
    if isinstance(value, (float, np.floating, decimal.Decimal)):
        # The shortest text of a float32 would be another number as a float64.
        text = str(float(value) if isinstance(value, np.floating) else value)
        if "nan" in text.lower():
            raise ValueError("has NaN, which equals nothing; a missing value is 'in' [None]")
        return "number", text.replace("Infinity", "inf")
    if isinstance(value, (datetime.date, np.datetime64)):
        if str(value) == "NaT":
            raise ValueError("has NaT, which equals nothing; a missing value is 'in' [None]")
        if isinstance(value, np.datetime64):
            unit = np.datetime_data(value.dtype)[0]
            finer = {"Y": "D", "M": "D", "W": "D", "h": "s"}.get(unit, unit)
            return "time", str(value.astype(f"datetime64[{finer}]"))
        if isinstance(value, datetime.datetime) and value.utcoffset() is not None:
            value = value.astimezone(datetime.timezone.utc)
        return "time", value.isoformat()
    raise ValueError(
        f"has {value!r}, but a value must be a bool, number, string, date, datetime or Decimal"
    )
