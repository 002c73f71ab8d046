"""Conversations in the form that a Jinja template gives them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from tokmill import _native
from tokmill._chat.conversation import Conversation, is_learned
from tokmill._chat.encoded import MaskedIds
from tokmill._chat.escaping import Escaper, MarkedText, unescape
from tokmill._chat.fitting import check_nothing_dropped, fit
from tokmill._chat.masks import MaskFinder
from tokmill._chat.probes import Probes
from tokmill._chat.stretches import no_mask
from tokmill._chat.tracing import Rendering, TracedTemplate
from tokmill._tokenizer.compiled import Tokenizer

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

# DeepSeek does not call its markers special, and they open a turn all the same.
_NAMES_A_ROLE = re.compile(r"(?i)\W+(user|assistant|system)\W+")


class _Renderer:
    def __init__(self, source: str, tokenizer: Tokenizer, allowed_special: Specials) -> None:
        definition = tokenizer.definition
        variables = dict(definition.metadata.roles)
        if definition.eot is not None:
            variables["eos_token"] = definition.eot
        self._template = TracedTemplate(source, variables)
        self._probes = Probes(self._template)
        added = {token.text for token in definition.added_tokens}
        self._masks = MaskFinder(self._template, self._probes, added, definition.eot)
        markers = {text for text in added if _NAMES_A_ROLE.fullmatch(text) and text in source}
        guarded = markers | tokenizer.special_tokens.keys()
        self._escaper = Escaper(() if allowed_special == "all" else guarded - {*allowed_special})

    def render(self, conversation: Conversation, add_generation_prompt: bool) -> MarkedText:
        fitted, mark = self._escaper.escape(fit(conversation, self._template, self._probes))
        fitted, rendering = self._render_with_content(fitted, add_generation_prompt)
        check_nothing_dropped(fitted, rendering)
        learned = self._masks.learned(fitted, rendering)
        if not learned and any(map(is_learned, fitted.messages)):
            raise no_mask("the template writes nothing for the assistant")
        return unescape(rendering.text, learned, mark)

    def _render_with_content(
        self, conversation: Conversation, add_generation_prompt: bool
    ) -> tuple[Conversation, Rendering]:
        """OpenAI's files give a turn of calls no content, and some templates need an empty one."""
        try:
            return conversation, self._template.render(conversation, add_generation_prompt)
        except ValueError:
            if all("content" in message for message in conversation.messages):
                raise
        messages = [{"content": ""} | message for message in conversation.messages]
        filled = replace(conversation, messages=messages)
        return filled, self._template.render(filled, add_generation_prompt)


# Compiling and probing take milliseconds, and `encode_chat` may be called for each conversation.
_RENDERERS: WeakKeyDictionary[Tokenizer, dict[object, _Renderer]] = WeakKeyDictionary()
_MAX_RENDERERS = 16  # for each tokenizer


def _renderer_for(source: str, tokenizer: Tokenizer, allowed_special: Specials) -> _Renderer:
    known = _RENDERERS.setdefault(tokenizer, {})
    renderer = known.get((source, allowed_special))
    if renderer is None:
        if len(known) >= _MAX_RENDERERS:
            known.clear()
        renderer = known[source, allowed_special] = _Renderer(source, tokenizer, allowed_special)
    return renderer


class TemplatedForm:
    def __init__(
        self, tokenizer: Tokenizer, templates: Mapping[str, str], allowed_special: Specials
    ) -> None:
        """`templates` has a "default", and perhaps one for "tool_use"."""
        self._tokenizer = tokenizer
        allowed: Specials = "all" if allowed_special == "all" else frozenset(allowed_special)
        self._renderers = {
            name: _renderer_for(source, tokenizer, allowed) for name, source in templates.items()
        }

    def render(self, conversation: Conversation, add_generation_prompt: bool = False) -> MarkedText:
        uses_tools = conversation.tools is not None and "tool_use" in self._renderers
        renderer = self._renderers["tool_use" if uses_tools else "default"]
        return renderer.render(conversation, add_generation_prompt)

    def encode(self, rendered: Sequence[MarkedText], threads: int) -> MaskedIds:
        ids, lengths, mask = self._tokenizer.engine.encode_with_masks(
            _native.Texts.of_objects([each.text for each in rendered]),
            learned=[each.learned for each in rendered],
            exempt=[each.exempt for each in rendered],
            added=self._tokenizer.added("all"),
            threads=threads,
        )
        return MaskedIds(ids.astype(self._tokenizer.id_dtype(), copy=False), lengths, mask)
