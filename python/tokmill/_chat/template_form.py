"""TemplatedForm, the chat form that a Jinja template defines, and its caches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from tokmill._chat.continuation import TemplateContinuation
from tokmill._chat.conversation import Conversation, system_messages_of
from tokmill._chat.escaping import RenderedText, RenderedTextEncoder
from tokmill._chat.forms import MaskedIds
from tokmill._chat.renderer import Renderer
from tokmill._tokenizer.compiled import Tokenizer

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

# Compiling and probing take milliseconds, and `encode_chat` may be called for each conversation.
_RENDERERS: WeakKeyDictionary[Tokenizer, dict[object, Renderer]] = WeakKeyDictionary()
_MAX_RENDERERS = 16  # The limit is for each tokenizer.
_CONTINUATIONS: WeakKeyDictionary[Tokenizer, dict[object, TemplateContinuation]]
_CONTINUATIONS = WeakKeyDictionary()
_MAX_CONTINUATIONS = 64


def _renderer_for(source: str, tokenizer: Tokenizer, allowed_special: Specials) -> Renderer:
    cache = _RENDERERS.setdefault(tokenizer, {})
    renderer = cache.get((source, allowed_special))
    if renderer is None:
        if len(cache) >= _MAX_RENDERERS:
            cache.clear()
        renderer = cache[source, allowed_special] = Renderer(source, tokenizer, allowed_special)
    return renderer


class TemplatedForm:
    """The chat form of a model's Jinja templates."""

    def __init__(
        self, tokenizer: Tokenizer, templates: Mapping[str, str], allowed_special: Specials
    ) -> None:
        """`templates` has a "default", and perhaps one for "tool_use"."""
        self._tokenizer = tokenizer
        allowed: Specials = "all" if allowed_special == "all" else frozenset(allowed_special)
        self._encoder = RenderedTextEncoder(tokenizer, guards_specials=allowed != "all")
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
    ) -> RenderedText:
        renderer = self._renderer(conversation)
        return renderer.whole(conversation, add_generation_prompt, continue_final_message)

    def documents(self, conversation: Conversation) -> list[RenderedText]:
        return self._renderer(conversation).documents(conversation)

    def continuation(self, prompt: Conversation) -> TemplateContinuation:
        """Returns a cached continuation.

        Probing takes milliseconds, so similar prompts share one.
        """
        renderer = self._renderer(prompt)
        variables = prompt.variables.items()
        settings = [(k, v if type(v) in (bool, int, str) else bool(v)) for k, v in variables]
        tools = None if prompt.tools is None else bool(prompt.tools)
        key = renderer, tools, bool(system_messages_of(prompt)), frozenset(settings)
        cache = _CONTINUATIONS.setdefault(self._tokenizer, {})
        if (found := cache.get(key)) is None:
            if len(cache) >= _MAX_CONTINUATIONS:
                cache.clear()
            found = cache[key] = TemplateContinuation(
                renderer, self._tokenizer.definition, self._encoder, prompt
            )
        return found

    def encode(self, rendered: Sequence[RenderedText], threads: int) -> MaskedIds:
        return self._encoder.encode(rendered, threads)
