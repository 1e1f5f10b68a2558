import inspect
import os
import re
import signal

import pytest

# TensorFlow and cloud SDKs must not ask a metadata address, however the tests are started.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

# Under nohup or in the background these are ignored, which the commands under test would inherit.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

pytest.register_assert_rewrite("browsing", "cloud", "spark_rows")


def pytest_configure(config):
    for mark in (
        "sandbox: may use Hadoop; set from a test's fixtures",
        "mode(*flags): runs once on the sandbox that each string of flags for `up` starts",
        "slow: left to `make soak`, as a costly variant of a test that `make test` runs",
        "every_hadoop: `make soak` runs it on the other versions of Hadoop too",
    ):
        config.addinivalue_line("markers", mark)


def pytest_generate_tests(metafunc):
    if mark := metafunc.definition.get_closest_marker("mode"):
        modes = [flags or None for flags in mark.args]  # As for a test with no mark.
        metafunc.parametrize("sandbox", modes, indirect=True, ids=_name_of_mode)


def _name_of_mode(flags):
    words = re.findall(r"--(kerberos|ha|set)\b|--protection[ =](\w+)", flags or "")
    return "-".join(dict.fromkeys(flag or level for flag, level in words)) or "plain"


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    # The mark lets `make test` run two processes, of which only one starts sandboxes.
    for item in items:
        if "sandbox" in item.fixturenames or _may_ask_for_the_sandbox(item):
            item.add_marker("sandbox")
    yield
    # Each mode is started once.
    items.sort(key=_mode_of)


def _mode_of(item):
    return (hasattr(item, "callspec") and item.callspec.params.get("sandbox")) or ""


def _may_ask_for_the_sandbox(item):
    """Some tests choose where their job runs by a parameter that names a fixture."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = {value for value in parameters if isinstance(value, str)}
    if "request" in inspect.signature(item.function).parameters:
        return item.path.parents[1].name == "integration" and "local" not in names
    return bool(names & {"yarn", "jar"})
