"""Appending to a store: which settings must match, and which inputs the store already holds.

An input is recognised whatever it is now called. A file whose path, size and time are unchanged is
not read. Any other file is read to its end only if it starts as a stored one does. It is then
skipped if its content is the same, and refused if it is a later version of a stored file, whose
records would be stored twice. A file that was converted, unpacked or resharded is recognised by its
first documents.
"""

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
from tokmill._corpus.content_hash import HASHED_HEAD_SIZE, ContentHash, short_hash, start_alike
from tokmill._corpus.locations import is_url, without_secrets
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import first_documents_of
from tokmill._corpus.source_hash import blocks_in, start_of
from tokmill._corpus.sources import Source, sampled_digest
from tokmill._corpus.stats import ALREADY_STORED, InputRead, ReadStats
from tokmill._prepare.input_list import InputList, StoredInput, path_hashes, with_labels
from tokmill._prepare.settings import PrepareSettings
from tokmill._store import legacy
from tokmill._store.tokmill_data import TokmillData

_FILES_AT_ONCE = 16
_MAX_CANDIDATES = 16  # stored files compared per shared document, so that the work stays linear

# These options say how a file is stored, not what a document is, so an append may change them.
_MAY_DIFFER = {"format", "charset", "errors", "skip_bad", "exclude", "part_size"}
_ARGUMENT_OF = {"chat_templates": "chat_template", "renders_strings": "chat_template"}


class ExistingStore:
    """The store that is being appended to, as it was when the append began."""

    def __init__(self, store: TokmillData) -> None:
        self.store = store
        self.manifest = store.manifest
        if "removed" in self.manifest.other_files:
            raise ValueError(
                f"{store.name} was curated, and new documents would not be; prepare them as a "
                "store of their own, and curate the two together"
            )
        self.held_out = store.held_out  # an older store lists its held-out shards separately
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
            inputs.append(StoredInput(name, *path_hashes(path), sampled=digest))
            self._old_paths[inputs[-1].place] = path
        return InputList(inputs, is_complete)

    @property
    def next_part(self) -> int:
        numbers = (shard.number for shards in self.manifest.splits.values() for shard in shards)
        return 1 + max(numbers, default=-1)

    def check_settings(self, settings: PrepareSettings) -> None:
        """Raises ValueError unless the store was made with matching settings and can grow."""
        name = self.store.name
        stored = self.manifest
        self.store.check_same_tokenizer(settings.encoding)
        if stored.kind != settings.kind:
            raise ValueError(
                f"{name} holds {PLURALS[stored.kind]}, and these are {PLURALS[settings.kind]}; "
                "use another store, or give `kind=` if they are misread"
            )
        if stored.options.get("max_tokens") is not None:
            raise ValueError(
                f"{name} was cut at `max_tokens`, so it cannot grow; use another store"
            )
        old = stored.options | {"keep": stored.columns}
        new = settings.options() | {"keep": list(settings.steps.keep)}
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
        """Returns the sources that are not yet in the store, with their labels."""
        stored = _StoredInputs(self.store.name, self.inputs, self._old_paths)
        new = stored.new_among(with_labels(inputs), options, stats, assume_new)
        paths = {source.location.path for source in new}
        renamed = with_labels(inputs, taken={file.name for file in self.inputs.files})
        return [source for source in renamed if source.location.path in paths]


def _plain_name(name: str) -> str:
    """Returns a file's base name, without any compression suffix."""
    return file_formats.without_compression(posixpath.basename(name))


def _stem(name: str) -> str:
    """Returns a shard's name without "-of-00008", which changes with the number of shards."""
    return re.sub(r"-of-\d+.*", "", _plain_name(name))


def _is_still_beside(stored: StoredInput, source: Source) -> bool:
    """Whether a stored file is still in the source's folder. Always True for a URL."""
    path = source.location.path
    beside = os.path.join(os.path.dirname(path), posixpath.basename(stored.name))
    return is_url(path) or os.path.exists(beside)


class _StoredInputs:
    """A store's inputs, indexed by everything that a file can be recognised by."""

    def __init__(self, store: str, listed: InputList, old_paths: dict[str, str]) -> None:
        """`old_paths` has the paths that version 1 of the list recorded, by their hashes."""
        self._store_name = store
        self._listed = listed
        self._old_paths = old_paths
        self._by_path = {file.place: file for file in listed.files if file.place}
        self._by_name: dict[str, list[StoredInput]] = defaultdict(list)
        self._by_sample: dict[str, list[StoredInput]] = defaultdict(list)
        self._by_document: dict[str, list[StoredInput]] = defaultdict(list)
        # By head, then by size, then by hash.
        self._by_head: dict[str, dict[int, dict[str, StoredInput]]] = defaultdict(dict)
        # By base name, together with a hash of the file's head, its folder or its content.
        self._by_name_and_hash: dict[tuple[str, str], StoredInput] = {}
        for file in listed.files:
            name = _plain_name(file.name)
            if file.sampled:
                self._by_sample[file.sampled].append(file)
                self._by_name[name].append(file)
                continue
            self._by_head[file.head].setdefault(file.content_size, {})[file.content_hash] = file
            for document in file.first_documents.split():
                self._by_document[document].append(file)
            long_head = file.head if file.content_size >= HASHED_HEAD_SIZE else ""
            for key in filter(None, (long_head, file.folder, file.content_hash)):
                self._by_name_and_hash[name, key] = file
        sizes = {file.content_size for file in listed.files}
        self._short_sizes = sorted(size for size in sizes if 0 < size < HASHED_HEAD_SIZE)
        self._moved_from: dict[str, set[str]] = defaultdict(set)  # by the present folder

    def new_among(
        self, sources: list[Source], options: ReadOptions, stats: ReadStats, assume_new: bool
    ) -> list[Source]:
        """Returns the sources that are not stored, and notes the others in `stats`."""

        def match(source: Source) -> bool | StoredInput:
            with source.replayable():
                return self._match(source, options)

        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            are_remote = all(is_url(source.location.path) for source in sources)
            results = list((pool.map if are_remote else map)(match, sources))
        new = []
        for source, result in zip(sources, results, strict=True):
            if result is True:
                stats.leave_out(source.name, ALREADY_STORED)
                continue
            if not assume_new:
                self._check_is_new(source, result or self._in_moved_folder(source))
            new.append(source)
        return new

    def _check_is_new(self, source: Source, earlier: StoredInput | None) -> None:
        """Raises if `source` may be a changed version of a file that the store holds."""
        if earlier is not None:
            raise ValueError(
                f"{source.name} seems to be {earlier.name}, which has changed since it went into "
                f"{self._store_name}; put what is new in a file of its own, or make the store "
                "again with `overwrite=True`. If it is another file, say so with "
                "`assume_new=True`"
            )
        if not self._listed.is_complete:
            raise ValueError(
                f"{self._store_name} has no list of its first files, so {source.name} may be in "
                "it already; give only files that are not, and say so with `assume_new=True`"
            )

    def _match(self, source: Source, options: ReadOptions) -> bool | StoredInput:
        """Returns whether `source` is stored, or else the stored file that it may come from."""
        now = StoredInput.of(source, InputRead())
        before = self._by_path.get(now.place)
        has_version = bool(now.version) and now.size >= 0
        if before and has_version and (before.size, before.version) == (now.size, now.version):
            return True
        result = self._match_by_samples(source) or self._match_by_content(source, now, options)
        if before is not None and result is not True:
            raise ValueError(
                f"{source.name} has changed since it went into {self._store_name}; put what "
                "is new in a file of its own, or make the store again with `overwrite=True`"
            )
        return result

    def _match_by_content(
        self, source: Source, now: StoredInput, options: ReadOptions
    ) -> bool | StoredInput:
        head = start_of(source)
        name = _plain_name(source.label)
        sizes = [*(size for size in self._short_sizes if size < len(head)), len(head)]
        same_head: dict[int, list[dict[str, StoredInput]]] = defaultdict(list)
        for size in sizes:
            for whole_size, files in self._by_head.get(short_hash(head[:size]), {}).items():
                same_head[whole_size].append(files)
        has_records = source.format != "text" or bool(options.per_line or options.separator)
        earlier = None
        for size, hashed, is_whole in (
            _prefix_hashes(source, sorted(same_head)) if same_head else ()
        ):
            for file in filter(None, (files.get(hashed) for files in same_head.get(size, ()))):
                same_name = self._by_name_and_hash.get((name, hashed))
                if is_whole:
                    if same_name:
                        self._moved_from[now.folder].add(same_name.folder)
                    return True
                earlier = same_name or (file if has_records else earlier)
        if earlier is None and has_records and "?" not in source.location.path:
            earlier = self._by_name_and_hash.get((name, short_hash(head)))
        return earlier or self._in_another_form(source, now, options) or False

    def _in_another_form(
        self, source: Source, now: StoredInput, options: ReadOptions
    ) -> StoredInput | None:
        """Returns the stored file that `source` was converted, unpacked or resharded from, if any.

        Different shards may start with the same documents, so a second sign is needed too.
        """
        hashes = first_documents_of(source, options) if self._by_document else []
        candidates = (
            f for each in hashes for f in self._by_document.get(each, ())[-_MAX_CANDIDATES:]
        )
        for stored in candidates:
            if not start_alike(hashes, stored.first_documents.split()):
                continue
            formats = {file_formats.format_by_name(file.name) for file in (stored, now)}
            has_archive = not formats.isdisjoint(file_formats.ARCHIVES)
            is_converted = len(formats - {"text"}) > 1 or has_archive
            has_same_stem = (
                _stem(stored.name) == _stem(now.name) and "?" not in source.location.path
            )
            is_replaced = stored.folder == now.folder and not _is_still_beside(stored, source)
            if is_converted or has_same_stem or is_replaced:
                return stored
        return None

    def _in_moved_folder(self, source: Source) -> StoredInput | None:
        """Returns the stored file of the same name, if other files show that the folder moved."""
        folders = self._moved_from[StoredInput.of(source, InputRead()).folder] - {""}
        same_names = (
            self._by_name_and_hash.get((_plain_name(source.label), each)) for each in folders
        )
        return next(filter(None, same_names), None)

    def _match_by_samples(self, source: Source) -> bool | StoredInput:
        """Like `_match`, for version 1 of the list, whose three samples can miss a change."""
        if not self._by_sample:
            return False
        same_names = self._by_name.get(_plain_name(source.label), [])
        if any(self._is_copy(source, file) for file in self._by_sample.get(source.digest, ())):
            return True
        if source.is_compressed and same_names:
            with blocks.spooled(blocks_in(source)) as unpacked:
                size = unpacked.seek(0, os.SEEK_END)
                unpacked.seek(0)
                if sampled_digest(unpacked, size, can_seek=True)[1] in self._by_sample:
                    return True
        missing = (f for f in same_names if not os.path.isfile(self._old_paths.get(f.place, "")))
        return next(missing, False)

    def _is_copy(self, source: Source, stored: StoredInput) -> bool:
        """Compares the two files in full if both exist, and otherwise trusts the samples."""
        with suppress(OSError):
            old_path = self._old_paths.get(stored.place, "")
            return filecmp.cmp(source.location.path, old_path, shallow=False)
        return True


def _prefix_hashes(source: Source, sizes: list[int]) -> Iterator[tuple[int, str, bool]]:
    """Hashes the prefixes of a file that have the given ascending sizes.

    Yields (size, hash, is_whole). The whole file comes last, unless it is longer than every size.
    """
    hashed = ContentHash()
    waiting = sizes[::-1]
    for block in blocks_in(source):
        rest = memoryview(block)
        while waiting and (count := waiting[-1] - hashed.position) < len(rest):
            hashed.update(rest[:count])
            rest = rest[count:]
            yield waiting.pop(), f"{hashed.value:032x}", False
        if not waiting:  # The file is longer than every size.
            return
        hashed.update(rest)
    yield hashed.position, f"{hashed.value:032x}", True
