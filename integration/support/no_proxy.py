"""HTTP requests to the tests' own servers, which must not go through a proxy."""

import urllib.request

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def send(method: str, url: str, content: bytes | None = None) -> bytes:
    """Returns the body of the response, and raises an error for a status of 400 or more."""
    headers = {"Content-Type": "application/octet-stream"}
    request = urllib.request.Request(url, content, headers, method=method)
    with DIRECT.open(request, timeout=60) as response:
        return response.read()
