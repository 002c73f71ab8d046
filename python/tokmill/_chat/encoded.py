"""What conversations are encoded to, and the interface of the forms that do it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tokmill._base.stored import Json
from tokmill._chat.conversation import Conversation


class MaskedIds(NamedTuple):
    ids: NDArray[Any]  # of every conversation, end to end
    lengths: NDArray[np.int64]
    mask: NDArray[np.uint8]


class NextTurn(NamedTuple):
    """What follows a sampled answer in a rollout."""

    answer: Json  # a placeholder for it
    closing: list[int]  # the ids that end the answer. The last is the one that stops sampling
    ids: list[int]  # of the new messages and of the generation prompt
    hands_over: bool = False  # the stop id opens the next turn, so it depends on that turn's role


class Continuation(Protocol):
    """Extends rollouts in one chat form."""

    stop_ids: list[int]
    own_ends: set[int]  # the ids that close an answer whatever follows it

    def is_remembered(self, message: Json) -> bool:
        """Whether this message may change how later turns are written."""

    def next_turn(self, history: Conversation, messages: list[Json], is_plain: bool) -> NextTurn:
        """`is_plain` says that no message is remembered, besides the first system messages."""


class ChatForm(Protocol):
    """Rendering is Python's work, on one conversation. Encoding is native, on many at once."""

    def reads(self, name: str) -> bool:
        """Whether it may use this variable, or this key of a message."""

    def whole(
        self, conversation: Conversation, add_generation_prompt: bool, continue_final_message: bool
    ) -> Any:
        """Raises ValueError for a conversation that the form cannot hold."""

    def documents(self, conversation: Conversation) -> list[Any]:
        """Likewise, but in as many documents as it takes to learn every answer."""

    def encode(self, rendered: Sequence[Any], threads: int) -> MaskedIds:
        """Takes what those two returned."""

    def continuation(self, prompt: Conversation) -> Continuation:
        """Raises ValueError if it cannot extend a rollout that begins so."""
