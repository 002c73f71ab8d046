"""DocumentDataset: rows of whole documents, by index."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from tokmill._base.files import StrPath
from tokmill._base.pickling import exported
from tokmill._batches.documents import Documents, PackingReport, RowShape
from tokmill._batches.indexing import Indexed
from tokmill._batches.mixture import Mixture
from tokmill._store.reader import TokenStore

if TYPE_CHECKING:
    from torch import Tensor  # noqa: F401


@exported
class DocumentDataset(Indexed["dict[str, Tensor]"]):
    """A map-style dataset, as Trainer takes, in which each document is in exactly one row.

    An item has `input_ids`, and `labels` that are not shifted and are -100 where nothing is
    learned. It has `position_ids` too when packed, or `attention_mask` when padded.

    >>> tokmill.DocumentDataset(store, context_length=6)[0]["position_ids"]
    tensor([0, 1, 2, 0, 1, 0])

    Args:
        store: A TokenStore, or its path.
        context_length: T, the length of every row.
        packing: "best_fit" lets documents share a row, and "pad" gives each its own.
        too_long: Whether to "truncate", "split" or "skip" a document of over T tokens.
        pad_id: By default the tokenizer's pad token, or else its end-of-text.
    """

    def __init__(
        self,
        store: TokenStore | StrPath,
        context_length: int,
        *,
        packing: Literal["best_fit", "pad"] = "best_fit",
        too_long: Literal["truncate", "split", "skip"] = "truncate",
        pad_id: int | None = None,
    ) -> None:
        if isinstance(store, Mixture):
            raise TypeError("a Mixture is sampled, not indexed; give it to DocumentLoader")
        self._shape = RowShape(context_length, packing, too_long)
        self._documents = Documents(store, self._shape)
        self._count, self._pad_id = self._documents.count, self._documents.pad_id(pad_id)

    @property
    def report(self) -> PackingReport:
        """How many `documents` are `truncated`, `split` or `skipped`, the `padding`, and more.

        >>> print(tokmill.DocumentDataset(store, context_length=10).report)
        2 documents in 1 rows, 50.0% padding; 0 truncated, 0 split, 0 skipped; 0 tokens left out
        """
        return self._shape.report([self._documents])

    def _arguments(self) -> dict[str, Any]:
        return {"store": self._documents.data, **self._shape.arguments(), "pad_id": self._pad_id}

    def _items(self, rows: list[int], torch: Any) -> list[dict[str, Any]]:
        arrays = self._documents.native.read(rows, self._shape.filling(self._pad_id))
        return [self._shape.named(row) for row in zip(*map(torch.from_numpy, arrays), strict=True)]
