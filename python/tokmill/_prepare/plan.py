"""A run's plan: everything that decides a store's bytes.

Runs with equal plans can share the work, or resume each other's.
"""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from tokmill import __version__
from tokmill._corpus.content_hash import short_hash
from tokmill._corpus.locations import without_secrets
from tokmill._corpus.reading import plan_parts
from tokmill._corpus.sources import Source, total_size
from tokmill._corpus.stats import ReadStats
from tokmill._formats import saved
from tokmill._formats.saved import fingerprint
from tokmill._loading.encodings import is_builtin
from tokmill._prepare.appending import ExistingStore
from tokmill._prepare.input_list import InputList, StoredInput
from tokmill._prepare.parts import Parts, require_fields
from tokmill._prepare.settings import PrepareSettings
from tokmill._prepare.work_folder import Receipt, WorkFolder
from tokmill._store import legacy
from tokmill._store.manifest import (
    TRAIN,
    VALIDATION,
    VERSION,
    File,
    Manifest,
    RecordCounts,
    unique_name,
)
from tokmill._store.tokmill_data import TokmillData
from tokmill.core import definition_of

_STREAM = "the stream"
_TIME = "time.txt"

_SURELY_SOME = 30  # Where so many records should be held out, chance cannot explain none.


class StorePlan(ABC):
    """A store's parts, and how their receipts add up to a manifest."""

    existing: ExistingStore | None = None  # the store that is being appended to
    max_tokens: int | None = None
    could_append = False  # whether an error may suggest `append=True`

    def __init__(self, terms: dict[str, Any], parts: Parts) -> None:
        """`terms` has all that decides the result. Its keys are quoted in error messages."""
        self.parts = parts
        self.is_repeatable = _STREAM not in terms
        self.text = json.dumps(terms).encode()
        self.name = hashlib.sha256(self.text).hexdigest()[:16]

    def first_difference(self, other_text: bytes) -> str | None:
        """Names the first term that differs in another plan.

        Returns None if that is a stream's, which could never be resumed.
        """
        own, other = json.loads(self.text), json.loads(other_text)
        changes = (key for key in own | other if other.get(key) != own.get(key))
        changed = re.sub(r"^the option (\w+)$", r"the option `\1`", next(changes, "the plan"))
        return None if _STREAM in other else changed

    def begin(self, work_folder: WorkFolder) -> None:  # noqa: B027
        """Prepares the work folder. The run calls this before it writes any part."""

    @abstractmethod
    def check(self, receipts: Iterable[Receipt], stats: ReadStats) -> None:
        """Raises ValueError if these parts should not become a store."""

    @abstractmethod
    def manifest_and_files(
        self, receipts: dict[int, Receipt], stats: ReadStats, generation: int
    ) -> tuple[Manifest, dict[str, bytes]]:
        """Returns the new manifest, and the files besides shards that it lists.

        `stats` is the sum over all the parts.
        """


class Plan(StorePlan):
    """The plan of one `prepare`."""

    could_append = True

    def __init__(
        self,
        settings: PrepareSettings,
        sources: list[Source],
        part_size: int,
        existing: ExistingStore | None,
        transform_hash: str | None = None,
    ) -> None:
        """An iterator is one part with no sources."""
        self._settings = settings
        self.existing = existing
        self.max_tokens = settings.max_tokens
        self._sources = [replace(each, key=str(number)) for number, each in enumerate(sources)]
        parts = plan_parts(self._sources, settings.read, part_size)
        self._empty = _empty_manifest(settings, part_size, total_size(sources) if sources else None)
        hashes = list(map(_source_hash, sources))
        terms: dict[str, Any] = {
            # Parts are only ever joined with those of the same release.
            "the release of tokmill": [__version__, VERSION],
            **{f"the option {name}": value for name, value in self._empty.options.items()},
            "the option exclude": short_hash(json.dumps(list(settings.read.exclude)).encode()),
            "the option keep": self._empty.columns,
            "the code of `transform`, or a value that it uses,": transform_hash,
            "the tokenizer": self._empty.tokenizer,
            **{
                f"the file {each.label}": digest
                for each, digest in zip(sources, hashes, strict=True)
            },
            "the list of inputs": short_hash(" ".join(hashes).encode()),
        }
        if existing is not None:
            terms["the store"] = hashlib.sha256(existing.store.files.manifest).hexdigest()
        if self._empty.input_bytes is None:  # a stream need not be the same twice
            terms[_STREAM] = uuid.uuid4().hex
        super().__init__(terms, dict(enumerate(parts, existing.next_part if existing else 0)))

    def begin(self, work_folder: WorkFolder) -> None:
        """Records the time that chat templates see.

        The first run's time is kept, so that a store has one date even if it is resumed or appended
        to.
        """
        if not self._settings.needs_time:
            return
        earlier = None if self.existing is None else self.existing.manifest.chat_time
        time = earlier or datetime.now().isoformat(timespec="seconds")
        work_folder.storage.write_if_unchanged(work_folder.file(_TIME), None, time.encode())
        self._settings.chat_time = work_folder.storage.read(work_folder.file(_TIME)).decode()

    def check(self, receipts: Iterable[Receipt], stats: ReadStats) -> None:
        receipts = list(receipts)
        if stats.filtered or any(receipt.shards for receipt in receipts):
            require_fields(self._settings, stats)
        self._check_not_empty(receipts, stats)
        self._check_some_are_held_out(receipts)

    def _check_some_are_held_out(self, receipts: list[Receipt]) -> None:
        records = sum(each.records.get(TRAIN, 0) for each in receipts)
        is_any_held_out = any(each.records.get(VALIDATION) for each in receipts)
        if records * self._settings.validation > _SURELY_SOME and not is_any_held_out:
            raise ValueError(
                f"none of {records:,} records was held out, since those that start alike go to the "
                'same split; give `validation_by="position"`'
            )

    def _check_not_empty(self, receipts: Iterable[Receipt], stats: ReadStats) -> None:
        """Raises if there is nothing to store.

        An append may add nothing, unless records were skipped: a misread file must not count as
        stored.
        """
        tokens = held_out = room_left = 0
        for receipt in receipts:
            room_left += receipt.room_left
            tokens += receipt.tokens
            held_out += receipt.records.get(VALIDATION, 0)
        if tokens or (self.existing is not None and (held_out or not stats.skipped)):
            return
        skipped = f"{stats.skipped:,} bad record(s) were skipped, such as {stats.first_problem}"
        causes = {
            skipped: stats.skipped,
            "the first record has more tokens than `max_tokens`": room_left,
            f"`filters` left out {stats.filtered:,} record(s)": stats.filtered,
            f"`transform` gave None for {stats.dropped:,} record(s)": stats.dropped,
            f"all {held_out:,} were held out by `validation`": held_out,
            f"left out are {'; '.join(stats.what_was_left_out())}": stats.left_out,
        }
        found = "; ".join(cause for cause, applies in causes.items() if applies)
        raise ValueError(f"there is nothing to store: {found or 'no document has a token'}")

    def manifest_and_files(
        self, receipts: dict[int, Receipt], stats: ReadStats, generation: int
    ) -> tuple[Manifest, dict[str, bytes]]:
        old = self._empty if self.existing is None else self.existing.manifest
        old_bytes = old.input_bytes
        new_bytes = 0 if self.existing is None else self._empty.input_bytes
        contents = self._other_contents(stats)
        files = {role: file_for(role, data, generation) for role, data in contents.items()}
        manifest = replace(
            old,
            splits={split: list(shards) for split, shards in old.splits.items()},
            records=_summed_counts(old.records, receipts, stats),
            input_bytes=None if old_bytes is None or new_bytes is None else old_bytes + new_bytes,
            tokenizer=old.published_tokenizer(),
            options={name: value for name, value in old.options.items() if name != "exclude"},
            other_files=old.other_files | files,
            chat_time=self._settings.chat_time,
            generation=generation,
            plan=self.name if self.is_repeatable else None,
        )
        lines: Counter[str] = Counter()  # read by earlier parts, by `Source.key`
        for part, receipt in receipts.items():
            first = self.parts[part][0] if self.parts[part] else None
            continues = (first.label, lines[first.key]) if first and lines[first.key] else None
            for split, shard in receipt.shards.items():
                manifest.splits[split].append(replace(shard, continues=continues))
            lines.update(
                {key: read.lines for key, read in receipt.stats.inputs.items() if read.lines}
            )
        return manifest, {files[role].name: data for role, data in contents.items()}

    def _other_contents(self, stats: ReadStats) -> dict[str, bytes]:
        """Returns the new input list and tokenizer file, where they are needed, by role."""
        contents = {}
        existing = self.existing
        inputs = InputList() if existing is None else existing.inputs
        # With `max_tokens`, some files were not read to the end, so none is listed.
        if self._settings.max_tokens is None:
            read = [
                StoredInput.of(source, stats.inputs.pop(source.key)) for source in self._sources
            ]
            inputs = replace(inputs, files=inputs.files + read)
        if inputs.files or not inputs.is_complete:
            contents["inputs"] = inputs.to_bytes()
        if existing is None and not self._empty.tokenizer["builtin"]:
            contents["tokenizer"] = saved.write(definition_of(self._settings.encoding))
        elif (
            existing
            and (file := existing.manifest.other_files.get("tokenizer"))
            and not file.sha256
        ):
            contents["tokenizer"] = tokenizer_file_of(existing.store)
        return contents


def tokenizer_file_of(store: TokmillData) -> bytes:
    """Returns the content of a store's tokenizer file, in a form that a new manifest can list."""
    file = store.manifest.other_files["tokenizer"]
    content = store.files.whole([file])[0].tobytes()
    return content if file.sha256 else legacy.publishable(content)


def file_for(role: str, data: bytes, generation: int) -> File:
    checksum = hashlib.sha256(data).hexdigest()
    return File(f"{unique_name(role, generation, checksum)}.tokmill", len(data), checksum)


def _summed_counts(
    old: RecordCounts, receipts: dict[int, Receipt], stats: ReadStats
) -> RecordCounts:
    return RecordCounts(
        stored=old.stored + sum(each.records[TRAIN] for each in receipts.values()),
        held_out=old.held_out + sum(each.records.get(VALIDATION, 0) for each in receipts.values()),
        filtered=old.filtered + stats.filtered,
        dropped=old.dropped + stats.dropped,
        skipped=old.skipped + stats.skipped,
    )


def _source_hash(source: Source) -> str:
    """Returns a hash of what identifies a source.

    A URL may be signed again for the next run, so its query is left out.
    """
    location = source.location
    path = location.path if location.storage_options is None else without_secrets(location.path)
    facts = source.label, path, location.size, location.version, source.digest, source.format
    return short_hash(ascii(facts).encode())


def _empty_manifest(settings: PrepareSettings, part_size: int, input_bytes: int | None) -> Manifest:
    encoding = settings.encoding
    return Manifest(
        kind=settings.kind,
        dtype=settings.tokenizer.id_dtype().name,
        eot=settings.eot,
        tokenizer={
            "name": saved.public_name(encoding.name),
            "builtin": is_builtin(encoding),
            "fingerprint": fingerprint(definition_of(encoding)),
            "n_vocab": encoding.n_vocab,
            "eot_token": encoding.eot_token if settings.eot else None,
        },
        options={**settings.options(), "part_size": part_size},
        input_bytes=input_bytes,
        splits={split: [] for split in settings.splits},
        columns=list(settings.steps.keep),
    )
