"""Counting the pieces of a corpus, in one pass for all the stages of training."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeAlias

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._base.frozen import Frozen
from tokmill._corpus import ordered_pool
from tokmill._corpus.batch import TextBatch
from tokmill._corpus.executor import results_from
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import (
    PART_SIZE,
    ReadTask,
    detect_kind,
    plan_parts,
    read_batches,
    streams_of,
)
from tokmill._corpus.sources import Source, total_size
from tokmill._corpus.stats import ReadStats
from tokmill._patterns.known import SUPERWORDS
from tokmill._tokenizer.added_tokens import AddedTokenChoices
from tokmill._tokenizer.definition import AddedToken
from tokmill._tokenizer.pipeline import compile_pipeline
from tokmill._tokenizer.stages.pre_tokenizers import Split
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer
from tokmill._training.settings import Settings
from tokmill.core import definition_of

SUPERWORD_SPLITS = (Split.keeping(SUPERWORDS),)


Counts: TypeAlias = list[_native.PieceTable]  # one for each stage


class Splitting(Frozen):
    """How one stage of training splits text into the pieces that it counts.

    It holds no vocabulary, so it is cheap to send to other machines.
    """

    normalizers: tuple[Normalizer, ...] = ()
    pre_tokenizers: tuple[PreTokenizer, ...]
    added_tokens: tuple[AddedToken, ...]  # they divide the text, and are not counted

    def compile(self) -> tuple[_native.Pipeline, _native.AddedTokens]:
        added = AddedTokenChoices(self.added_tokens, self.normalizers).get("all")
        return compile_pipeline(self.normalizers, self.pre_tokenizers), added


def splittings_for(settings: Settings) -> list[Splitting]:
    specials = tuple(AddedToken(text=text, id=0) for text in settings.special_tokens)
    if settings.base_encoding is None:
        stages = [settings.splits]
        if settings.superwords_from is not None:
            stages.append(SUPERWORD_SPLITS)
        return [
            Splitting(
                normalizers=settings.normalizers, pre_tokenizers=splits, added_tokens=specials
            )
            for splits in stages
        ]

    base = definition_of(settings.base_encoding)
    steps = base.pre_tokenizers
    if not any(isinstance(step, Split) for step in steps):
        steps = (*steps, _word_split(base.space_symbol))
    added = (*base.added_tokens, *specials)
    return [Splitting(normalizers=base.normalizers, pre_tokenizers=steps, added_tokens=added)]


def _word_split(space_symbol: str) -> Split:
    """Returns a split for a base that has no pattern.

    Models such as Llama 2 have no pattern, but their trainer kept words and digits apart.
    """
    symbol = rf"\x{{{ord(space_symbol):X}}}"
    word, other = r"[\p{L}\p{M}]+", rf"[^{symbol}\s\p{{L}}\p{{M}}\p{{N}}]+"
    blanks = rf"[{symbol}\s]+(?![^{symbol}\s])|[{symbol}\s]"
    return Split(pattern=rf"{symbol}?{word}|\p{{N}}|{symbol}?{other}|{blanks}")


class Counter:
    """Counts pieces for every stage of training at once, here or through an executor."""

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
            return self.count_locally(sources, options, stats)
        return self._count_with_executor(
            plan_parts(sources, options, PART_SIZE), options, stats, executor
        )

    def count_locally(
        self, sources: list[Source], options: ReadOptions, stats: ReadStats
    ) -> Counts:
        counting = _CountingOutput(
            self._counters, streams_of(sources, options, self._last_cut), stats
        )
        ordered_pool.run([counting], threads=min(counter.tables() for counter in self._counters))
        return [counter.take() for counter in self._counters]

    def _count_with_executor(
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


class _CountingOutput(ordered_pool.Output[ReadTask, ReadStats]):
    """The thread pool's output, which adds each block's pieces to the counters."""

    def __init__(
        self,
        counters: list[_native.PieceCounter],
        streams: list[Iterator[ReadTask]],
        stats: ReadStats,
    ) -> None:
        self._counters, self._streams, self._stats = counters, streams, stats

    def open(self) -> list[Iterator[ReadTask]]:
        return self._streams

    def work(self, task: ReadTask, thread: int) -> ReadStats:
        for batch in task.batches():
            for counter in self._counters:
                counter.add_texts_to(thread, batch.native())
        return task.stats

    def add(self, stats: ReadStats) -> bool:
        self._stats.add(stats)
        return True


def _count_part(
    splittings: list[Splitting], num_threads: int | None, options: ReadOptions, part: list[Source]
) -> Any:
    stats = ReadStats()
    tables = Counter(splittings, num_threads).count_locally(part, options, stats)
    return [table.to_arrays() for table in tables], stats
