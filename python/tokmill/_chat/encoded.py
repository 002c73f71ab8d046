"""What conversations are encoded to, and the interface of the forms that do it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tokmill._chat.conversation import Conversation


class MaskedIds(NamedTuple):
    ids: NDArray[Any]  # of every conversation, end to end
    lengths: NDArray[np.int64]
    mask: NDArray[np.uint8]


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
