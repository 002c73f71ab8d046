"""PreferenceDataset and PromptDataset: one record an item, and the collators that pad them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tokmill._base.arguments import check_choice, checked_int
from tokmill._base.errors import warn
from tokmill._base.files import StrPath
from tokmill._base.optional import import_extra
from tokmill._base.pickling import exported
from tokmill._base.record_kinds import PLURALS, PREFERENCE, PROMPT, UNPAIRED
from tokmill._batches.datasets import MapDataset, huggingface_dataset
from tokmill._batches.documents import pad_id_for
from tokmill._store.prompts import StoredRecords
from tokmill._store.token_store import TokenStore, data_of

Item = Mapping[str, Any]

_RECORDS_AT_ONCE = 1024


def _padded(rows: Sequence[Sequence[int]], value: int, on_the_left: bool = False) -> Any:
    torch = import_extra("torch", "torch", "a collator")
    width = max(map(len, rows))
    padded = np.full((len(rows), width), value, np.int64)
    for target, row in zip(padded, rows, strict=True):
        start = width - len(row) if on_the_left else 0
        target[start : start + len(row)] = row
    return torch.from_numpy(padded)


def _require_ids(items: Sequence[Item]) -> None:
    if "prompt_ids" not in items[0]:
        raise ValueError(
            "these items have no 'prompt_ids'. Trainer removes the keys that the model does not "
            "take, so give it `remove_unused_columns=False`"
        )


@dataclass(frozen=True)
class PreferenceCollator:
    """Pads a PreferenceDataset's items into a batch, as trl's DPO and KTO collators do."""

    pad_id: int

    def __call__(self, items: Sequence[Item]) -> dict[str, Any]:
        _require_ids(items)
        torch = import_extra("torch", "torch", "a collator")
        is_paired = "chosen_ids" in items[0]
        rows, masks = [], []
        for answer in ("chosen", "rejected") if is_paired else ("completion",):
            for item in items:
                prompt, ids = item["prompt_ids"], item[f"{answer}_ids"]
                rows.append([*prompt, *ids])
                masks.append([0] * len(prompt) + item.get(f"{answer}_mask", [1] * len(ids)))
        batch = {
            "input_ids": _padded(rows, self.pad_id),
            "attention_mask": _padded([[1] * len(row) for row in rows], 0),
            "completion_mask": _padded(masks, 0),
        }
        if not is_paired:
            batch["label"] = torch.tensor([item["label"] for item in items])
        elif any("margin" in item for item in items):
            batch["margin"] = torch.tensor([item.get("margin", 0.0) for item in items])
        return batch


@dataclass(frozen=True)
class PromptCollator:
    """Pads a PromptDataset's items on the left, so that generation goes on from each one's end."""

    pad_id: int

    def __call__(self, items: Sequence[Item]) -> dict[str, Any]:
        _require_ids(items)
        rows = [item["prompt_ids"] for item in items]
        batch = {name: [item[name] for item in items] for name in items[0] if name != "prompt_ids"}
        batch["input_ids"] = _padded(rows, self.pad_id, on_the_left=True)
        batch["attention_mask"] = _padded([[1] * len(row) for row in rows], 0, on_the_left=True)
        return batch


class _RecordDataset(MapDataset[dict[str, Any]]):
    """The base of both datasets. It finds the records that fit, and reads them."""

    _KINDS: tuple[str, ...]
    _ROW_NOUN = "record"

    def __init__(
        self,
        store: TokenStore | StrPath,
        context_length: int,
        *,
        too_long: Literal["truncate", "skip"] | None = None,
        pad_id: int | None = None,
    ) -> None:
        name = type(self).__name__
        if not isinstance(store, (TokenStore, str, os.PathLike)):
            raise TypeError(f"{name} needs a TokenStore or its path, not {type(store).__name__}")
        check_choice(("truncate", "skip", None), "too_long", too_long)
        self._store = store = store if isinstance(store, TokenStore) else TokenStore(store)
        data_of(store).require_kind(self._KINDS, name)
        self._length = checked_int(1, "context_length", context_length)
        self._too_long = too_long
        self._pad_id = pad_id_for(store, pad_id)
        self._records = StoredRecords(data_of(store))
        self._columns = {name: store.column(name) for name in store.columns}
        self._documents = self._documents_that_fit()
        self._count = len(self._documents)

    def _documents_that_fit(self) -> NDArray[np.int64]:
        records, length, path = self._records, self._length, self._store.path
        is_long = records.row_lengths > length
        if not is_long.any():
            return np.arange(len(is_long))
        problem = (
            f"{path}: {is_long.sum():,} of {len(is_long):,} {PLURALS[self._store.kind]} have over "
            f"{length} tokens"
        )
        advice = f"all would fit with `context_length={records.row_lengths.max()}`"
        if self._too_long is None:
            raise ValueError(f'{problem}; {advice}, or give `too_long="skip"` or "truncate"')
        is_skipped = is_long
        if self._too_long == "truncate":  # skip only those whose prompt leaves no room to answer
            is_skipped = (records.lengths["prompt"] >= length) & is_long & bool(records.answers)
        if is_skipped.all():
            raise ValueError(f"{problem}, and none is left; {advice}")
        skipped = int(is_skipped.sum())
        warn(
            f"{problem}, so {is_long.sum() - skipped:,} are truncated and {skipped:,} are "
            f"skipped; {advice}"
        )
        return np.flatnonzero(~is_skipped)

    def document(self, index: int) -> int:
        """Returns an item's number in the store, which differs once records are skipped.

        >>> store = tokmill.prepare_from_iterator([{"prompt": "Why?"}], "prompts")
        >>> store.origin(tokmill.PromptDataset(store, 8).document(0))
        Origin(file=None, record=1)
        """
        return int(self._documents[index])

    def _items(self, rows: list[int]) -> list[dict[str, Any]]:
        return [self._item(document) for document in self._documents[rows].tolist()]

    def _item(self, document: int) -> dict[str, Any]:
        encoded = self._encoded(document)
        kept = {
            name: values[document] for name, values in self._columns.items() if name not in encoded
        }
        return encoded | kept

    def _encoded(self, document: int) -> dict[str, Any]:
        records = self._records
        read = records.read(document)
        # Truncation keeps the end of the prompt and the start of each answer, which adjoin.
        prompt = read["prompt"].ids[-self._length :]
        item: dict[str, Any] = {"prompt_ids": prompt}
        for name in records.answers:
            item[f"{name}_ids"] = read[name].ids[: self._length - len(prompt)]
            if records.has_masks:
                item[f"{name}_mask"] = read[name].mask[: self._length - len(prompt)]
        if records.labels is not None:
            item["label"] = bool(records.labels[document])
        if records.margins is not None:
            item["margin"] = float(records.margins[document])
        return item

    def _arguments(self) -> dict[str, Any]:
        return {
            "store": self._store,
            "context_length": self._length,
            "too_long": self._too_long,
            "pad_id": self._pad_id,
        }


@exported
class PreferenceDataset(_RecordDataset):
    """A map-style dataset of preference pairs, or of labelled answers.

    An item has `prompt_ids`, `chosen_ids` and `rejected_ids`, as lists; or `prompt_ids`,
    `completion_ids` and `label`. It also has the kept columns, and any `margin`.

    >>> pairs = [{"prompt": "The sky is", "chosen": " blue", "rejected": " green"}]
    >>> tokmill.PreferenceDataset(tokmill.prepare_from_iterator(pairs, "pairs"), 16)[0]
    {'prompt_ids': [464, 6766, 318], 'chosen_ids': [4171, 50256], 'rejected_ids': [4077, 50256]}

    Args:
        store: A TokenStore, or its path.
        context_length: T, the most tokens that a prompt and one answer may have together.
        too_long: "skip" leaves out a longer record. "truncate" cuts its answers, and leaves it
            out if its prompt has no room for one. None refuses the store.
        pad_id: By default the tokenizer's pad token, or else its end-of-text.
    """

    _KINDS = (PREFERENCE, UNPAIRED)

    def collator(self) -> PreferenceCollator:
        """Returns a `collate_fn` that gives trl's batch, padded on the right.

        It has `input_ids`, `attention_mask` and `completion_mask`: all the chosen rows, and then
        all the rejected ones. A batch of labelled answers has a row for each, and `label`.

        >>> pairs = [{"prompt": "The sky is", "chosen": " blue", "rejected": " not blue"}]
        >>> data = tokmill.PreferenceDataset(tokmill.prepare_from_iterator(pairs, "pairs"), 16)
        >>> data.collator()([data[0]])["completion_mask"].tolist()
        [[0, 0, 0, 1, 1, 0], [0, 0, 0, 1, 1, 1]]
        """
        return PreferenceCollator(self._pad_id)

    def to_huggingface(self) -> Any:
        """Returns the pairs as a `datasets.Dataset` in memory, which trl's RewardTrainer takes.

        Its `chosen_ids` and `rejected_ids` are whole sequences, with the prompt. It has any
        `margin`, and no kept columns. Give RewardConfig `max_length=None`, or it leaves out pairs
        of over 1,024 tokens.

        >>> pairs = [{"prompt": "The sky is", "chosen": " blue", "rejected": " green"}]
        >>> data = tokmill.PreferenceDataset(tokmill.prepare_from_iterator(pairs, "pairs"), 16)
        >>> data.to_huggingface()[0]["chosen_ids"]
        [464, 6766, 318, 4171, 50256]
        """
        if self._store.kind != PREFERENCE:
            raise ValueError(
                f"{self._store.path} holds labelled answers, and RewardTrainer needs pairs; "
                "train on these with `collator()`"
            )
        arrow = import_extra("pyarrow", "data", "to_huggingface")
        starts = range(0, max(self._count, 1), _RECORDS_AT_ONCE)
        chunks = (self._documents[start : start + _RECORDS_AT_ONCE] for start in starts)
        table = arrow.concat_tables(self._table_of(chunk, arrow) for chunk in chunks)
        if self._records.margins is not None:
            table = table.append_column("margin", [self._records.margins[self._documents]])
        identity = [data_of(self._store).fingerprint, self._length, self._too_long]
        return huggingface_dataset(table, identity)

    def _table_of(self, documents: NDArray[np.int64], arrow: Any) -> Any:
        items = list(map(self._encoded, documents.tolist()))
        ids = arrow.list_(arrow.int32())
        return arrow.table(
            {
                key: arrow.array([item["prompt_ids"] + item[key] for item in items], ids)
                for key in ("chosen_ids", "rejected_ids")
            }
        )


@exported
class PromptDataset(_RecordDataset):
    """A map-style dataset of prompts. An item has `prompt_ids`, as a list, and the kept columns.

    >>> records = [{"prompt": "2 + 2 =", "answer": 4}]
    >>> store = tokmill.prepare_from_iterator(records, "prompts", keep=["answer"])
    >>> tokmill.PromptDataset(store, 16)[0]
    {'prompt_ids': [17, 1343, 362, 796], 'answer': 4}

    Args:
        store: A TokenStore, or its path.
        context_length: T, the most tokens that a prompt may have.
        too_long: "skip" leaves out a longer prompt, and "truncate" keeps its last T tokens. None
            refuses the store.
        pad_id: By default the tokenizer's pad token, or else its end-of-text.
    """

    _KINDS = (PROMPT,)

    def collator(self) -> PromptCollator:
        """Returns a `collate_fn` that gives `input_ids` and `attention_mask`, padded on the left.

        The batch also has each kept column, as a list.

        >>> store = tokmill.prepare_from_iterator(["Why?", "Why not?"], "prompts", kind="prompt")
        >>> data = tokmill.PromptDataset(store, 16)
        >>> data.collator()([data[0], data[1]])["attention_mask"].tolist()
        [[0, 1, 1], [1, 1, 1]]
        """
        return PromptCollator(self._pad_id)
