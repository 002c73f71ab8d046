"""Reads the texts and files that `encode` and `count` are given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from tokmill._base.record_kinds import CHAT, TEXT
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.stats import ReadStats
from tokmill.core import Encoding, tokenizer_of

if TYPE_CHECKING:
    from tokmill._corpus.batch import TextBatch
    from tokmill._corpus.reading import ReadTask
    from tokmill._corpus.sources import Source
    from tokmill._prepare.encoded import Encoded
    from tokmill._prepare.settings import PrepareSettings
    from tokmill._tokenizer.compiled import Specials

Inputs = list[tuple[bool, str]]  # Each input is (whether it is a file, its name or text).


class Reader:
    """Finds a command's inputs and reads them as batches."""

    def __init__(
        self,
        read: dict[str, Any],
        encoding: Encoding,
        allowed: Specials,
        template: str | None,
        kind: str | None = None,
    ) -> None:
        self._encoding = encoding
        self._allowed = allowed
        self._template = template
        self._kind = kind
        self._options = ReadOptions(**read)
        self.stats = ReadStats()
        self._find_cut = tokenizer_of(encoding).cut_finder(allowed)
        self._settings_by_kind: dict[str, PrepareSettings] = {}

    def find(self, inputs: Inputs) -> Iterator[str | Source]:
        from tokmill._corpus.finding import find_sources

        for is_file, value in inputs:
            if not is_file and self._template is not None:
                raise click.UsageError(
                    "--chat-template is for files of conversations, not for text"
                )
            yield from find_sources(value, self._options, self.stats) if is_file else [value]

    def batches(self, given: str | Source) -> Iterator[TextBatch]:
        from tokmill._corpus.batch import batches_of_texts
        from tokmill._corpus.reading import read_batches

        if isinstance(given, str):
            return batches_of_texts([given], self.stats)
        return read_batches([given], self._options_for(given), self.stats, self._find_cut)

    def streams(self, source: Source) -> list[Iterator[ReadTask]]:
        from tokmill._corpus.reading import streams_of

        return streams_of([source], self._options_for(source), self._find_cut)

    def _options_for(self, source: Source) -> ReadOptions:
        from tokmill._corpus.reading import as_kind, detect_kind

        if self._kind is not None:
            return as_kind(self._options, self._kind)
        return detect_kind([source], self._options, TEXT if self._template is None else CHAT)

    def as_stored(self, batch: TextBatch, stats: ReadStats) -> Encoded:
        """Encodes records of any kind but text, as `prepare` would store them."""
        from tokmill._corpus.reading import as_kind
        from tokmill._prepare.encoding import encode_documents
        from tokmill._prepare.settings import PrepareArguments

        if batch.kind not in self._settings_by_kind:
            arguments = PrepareArguments(
                encoding=self._encoding,
                allowed_special=self._allowed,
                num_threads=1,
                chat_template=self._template,
            )
            self._settings_by_kind[batch.kind] = arguments.settings_for(
                as_kind(self._options, batch.kind), store=None
            )
        return encode_documents(self._settings_by_kind[batch.kind], batch, stats)
