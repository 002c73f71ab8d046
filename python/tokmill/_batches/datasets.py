"""The map-style datasets: WindowDataset, DocumentDataset with its collator, and their base."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import numpy as np

from tokmill._base.arguments import check_choice, checked_int
from tokmill._base.files import StrPath
from tokmill._base.optional import import_extra
from tokmill._base.pickling import PickledAsArguments, exported
from tokmill._batches.attention import require_isolation, with_attention_arguments
from tokmill._batches.documents import PackingReport, RowShape
from tokmill._batches.mixture import Mixture
from tokmill._batches.windows import FORMATS, Tokens, WindowShape, labels_of
from tokmill._store.token_store import TokenStore
from tokmill._teaching.baselines import CharTokenizer, WordTokenizer
from tokmill.core import Encoding

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


_TOKENS_AT_ONCE = 1 << 22

_Item = TypeVar("_Item")


def huggingface_dataset(table: Any, identity: Sequence[object]) -> Any:
    """Returns an Arrow table as a `datasets.Dataset`. `identity` is all that its rows depend on."""
    datasets = import_extra("datasets", None, "to_huggingface")
    # Without a fingerprint, datasets would hash the whole table.
    fingerprint = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    return datasets.Dataset(table, fingerprint=fingerprint)


class MapDataset(PickledAsArguments, Generic[_Item]):
    """The base of the map-style datasets. It checks indices, and reads a batch at once."""

    _ROW_NOUN = "row"  # what messages call an item
    _count: int

    def __len__(self) -> int:
        return self._count

    def _items(self, rows: list[int]) -> list[_Item]:
        raise NotImplementedError

    def __getitem__(self, index: int) -> _Item:
        return self._read([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[_Item]:
        """Returns a whole batch, for DataLoader. A subclass's `__getitem__` is respected."""
        if type(self).__getitem__ is not MapDataset.__getitem__:
            return [self[index] for index in indices]
        return self._read(indices)

    def _read(self, indices: Sequence[int]) -> list[_Item]:
        rows = []
        for index in map(operator.index, indices):
            if not -self._count <= index < self._count:
                raise IndexError(
                    f"there is no {self._ROW_NOUN} {index}: the dataset has {self._count}"
                )
            rows.append(index % self._count)
        return self._items(rows)


@exported
class WindowDataset(MapDataset[Any]):
    """A map-style dataset: item i is `(ids[s:s+T], ids[s+1:s+T+1])` for s = i * stride.

    It takes a TokenStore, its path or an array, and copies nothing. `stride` defaults to T. With
    `format="transformers"` an item is a dict of `input_ids` and `labels`, which are not shifted.

    >>> tokmill.WindowDataset([10, 11, 12, 13, 14], context_length=2)[1]
    (tensor([12, 13]), tensor([13, 14]))
    """

    _ROW_NOUN = "window"
    _PICKLE_VERSION = 2

    def __init__(
        self,
        store_or_ids: Tokens,
        context_length: int,
        stride: int | None = None,
        *,
        format: Literal["tuple", "transformers"] = "tuple",
    ) -> None:
        check_choice(FORMATS, "format", format)
        if isinstance(store_or_ids, Mixture):
            raise TypeError("a Mixture is sampled, not indexed; give it to WindowLoader")
        length = checked_int(1, "context_length", context_length)
        step = length if stride is None else checked_int(1, "stride", stride)
        self._windows = WindowShape(length, step).rows_of(store_or_ids)
        self._count = self._windows.count
        self._format = format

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
        x, y = windows.native.read(rows, windows.shape.row_writer())
        if self._format == "tuple":
            return list(zip(torch.from_numpy(x), torch.from_numpy(y), strict=True))
        labels = torch.from_numpy(labels_of(x, y, windows.loss_mask is not None))
        pairs = zip(torch.from_numpy(x), labels, strict=True)
        return [{"input_ids": ids, "labels": row} for ids, row in pairs]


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
class DocumentDataset(MapDataset["dict[str, Tensor]"]):
    """A map-style dataset, as Trainer takes, whose rows hold whole documents if those fit.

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
        self._count = self._documents.count
        self._pad_id = self._documents.pad_id(pad_id)

    @property
    def report(self) -> PackingReport:
        """How many `documents` are `truncated`, `split` or `skipped`, the `padding`, and more.

        >>> print(tokmill.DocumentDataset(store, context_length=10).report)
        2 documents in 2 rows, 75.0% padding; 0 truncated, 0 split, 0 skipped; 0 tokens left out
        """
        return self._shape.report([self._documents])

    def collator(self, model: Module | None = None) -> Collator:
        """Returns a `data_collator` for Trainer, or a `collate_fn` for a DataLoader.

        It trims padded rows to the longest in the batch. For packed rows it first checks on `model`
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
        off. A `model` is checked as in `collator`.

        >>> data = tokmill.DocumentDataset(store, 6, packing="best_fit")
        >>> data.to_huggingface()[0]["seq_lengths"]
        [3, 2]
        """
        arrow = import_extra("pyarrow", "data", "to_huggingface")
        if model is not None and self._shape.is_packed:
            require_isolation(model)
        step = max(1, _TOKENS_AT_ONCE // self._shape.context_length)
        chunks = [range(self._count)[at : at + step] for at in range(0, self._count, step)]
        table = arrow.concat_tables(self._table_of(rows, arrow) for rows in chunks)
        return huggingface_dataset(table, [self._documents.fingerprint(), self._shape.settings()])

    def _table_of(self, rows: range, arrow: Any) -> Any:
        native = self._documents.native
        ids, labels, _ = native.read(rows, self._shape.row_writer(self._pad_id))
        seq_lengths = [[length for _, length in native.segments(row)] for row in rows]
        sizes = np.array([sum(lengths) for lengths in seq_lengths])
        is_token = np.arange(self._shape.context_length) < sizes[:, None]
        offsets = np.cumsum([0, *sizes], dtype=np.int32)
        columns = {
            name: arrow.ListArray.from_arrays(offsets, values[is_token].astype(np.int32))
            for name, values in (("input_ids", ids), ("labels", labels))
        }
        if self._shape.is_packed:
            columns["seq_lengths"] = seq_lengths
        return arrow.table(columns)

    def _arguments(self) -> dict[str, Any]:
        return {"store": self._documents.data, **self._shape.settings(), "pad_id": self._pad_id}

    def _items(self, rows: list[int]) -> list[dict[str, Any]]:
        torch = import_extra("torch", "torch", type(self).__name__)
        arrays = self._documents.native.read(rows, self._shape.row_writer(self._pad_id))
        return [self._shape.named(row) for row in zip(*map(torch.from_numpy, arrays), strict=True)]
