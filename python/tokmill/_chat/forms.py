"""The ChatForm interface, and PlainForm, which implements it without a template.

A chat form is a way of writing conversations as tokens. The plain form writes a marker for each
role, and end-of-text after each turn. template_form.py has the form that a Jinja template defines.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.checked_json import Json
from tokmill._chat.conversation import (
    ASSISTANT,
    Conversation,
    has_unlearned_parts,
    is_learned,
    text_of,
)
from tokmill._chat.messages import KEYS_OF_MORE_TEXT
from tokmill._tokenizer.compiled import Tokenizer

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

_MARKERS = {role: f"<|{role}|>\n" for role in ("system", "user", ASSISTANT)}
_ADVICE = "which the plain form cannot hold; give a `chat_template` that can"


class MaskedIds(NamedTuple):
    """The ids of several conversations, with each one's length and the loss mask."""

    ids: NDArray[Any]  # The conversations follow each other.
    lengths: NDArray[np.int64]
    mask: NDArray[np.uint8]


class NextTurn(NamedTuple):
    """What follows a sampled answer in a rollout."""

    answer: Json  # A placeholder for the sampled answer.
    closing: list[int]  # The ids that end the answer. The last one stops sampling.
    ids: list[int]  # The ids of the new messages and of the generation prompt.
    # Whether the stop id opens the next turn, and so depends on that turn's role.
    stop_opens_next_turn: bool = False


class Continuation(Protocol):
    """Extends rollouts in one chat form."""

    stop_ids: list[int]
    end_of_turn_ids: set[int]  # These close an answer whatever follows it.

    def affects_later_turns(self, message: Json) -> bool:
        """Whether this message may change how later turns are written."""

    def next_turn(
        self, history: Conversation, messages: list[Json], can_skip_history: bool
    ) -> NextTurn:
        """Returns the ids that follow a sampled answer when `messages` come next.

        With `can_skip_history`, no message in `history` affects later turns, besides the first
        system messages.
        """


class ChatForm(Protocol):
    """A way of writing conversations as tokens.

    Rendering runs in Python, on one conversation. Encoding is native, on many at once.
    """

    def reads(self, name: str) -> bool:
        """Whether the form may use this variable, or this key of a message."""

    def whole(
        self, conversation: Conversation, add_generation_prompt: bool, continue_final_message: bool
    ) -> Any:
        """Renders a conversation as one text. Raises ValueError if the form cannot hold it."""

    def documents(self, conversation: Conversation) -> list[Any]:
        """Renders a conversation as however many documents it takes to learn every answer."""

    def encode(self, rendered: Sequence[Any], threads: int) -> MaskedIds:
        """Encodes results of `whole` or `documents`."""

    def continuation(self, prompt: Conversation) -> Continuation:
        """Returns what extends rollouts from this prompt. Raises ValueError if nothing can."""


class _Turn(NamedTuple):
    """One message in the plain form."""

    role: str
    content: str
    is_learned: bool
    # The learned character ranges, if only some of the content is learned.
    learned_parts: list[tuple[int, int]] | None = None
    is_open: bool = False  # An open turn has no end-of-text, so that the model continues it.


class PlainForm:
    """The chat form with a marker such as `<|user|>` before each turn and end-of-text after it."""

    def __init__(self, tokenizer: Tokenizer, allowed_special: Specials) -> None:
        self._tokenizer = tokenizer
        self._eot = tokenizer.require_eot_token()
        self._added = tokenizer.added(allowed_special)

    def reads(self, name: str) -> bool:
        return False

    def whole(
        self, conversation: Conversation, add_generation_prompt: bool, continue_final_message: bool
    ) -> list[_Turn]:
        if conversation.tools:
            raise ValueError(f"there are tools, {_ADVICE}")
        if unread := conversation.essential_variables():
            raise ValueError(f"there is {min(unread)!r}, {_ADVICE}")
        turns = [_turn_of(message, n) for n, message in enumerate(conversation.messages, 1)]
        if continue_final_message and turns:
            turns[-1] = turns[-1]._replace(is_open=True)
        if add_generation_prompt:
            turns.append(_Turn(ASSISTANT, "", is_learned=False, is_open=True))
        return turns

    def documents(self, conversation: Conversation) -> list[list[_Turn]]:
        return [self.whole(conversation, add_generation_prompt=False, continue_final_message=False)]

    def encode(self, rendered: Sequence[list[_Turn]], threads: int) -> MaskedIds:
        engine, dtype = self._tokenizer.engine, self._tokenizer.id_dtype()
        turns = [turn for conversation in rendered for turn in conversation]
        markers = {
            role: np.array(engine.encode(_MARKERS[role], self._tokenizer.added()), dtype)
            for role in {turn.role for turn in turns}
        }
        contents = _native.Texts.of_objects([turn.content for turn in turns])
        ids, offsets = engine.encode_flat(contents, self._added, threads, dtype, (), [self._eot])
        runs, learned = [], []
        for turn, start, end in zip(turns, offsets.tolist(), offsets[1:].tolist(), strict=False):
            runs += [markers[turn.role], ids[start : end - 1 if turn.is_open else end]]
            learned += [False, turn.is_learned]
        sizes = np.array([len(run) for run in runs], dtype=np.int64)
        starts = np.cumsum([0, *sizes])
        edges = starts[2 * np.cumsum([0, *map(len, rendered)])]
        mask = np.repeat(np.array(learned, dtype=np.uint8), sizes)
        for turn, start in zip(turns, starts[1::2], strict=True):
            if turn.learned_parts is not None:
                text = _native.Texts.of_objects([turn.content])
                _, _, own_mask = engine.encode_with_masks(
                    text, [turn.learned_parts], [[]], self._added, 1
                )
                mask[start : start + len(own_mask)] = own_mask
        return MaskedIds(np.concatenate([ids[:0], *runs]), np.diff(edges), mask)

    def continuation(self, prompt: Conversation) -> _PlainContinuation:
        return _PlainContinuation(self, self._eot)


class _PlainContinuation:
    """Extends rollouts in the plain form, in which each turn stands alone."""

    def __init__(self, form: PlainForm, eot: int) -> None:
        self._form = form
        self.stop_ids = [eot]
        self.end_of_turn_ids = {eot}

    def affects_later_turns(self, message: Json) -> bool:
        return False

    def next_turn(
        self, history: Conversation, messages: list[Json], can_skip_history: bool
    ) -> NextTurn:
        turns = self._form.whole(Conversation(messages), True, continue_final_message=False)
        ids = self._form.encode([turns], threads=1).ids.tolist()
        return NextTurn({"role": ASSISTANT, "content": ""}, self.stop_ids, ids)


def _turn_of(message: Json, number: int) -> _Turn:
    role = "system" if message["role"] == "developer" else message["role"]
    if role not in _MARKERS:
        raise ValueError(
            f"message {number} has the role {role!r}; "
            "it must be system, user or assistant, or else give a `chat_template`"
        )
    if "tool_calls" in message:
        raise ValueError(f"message {number} has tool calls, {_ADVICE}")
    if "reasoning_content" in message:
        raise ValueError(f"message {number} has reasoning, {_ADVICE}")
    if keys := [key for key in KEYS_OF_MORE_TEXT if message.get(key)]:
        raise ValueError(f"message {number} has {keys[0]!r}, {_ADVICE}")
    turn = _Turn(role, text_of(message), is_learned(message))
    if not (turn.is_learned and has_unlearned_parts(message)):
        return turn
    ranges, end = [], 0
    for part in message["content"]:
        start, end = end, end + len(part["text"])
        if part.get("weight") != 0:  # A trailing space belongs to the next word.
            ranges.append((start, start + len(part["text"].rstrip(" "))))
    return turn._replace(learned_parts=[(start, end) for start, end in ranges if start < end])
