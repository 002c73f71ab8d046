"""The store that is to grow, and what may be added to it."""

from __future__ import annotations

import re

from tokmill._base.record_kinds import PLURALS
from tokmill._corpus.locations import without_secrets
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import Source
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.inputs import InputList, StoredInput, labelled, place_of
from tokmill._prepare.job import Job
from tokmill._prepare.repeats import StoredFiles
from tokmill._store import legacy
from tokmill._store.own import OwnData

# These say how a file is kept, and not what a document is.
_MAY_DIFFER = {"format", "charset", "errors", "skip_bad", "exclude", "part_size"}
_ARGUMENT_OF = {"chat_templates": "chat_template", "renders_strings": "chat_template"}


class Base:
    """A store as it was when an append began."""

    def __init__(self, store: OwnData) -> None:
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

    def refuse_other(self, job: Job) -> None:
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
