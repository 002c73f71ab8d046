"""Encoded documents, on their way to a shard."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._corpus.batch import Metadata


@dataclass
class Encoded:
    """Some documents' ids, end to end."""

    ids: NDArray[Any]
    lengths: NDArray[np.int64]  # of each document
    loss_mask: NDArray[np.uint8] | None
    metadata: Metadata
    ends_document: bool = True  # False if the only document goes on in the next batch
    checksums: NDArray[np.uint64] | None = None  # of each document, if the split goes by them
    ends_record: NDArray[np.bool_] | None = None  # for each, if any record has several
    by_document: dict[str, NDArray[Any]] = field(default_factory=dict)  # further arrays, by name

    @classmethod
    def joined(cls, runs: Sequence[Encoded]) -> Encoded:
        """Each must hold whole documents."""
        masks = [run.loss_mask for run in runs if run.loss_mask is not None]
        return cls(
            ids=np.concatenate([run.ids for run in runs]),
            lengths=np.concatenate([run.lengths for run in runs]),
            loss_mask=np.concatenate(masks) if masks else None,
            metadata=Metadata.joined([run.metadata for run in runs]),
            ends_record=np.concatenate([run.ends_of_records() for run in runs]),
            by_document={
                name: np.concatenate([run.by_document[name] for run in runs])
                for name in runs[0].by_document
            },
        )

    def ends_of_records(self) -> NDArray[np.bool_]:
        return np.ones(len(self.lengths), bool) if self.ends_record is None else self.ends_record

    @property
    def count_of_records(self) -> int:
        """Of those that end here."""
        return int(self.ends_of_records().sum()) if self.ends_document else 0

    @cached_property
    def _ends(self) -> NDArray[np.int64]:
        return self.lengths.cumsum()

    def take(self, documents: NDArray[np.int64]) -> Encoded:
        ends = self._ends[documents]
        edges = np.column_stack([ends - self.lengths[documents], ends]).ravel()
        every_other = np.arange(0, len(edges), 2)

        def taken(array: NDArray[Any]) -> NDArray[Any]:
            data, _ = _native.take_texts(array.view(np.uint8), edges * array.itemsize, every_other)
            return data.view(array.dtype)

        return Encoded(
            ids=taken(self.ids),
            lengths=self.lengths[documents],
            loss_mask=None if self.loss_mask is None else taken(self.loss_mask),
            metadata=self.metadata.take(documents),
            ends_document=self.ends_document,
            ends_record=self.ends_of_records()[documents],
            by_document={name: array[documents] for name, array in self.by_document.items()},
        )

    def cut(self, documents: int, tokens_too_many: int) -> Encoded:
        """Returns the first documents, the last of which ends early."""
        cut = self.take(np.arange(documents))
        size = len(cut.ids) - tokens_too_many
        cut.lengths[-1] -= tokens_too_many
        cut.ends_of_records()[-1] = True
        mask = None if cut.loss_mask is None else cut.loss_mask[:size]
        return replace(cut, ids=cut.ids[:size], loss_mask=mask, ends_document=True)
