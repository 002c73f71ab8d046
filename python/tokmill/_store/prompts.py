"""StoredRecords: the prompt and answers of each document in a store of preferences or prompts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tokmill._base.record_kinds import PREFERENCE, PROMPT, UNPAIRED
from tokmill._store.data import StoreData
from tokmill._store.manifest import CHOSEN_LENGTH, HAS_MASK, LABEL, MARGIN, PROMPT_LENGTH
from tokmill._store.tokmill_data import TokmillData


class MaskedIds(NamedTuple):
    """A prompt or an answer."""

    ids: list[int]
    mask: list[int]  # 1 where a token is learned


class StoredRecords:
    """The lengths of every document's prompt and answers, and a way to read them."""

    def __init__(self, data: StoreData) -> None:
        assert isinstance(data, TokmillData)  # other tools' files hold only texts and conversations
        self._data = data
        kind = data.kind
        self._ends = data.documents.all_ends()
        totals = np.diff(self._ends, prepend=0)
        prompts = totals if kind == PROMPT else data.array(PROMPT_LENGTH).astype(np.int64)
        self.lengths = {"prompt": prompts}  # by part, in the order that they are stored in
        if kind == PREFERENCE:
            chosen = data.array(CHOSEN_LENGTH).astype(np.int64)
            self.lengths |= {"chosen": chosen, "rejected": totals - prompts - chosen}
        elif kind == UNPAIRED:
            self.lengths["completion"] = totals - prompts
        if any(lengths.min(initial=0) < 0 for lengths in self.lengths.values()):
            raise ValueError(f"{data.name} is damaged: a record's parts do not fit its length")

        self.answers = list(self.lengths)[1:]
        rows = [prompts + self.lengths[answer] for answer in self.answers]
        self.row_lengths = np.max(rows or [prompts], axis=0)
        self.labels = data.array(LABEL) if kind == UNPAIRED else None
        # Whether any answer has a token that is not learned, such as a tool's result.
        self.has_masks = kind != PROMPT and bool(data.array(HAS_MASK).any())
        self.margins = None
        if kind == PREFERENCE:
            margins = data.array(MARGIN)
            if not np.isnan(margins).all():
                self.margins = np.nan_to_num(margins)

    def read(self, document: int) -> dict[str, MaskedIds]:
        data = self._data
        sizes = [int(lengths[document]) for lengths in self.lengths.values()]
        count = sum(sizes)
        start = int(self._ends[document]) - count
        ids = data.tokens.copy(start, count).view(data.dtype).tolist()
        if self.has_masks and data.loss_mask is not None:
            mask = data.loss_mask.copy(start, count).tolist()
        else:
            mask = [0] * sizes[0] + [1] * (count - sizes[0])
        parts, at = {}, 0
        for name, size in zip(self.lengths, sizes, strict=True):
            parts[name] = MaskedIds(ids[at : at + size], mask[at : at + size])
            at += size
        return parts
