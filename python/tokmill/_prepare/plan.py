"""All that decides a store's bytes. Runs with equal plans can share the work, or resume it."""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokmill import __version__
from tokmill._corpus.locations import without_secrets
from tokmill._corpus.sources import Source, total_size
from tokmill._facade import definition_of
from tokmill._formats.fingerprint import fingerprint
from tokmill._loading import is_builtin
from tokmill._prepare.appending import Base
from tokmill._prepare.job import Job
from tokmill._prepare.ledger import Ledger, entries_of, read_ledger
from tokmill._store.manifest import VERSION, Manifest

_STREAM = "the stream"


class Plan:
    def __init__(
        self, job: Job, parts: list[list[Source]], part_size: int, base: Base | None
    ) -> None:
        """An iterator is one part with no sources."""
        self.job, self.base = job, base
        self.parts = dict(enumerate(parts, base.next_part if base else 0))
        sources = [source for part in parts for source in part]
        self.template = _empty_manifest(job, part_size, total_size(sources) if sources else None)
        self._files = entries_of(sources)
        self._terms: dict[str, Any] = {
            # Parts are only ever joined with those of the same release.
            "the release of tokmill": [__version__, VERSION],
            **{f"the option {name}": value for name, value in self.template.options.items()},
            "the tokenizer": self.template.tokenizer,
            **{f"the file {_path_of(source)}": _facts_of(source) for source in sources},
            "the list of inputs": list(map(_path_of, sources)),
        }
        if base is not None:
            self._terms["the store"] = [each.fingerprint() for each in base.manifests.values()]
        if self.template.input_bytes is None:  # a stream need not be the same twice
            self._terms[_STREAM] = uuid.uuid4().hex
        self.text = json.dumps(self._terms).encode()
        self.name = hashlib.sha256(self.text).hexdigest()[:16]

    def ledger(self) -> Ledger:
        before = self.base.ledger if self.base else Ledger([])
        return replace(before, files=before.files + self._files)

    def is_carried_out(self, folder: Path, found: Manifest) -> bool:
        if _STREAM in self._terms:
            return False
        files = read_ledger(folder, found).files
        if self.base is not None:
            return {*self._files} <= {*files}
        bare = replace(found, has_validation=False, skipped=0, shards=[], chat_time=None)
        return bare == self.template and files == self._files

    def change_from(self, other_text: bytes) -> str | None:
        """Names what differs from another plan, or returns None if that could never be resumed."""
        other = json.loads(other_text)
        changes = (key for key in self._terms | other if other.get(key) != self._terms.get(key))
        changed = re.sub(r"^the option (\w+)$", r"the option `\1`", next(changes, "the plan"))
        return None if _STREAM in other else changed


def _path_of(source: Source) -> str:
    return without_secrets(source.location.path)


def _facts_of(source: Source) -> list[object]:
    return [source.location.size, source.location.version, source.format]


def _empty_manifest(job: Job, part_size: int, input_bytes: int | None) -> Manifest:
    encoding = job.encoding
    return Manifest(
        dtype=job.tokenizer.id_dtype().name,
        eot=job.eot,
        has_loss_mask=job.is_chat,
        has_validation=False,
        tokenizer={
            "name": encoding.name,
            "builtin": is_builtin(encoding),
            "fingerprint": fingerprint(definition_of(encoding)),
            "n_vocab": encoding.n_vocab,
            "eot_token": encoding.eot_token if job.eot else None,
        },
        options=json.loads(json.dumps({**job.options(), "part_size": part_size})),
        input_bytes=input_bytes,
        skipped=0,
        shards=[],
    )
