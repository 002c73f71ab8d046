"""One call of `prepare`: from its arguments to a plan, and on to the store."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from tokmill._base.arguments import at_least
from tokmill._base.files import Paths, StrPath, names_in
from tokmill._base.progress import progress_bar
from tokmill._base.record_kinds import CHAT, PROMPT, TEXT, UNPAIRED
from tokmill._corpus.finding import find_inputs
from tokmill._corpus.iterators import items_of
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.planning import PART_SIZE
from tokmill._corpus.reading import as_kind, detect_kind
from tokmill._corpus.sources import Source, total_size
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.destination import Destination, generation_of
from tokmill._prepare.encoding import encode_documents
from tokmill._prepare.inputs import labelled
from tokmill._prepare.iterating import Items
from tokmill._prepare.job import Choices, Job
from tokmill._prepare.parts import Parts, write_parts, write_stream
from tokmill._prepare.plan import Plan
from tokmill._prepare.transforms import fingerprint_of, with_kind_of_results
from tokmill._prepare.work import Work
from tokmill._prepare.workspace import Workspace
from tokmill._store.reader import TokenStore

# The kind that a record's keys suggest, and another that they fit too.
_ALIKE_KINDS = {(UNPAIRED, CHAT), (CHAT, PROMPT)}


class Run:
    """Afterwards `stats` tells what was read, for the command's summary."""

    def __init__(
        self, choices: Choices, read: ReadOptions, out: StrPath, *, overwrite: bool, append: bool
    ) -> None:
        if append and (overwrite or choices.max_tokens is not None):
            other = (
                "`overwrite=True`" if overwrite else "`max_tokens`, which may stop within a file"
            )
            raise ValueError(f"`append=True` cannot go with {other}")
        self._choices, self._out, self._overwrite, self._append = choices, out, overwrite, append
        self._destination = Destination(out, read.storage_options)
        self._destination.refuse_to_share_validation(bool(choices.validation))
        self.base = self._destination.base() if append else None
        self._stored = None if self.base is None else self.base.manifest
        self.read, self.stats = choices.with_steps(read, self._stored), ReadStats()

    def _job(self, read: ReadOptions, renders: bool = True) -> Job:
        job = self._choices.job(read, self._stored, renders)
        if self.base is not None:
            self.base.refuse_other(job)
        return job

    def find_sources(self, files: Paths, assume_new: bool) -> list[Source]:
        """Returns those that are to be read, and settles what their records are."""
        names, local = names_in(files), self._destination.local
        found = find_inputs(names, self.read, self.stats, output=local.folder if local else None)
        inputs = list(zip(names, found, strict=True))
        if local is None:  # the store may lie among its inputs
            prefix = self._destination.name + "/"
            inputs = [(n, [s for s in each if not s.name.startswith(prefix)]) for n, each in inputs]
        sources = labelled(inputs)
        has_transform, stated = self._choices.transform is not None, self._choices.kind
        default = self._choices.default_kind
        if stated is not None:
            self.read = as_kind(self.read, stated)
        elif not has_transform:
            self.read = self._as_stored_if_alike(detect_kind(sources, self.read, default))
        if self.base is not None:
            if not has_transform:
                self._job(self.read)  # to refuse other options before any file is read
            as_stored = as_kind(self.read, self.base.manifest.kind)
            sources = self.base.new_sources(inputs, as_stored, self.stats, assume_new)
        if has_transform and stated is None:
            self.read = self._as_stored_if_alike(with_kind_of_results(sources, self.read, default))
        return sources

    def _as_stored_if_alike(self, read: ReadOptions) -> ReadOptions:
        """Keys that fit several kinds are read as those of the store that is to grow."""
        stored = TEXT if self._stored is None else self._stored.kind
        is_alike = (read.kind, stored) in _ALIKE_KINDS
        return as_kind(read, stored) if is_alike else read

    def from_files(
        self,
        files: Paths,
        *,
        executor: Executor | None,
        assume_new: bool,
        part: tuple[int, int] | None,
        part_size: int,
        progress: bool,
    ) -> TokenStore | None:
        part_size, (index, shares) = at_least(1, "part_size", part_size), part or (0, 1)
        if not 0 <= index < shares:
            raise ValueError(f"there is no part {index} of {shares}: parts are numbered from 0")
        if part is not None and self._overwrite:
            raise ValueError(
                "a late part could overwrite the finished store; remove the old one first"
            )
        transform_hash = self._hash_of_transform(is_shared=part is not None)  # before it is called
        sources = self.find_sources(files, assume_new)
        if total_size(sources) is None and (part is not None or executor is not None):
            raise ValueError("a pipe cannot be shared among processes; save it to a file first")
        if self.base is not None and not sources:
            with suppress(OSError), self._destination.locked_if_local():
                self._destination.sweep()  # after a run that was killed past its commit
            return self._opened()
        job = self._job(self.read)
        plan = Plan(job, sources, part_size, self.base, transform_hash)

        def write(work: Work, parts: Parts, max_tokens: int | None) -> None:
            write_parts(replace(job, max_tokens=max_tokens), work, parts, executor, progress)

        mine = dict(islice(plan.parts.items(), index, None, shares))
        workspace = Workspace(self._destination, plan, self._overwrite, is_shared=part is not None)
        return self._opened() if workspace.run(write, mine, self.stats) else None

    def _hash_of_transform(self, is_shared: bool) -> str | None:
        if self._choices.transform is None:
            return None
        found = fingerprint_of(self._choices.transform)
        if found is None and is_shared:
            raise ValueError(
                "`transform` uses an object that cannot be pickled, so the shares cannot tell "
                "that they run the same function; make that object within the function"
            )
        return found or uuid.uuid4().hex  # so no later run takes these parts for its own

    def from_iterator(self, given: Iterable[Any], *, progress: bool) -> TokenStore:
        unread, choices, destination = items_of(given), self._choices, self._destination
        # These come before anything is read, so that a second try finds the iterator whole.
        choices.job(as_kind(self.read, choices.kind or choices.default_kind), self._stored)
        destination.refuse_other_files()
        found = destination.manifest_bytes()
        if found is not None and not (self._overwrite or self._append):
            raise destination.exists_error()
        coming = generation_of(found) + 1
        destination.refuse_if_in_use([w for w in destination.works() if w.generation == coming])

        stats = ReadStats()
        items = Items(unread, self.read, stats)
        if choices.kind is not None:
            read = as_kind(self.read, choices.kind)
        elif items.are_none and self._stored is not None:
            read = as_kind(self.read, self._stored.kind)
        else:
            read = self._as_stored_if_alike(as_kind(self.read, items.kind(choices.default_kind)))
        # Ids with masks were rendered by the caller, so a new store of them records no template.
        is_rendered = read.kind == CHAT and items.begin_with_a_pair
        renders = choices.default_kind == CHAT or self.base is not None or not is_rendered
        job = self._job(read, renders)
        only_pairs = not renders and bool(job.tokenizer.definition.metadata.chat_templates)
        plan = Plan(job, [], PART_SIZE, self.base)

        def write(work: Work, parts: Parts, _: int | None) -> None:
            encoded = (encode_documents(job, b, stats) for b in items.batches(job.read, only_pairs))
            with progress_bar(progress, "encoding", None, lambda: stats.bytes_read):
                write_stream(job, work, min(parts), encoded, stats)

        Workspace(destination, plan, self._overwrite, is_shared=False).run(
            write, plan.parts, self.stats
        )
        return self._opened()

    def _opened(self) -> TokenStore:
        local = self._destination.local
        store = TokenStore(
            local.folder if local else self._out, storage_options=self.read.storage_options
        )
        self.stats.warn_of_losses()
        return store
