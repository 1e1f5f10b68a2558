import os
import re
import signal

import pytest

# TensorFlow and cloud SDKs must not ask a metadata address, however the tests are started.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# NumPy's threads spin while they wait for work, which takes the cores from other tests.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Under nohup or in the background these are ignored, which the commands under test would inherit.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

pytest.register_assert_rewrite(
    "browsing",
    "buckets",
    "cloud",
    "cluster",
    "go_tests",
    "pytorch",
    "spark_rows",
    "submitting",
    "wide_table",
)
pytest_plugins = ["parallel"]


def pytest_configure(config):
    for mark in (
        "sandbox: may use Hadoop; set from a test's fixtures",
        "mode(*flags): runs once on the sandbox that each string of flags for `up` starts",
        "alone: needs the whole sandbox, as it restarts a daemon, fills the nodes or counts jobs",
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
    # With this mark, the Makefile gives the tests that need Hadoop to one run of pytest.
    for item in items:
        if "sandbox" in item.fixturenames or _chooses_the_sandbox(item):
            item.add_marker("sandbox")
    yield
    # Each mode is started once. The tests that run alone go together, as each must wait for all
    # that run beside it. They go first, while other runs of pytest can use the idle cores.
    items.sort(key=lambda item: (_mode_of(item), item.get_closest_marker("alone") is None))


def _mode_of(item):
    return (hasattr(item, "callspec") and item.callspec.params.get("sandbox")) or ""


def _chooses_the_sandbox(item):
    """Some tests choose where their job runs by a parameter that names a fixture."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(value in ("yarn", "jar") for value in parameters if isinstance(value, str))
