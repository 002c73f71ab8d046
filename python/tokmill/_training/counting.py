"""Counting the pieces of a corpus."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._corpus.batch import ReadStats, TextBatch
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import read_batches
from tokmill._corpus.sources import Source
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
        def find_cut(text: bytes) -> int:
            return self._pipeline.last_cut(text, self._added)

        self.add_batches(read_batches(sources, options, stats, find_cut))


def count_part(settings: Settings, sources: list[Source], options: ReadOptions) -> Any:
    counter, stats = Counter(settings), ReadStats()
    counter.add_sources(sources, options, stats)
    return counter.native.take_counts(), stats
