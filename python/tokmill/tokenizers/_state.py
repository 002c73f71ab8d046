"""State, the immutable contents of a Tokenizer.

A change makes a new state, so threads that encode need no lock.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.checked_json import Json, objects_in, optional, parse_json_object, required
from tokmill._formats.huggingface.models import check_options, kind_of, read_vocabulary
from tokmill._formats.huggingface.reading import normalizer_changed
from tokmill._formats.tokenizer_file import Vocabulary, parse_tokenizer_json
from tokmill.tokenizers import _layout
from tokmill.tokenizers._added_tokens import AddedVocabulary, Entry
from tokmill.tokenizers._snapshot import Snapshot

_STAGES = ("normalizer", "pre_tokenizer", "decoder")
_BPE_DEFAULTS: Json = {
    **dict.fromkeys(["dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix"]),
    **dict.fromkeys(["fuse_unk", "byte_fallback", "ignore_merges"], False),
}


def json_with_model(described: bytes | None) -> bytes:
    """Returns a tokenizer.json that has nothing but this model."""
    return b'{"model":%b}' % (described or b"null")


@dataclass(frozen=True)
class Model:
    """A tokenizer.json's model section, parsed."""

    settings: Json  # its section of a tokenizer.json, perhaps without the vocabulary and merges
    vocabulary: Vocabulary
    source: bytes  # a tokenizer.json that has the whole section

    @classmethod
    def parse(cls, source: bytes, where: object, is_exact: bool) -> tuple[Model, Json]:
        """Returns the model and the rest of the file. `is_exact` is for a live tokenizer's text."""
        vocabulary, content = parse_tokenizer_json(source, where, rounds_correctly=is_exact)
        settings = required(content, "model", dict)
        check_options(settings)
        return cls(settings, vocabulary or read_vocabulary(settings), source), content

    def section(self) -> Json:
        """Returns the section, with the defaults that old files omit and transformers expects."""
        model = required(parse_json_object(self.source, "the model"), "model", dict)
        kind = kind_of(model)
        return {"type": kind} | (_BPE_DEFAULTS if kind == "BPE" else {}) | model

    @cached_property
    def names_by_id(self) -> _native.NamesById:
        return self.vocabulary.names.by_id()


@dataclass(frozen=True)
class Pipeline:
    """A tokenizer's model, stages and added tokens. They are compiled on first use."""

    model: Model
    stages: Json
    added: AddedVocabulary
    previous_snapshot: Snapshot | None = None  # of the same model and stages

    @cached_property
    def snapshot(self) -> Snapshot:
        entries = self.added.to_effective_json()
        if self.previous_snapshot is not None:
            snapshot = self.previous_snapshot.with_added_tokens(entries)
        else:
            content = self.stages | {"model": self.model.settings, "added_tokens": entries}
            snapshot = Snapshot(content, self.model.vocabulary)
        for token in snapshot.definition.added_tokens:
            if self.added.ids[token.text] != token.id:
                raise ValueError(f"the added token {token.text!r} has the id of an earlier model")
        return snapshot

    def with_added(self, added: AddedVocabulary) -> Pipeline:
        return replace(
            self, added=added, previous_snapshot=vars(self).get("snapshot", self.previous_snapshot)
        )

    @cached_property
    def size_with_added(self) -> int:
        names = self.model.vocabulary.names
        return len(names) + sum(names.id_of(text.encode()) is None for text in self.added.ids)


@dataclass(frozen=True)
class State:
    """A Tokenizer's pipeline and settings, each compiled when it is first used."""

    pipeline: Pipeline
    post_processor: Json | None = None
    truncation: Json | None = None
    padding: Json | None = None
    encode_special_tokens: bool = False
    # An added token whose normalized form changed when the normalizer was edited in place.
    outdated_token: str | None = None

    @classmethod
    def parse(cls, source: bytes, where: object, is_exact: bool = False) -> State:
        model, content = Model.parse(source, where, is_exact)
        if (version := content.get("version", "1.0")) != "1.0":
            raise ValueError(f"Unknown tokenizer version '{version}'; use tokmill.load_encoding")
        entries = map(Entry.read, objects_in(content, "added_tokens"))
        added, _ = AddedVocabulary().with_more(entries, model.vocabulary.names)
        return cls(
            Pipeline(model, {name: content.get(name) for name in _STAGES}, added),
            optional(content, "post_processor", dict, None),
            _layout.read_truncation(optional(content, "truncation", dict, None)),
            _layout.read_padding(optional(content, "padding", dict, None)),
        )

    @cached_property
    def processors(self) -> _native.Processors:
        return _layout.compile_processors(self.post_processor)

    @cached_property
    def layout(self) -> _native.Layout:
        return _layout.compile_layout(self.processors, self.truncation, self.padding)

    @cached_property
    def engine(self) -> _native.NamingEngine:
        if self.outdated_token is not None:  # not a ValueError, since falling back cannot help
            raise RuntimeError(normalizer_changed(self.outdated_token))
        return self.pipeline.snapshot.engine(self.encode_special_tokens)

    def check_processors(self) -> None:
        """Raises ValueError if we cannot run the post-processor exactly."""
        _ = self.processors

    def check_layout(self) -> None:
        """Raises ValueError if the post-processor, the truncation or the padding is not valid."""
        _ = self.layout

    def check(self) -> State:
        """Returns itself, or raises ValueError if we cannot run it exactly."""
        _ = self.layout, self.engine
        return self

    def with_settings(self, **settings: Any) -> State:
        changed = replace(self, **settings)
        # The compiled processors are kept, since transformers changes settings on every call.
        vars(changed)["processors"] = self.processors
        return changed

    def section(self, name: str) -> Json | None:
        if name == "model":
            return self.pipeline.model.section()
        return self.post_processor if name == "post_processor" else self.pipeline.stages[name]

    def with_component(self, name: str, described: bytes | None) -> State:
        """Returns a state with one component replaced. `described` is the component's JSON."""
        pipeline = self.pipeline
        if name == "model":
            model, _ = Model.parse(json_with_model(described), "the model", is_exact=True)
            return replace(self, pipeline=Pipeline(model, pipeline.stages, pipeline.added))
        section = None if described is None else json.loads(described)
        if name == "post_processor":
            return replace(self, post_processor=section)
        stages = pipeline.stages | {name: section}
        changed = replace(self, pipeline=Pipeline(pipeline.model, stages, pipeline.added))
        return replace(changed, outdated_token=None) if name == "normalizer" else changed

    def to_text(self, pretty: bool) -> str:
        sections = ("normalizer", "pre_tokenizer", "post_processor", "decoder", "model")
        content = {
            "version": "1.0",
            "truncation": _layout.write_truncation(self.truncation),
            "padding": _layout.write_padding(self.padding),
            "added_tokens": self.pipeline.added.to_json(),
            **{name: self.section(name) for name in sections},
        }
        if pretty:
            return json.dumps(content, ensure_ascii=False, indent=2)
        return json.dumps(content, ensure_ascii=False, separators=(",", ":"))
