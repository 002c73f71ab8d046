"""All that decides a curated store's bytes, and how its work divides into tasks."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokmill import __version__
from tokmill._base.arguments import check_choice, checked_int
from tokmill._base.record_kinds import PLURALS
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.values import Strings
from tokmill._curate.corpus import Corpus
from tokmill._native import MAX_NGRAM
from tokmill._prepare.plan import StorePlan, file_for, tokenizer_file_of
from tokmill._prepare.work_folder import Receipt
from tokmill._store.manifest import TRAIN, VALIDATION, VERSION, Manifest, RecordCounts
from tokmill._store.tokmill_data import TokmillData, require_one_tokenizer

DEFAULT_SIMILARITY = 0.8

# Parts have the minimum size, unless that would make more than this many.
_USUAL_PARTS = 128
_PART_TOKENS = (1 << 23, 1 << 28)  # minimum and maximum
_PART_DOCUMENTS = (1 << 16, 1 << 20)
_KEYS_PER_PARTITION = 1 << 21
_USUAL_BANDS = 16

# The options of `prepare` that decide what stands around a document's own text.
_LAYOUT_OPTIONS = {
    "eot": "eot",
    "add_special_tokens": "add_special_tokens",
    "chat_templates": "chat_template",
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `curate` that decide which documents are kept, and in what order."""

    duplicates: str
    similarity: float
    ngram: int
    min_words: int
    shuffle: bool
    seed: int

    def checked(self) -> Settings:
        check_choice(("exact", "near", "keep"), "duplicates", self.duplicates)
        if not 0 < self.similarity <= 1:
            raise ValueError(f"`similarity` must be above 0 and at most 1, not {self.similarity}")
        if self.similarity != DEFAULT_SIMILARITY and self.duplicates != "near":
            raise ValueError('`similarity` has no effect unless you give `duplicates="near"`')
        ngram = checked_int(1, "ngram", self.ngram)
        if ngram > MAX_NGRAM:
            raise ValueError(f"`ngram` must be at most {MAX_NGRAM}, not {ngram}")
        return Settings(
            duplicates=str(self.duplicates),
            similarity=float(self.similarity),
            ngram=ngram,
            min_words=min(checked_int(1, "min_words", self.min_words), ngram),
            shuffle=bool(self.shuffle),
            seed=checked_int(0, "seed", self.seed),
        )


@dataclass(frozen=True)
class TaskPlan:
    """How the work divides. It depends on the stores alone, and never on the workers."""

    parts: list[range]  # of documents. Each becomes a shard
    held_out_parts: int  # which come first
    partitions: int  # of all keys, each of which one task matches
    documents_per_part: int  # about

    @property
    def training_parts(self) -> range:
        return range(self.held_out_parts, len(self.parts))

    @classmethod
    def of(cls, corpus: Corpus, settings: Settings) -> TaskPlan:
        tokens = int(np.clip(corpus.tokens // _USUAL_PARTS, *_PART_TOKENS))
        documents = int(np.clip(corpus.size // _USUAL_PARTS, *_PART_DOCUMENTS))
        # A shard's documents are taken to be of one size, so that no file need be read.
        shards = [each.shard for each in corpus.shards]
        parts_so_far = np.cumsum(
            [0, *(max(s.tokens / tokens, s.documents / documents) for s in shards)]
        )

        def divided(start: int, stop: int) -> list[range]:
            low, high = np.interp([start, stop], corpus.first_documents, parts_so_far)
            count = int(np.ceil(high - low))
            if count > 1:  # With a multiple of 4, two or four cores finish together.
                count += -count % 4
            inner = np.interp(
                np.linspace(low, high, count + 1)[1:-1], parts_so_far, corpus.first_documents
            )
            edges = sorted({start, *map(round, inner.tolist()), stop})
            return [range(*pair) for pair in pairwise(edges)]

        held_out = divided(0, corpus.held_out)
        parts = held_out + divided(corpus.held_out, corpus.size)
        keys = corpus.size * (1 + (_USUAL_BANDS if settings.duplicates == "near" else 0))
        partitions = -(-keys // _KEYS_PER_PARTITION)
        return cls(parts, len(held_out), partitions, max(map(len, parts), default=1))


class CurationPlan(StorePlan):
    """Runs with equal plans resume each other's work."""

    def __init__(self, stores: Sequence[TokmillData], settings: Settings, items: Strings) -> None:
        _require_alike(stores)
        self.settings, self.corpus, self._stores = settings, Corpus(stores), stores
        self.task_plan = TaskPlan.of(self.corpus, settings)
        self.report = b""  # the file of what was removed, once that is known
        contents = [[each.split, each.shard.sha256, each.columns] for each in self.corpus.shards]
        terms = {
            "the release of tokmill": [__version__, VERSION],
            "the list of stores": _hash_of(json.dumps(contents).encode()),
            "the parts": _hash_of(repr(self.task_plan).encode()),
            "the option decontaminate": _hash_of(bytes(items.data), items.offsets.tobytes()),
            **{f"the option {name}": value for name, value in vars(settings).items()},
        }
        super().__init__(terms, {number: [] for number in range(len(self.task_plan.parts))})

    def check(self, receipts: Iterable[Receipt], stats: ReadStats) -> None:
        if not any(receipt.tokens for receipt in receipts):
            raise ValueError(
                "there is nothing to store: every training document was removed; a dry run "
                "of the command shows why"
            )

    def manifest_and_files(
        self, receipts: dict[int, Receipt], stats: ReadStats, generation: int
    ) -> tuple[Manifest, dict[str, bytes]]:
        first, manifests = self._stores[0], [store.manifest for store in self._stores]
        contents = {"removed": self.report}
        if "tokenizer" in first.manifest.other_files:
            contents["tokenizer"] = tokenizer_file_of(first)
        files = {role: file_for(role, data, generation) for role, data in contents.items()}
        splits = (TRAIN, VALIDATION) if self.corpus.held_out else (TRAIN,)
        shards = [each.shards for each in receipts.values()]
        stored, held_out = (
            sum(each.records.get(split, 0) for each in receipts.values())
            for split in (TRAIN, VALIDATION)
        )
        earlier = RecordCounts(*map(sum, zip(*(each.records for each in manifests), strict=True)))
        shared_options = {
            name: value
            for name, value in first.manifest.options.items()
            if name != "exclude" and all(each.options.get(name) == value for each in manifests)
        }
        manifest = Manifest(
            kind=first.kind,
            dtype=first.manifest.dtype,
            eot=first.manifest.eot,
            tokenizer=first.manifest.published_tokenizer(),
            options=shared_options | {"curation": vars(self.settings)},
            input_bytes=None,
            splits={split: [each[split] for each in shards if split in each] for split in splits},
            columns=self.corpus.columns,
            records=earlier._replace(stored=stored, held_out=held_out),
            other_files=files,
            chat_time=first.manifest.chat_time,
            generation=generation,
            plan=self.name,
        )
        return manifest, {files[role].name: data for role, data in contents.items()}


def _hash_of(*pieces: bytes) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:16]


def _require_alike(stores: Sequence[TokmillData]) -> None:
    """Otherwise equal texts would not have equal ids, and one store would hold two layouts."""
    require_one_tokenizer(stores)
    first = stores[0]
    for other in stores[1:]:
        if other.kind != first.kind:
            raise ValueError(
                f"{first.name} holds {PLURALS[first.kind]} and {other.name} holds "
                f"{PLURALS[other.kind]}; curate each by itself"
            )
        for option, argument in _LAYOUT_OPTIONS.items():
            one, two = (each.manifest.options.get(option) for each in (first, other))
            if one != two and not (one in (None, [[], []]) and two in (None, [[], []])):
                raise ValueError(
                    f"{first.name} and {other.name} were prepared with different `{argument}`; "
                    "prepare them alike, or curate each by itself"
                )
