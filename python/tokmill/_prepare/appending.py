"""The store that is to grow, and what may be added to it."""

from __future__ import annotations

import filecmp
import json
import os
from collections import defaultdict

from tokmill._corpus.sources import Source
from tokmill._corpus.stats import ALREADY_STORED, ReadStats
from tokmill._prepare.folder import StoreFolder
from tokmill._prepare.job import Job
from tokmill._prepare.ledger import Entry, entry_of, read_ledger
from tokmill._store.manifest import Manifest
from tokmill._store.own import OwnStore, open_store

# These say how a file is kept, and not what a document is.
_MAY_DIFFER = {"format", "charset", "errors", "skip_bad", "exclude", "part_size"}
_ARGUMENT_OF = {"chat_templates": "chat_template"}


def base_in(folder: StoreFolder, overwrite: bool, max_tokens: int | None) -> Base | None:
    if overwrite or max_tokens is not None:
        other = "`overwrite=True`" if overwrite else "`max_tokens`, which may stop within a file"
        raise ValueError(f"`append=True` cannot go with {other}")
    if not folder.holds_store():
        return None
    with folder.held():
        folder.clear_spent_work()
        store = open_store(folder.path)
    return None if store is None else Base(store)


class Base:
    def __init__(self, store: OwnStore) -> None:
        self._store, self.ledger = store, read_ledger(store.folder, store.manifest)
        self.manifests: dict[str, Manifest] = {"train": store.manifest}
        if store.manifest.has_validation:
            self.manifests["validation"] = store.validation().manifest

    @property
    def next_part(self) -> int:
        names = (shard.name for each in self.manifests.values() for shard in each.shards)
        return 1 + max((int(name.removeprefix("shard-")) for name in names), default=-1)

    def refuse_other(self, job: Job) -> None:
        folder, described = self._store.folder, self._store.manifest
        self._store.refuse_other_tokenizer(job.encoding)
        if described.has_loss_mask != job.is_chat:
            kinds = (
                ("conversations", "texts")
                if described.has_loss_mask
                else ("texts", "conversations")
            )
            raise ValueError(
                f"{folder} holds {kinds[0]}, and these are {kinds[1]}; use another store"
            )
        if described.options.get("max_tokens") is not None:
            raise ValueError(
                f"{folder} was cut at `max_tokens`, so it cannot grow; use another store"
            )
        old, new = described.options, json.loads(json.dumps(job.options()))
        for name in old | new:
            if name not in _MAY_DIFFER and old.get(name) != new.get(name):
                raise ValueError(
                    f"{folder} was made with another `{_ARGUMENT_OF.get(name, name)}`: "
                    f"{old.get(name)!r:.80}, and not {new.get(name)!r:.80}; give the same"
                )

    def lacking(self, sources: list[Source], stats: ReadStats, assume_new: bool) -> list[Source]:
        """A file is known by its digest, so it may have been moved, copied or touched."""
        digests, paths = dict(self.ledger.files), defaultdict(list)
        for path, digest in self.ledger.files:
            paths[digest].append(path)
        new = []
        for source in sources:
            entry = entry_of(source)
            if entry.digest and digests.get(entry.path, entry.digest) != entry.digest:
                raise ValueError(
                    f"{source.name} has changed since it went into {self._store.folder}; put what "
                    "is new in a file of its own, or make the store again with `overwrite=True`"
                )
            is_known = entry.path in digests or any(_is_copy(entry, p) for p in paths[entry.digest])
            if entry.digest and is_known:
                stats.leave_out(source.name, ALREADY_STORED)
            else:
                new.append(source)
                digests[entry.path] = entry.digest
        if new and not (self.ledger.is_complete or assume_new):
            raise ValueError(
                f"{self._store.folder} has no list of its first files, so {new[0].name} may be in "
                "it already; give only files that are not, and say so with `assume_new=True`"
            )
        return new


def _is_copy(entry: Entry, stored_path: str) -> bool:
    """A digest sees only a few places, so the files are compared too, if both are here."""
    are_here = os.path.isfile(entry.path) and os.path.isfile(stored_path)
    return not are_here or filecmp.cmp(entry.path, stored_path, shallow=False)
