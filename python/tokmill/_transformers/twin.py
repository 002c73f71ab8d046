"""A tokenizers backend as it was at one moment, compiled by us. It never changes."""

from __future__ import annotations

import json
import pickle
import unicodedata
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.stored import Json
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.reading import read_content
from tokmill._formats.huggingface.steps import steps_of
from tokmill._formats.tokenizer_file import no_files
from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.definition import Definition
from tokmill._tokenizer.stages.nfc import Nfc
from tokmill._tokenizer.stages.replace import Replace
from tokmill._transformers.backend_lock import BACKEND_LOCK
from tokmill._transformers.rare import Rare

# Copies of a tokenizer share one twin, and so do those that a forked worker unpickles.
_TWINS: WeakValueDictionary[bytes, Twin] = WeakValueDictionary()


def twin_of(backend: Any) -> Twin:
    """Raises ValueError, with the reason, if we cannot run it exactly."""
    try:
        source = backend.to_str().encode()
    except Exception as error:  # tokenizers raises nothing more particular
        raise ValueError(f"it has a part that is written in Python ({error})") from None
    twin = _TWINS.get(source)
    if twin is None:
        twin = _TWINS[source] = Twin(source, backend)
    twin.check_added_tokens(backend)
    return twin


class Twin:
    def __init__(self, source: bytes, backend: Any) -> None:
        names, rest = _native.NamedBpe.of_tokenizer_json(source) or (None, source)
        content = json.loads(rest)
        definition = read_content("", content, Config(no_files), names)
        tokenizer = Tokenizer(definition)
        for token in definition.added_tokens:
            if backend.token_to_id(token.text) != token.id:
                raise ValueError(f"its added token {token.text!r} would load with another id")

        self.engine = engine = tokenizer.engine
        self._added = {False: tokenizer.added("all")}
        if not _may_find_a_special_whole(tokenizer, names):
            self._added[True] = tokenizer.choices.passing_over_specials()
        self._encode = {
            split: engine.encode_function(added) for split, added in self._added.items()
        }
        self.decodes = _decodes_alike(content)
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

    def has_the_same_spans(self, texts: Sequence[str], trims: bool) -> bool:
        """tokenizers has its own way to say where rewritten text came from."""
        definition = self._definition
        if any(isinstance(step, Replace) for step in definition.normalizers):
            return False
        # When it trims, it takes this letter for a space even in an added token.
        if trims and (definition.model.over_chars or self._has_a_letter_for_space):
            return False
        is_nfc = Nfc() in definition.normalizers
        return not is_nfc or all(unicodedata.is_normalized("NFC", text) for text in texts)

    @cached_property
    def _has_a_letter_for_space(self) -> bool:
        return any("Ġ" in token.text for token in self._definition.added_tokens)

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


def _may_find_a_special_whole(tokenizer: Tokenizer, names: _native.NamedBpe | None) -> bool:
    """Under ignore_merges, tokenizers gives a special token's id to a piece that spells it."""
    model = tokenizer.definition.model
    if not model.whole_pieces:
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
