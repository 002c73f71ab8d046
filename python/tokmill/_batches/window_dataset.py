"""WindowDataset: the sliding window, by index."""

from __future__ import annotations

from typing import Any, Literal

from tokmill._base.arguments import at_least, one_of
from tokmill._base.optional import import_extra
from tokmill._base.pickling import exported
from tokmill._batches.indexing import Indexed
from tokmill._batches.mixture import Mixture
from tokmill._batches.windows import FORMATS, Tokens, WindowShape, labels_of
from tokmill._teaching.baselines import CharTokenizer, WordTokenizer
from tokmill.core import Encoding


@exported
class WindowDataset(Indexed[Any]):
    """A map-style dataset: item i is `(ids[s:s+T], ids[s+1:s+T+1])` for s = i * stride.

    It takes a TokenStore, its path or an array, and copies nothing. `stride` defaults to T. With
    `format="transformers"` an item is a dict of `input_ids` and `labels`, which are not shifted.

    >>> tokmill.WindowDataset([10, 11, 12, 13, 14], context_length=2)[1]
    (tensor([12, 13]), tensor([13, 14]))
    """

    _ROW = "window"
    _PICKLE_VERSION = 2

    def __init__(
        self,
        store_or_ids: Tokens,
        context_length: int,
        stride: int | None = None,
        *,
        format: Literal["tuple", "transformers"] = "tuple",
    ) -> None:
        one_of(FORMATS, "format", format)
        if isinstance(store_or_ids, Mixture):
            raise TypeError("a Mixture is sampled, not indexed; give it to WindowLoader")
        length = at_least(1, "context_length", context_length)
        step = length if stride is None else at_least(1, "stride", stride)
        self._windows = WindowShape(length, step).rows_of(store_or_ids)
        self._count, self._format = self._windows.count, format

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
            "context_length": windows.shape.context_length,
            "stride": windows.shape.stride,
            "format": self._format,
        }

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"runs_on": self._windows.shape.runs_on}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["version"] == 1 or state["runs_on"]:
            shape = self._windows.shape.with_settings({"runs_on": True})
            self._windows = shape.rows_of(self._windows.data)
            self._count = self._windows.count

    def _items(self, rows: list[int]) -> list[Any]:
        torch = import_extra("torch", "torch", type(self).__name__)
        windows = self._windows
        x, y = windows.native.read(rows, windows.shape.filling())
        if self._format == "tuple":
            return list(zip(torch.from_numpy(x), torch.from_numpy(y), strict=True))
        labels = torch.from_numpy(labels_of(x, y, windows.loss_mask is not None))
        pairs = zip(torch.from_numpy(x), labels, strict=True)
        return [{"input_ids": ids, "labels": row} for ids, row in pairs]
