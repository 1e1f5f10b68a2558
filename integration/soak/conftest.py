"""The soak's order, and its closing table."""

from pathlib import Path

import pytest

_SOAK = Path(__file__).parent
_rows = {}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == _SOAK:
            item.add_marker("slow")
    # These measure, or start sandboxes of their own, so they go before any is up.
    items.sort(key=lambda item: item.get_closest_marker("sandbox") is not None)


def pytest_runtest_logreport(report):
    if f"{_SOAK.name}/" not in report.nodeid:
        return
    row = _rows.setdefault(report.nodeid, {"outcome": "passed", "seconds": 0})
    row["seconds"] += report.duration
    row["figures"] = report.user_properties
    if not report.passed and row["outcome"] != "failed":
        row["outcome"] = report.outcome


@pytest.hookimpl(wrapper=True)
def pytest_terminal_summary(terminalreporter):
    yield
    terminalreporter.section("results of the soak")
    for test, row in sorted(_rows.items()):
        name = test.partition(f"{_SOAK.name}/")[2]
        outcome = row["outcome"] if row["outcome"] == "passed" else row["outcome"].upper()
        terminalreporter.line(f"{outcome:<8}{row['seconds']:>5.0f} s  {name}")
        for what, figure in row["figures"]:
            terminalreporter.line(f"{'':19}{what}: {figure}")
