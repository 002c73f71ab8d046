"""The store that is to grow, and what may be added to it."""

from __future__ import annotations

import filecmp
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tokmill._base.record_kinds import PLURALS
from tokmill._corpus import blocks, file_formats
from tokmill._corpus.content_hash import HEAD_SIZE, ContentHash, short_hash, start_alike
from tokmill._corpus.locations import is_url, without_secrets
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import first_documents_of
from tokmill._corpus.source_hash import blocks_in, start_of
from tokmill._corpus.sources import Source, sampled_digest
from tokmill._corpus.stats import ALREADY_STORED, InputRead, ReadStats
from tokmill._prepare.input_list import InputList, StoredInput, labelled, place_of
from tokmill._prepare.job import PrepareSettings
from tokmill._store import legacy
from tokmill._store.own import TokmillData

# These say how a file is kept, and not what a document is.
_MAY_DIFFER = {"format", "charset", "errors", "skip_bad", "exclude", "part_size"}
_ARGUMENT_OF = {"chat_templates": "chat_template", "renders_strings": "chat_template"}


class ExistingStore:
    """A store as it was when an append began."""

    def __init__(self, store: TokmillData) -> None:
        self.store, self.manifest = store, store.manifest
        if "removed" in self.manifest.other_files:
            raise ValueError(
                f"{store.name} was curated, and new documents would not be; prepare them as a "
                "store of their own, and curate the two together"
            )
        self.held_out = store.held_out  # an older store lists those shards apart
        self._old_paths: dict[str, str] = {}
        self.inputs = self._read_inputs()

    def _read_inputs(self) -> InputList:
        files = self.store.files
        if (file := self.manifest.other_files.get("inputs")) is not None:
            files.verify(file)
            return InputList.from_bytes(
                files.storage.read(file.name), files.storage.name_of(file.name)
            )
        if self.manifest.generation > 0:
            return InputList()
        sampled, is_complete = legacy.sampled_inputs(files.storage, self.manifest)
        inputs = []
        for path, digest in sampled:
            name = re.split(r"[/\\]", without_secrets(path))[-1]
            inputs.append(StoredInput(name, *place_of(path), sampled=digest))
            self._old_paths[inputs[-1].place] = path
        return InputList(inputs, is_complete)

    @property
    def next_part(self) -> int:
        numbers = (shard.number for shards in self.manifest.splits.values() for shard in shards)
        return 1 + max(numbers, default=-1)

    def refuse_other(self, job: PrepareSettings) -> None:
        name, stored = self.store.name, self.manifest
        self.store.refuse_other_tokenizer(job.encoding)
        if stored.kind != job.kind:
            raise ValueError(
                f"{name} holds {PLURALS[stored.kind]}, and these are {PLURALS[job.kind]}; "
                "use another store, or give `kind=` if they are misread"
            )
        if stored.options.get("max_tokens") is not None:
            raise ValueError(
                f"{name} was cut at `max_tokens`, so it cannot grow; use another store"
            )
        old = stored.options | {"keep": stored.columns}
        new = job.options() | {"keep": list(job.steps.keep)}
        if not any(old.get("add_special_tokens") or ()):
            old["add_special_tokens"] = None
        if new["transform"] is not None:  # each file may need a function of its own
            new["transform"] = old.get("transform")
        for option in old | new:
            if option not in _MAY_DIFFER and old.get(option) != new.get(option):
                raise ValueError(
                    f"{name} was made with another `{_ARGUMENT_OF.get(option, option)}`: "
                    f"{old.get(option)!r:.80}, and not {new.get(option)!r:.80}; give the same"
                )

    def new_sources(
        self,
        inputs: list[tuple[str, list[Source]]],
        options: ReadOptions,
        stats: ReadStats,
        assume_new: bool,
    ) -> list[Source]:
        """Returns those that the store lacks, with their names in it."""
        stored = StoredFiles(self.store.name, self.inputs, self._old_paths)
        new = stored.new_among(labelled(inputs), options, stats, assume_new)
        paths = {source.location.path for source in new}
        renamed = labelled(inputs, taken={file.name for file in self.inputs.files})
        return [source for source in renamed if source.location.path in paths]


# Tells which files a store already holds, whatever they are now called.
#
# A file whose place, size and time are as they were is not read. Any other is read through only if it
# starts as a stored one does. It is then left out if its content is the same, and refused if it is a
# later version of a stored file, whose records would go in twice. A file that was converted, unpacked
# or sharded anew is told by its first documents.

_FILES_AT_ONCE = 16
_CANDIDATES = 16  # of the stored files that have one document, so that the work stays linear


def _plain_name(name: str) -> str:
    """Returns a file's own name, as it would be without compression."""
    return file_formats.without_compression(posixpath.basename(name))


def _stem(name: str) -> str:
    """A hub's shards are renamed when their number changes."""
    return re.sub(r"-of-\d+.*", "", _plain_name(name))


def _lies_beside(stored: StoredInput, source: Source) -> bool:
    """Whether a stored file is still in a local source's folder."""
    path = source.location.path
    beside = os.path.join(os.path.dirname(path), posixpath.basename(stored.name))
    return is_url(path) or os.path.exists(beside)


class StoredFiles:
    """A store's inputs, indexed by all that a file can be recognised by."""

    def __init__(self, store: str, listed: InputList, old_paths: dict[str, str]) -> None:
        """`old_paths` has, by place, the paths that version 1 of the list recorded."""
        self._store, self._listed, self._old_paths = store, listed, old_paths
        self._by_place = {file.place: file for file in listed.files if file.place}
        self._by_name: dict[str, list[StoredInput]] = defaultdict(list)
        self._by_sample: dict[str, list[StoredInput]] = defaultdict(list)
        self._by_document: dict[str, list[StoredInput]] = defaultdict(list)
        # By head, then by size, then by hash.
        self._by_head: dict[str, dict[int, dict[str, StoredInput]]] = defaultdict(dict)
        self._related: dict[tuple[str, str], StoredInput] = {}  # by name, and a sign of descent
        for file in listed.files:
            name = _plain_name(file.name)
            if file.sampled:
                self._by_sample[file.sampled].append(file)
                self._by_name[name].append(file)
                continue
            self._by_head[file.head].setdefault(file.content_size, {})[file.content_hash] = file
            for document in file.first_documents.split():
                self._by_document[document].append(file)
            long_head = file.head if file.content_size >= HEAD_SIZE else ""
            for sign in filter(None, (long_head, file.folder, file.content_hash)):
                self._related[name, sign] = file
        sizes = {file.content_size for file in listed.files}
        self._short_sizes = sorted(size for size in sizes if 0 < size < HEAD_SIZE)
        self._moved_from: dict[str, set[str]] = defaultdict(set)  # by the present folder

    def new_among(
        self, sources: list[Source], options: ReadOptions, stats: ReadStats, assume_new: bool
    ) -> list[Source]:
        def judge(source: Source) -> bool | StoredInput:
            with source.looking():
                return self._judge(source, options)

        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            are_remote = all(is_url(source.location.path) for source in sources)
            verdicts = list((pool.map if are_remote else map)(judge, sources))
        new = []
        for source, verdict in zip(sources, verdicts, strict=True):
            if verdict is True:
                stats.leave_out(source.name, ALREADY_STORED)
                continue
            if not assume_new:
                self._refuse_if_doubtful(source, verdict or self._in_moved_folder(source))
            new.append(source)
        return new

    def _refuse_if_doubtful(self, source: Source, earlier: StoredInput | None) -> None:
        if earlier is not None:
            raise ValueError(
                f"{source.name} seems to be {earlier.name}, which has changed since it went into "
                f"{self._store}; put what is new in a file of its own, or make the store again "
                "with `overwrite=True`. If it is another file, say so with `assume_new=True`"
            )
        if not self._listed.is_complete:
            raise ValueError(
                f"{self._store} has no list of its first files, so {source.name} may be in "
                "it already; give only files that are not, and say so with `assume_new=True`"
            )

    def _judge(self, source: Source, options: ReadOptions) -> bool | StoredInput:
        """Returns whether it is stored, or else the stored file that it seems to descend from."""
        now = StoredInput.of(source, InputRead())
        before = self._by_place.get(now.place)
        is_datable = bool(now.version) and now.size >= 0
        if before and is_datable and (before.size, before.version) == (now.size, now.version):
            return True
        verdict = self._judge_by_samples(source) or self._judge_by_content(source, now, options)
        if before is not None and verdict is not True:
            raise ValueError(
                f"{source.name} has changed since it went into {self._store}; put what "
                "is new in a file of its own, or make the store again with `overwrite=True`"
            )
        return verdict

    def _judge_by_content(
        self, source: Source, now: StoredInput, options: ReadOptions
    ) -> bool | StoredInput:
        head, name = start_of(source), _plain_name(source.label)
        sizes = [*(size for size in self._short_sizes if size < len(head)), len(head)]
        alike: dict[int, list[dict[str, StoredInput]]] = defaultdict(list)
        for size in sizes:
            for whole_size, files in self._by_head.get(short_hash(head[:size]), {}).items():
                alike[whole_size].append(files)
        has_records = source.format != "text" or bool(options.per_line or options.separator)
        descends_from = None
        for size, hashed, is_whole in _hashes_up_to(source, sorted(alike)) if alike else ():
            for file in filter(None, (files.get(hashed) for files in alike.get(size, ()))):
                namesake = self._related.get((name, hashed))
                if is_whole:
                    self._moved_from[now.folder].update([namesake.folder] if namesake else [])
                    return True
                descends_from = namesake or (file if has_records else descends_from)
        if descends_from is None and has_records and "?" not in source.location.path:
            descends_from = self._related.get((name, short_hash(head)))
        return descends_from or self._in_another_form(source, now, options) or False

    def _in_another_form(
        self, source: Source, now: StoredInput, options: ReadOptions
    ) -> StoredInput | None:
        """Shards may well start alike. So it takes one more sign that the two are one."""
        hashes = first_documents_of(source, options) if self._by_document else []
        candidates = (f for each in hashes for f in self._by_document.get(each, ())[-_CANDIDATES:])
        for stored in candidates:
            if not start_alike(hashes, stored.first_documents.split()):
                continue
            formats = {file_formats.format_by_name(file.name) for file in (stored, now)}
            is_converted = len(formats - {"text"}) > 1 or not formats.isdisjoint(
                file_formats.ARCHIVES
            )
            is_namesake = _stem(stored.name) == _stem(now.name) and "?" not in source.location.path
            is_replaced = stored.folder == now.folder and not _lies_beside(stored, source)
            if is_converted or is_namesake or is_replaced:
                return stored
        return None

    def _in_moved_folder(self, source: Source) -> StoredInput | None:
        """Other files have shown that its folder was elsewhere. Returns its namesake there."""
        folders = self._moved_from[StoredInput.of(source, InputRead()).folder] - {""}
        namesakes = (self._related.get((_plain_name(source.label), each)) for each in folders)
        return next(filter(None, namesakes), None)

    def _judge_by_samples(self, source: Source) -> bool | StoredInput:
        """An earlier release knew a file by three places in it, which cannot show a change."""
        if not self._by_sample:
            return False
        namesakes = self._by_name.get(_plain_name(source.label), [])
        if any(self._is_copy(source, file) for file in self._by_sample.get(source.digest, ())):
            return True
        if source.is_compressed and namesakes:
            with blocks.spooled(blocks_in(source)) as unpacked:
                size = unpacked.seek(0, os.SEEK_END)
                unpacked.seek(0)
                if sampled_digest(unpacked, size, can_seek=True)[1] in self._by_sample:
                    return True
        are_gone = (f for f in namesakes if not os.path.isfile(self._old_paths.get(f.place, "")))
        return next(are_gone, False)

    def _is_copy(self, source: Source, stored: StoredInput) -> bool:
        """The files are compared too, if both are here."""
        with suppress(OSError):
            old_path = self._old_paths.get(stored.place, "")
            return filecmp.cmp(source.location.path, old_path, shallow=False)
        return True


def _hashes_up_to(source: Source, sizes: list[int]) -> Iterator[tuple[int, str, bool]]:
    """Yields the hash of each start of these sizes, and of the whole, which is marked as such."""
    hashed, waiting = ContentHash(), sizes[::-1]
    for block in blocks_in(source):
        rest = memoryview(block)
        while waiting and (count := waiting[-1] - hashed.position) < len(rest):
            hashed.update(rest[:count])
            rest = rest[count:]
            yield waiting.pop(), f"{hashed.value:032x}", False
        if not waiting:  # so it is longer than any of them
            return
        hashed.update(rest)
    yield hashed.position, f"{hashed.value:032x}", True
