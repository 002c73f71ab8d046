"""Decoding one id at a time."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

_UNFINISHED = "\ufffd"  # the next id may complete this character


class DecodeStream:
    """Gives the text that each further id adds, as `tokenizers.decoders.DecodeStream` does.

    `ids` are those that came before, such as a prompt's. Their own text is not given.
    """

    __module__ = "tokmill.tokenizers"

    def __init__(self, ids: Iterable[int] | None = None, skip_special_tokens: bool = False) -> None:
        self._ids = [] if ids is None else list(map(operator.index, ids))
        self._skips_special = bool(skip_special_tokens)
        # A token's text may depend on those before it, so a few that have been shown are kept.
        self._shown_text, self._shown_count = "", 0

    def step(self, tokenizer: Any, id: int | Sequence[int]) -> str | None:
        """Takes one id or several. Returns None while they make no whole character."""
        decode, skips = tokenizer.decode, self._skips_special
        if self._ids and not self._shown_text:
            text = decode(self._ids, skips)
            if not text.endswith(_UNFINISHED):
                self._shown_text, self._shown_count = text, len(self._ids)
        ids = [*self._ids, id] if type(id) is int and id >= 0 else [*self._ids, *_as_ids(id)]
        text, shown = decode(ids, skips), self._shown_text
        self._ids = ids
        if text.endswith(_UNFINISHED) or len(text.encode()) <= len(shown.encode()):
            return None
        if not text.startswith(shown):
            raise Exception(  # vLLM matches on its first words
                f"Invalid prefix encountered while decoding stream. Token ID: {ids[-1]}, "
                f"Expected prefix: '{shown}', Actual string: '{text}'"
            )
        self._ids = ids[self._shown_count :]
        self._shown_text, self._shown_count = decode(self._ids, skips), len(self._ids)
        return str(text[len(shown) :])


def _as_ids(given: Any) -> list[int]:
    is_many = isinstance(given, Sequence) or getattr(given, "ndim", 0) == 1
    ids = [operator.index(each) for each in (given if is_many else [given])]
    if min(ids, default=0) < 0:
        raise TypeError("StreamInput must be either an integer or a list of integers")
    return ids
