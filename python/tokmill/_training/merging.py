"""Running the trainer on the counts of pieces, and telling the caller of each new token."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._tokenizer.definition import Definition
from tokmill._training.settings import Settings

OnMerge: TypeAlias = Callable[[bytes, bytes, int], object]
Merge: TypeAlias = tuple[int, int, int]  # the left id, the right id and the count

_MERGES_AT_ONCE = 256
_NO_LIMIT = 2**62
_MAX_SUPERWORD_WORDS = 4


class MergeLearner:
    """Runs the native trainer with one call's settings, and reports each merge."""

    def __init__(self, settings: Settings, unit: int, on_merge: OnMerge | None) -> None:
        """`unit` is what one occurrence counts for."""
        self.settings, self._unit, self._on_merge = settings, unit, on_merge
        self.min_frequency = min(settings.min_frequency * unit, _NO_LIMIT)
        self.min_piece_count = min(settings.min_piece_count * unit, _NO_LIMIT)
        self.learned = 0  # a progress bar reads it from another thread

    def trainer(
        self,
        pieces: _native.PieceTable,
        start: Definition,
        first_id: int,
        wanted: int,
        *,
        reserved: Iterable[bytes] = (),
        across_spaces: bool = False,
    ) -> _native.Trainer:
        settings = self.settings
        options = _native.TrainOptions(
            merges=wanted,
            greatest_bytes_win=settings.tie_break == "lexicographic",
            min_frequency=self.min_frequency,
            min_piece_count=0 if across_spaces else self.min_piece_count,  # few clauses repeat
            max_token_size=settings.max_token_length or _NO_LIMIT,
            max_words=_MAX_SUPERWORD_WORDS if across_spaces else 0,
            whole_characters=bool(settings.whole_characters),
            reserved=list(reserved),
            threads=native_threads(settings.num_threads),
        )
        return _native.Trainer(
            pieces, start.tokens, start.require_plain_bpe("training").compile(), first_id, options
        )

    def continue_ranks(
        self, pieces: _native.PieceTable, start: Definition, size: int, across_spaces: bool = False
    ) -> Definition:
        """Grows a vocabulary whose ids are its ranks to `size` tokens."""
        first_id = len(start.tokens)
        wanted = size - first_id
        trainer = self.trainer(pieces, start, first_id, wanted, across_spaces=across_spaces)
        for merges in batches_of_merges(trainer, wanted):
            if self._on_merge is None:
                self.learned += len(merges)
                continue
            for left, right, count in merges:
                self.report(trainer.token_bytes(left), trainer.token_bytes(right), count)
        return start.replace(tokens=trainer.tokens())

    def report(self, left: bytes, right: bytes, count: int) -> None:
        self.learned += 1
        if self._on_merge is not None:
            self._on_merge(left, right, count // self._unit)


def batches_of_merges(trainer: _native.Trainer, wanted: int) -> Iterator[list[Merge]]:
    while merges := trainer.learn_merges(min(wanted, _MERGES_AT_ONCE)):
        wanted -= len(merges)
        yield merges
