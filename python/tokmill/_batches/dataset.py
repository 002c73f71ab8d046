"""WindowDataset: the sliding window, by index."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tokmill._base.arguments import at_least
from tokmill._base.optional import import_extra
from tokmill._base.pickling import PickledAsArguments, exported
from tokmill._batches.mixture import Mixture
from tokmill._batches.windows import Tokens, Windows
from tokmill._teaching.baselines import CharTokenizer, WordTokenizer
from tokmill.core import Encoding

if TYPE_CHECKING:
    from torch import Tensor


@exported
class WindowDataset(PickledAsArguments):
    """A map-style dataset: item i is `(ids[s:s+T], ids[s+1:s+T+1])` for s = i * stride.

    It takes a TokenStore, its path or an array, and copies nothing. `stride` defaults to T.

    >>> tokmill.WindowDataset([10, 11, 12, 13, 14], context_length=2)[1]
    (tensor([12, 13]), tensor([13, 14]))
    """

    def __init__(
        self, store_or_ids: Tokens, context_length: int, stride: int | None = None
    ) -> None:
        if isinstance(store_or_ids, Mixture):
            raise TypeError("a Mixture is sampled, not indexed; give it to WindowLoader")
        length = at_least(1, "context_length", context_length)
        step = length if stride is None else at_least(1, "stride", stride)
        self._windows = Windows(store_or_ids, length, step)

    @classmethod
    def from_text(
        cls,
        text: str,
        enc: Encoding | WordTokenizer | CharTokenizer,
        context_length: int,
        stride: int | None = None,
    ) -> WindowDataset:
        """Encodes a text, in which `<|endoftext|>` is the token, and slides over it.

        >>> tokmill.WindowDataset.from_text("hello world!", enc, context_length=2)[0]
        (tensor([31373,   995]), tensor([995,   0]))
        """
        if not isinstance(enc, Encoding):
            return cls(enc.encode(text), context_length, stride)
        ids, _ = enc.encode_batch_flat([text], allowed_special={"<|endoftext|>"})
        return cls(ids, context_length, stride)

    def _arguments(self) -> dict[str, Any]:
        windows = self._windows
        return {
            "store_or_ids": windows.data,
            "context_length": windows.length,
            "stride": windows.stride,
        }

    def __len__(self) -> int:
        return self._windows.count

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
        """DataLoader calls this for a whole batch."""
        torch = import_extra("torch", "torch", "WindowDataset")
        windows, starts = self._windows, []
        for index in map(operator.index, indices):
            if not -windows.count <= index < windows.count:
                raise IndexError(f"there is no window {index}: the dataset has {windows.count}")
            starts.append(windows.start_of(index % windows.count))
        x, y = windows.tokens.gather(windows.loss_mask, starts, windows.length)
        return list(zip(torch.from_numpy(x), torch.from_numpy(y), strict=True))
