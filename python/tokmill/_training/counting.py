"""Counting the pieces of a corpus, in one pass for all the stages of training."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeAlias

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._corpus import side_by_side
from tokmill._corpus.batch import TextBatch
from tokmill._corpus.elsewhere import results_from
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.planning import PART_SIZE, plan_parts
from tokmill._corpus.reading import Load, detect_kind, lanes_of, read_batches
from tokmill._corpus.sources import Source, total_size
from tokmill._corpus.stats import ReadStats
from tokmill._training.splitting import Splitting

Counts: TypeAlias = list[_native.PieceTable]  # one for each stage


class Counter:
    def __init__(self, splittings: list[Splitting], num_threads: int | None) -> None:
        self._splittings, self._num_threads = splittings, num_threads
        self._compiled = [splitting.compile() for splitting in splittings]
        threads = native_threads(num_threads)
        self._counters = [_native.PieceCounter(*each, threads) for each in self._compiled]

    def count_batches(self, batches: Iterable[TextBatch]) -> Counts:
        for batch in batches:
            for counter in self._counters:
                counter.add_texts(batch.native())
        return [counter.take() for counter in self._counters]

    def count_files(
        self,
        sources: list[Source],
        options: ReadOptions,
        stats: ReadStats,
        executor: Executor | None,
    ) -> Counts:
        options = detect_kind(sources, options)
        if total_size(sources) is None:  # Ctrl-C could not stop another thread that waits on a pipe
            return self.count_batches(read_batches(sources, options, stats, self._last_cut))
        if executor is None:
            return self.count_here(sources, options, stats)
        return self._count_elsewhere(
            plan_parts(sources, options, PART_SIZE), options, stats, executor
        )

    def count_here(self, sources: list[Source], options: ReadOptions, stats: ReadStats) -> Counts:
        counting = _Counting(self._counters, lanes_of(sources, options, self._last_cut), stats)
        side_by_side.run([counting], threads=min(counter.tables() for counter in self._counters))
        return [counter.take() for counter in self._counters]

    def _count_elsewhere(
        self, parts: list[list[Source]], options: ReadOptions, stats: ReadStats, executor: Executor
    ) -> Counts:
        totals = [_native.PieceTable() for _ in self._splittings]
        count_part = partial(_count_part, self._splittings, self._num_threads, options)
        with results_from(executor, (partial(count_part, part) for part in parts)) as results:
            for _, future in results:
                arrays, done = future.result()
                for total, (pieces, offsets, counts) in zip(totals, arrays, strict=True):
                    total.add_counted(_native.Texts.of_buffer(pieces, offsets), counts.tolist())
                stats.add(done)
        return totals

    def _last_cut(self, text: memoryview) -> int:
        """Returns the last cut that is safe for every stage."""
        cut = len(text)
        while True:
            cuts = {pipeline.last_cut(text, added, cut) for pipeline, added in self._compiled}
            cut = min(cuts)
            if len(cuts) == 1:
                return cut


class _Counting(side_by_side.Output[Load, ReadStats]):
    def __init__(
        self, counters: list[_native.PieceCounter], lanes: list[Iterator[Load]], stats: ReadStats
    ) -> None:
        self._counters, self._lanes, self._stats = counters, lanes, stats

    def open(self) -> list[Iterator[Load]]:
        return self._lanes

    def work(self, load: Load, thread: int) -> ReadStats:
        for batch in load.batches():
            for counter in self._counters:
                counter.add_texts_to(thread, batch.native())
        return load.stats

    def add(self, met: ReadStats) -> bool:
        self._stats.add(met)
        return True


def _count_part(
    splittings: list[Splitting], num_threads: int | None, options: ReadOptions, part: list[Source]
) -> Any:
    stats = ReadStats()
    tables = Counter(splittings, num_threads).count_here(part, options, stats)
    return [table.to_arrays() for table in tables], stats
