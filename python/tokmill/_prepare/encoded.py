"""`Encoded`: a batch of encoded documents, as it is handed to a shard's writer."""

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
    """The ids of some documents end to end, with their lengths, masks and metadata."""

    ids: NDArray[Any]
    lengths: NDArray[np.int64]  # of each document
    loss_mask: NDArray[np.uint8] | None
    metadata: Metadata
    ends_document: bool = True  # False if the only document goes on in the next batch
    checksums: NDArray[np.uint64] | None = None  # of each document, if the split goes by them
    ends_record: NDArray[np.bool_] | None = None  # by document; None if each record has only one
    by_document: dict[str, NDArray[Any]] = field(default_factory=dict)  # further arrays, by name

    @classmethod
    def joined(cls, batches: Sequence[Encoded]) -> Encoded:
        """Concatenates batches, each of which must hold whole documents."""
        masks = [batch.loss_mask for batch in batches if batch.loss_mask is not None]
        return cls(
            ids=np.concatenate([batch.ids for batch in batches]),
            lengths=np.concatenate([batch.lengths for batch in batches]),
            loss_mask=np.concatenate(masks) if masks else None,
            metadata=Metadata.joined([batch.metadata for batch in batches]),
            ends_record=np.concatenate([batch.ends_of_records() for batch in batches]),
            by_document={
                name: np.concatenate([batch.by_document[name] for batch in batches])
                for name in batches[0].by_document
            },
        )

    def ends_of_records(self) -> NDArray[np.bool_]:
        """Returns, for each document, whether it is the last of its record."""
        return np.ones(len(self.lengths), bool) if self.ends_record is None else self.ends_record

    @property
    def record_count(self) -> int:
        """The number of records that end in this batch."""
        return int(self.ends_of_records().sum()) if self.ends_document else 0

    @cached_property
    def _ends(self) -> NDArray[np.int64]:
        return self.lengths.cumsum()

    def take(self, documents: NDArray[np.int64]) -> Encoded:
        """Returns the documents at these indexes."""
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

    def cut(self, documents: int, excess_tokens: int) -> Encoded:
        """Returns the first `documents` documents, without the last `excess_tokens` tokens."""
        cut = self.take(np.arange(documents))
        size = len(cut.ids) - excess_tokens
        cut.lengths[-1] -= excess_tokens
        cut.ends_of_records()[-1] = True
        mask = None if cut.loss_mask is None else cut.loss_mask[:size]
        return replace(cut, ids=cut.ids[:size], loss_mask=mask, ends_document=True)
