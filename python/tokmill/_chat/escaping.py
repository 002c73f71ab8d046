"""Keeps special-token text in a conversation's own strings from becoming the token.

A number is put after the first character of each occurrence, so the template cannot take it for
the token either. Digits pass through any quoting. Afterwards the numbers are taken out again, and
their places tell the encoder which occurrences to pass over.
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
    text: str
    learned: list[Range]  # in characters
    exempt: list[int]  # the characters that no added token may cover


class RenderedTextEncoder:
    """Encodes what a template wrote. It holds no tokenizer, so a weak cache by one may hold it."""

    def __init__(self, tokenizer: Tokenizer, guards_specials: bool) -> None:
        self._engine, self._added = tokenizer.engine, tokenizer.added("all")
        self._dtype, self._guards_specials = tokenizer.id_dtype(), guards_specials

    def encode(self, rendered: Sequence[RenderedText], threads: int) -> MaskedIds:
        ids, lengths, mask = self._engine.encode_with_masks(
            _native.Texts.of_objects([each.text for each in rendered]),
            learned=[each.learned for each in rendered],
            exempt=[each.exempt for each in rendered],
            added=self._added,
            threads=threads,
            # Or a message could forge one from what normalizes to it, which nothing has escaped.
            only_as_spelled=self._guards_specials,
        )
        return MaskedIds(ids.astype(self._dtype, copy=False), lengths, mask)


class Escaper:
    def __init__(self, tokens: Iterable[str]) -> None:
        # Grouped by their starts, since a model may have a thousand that all begin with "<".
        endings = defaultdict(list)
        for token in sorted(tokens):
            endings[token[:2]].append(re.escape(token[2:]))
        groups = [f"{re.escape(start)}(?:{'|'.join(rest)})" for start, rest in endings.items()]
        pattern = "|".join(groups) or "(?!)"
        self._token = re.compile(pattern)
        self._first_char = re.compile(f"(?s)(?={pattern}).")  # tokens may overlap

    def finds_token(self, text: str) -> bool:
        return self._token.search(text) is not None

    def escape(self, conversation: Conversation) -> tuple[Conversation, str]:
        """Returns the conversation, and the mark that it now has, if any."""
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
            self._refuse_token_across_reasoning(everything)
        if not self.finds_token(everything):
            return conversation, ""
        # No text holds its own hash.
        mark = str(int(hashlib.sha256(to_utf8(everything)).hexdigest()[:24], 16))
        return Conversation(*self._marked(values, mark)), mark

    def _refuse_token_across_reasoning(self, text: str) -> None:
        """A template may take these tags out, and join what is left."""
        pieces = _REASONING_TAG.split(text)
        within = sum(len(self._token.findall(piece)) for piece in pieces)
        if len(self._token.findall("".join(pieces))) > within:
            raise ValueError("it has a special token that a tag of reasoning cuts in two")

    def _with_no_token_across_parts(self, message: Json) -> Json:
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

    def _marked(self, value: Any, mark: str) -> Any:
        if isinstance(value, str):
            return self._first_char.sub(lambda first: first[0] + mark, value)
        if isinstance(value, dict):
            return {self._marked(k, mark): self._marked(item, mark) for k, item in value.items()}
        return [self._marked(item, mark) for item in value] if isinstance(value, list) else value


def _gather_strings(container: Any, strings: list[str]) -> None:
    for value in [*container, *container.values()] if type(container) is dict else container:
        if type(value) is str:
            strings.append(value)
        elif isinstance(value, (dict, list)):
            _gather_strings(value, strings)


def unescape(text: str, learned: list[Range], mark: str) -> RenderedText:
    if not mark:
        return RenderedText(text, learned, [])
    pieces = text.split(mark)
    ends = list(accumulate(len(piece) + len(mark) for piece in pieces[:-1]))

    def moved(place: int) -> int:
        return place - len(mark) * bisect_left(ends, place + 1)

    sizes = accumulate(len(piece) for piece in pieces[:-1])
    exempt = [size - 1 for size in sizes if size]
    return RenderedText("".join(pieces), [(moved(a), moved(b)) for a, b in learned], exempt)
