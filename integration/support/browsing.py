"""Fetching a job's page, with and without a browser."""

import contextlib
import shutil
import urllib.error
import urllib.parse
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

from no_proxy import DIRECT

# Chromium would otherwise look up its maker's hosts.
CONFINED = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=90_000)


@contextlib.contextmanager
def open_tab():
    """A tab that fails its test by a script's error, or by a request to another server."""
    if not (chromium := shutil.which("chromium")):
        pytest.fail("chromium is not on the PATH; run `make system-packages`")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=CONFINED).new_page()
        tab.set_default_timeout(90_000)
        faults = []

        def check_request(request):
            asked, shown = (urllib.parse.urlsplit(url).netloc for url in (request.url, tab.url))
            if asked != shown and not request.is_navigation_request():
                faults.append(request.url)

        tab.on("request", check_request)
        tab.on("pageerror", faults.append)
        tab.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield tab
        assert not faults


def fetch(url, method="GET", **headers):
    try:
        request = urllib.request.Request(url, headers=headers, method=method)
        with DIRECT.open(request, timeout=60) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def page_of(job):
    return job.await_line(r"the job's page is at (\S+)")[1]


def serve_history(submitter, *arguments):
    return submitter.manage("history", *arguments).await_line(r"^http://\S+")[0]
