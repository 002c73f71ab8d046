"""InputEmbedding, the first layer of a GPT."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tokmill._base.optional import import_extra
from tokmill._base.pickling import exported

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch", "InputEmbedding")


@exported
class InputEmbedding(torch.nn.Module):
    """Turns (B, T) ids into (B, T, dim) vectors: each token's own, plus its position's.

    >>> tokmill.InputEmbedding(vocab_size=100, dim=8, context_length=4).token
    Embedding(100, 8)
    """

    def __init__(self, vocab_size: int, dim: int, context_length: int) -> None:
        super().__init__()
        self.token = torch.nn.Embedding(vocab_size, dim)
        self.position = torch.nn.Embedding(context_length, dim)

    def forward(self, ids: torch.Tensor, position_ids: torch.Tensor | None = None) -> torch.Tensor:
        """Positions count from 0 along each row, unless `position_ids` gives others.

        >>> tokmill.InputEmbedding(100, 8, 4)(torch.tensor([[5, 7, 9]])).shape
        torch.Size([1, 3, 8])
        """
        length, limit = ids.shape[-1], self.position.num_embeddings
        if length > limit:
            raise ValueError(
                f"the input has {length} tokens in a row, but context_length is {limit}; "
                f"keep the last {limit}, or build the model with a longer context"
            )
        if position_ids is None:
            position_ids = torch.arange(length, device=ids.device)
        vectors: torch.Tensor = self.token(ids) + self.position(position_ids)
        return vectors
