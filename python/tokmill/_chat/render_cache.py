"""A cache that renders plain conversations without running the template again.

Each sequence of roles is rendered, masked and checked once, with a placeholder for each content.
Later conversations only have their contents filled in. audit.py checks that this gives the same
text.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from tokmill._chat.audit import AUDIT_VARIABLE, PLACEHOLDER, SENTINEL, Audit, placeholder
from tokmill._chat.conversation import Conversation
from tokmill._chat.escaping import Escaper, RenderedText

Render = Callable[[Conversation], list[RenderedText]]

_MAX_MESSAGES = 128  # Longer conversations seldom have the same roles.
# A text may repeat a content this often on average, so that the size limit still holds.
_MAX_COPIES = 4
_REASONING_TAGS = {"<think>", "</think>"}  # Masking and the completeness check look for these.


class _Slot(NamedTuple):
    """A place in the text where a message's content goes."""

    message: int
    left_strips: list[str | None]
    right_strips: list[str | None]

    def filled(self, contents: list[str]) -> str:
        content = contents[self.message]
        for characters in self.left_strips:
            content = content.lstrip(characters)
        for characters in self.right_strips:
            content = content.rstrip(characters)
        return content


class _CachedText:
    """One rendered text, as the template's own pieces with a slot between each two."""

    def __init__(self, rendered: RenderedText, audit: Audit, messages: int) -> None:
        """Raises ValueError unless the template copied each content whole."""
        found = list(PLACEHOLDER.finditer(rendered.text))
        starts = [0, *(each.end() for each in found)]
        self._pieces = PLACEHOLDER.split(rendered.text)[::4]

        def strips(strip_numbers: str) -> list[str | None]:
            return [audit.strip_sets[int(number)] for number in re.findall(r"\d+", strip_numbers)]

        self._slots = [
            _Slot(int(match[2]), strips(match[1])[::-1], strips(match[3])) for match in found
        ]
        # Each end of a learned range is the number of a piece, and an offset within it.
        self._edges: list[tuple[int, int]] = []
        for learned in rendered.learned:
            for edge in learned:
                piece = bisect_right(starts, edge) - 1
                self._edges.append((piece, edge - starts[piece]))
        is_cut = any(offset > len(self._pieces[piece]) for piece, offset in self._edges)
        is_changed = any(SENTINEL in piece for piece in self._pieces)
        if is_cut or is_changed or rendered.exempt or len(found) > _MAX_COPIES * messages:
            raise ValueError("the template does not copy each content whole")

    def filled(self, contents: list[str]) -> RenderedText:
        parts = [""] * (2 * len(self._pieces) - 1)
        parts[::2] = self._pieces
        parts[1::2] = [slot.filled(contents) for slot in self._slots]
        starts = list(accumulate(map(len, parts), initial=0))
        edges = [starts[2 * piece] + offset for piece, offset in self._edges]
        return RenderedText("".join(parts), list(zip(edges[::2], edges[1::2], strict=True)), [])


class RenderCache:
    """Returns what `render` would, and calls it only for new roles or unusual messages."""

    def __init__(self, render: Render, escaper: Escaper) -> None:
        self._render, self._escaper = render, escaper
        self._cached_texts = lru_cache(maxsize=1024)(self._render_placeholders)

    def __call__(self, conversation: Conversation) -> list[RenderedText]:
        shape, contents = [], []
        for message in conversation.messages:
            content, is_weighted = message.get("content"), "weight" in message
            if type(content) is not str or not content.strip() or len(message) != 2 + is_weighted:
                return self._render(conversation)
            shape.append((message["role"], is_weighted))
            contents.append(content)
        # The key includes each value's type, since True equals 1.
        variables: Any = tuple([(k, type(v), v) for k, v in conversation.variables.items()])
        has_only_settings = all(kind not in (list, dict) for _, kind, _ in variables)
        if conversation.tools is not None or not has_only_settings or len(shape) > _MAX_MESSAGES:
            return self._render(conversation)

        texts, needles = self._cached_texts(
            tuple(shape), variables, conversation.required_variables
        )
        everything = "\0".join(contents)
        if texts is None or self._escaper.finds_token(everything):
            return self._render(conversation)
        if any(map(everything.__contains__, needles)):
            return self._render(conversation)
        return [text.filled(contents) for text in texts]

    def _render_placeholders(
        self,
        shape: tuple[tuple[str, bool], ...],
        variables: tuple[tuple[str, type, Any], ...],
        required_variables: tuple[str, ...],
    ) -> tuple[list[_CachedText] | None, set[str]]:
        """Returns the cached texts, and the strings that no content may contain.

        The texts are None if they depend on the contents.
        """
        audit = Audit()
        messages = [
            {"role": role, "content": placeholder(number)} | ({"weight": 0} if is_weighted else {})
            for number, (role, is_weighted) in enumerate(shape)
        ]
        given = {name: value for name, _, value in variables} | {AUDIT_VARIABLE: audit}
        try:
            rendered = self._render(Conversation(messages, None, given, required_variables))
            texts = [_CachedText(text, audit, len(messages)) for text in rendered]
        except ValueError:
            return None, set()
        return None if audit.has_failed else texts, audit.needles | _REASONING_TAGS
