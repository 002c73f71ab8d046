"""DocumentDataset: rows of whole documents, by index, and their ways into trainers."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tokmill._base.files import StrPath
from tokmill._base.optional import import_extra
from tokmill._base.pickling import exported
from tokmill._batches.attention import require_isolation, with_attention_arguments
from tokmill._batches.documents import PackingReport, RowShape
from tokmill._batches.indexing import Indexed
from tokmill._batches.mixture import Mixture
from tokmill._store.reader import TokenStore

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

_TOKENS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Collator:
    """Stacks a DocumentDataset's rows into a batch."""

    attention_keys: tuple[str, ...] | None  # None for padded rows

    def __call__(self, items: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
        torch = import_extra("torch", "torch", "a collator")
        batch = {name: torch.stack([item[name] for item in items]) for name in items[0]}
        if self.attention_keys is not None:
            return with_attention_arguments(batch, self.attention_keys)
        if "position_ids" in batch:
            raise ValueError("these rows are packed; use their own dataset's `collator(model)`")
        if "attention_mask" not in batch:  # Trainer removes what the model does not take
            return batch
        longest = int(batch["attention_mask"].sum(dim=1).max())
        return {name: rows[:, :longest].contiguous() for name, rows in batch.items()}


@exported
class DocumentDataset(Indexed["dict[str, Tensor]"]):
    """A map-style dataset, as Trainer takes, in which each document is in exactly one row.

    An item has `input_ids`, and `labels` that are not shifted and are -100 where nothing is
    learned. It has an `attention_mask` too when padded, or `position_ids` when packed.

    >>> tokmill.DocumentDataset(store, context_length=6)[0]["attention_mask"]
    tensor([1, 1, 1, 0, 0, 0])

    Args:
        store: A TokenStore, or its path.
        context_length: T, the length of every row.
        packing: "pad" gives each document its own row. "best_fit" lets them share one, and is for
            use with `collator`.
        too_long: Whether to "truncate", "split" or "skip" a document of over T tokens. None
            splits texts, and refuses conversations.
        pad_id: By default the tokenizer's pad token, or else its end-of-text.
    """

    def __init__(
        self,
        store: TokenStore | StrPath,
        context_length: int,
        *,
        packing: Literal["best_fit", "pad"] = "pad",
        too_long: Literal["truncate", "split", "skip"] | None = None,
        pad_id: int | None = None,
    ) -> None:
        if isinstance(store, Mixture):
            raise TypeError("a Mixture is sampled, not indexed; give it to DocumentLoader")
        self._shape = RowShape.checked(context_length, packing, too_long)
        self._documents = self._shape.rows_of(store)
        self._count, self._pad_id = self._documents.count, self._documents.pad_id(pad_id)

    @property
    def report(self) -> PackingReport:
        """How many `documents` are `truncated`, `split` or `skipped`, the `padding`, and more.

        >>> print(tokmill.DocumentDataset(store, context_length=10).report)
        2 documents in 2 rows, 75.0% padding; 0 truncated, 0 split, 0 skipped; 0 tokens left out
        """
        return self._shape.report([self._documents])

    def collator(self, model: Module | None = None) -> Collator:
        """Returns a `data_collator` for Trainer, or a `collate_fn` for a DataLoader.

        It trims padded rows to the longest in the batch. For packed rows it first shows on `model`
        that neighbours cannot see each other, and raises ValueError if they can.

        >>> data = tokmill.DocumentDataset(store, context_length=100)
        >>> data.collator()([data[0], data[1]])["attention_mask"].tolist()
        [[1, 1, 1], [1, 1, 0]]
        """
        if not self._shape.is_packed:
            return Collator(None)
        if model is None:
            raise TypeError("packed rows need the `model`, to show that it keeps them apart")
        return Collator(require_isolation(model))

    def to_huggingface(self, model: Module | None = None) -> Any:
        """Returns the rows as a `datasets.Dataset` in memory, which trl's SFTTrainer takes.

        It has `input_ids` and `labels` with no padding, and `seq_lengths` when packed. Give
        SFTConfig `max_length=None`, or it cuts rows at 1,024 tokens, and leave its `packing`
        off. A `model` is tried as in `collator`.

        >>> data = tokmill.DocumentDataset(store, 6, packing="best_fit")
        >>> data.to_huggingface()[0]["seq_lengths"]
        [3, 2]
        """
        datasets = import_extra("datasets", None, "to_huggingface")
        arrow = import_extra("pyarrow", "data", "to_huggingface")
        if model is not None and self._shape.is_packed:
            require_isolation(model)
        step = max(1, _TOKENS_AT_ONCE // self._shape.context_length)
        runs = [range(self._count)[at : at + step] for at in range(0, self._count, step)]
        table = arrow.concat_tables(self._table_of(rows, arrow) for rows in runs)
        # Or datasets would hash all of it.
        identity = repr([self._documents.fingerprint(), self._shape.settings()])
        return datasets.Dataset(
            table, fingerprint=hashlib.sha256(identity.encode()).hexdigest()[:16]
        )

    def _table_of(self, rows: range, arrow: Any) -> Any:
        native = self._documents.native
        ids, labels, _ = native.read(rows, self._shape.filling(self._pad_id))
        seq_lengths = [[length for _, length in native.segments(row)] for row in rows]
        sizes = np.array([sum(lengths) for lengths in seq_lengths])
        is_token = np.arange(self._shape.context_length) < sizes[:, None]
        offsets = np.cumsum([0, *sizes], dtype=np.int32)
        columns = {
            name: arrow.ListArray.from_arrays(offsets, values[is_token].astype(np.int32))
            for name, values in (("input_ids", ids), ("labels", labels))
        }
        return arrow.table(
            columns | {"seq_lengths": seq_lengths} if self._shape.is_packed else columns
        )

    def _arguments(self) -> dict[str, Any]:
        return {"store": self._documents.data, **self._shape.settings(), "pad_id": self._pad_id}

    def _items(self, rows: list[int]) -> list[dict[str, Any]]:
        torch = import_extra("torch", "torch", type(self).__name__)
        arrays = self._documents.native.read(rows, self._shape.filling(self._pad_id))
        return [self._shape.named(row) for row in zip(*map(torch.from_numpy, arrays), strict=True)]
