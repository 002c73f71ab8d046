"""A tokenizers backend as it was at one moment, compiled by us. It never changes."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.stored import Json
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.reading import read_content, refuse_other_ids, text_of_live
from tokmill._formats.huggingface.steps import steps_of
from tokmill._formats.tokenizer_file import no_files, parse_tokenizer_json
from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.definition import Bpe, Definition
from tokmill._transformers.backend_lock import BACKEND_LOCK
from tokmill._transformers.rare import Rare

# Copies of a tokenizer share one twin, and so do those that a forked worker unpickles.
_TWINS: WeakValueDictionary[bytes, Twin] = WeakValueDictionary()


def twin_of(backend: Any) -> Twin:
    """Raises ValueError, with the reason, if we cannot run it exactly."""
    source = text_of_live(backend)
    twin = _TWINS.get(source)
    if twin is None:
        twin = _TWINS[source] = Twin(source, backend)
    twin.check_added_tokens(backend)
    return twin


class Twin:
    def __init__(self, source: bytes, backend: Any) -> None:
        vocabulary, content = parse_tokenizer_json(source, "the tokenizer", rounds_correctly=True)
        definition = read_content("", content, Config(no_files), vocabulary)
        self.tokenizer = tokenizer = Tokenizer(definition)
        refuse_other_ids(definition, backend)

        self.engine = engine = tokenizer.engine
        self.is_bpe = isinstance(definition.model, Bpe)
        self._added = {False: tokenizer.added("all")}
        if not _may_find_a_special_whole(tokenizer, vocabulary and vocabulary.names):
            self._added[True] = tokenizer.choices.passing_over_specials()
        self._encode = {
            split: engine.encode_function(added) for split, added in self._added.items()
        }
        # CLIP's class wraps the backend's own method.
        is_wrapped = bool(content["model"].get("end_of_word_suffix"))
        self.decodes = tokenizer.decoder is engine and _decodes_alike(content) and not is_wrapped
        self.odd_ids = frozenset(
            _ids_that_decode_otherwise(definition, engine, backend) if self.decodes else ()
        )
        self._definition, self._source = definition, source

    def check_added_tokens(self, backend: Any) -> None:
        """A backend may go by an earlier state of them, which its description does not show."""
        for token in self._definition.added_tokens:
            if token.special:
                continue
            twice = [token.id] * 2
            if not backend.decode(twice, True) and backend.decode(twice, False):
                raise ValueError(f"{token.text!r} was added as a special token, and again as not")
            if not self._definition.normalizers:
                continue
            theirs = backend.encode(token.text, add_special_tokens=False).ids
            if (token.id in theirs) != (token.id in self.encode(token.text, False)):
                raise ValueError(f"its normalizer has changed since {token.text!r} was added")

    def added(self, split_special_tokens: bool) -> _native.AddedTokens:
        if split_special_tokens not in self._added:
            raise Rare
        return self._added[split_special_tokens]

    def encode(self, text: str, split_special_tokens: bool) -> list[int]:
        if split_special_tokens not in self._encode:
            raise Rare
        return self._encode[split_special_tokens](text)

    def reference_encodings(self, inputs: Sequence[Any], settings: Json) -> list[Any]:
        """Returns tokenizers' own Encodings, from a copy that later changes cannot reach."""
        with BACKEND_LOCK:
            reference = self._reference
            reference.no_truncation()
            reference.no_padding()
            reference.post_processor = pickle.loads(settings["post_processor"])
            reference.encode_special_tokens = settings["split_special_tokens"]
            if settings.get("truncation"):
                reference.enable_truncation(**settings["truncation"])
            if settings.get("padding"):
                reference.enable_padding(**settings["padding"])
            add = settings["add_special_tokens"]
            return list(reference.encode_batch(list(inputs), add_special_tokens=add))

    @cached_property
    def _reference(self) -> Any:
        from tokenizers import Tokenizer as Backend

        return Backend.from_buffer(self._source)


def _may_find_a_special_whole(tokenizer: Tokenizer, names: _native.NamedTokens | None) -> bool:
    """Under ignore_merges, tokenizers gives a special token's id to a piece that spells it."""
    model = tokenizer.definition.model
    if not isinstance(model, Bpe) or not model.whole_pieces:
        return False
    listed = [
        text
        for text in tokenizer.special_tokens
        if not names or names.id_of(text.encode()) is not None
    ]
    nothing = _native.AddedTokens([])
    return any(model.over_chars or len(tokenizer.pieces(text, nothing)) == 1 for text in listed)


def _decodes_alike(content: Json) -> bool:
    """With no decoder, tokenizers joins names by spaces. Ours never makes a mark from bytes."""
    kinds = [step["type"] for step in steps_of(content, "decoder")]
    if "ByteFallback" in kinds:
        return kinds[:2] == ["Replace", "ByteFallback"]
    return bool(kinds)


def _ids_that_decode_otherwise(
    definition: Definition, engine: _native.Engine, backend: Any
) -> list[int]:
    """ByteLevel reads an added token as it reads any, so "é" becomes the byte E9."""
    return [
        token.id
        for token in definition.added_tokens
        for skips in (False, True)
        if backend.decode([token.id] * 2, skip_special_tokens=skips)
        != engine.decode_text([token.id] * 2, "replace", False, skips)
    ]
