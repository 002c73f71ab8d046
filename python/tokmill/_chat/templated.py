"""Conversations in the form that a Jinja template gives them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from tokmill import _native
from tokmill._chat.conversation import Conversation
from tokmill._chat.encoded import MaskedIds
from tokmill._chat.escaping import MarkedText
from tokmill._chat.renderer import Renderer
from tokmill._tokenizer.compiled import Tokenizer

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

# Compiling and probing take milliseconds, and `encode_chat` may be called for each conversation.
_RENDERERS: WeakKeyDictionary[Tokenizer, dict[object, Renderer]] = WeakKeyDictionary()
_MAX_RENDERERS = 16  # for each tokenizer


def _renderer_for(source: str, tokenizer: Tokenizer, allowed_special: Specials) -> Renderer:
    known = _RENDERERS.setdefault(tokenizer, {})
    renderer = known.get((source, allowed_special))
    if renderer is None:
        if len(known) >= _MAX_RENDERERS:
            known.clear()
        renderer = known[source, allowed_special] = Renderer(source, tokenizer, allowed_special)
    return renderer


class TemplatedForm:
    def __init__(
        self, tokenizer: Tokenizer, templates: Mapping[str, str], allowed_special: Specials
    ) -> None:
        """`templates` has a "default", and perhaps one for "tool_use"."""
        self._tokenizer = tokenizer
        allowed: Specials = "all" if allowed_special == "all" else frozenset(allowed_special)
        self._guards_specials = allowed != "all"
        self._renderers = {
            name: _renderer_for(source, tokenizer, allowed) for name, source in templates.items()
        }

    def reads(self, name: str) -> bool:
        return any(name in renderer.names for renderer in self._renderers.values())

    def _renderer(self, conversation: Conversation) -> Renderer:
        uses_tools = conversation.tools is not None and "tool_use" in self._renderers
        return self._renderers["tool_use" if uses_tools else "default"]

    def whole(
        self, conversation: Conversation, add_generation_prompt: bool, continue_final_message: bool
    ) -> MarkedText:
        renderer = self._renderer(conversation)
        return renderer.whole(conversation, add_generation_prompt, continue_final_message)

    def documents(self, conversation: Conversation) -> list[MarkedText]:
        return self._renderer(conversation).documents(conversation)

    def encode(self, rendered: Sequence[MarkedText], threads: int) -> MaskedIds:
        ids, lengths, mask = self._tokenizer.engine.encode_with_masks(
            _native.Texts.of_objects([each.text for each in rendered]),
            learned=[each.learned for each in rendered],
            exempt=[each.exempt for each in rendered],
            added=self._tokenizer.added("all"),
            threads=threads,
            # Or a message could forge one from what normalizes to it, which nothing has escaped.
            only_as_spelled=self._guards_specials,
        )
        return MaskedIds(ids.astype(self._tokenizer.id_dtype(), copy=False), lengths, mask)
