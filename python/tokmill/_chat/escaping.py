"""Keeps special-token text in a conversation's own strings from becoming the token.

A sentinel number is put after the first character of each occurrence, so that the template does
not see the token either. No quoting changes digits. After rendering, the sentinels are removed, and
their positions tell the encoder which occurrences to encode as plain text.
"""

from __future__ import annotations

import hashlib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from tokmill import _native
from tokmill._base.arguments import to_utf8
from tokmill._base.checked_json import Json
from tokmill._chat.conversation import Conversation, is_parts, text_of
from tokmill._chat.forms import MaskedIds
from tokmill._chat.tracing import Range
from tokmill._tokenizer.compiled import Tokenizer

_REASONING_TAG = re.compile(r"</?think>")


class RenderedText(NamedTuple):
    """A template's text, with what the encoder needs to make its ids and loss mask."""

    text: str
    learned: list[Range]  # The ranges count characters.
    exempt: list[int]  # No added token may cover the characters at these positions.


class RenderedTextEncoder:
    """Encodes what a template wrote.

    It keeps no reference to the tokenizer, so it can be a value in a weak cache keyed by that.
    """

    def __init__(self, tokenizer: Tokenizer, guards_specials: bool) -> None:
        self._engine = tokenizer.engine
        self._added = tokenizer.added("all")
        self._dtype = tokenizer.id_dtype()
        self._guards_specials = guards_specials

    def encode(self, rendered: Sequence[RenderedText], threads: int) -> MaskedIds:
        ids, lengths, mask = self._engine.encode_with_masks(
            _native.Texts.of_objects([each.text for each in rendered]),
            learned=[each.learned for each in rendered],
            exempt=[each.exempt for each in rendered],
            added=self._added,
            threads=threads,
            # Otherwise a message could forge a special token with unescaped text that normalizes to
            # it.
            only_verbatim=self._guards_specials,
        )
        return MaskedIds(ids.astype(self._dtype, copy=False), lengths, mask)


class Escaper:
    """Inserts a sentinel into each occurrence of the given tokens in a conversation."""

    def __init__(self, tokens: Iterable[str]) -> None:
        # Tokens are grouped by prefix, since a model may have a thousand that begin with "<".
        endings = defaultdict(list)
        for token in sorted(tokens):
            endings[token[:2]].append(re.escape(token[2:]))
        groups = [f"{re.escape(start)}(?:{'|'.join(rest)})" for start, rest in endings.items()]
        pattern = "|".join(groups) or "(?!)"
        self._token = re.compile(pattern)
        self._first_char = re.compile(f"(?s)(?={pattern}).")  # Tokens may overlap.

    def finds_token(self, text: str) -> bool:
        return self._token.search(text) is not None

    def escape(self, conversation: Conversation) -> tuple[Conversation, str]:
        """Returns the escaped conversation and its sentinel, which is "" if nothing was escaped."""
        messages = [
            m if type(m.get("content")) is str else self._with_no_token_across_parts(m)
            for m in conversation.messages
        ]
        values = [messages, conversation.tools, conversation.variables]
        strings: list[str] = []
        for message in messages:
            if len(message) == 2 and type(content := message.get("content")) is str:
                strings += (message["role"], content)
            else:
                _gather_strings(message, strings)
        _gather_strings(values[1:], strings)
        everything = "\0".join(strings)
        if "</think>" in everything:
            self._check_no_token_across_reasoning(everything)
        if not self.finds_token(everything):
            return conversation, ""
        # The sentinel is a hash of the text, so the text cannot contain it.
        sentinel = str(int(hashlib.sha256(to_utf8(everything)).hexdigest()[:24], 16))
        return Conversation(*self._with_sentinels(values, sentinel)), sentinel

    def _check_no_token_across_reasoning(self, text: str) -> None:
        """Raises if removing the <think> tags, as a template may do, would create a token."""
        pieces = _REASONING_TAG.split(text)
        within = sum(len(self._token.findall(piece)) for piece in pieces)
        if len(self._token.findall("".join(pieces))) > within:
            raise ValueError("it has a special token that a tag of reasoning cuts in two")

    def _with_no_token_across_parts(self, message: Json) -> Json:
        """Joins a message's text parts if a token spans two of them, so that it can be escaped."""
        parts = message.get("content")
        if not isinstance(parts, list) or len(parts) < 2 or not is_parts(parts):
            return message
        texts = [part["text"] for part in parts]
        within = sum(len(self._token.findall(text)) for text in texts)
        joined = ["".join(texts), "".join(map(str.strip, texts))]
        if all(len(self._token.findall(text)) <= within for text in joined):
            return message
        if any(part.get("weight") == 0 for part in parts):
            raise ValueError("it has a special token that two parts of a message share")
        whole = {"type": "text", "text": text_of(message)}
        return message | {"content": [whole]}

    def _with_sentinels(self, value: Any, sentinel: str) -> Any:
        if isinstance(value, str):
            return self._first_char.sub(lambda first: first[0] + sentinel, value)
        if isinstance(value, dict):
            return {
                self._with_sentinels(k, sentinel): self._with_sentinels(item, sentinel)
                for k, item in value.items()
            }
        return (
            [self._with_sentinels(item, sentinel) for item in value]
            if isinstance(value, list)
            else value
        )


def _gather_strings(container: Any, strings: list[str]) -> None:
    for value in [*container, *container.values()] if type(container) is dict else container:
        if type(value) is str:
            strings.append(value)
        elif isinstance(value, (dict, list)):
            _gather_strings(value, strings)


def unescape(text: str, learned: list[Range], sentinel: str) -> RenderedText:
    """Removes the sentinels, shifts the learned ranges, and records where the sentinels were."""
    if not sentinel:
        return RenderedText(text, learned, [])
    pieces = text.split(sentinel)
    ends = list(accumulate(len(piece) + len(sentinel) for piece in pieces[:-1]))

    def moved(position: int) -> int:
        return position - len(sentinel) * bisect_left(ends, position + 1)

    sizes = accumulate(len(piece) for piece in pieces[:-1])
    exempt = [size - 1 for size in sizes if size]
    return RenderedText("".join(pieces), [(moved(a), moved(b)) for a, b in learned], exempt)
