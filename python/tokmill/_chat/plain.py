"""Our plain chat form: a marker for each role, and end-of-text after each turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tokmill import _native
from tokmill._base.stored import Json
from tokmill._chat.conversation import ASSISTANT, Conversation, has_reasoning, is_learned, text_of
from tokmill._chat.encoded import MaskedIds
from tokmill._tokenizer.compiled import Tokenizer

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

_MARKERS = {role: f"<|{role}|>\n" for role in ("system", "user", ASSISTANT)}
_CURE = "which the plain form cannot hold; give a `chat_template` that can"


class Turn(NamedTuple):
    role: str
    content: str | None  # None after the marker that asks for an answer
    is_learned: bool


class PlainForm:
    def __init__(self, tokenizer: Tokenizer, allowed_special: Specials) -> None:
        self._tokenizer = tokenizer
        self._eot = tokenizer.require_eot_token()
        self._added = tokenizer.added(allowed_special)

    def render(self, conversation: Conversation, add_generation_prompt: bool = False) -> list[Turn]:
        if conversation.tools:
            raise ValueError(f"there are tools, {_CURE}")
        turns = [_turn_of(message, n) for n, message in enumerate(conversation.messages, 1)]
        return [*turns, Turn(ASSISTANT, None, False)] if add_generation_prompt else turns

    def encode(self, rendered: Sequence[list[Turn]], threads: int) -> MaskedIds:
        engine, dtype = self._tokenizer.engine, self._tokenizer.id_dtype()
        turns = [turn for conversation in rendered for turn in conversation]
        markers = {
            role: np.array(engine.encode(_MARKERS[role], self._tokenizer.added()), dtype)
            for role in {turn.role for turn in turns}
        }
        contents = _native.Texts.of_objects([turn.content or "" for turn in turns])
        ids, offsets = engine.encode_flat(contents, self._added, threads, dtype, (), [self._eot])
        runs, learned = [], []
        for turn, start, end in zip(turns, offsets.tolist(), offsets[1:].tolist(), strict=False):
            runs += [markers[turn.role], ids[:0] if turn.content is None else ids[start:end]]
            learned += [False, turn.is_learned]
        sizes = np.array([len(run) for run in runs], dtype=np.int64)
        edges = np.cumsum([0, *sizes])[2 * np.cumsum([0, *map(len, rendered)])]
        mask = np.repeat(np.array(learned, dtype=np.uint8), sizes)
        return MaskedIds(np.concatenate([ids[:0], *runs]), np.diff(edges), mask)


def _turn_of(message: Json, number: int) -> Turn:
    if message["role"] not in _MARKERS:
        raise ValueError(
            f"message {number} has the role {message['role']!r}; "
            "it must be system, user or assistant, or else give a `chat_template`"
        )
    if message.get("tool_calls"):
        raise ValueError(f"message {number} has tool calls, {_CURE}")
    if has_reasoning(message):
        raise ValueError(f"message {number} has reasoning, {_CURE}")
    return Turn(message["role"], text_of(message), is_learned(message))
