"""Gives a lookup's tokens to the feed service once, so that requests need only their digest."""

from __future__ import annotations

import base64
import itertools
import json
import operator
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from treadle import _client, _frames
from treadle._errors import ArgumentError, Error

_LENGTH, _INTEGER = struct.Struct("<I"), struct.Struct("<q")
_PACKED_INTEGER = struct.Struct("<Iq")
_TOKENS_AT_ONCE = 1 << 16


class Counted(list[Any]):
    """A vocabulary from statistics. No index depends on it yet, so a lookup may drop its mask."""


def pack(tokens: Iterable[Any]) -> tuple[bytes, bool]:
    """Returns each token after its length, and whether the tokens are integers."""
    remaining, has_integers = iter(tokens), False
    parts: list[bytes] = []
    while some := list(itertools.islice(remaining, _TOKENS_AT_ONCE)):
        if not parts:
            has_integers = not isinstance(some[0], (str, bytes))
        parts.append(_pack_some(some, has_integers))
    if not parts:
        raise ArgumentError("the vocabulary has no tokens")
    return b"".join(parts), has_integers


def _pack_some(tokens: list[Any], has_integers: bool) -> bytes:
    packed: list[bytes] = []
    for token in tokens:
        try:
            if has_integers:
                packed.append(_PACKED_INTEGER.pack(_INTEGER.size, operator.index(token)))
            else:
                text = token if isinstance(token, bytes) else str.encode(token)
                packed += _LENGTH.pack(len(text)), text
        except (TypeError, UnicodeError, struct.error):
            raise ArgumentError(
                f"a vocabulary's tokens must all be strings or all be int64s, and it has {token!r}"
            ) from None
    return b"".join(packed)


class Vocabulary:
    """The tokens in a file at `source`, or those that `pack` has put in it."""

    def __init__(
        self, source: str | bytes, has_integers: bool, mask: bytes | None, oov: int
    ) -> None:
        self._packed = source if isinstance(source, bytes) else b""
        self._request: dict[str, Any] = {
            "path": source if isinstance(source, str) else "",
            "has_integers": has_integers,
            "mask": None if mask is None else base64.b64encode(mask).decode(),
            "oov": oov,
        }
        self._service: bytes | None = None
        self._size = 0

    def send(self) -> str:
        """Makes sure that this process's feed service has the tokens, and returns their digest."""
        service = _client.address()
        if service != self._service:
            request = json.dumps({**self._request, "bytes": len(self._packed)}).encode()
            summary = json.loads(_ask(_frames.Kind.VOCABULARY, request, self._packed))
            self._request["digest"], self._size = summary["digest"], summary["tokens"]
            self._service = service
        return str(self._request["digest"])

    def __len__(self) -> int:
        self.send()
        return self._size

    def tokens(self) -> Iterator[int | bytes]:
        """Yields the tokens as the service has them, which is without Keras's special ones."""
        packed, at = _ask(_frames.Kind.TOKENS, self.send().encode()), 0
        while at < len(packed):
            start = at + _LENGTH.size
            at = start + _LENGTH.unpack_from(packed, at)[0]
            token = packed[start:at]
            yield _INTEGER.unpack(token)[0] if self._request["has_integers"] else token

    def describe(self) -> dict[str, Any]:
        """Returns all that another task's service needs to load the same vocabulary."""
        self.send()
        return {**self._request, "tokens": base64.b64encode(self._packed).decode()}


def _ask(kind: _frames.Kind, request: bytes, after: bytes = b"") -> bytes:
    connection, key = _client.connect()
    with connection:
        try:
            return _frames.exchange(connection, [*_frames.request(kind, request, key), after])
        except OSError as error:
            raise Error(f"lost the feed service: {error}") from None
