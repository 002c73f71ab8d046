"""Counting the pieces of a corpus."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._corpus import side_by_side
from tokmill._corpus.batch import TextBatch
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import Load, lanes_of, read_batches
from tokmill._corpus.sources import Source, total_size
from tokmill._corpus.stats import ReadStats
from tokmill._tokenizer.pipeline import compile_pipeline
from tokmill._training.settings import Settings


class Counter:
    def __init__(self, settings: Settings) -> None:
        specials = [_native.AddedToken(text, id=0) for text in settings.special_tokens]
        self._added = _native.AddedTokens(allowed=specials)
        self._pipeline = compile_pipeline([], settings.splits)
        threads = native_threads(settings.num_threads)
        self.native = _native.PieceCounter(self._pipeline, self._added, threads)

    def add_batches(self, batches: Iterable[TextBatch]) -> None:
        for batch in batches:
            self.native.add_texts(batch.native())

    def add_sources(self, sources: list[Source], options: ReadOptions, stats: ReadStats) -> None:
        def find_cut(text: memoryview) -> int:
            return self._pipeline.last_cut(text, self._added)

        if total_size(sources) is None:  # Ctrl-C could not stop another thread that waits on a pipe
            self.add_batches(read_batches(sources, options, stats, find_cut))
        else:
            counting = _Counting(self.native, lanes_of(sources, options, find_cut), stats)
            side_by_side.run([counting], threads=self.native.tables())


class _Counting(side_by_side.Output[Load, ReadStats]):
    def __init__(
        self, counter: _native.PieceCounter, lanes: list[Iterator[Load]], stats: ReadStats
    ) -> None:
        self._counter, self._lanes, self._stats = counter, lanes, stats

    def open(self) -> list[Iterator[Load]]:
        return self._lanes

    def work(self, load: Load, thread: int) -> ReadStats:
        for batch in load.batches():
            self._counter.add_texts_to(thread, batch.native())
        return load.stats

    def add(self, met: ReadStats) -> bool:
        self._stats.add(met)
        return True


def count_part(settings: Settings, sources: list[Source], options: ReadOptions) -> Any:
    counter, stats = Counter(settings), ReadStats()
    counter.add_sources(sources, options, stats)
    return counter.native.take_counts(), stats
