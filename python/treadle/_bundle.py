"""Finds the native files that travel with this package."""

from pathlib import Path

from treadle._errors import Error

_PACKAGE = Path(__file__).resolve().parent


def binary() -> str:
    # A wheel holds it inside the package. A checkout and a job hold bin/ beside python/.
    return _first_of(_PACKAGE / "bin" / "treadle", _PACKAGE.parent.parent / "bin" / "treadle")


def library(name: str) -> str:
    return _first_of(_PACKAGE / "lib" / f"libtreadle_{name}.so")


def _first_of(*candidates: Path) -> str:
    for candidate in candidates:
        if candidate.is_file():
            return str(candidate)
    raise Error(f"{candidates[-1]} is missing; run `make setup`, or install the package again")
