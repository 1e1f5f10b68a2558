import inspect
import os
import signal

import pytest

# TensorFlow and cloud SDKs must not ask a metadata address, however the tests are started.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

# Under nohup or in the background these are ignored, which the commands under test would inherit.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_configure(config):
    config.addinivalue_line("markers", "sandbox: may use Hadoop; set from a test's fixtures")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Lets `make test` run two processes, of which only one starts a sandbox."""
    for item in items:
        if "sandbox" in item.fixturenames or _may_ask_for_the_sandbox(item):
            item.add_marker("sandbox")


def _may_ask_for_the_sandbox(item):
    """Some tests choose where their job runs by a parameter that names a fixture."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = {value for value in parameters if isinstance(value, str)}
    if "request" in inspect.signature(item.function).parameters:
        return item.path.parent.name == "integration" and "local" not in names
    return bool(names & {"yarn", "jar"})
