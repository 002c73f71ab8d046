"""A tokenizer.json's model, stages and added tokens, compiled to act as they do in tokenizers."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.checked_json import Json
from tokmill._base.errors import refuse
from tokmill._formats.huggingface.added_tokens import AddedTokenList
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.reading import (
    check_added_token_ids,
    normalizer_changed,
    read_content,
)
from tokmill._formats.tokenizer_file import Vocabulary, no_files
from tokmill._tokenizer.added_tokens import AddedTokenChoices, tokens_to_search_for
from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.definition import Bpe
from tokmill._tokenizer.token_names import names_of_added
from tokmill.tokenizers._decoding import Decoding

_BYTES_OF_UTF8 = (*range(0xC0), *range(0xC2, 0xF5))
_LAYOUT_SECTIONS = dict.fromkeys(["post_processor", "truncation", "padding"])


class Snapshot:
    """A compiled model, with its stages and added tokens. It is immutable, so threads share it."""

    def __init__(self, content: Json, vocabulary: Vocabulary) -> None:
        """Raises ValueError, with the reason, if we cannot run it exactly."""
        self._content, self._vocabulary = content | _LAYOUT_SECTIONS, vocabulary
        self.definition = read_content("", self._content, Config(no_files), vocabulary)
        if len(self.definition.tokens) == 0:
            refuse("a model that has no tokens but added ones")
        self._compiled = Tokenizer(self.definition)
        self._choices = self._compiled.choices
        self._choices_for_words = self._compiled.choices_for_words
        self._engines: dict[bool, _native.NamingEngine] = {}
        self._line_encoders: dict[bool, Callable[[str], list[int]]] = {}
        self._names = vocabulary.names.by_id()

    def with_added_tokens(self, entries: list[Json]) -> Snapshot:
        """Returns a snapshot with these added tokens.

        The model is compiled again only if a change affects one of its own tokens.
        """
        names, content = self._vocabulary.names, self._content | {"added_tokens": entries}
        listed = AddedTokenList(lambda text: names.id_of(text.encode()), len(names))
        for entry in entries:
            listed.add(entry)
        added = listed.finish(self.definition.normalizers)
        changed = set(added).symmetric_difference(self.definition.added_tokens)
        if any(names.id_of(token.text.encode()) is not None for token in changed):
            return Snapshot(content, self._vocabulary)

        updated = copy.copy(self)
        for cached in ("added_names", "decoding"):
            vars(updated).pop(cached, None)
        updated._content = content
        updated._engines = {}
        updated._line_encoders = {}
        updated.definition = definition = self.definition.replace(added_tokens=added)
        updated._choices = updated._choices_for_words = AddedTokenChoices(
            added, definition.normalizers
        )
        searched = tokens_to_search_for(definition, self._compiled.engine)
        if len(searched) < len(added):
            updated._choices = AddedTokenChoices(searched, definition.normalizers)
        return updated

    def engine(self, splits_special_tokens: bool) -> _native.NamingEngine:
        """Returns the engine. With `splits_special_tokens`, those are encoded as plain text."""
        if splits_special_tokens not in self._engines:
            definition = self.definition
            space_symbol = definition.normalized_space_symbol
            normalized = (token for token in definition.added_tokens if token.matching.normalized)
            self._engines[splits_special_tokens] = _native.NamingEngine(
                self._compiled.engine,
                self._added(self._choices, splits_special_tokens),
                self._added(self._choices_for_words, splits_special_tokens),
                self._names,
                takes_any_text=self._takes_any_text(),
                is_byte_level=not definition.model.over_chars,
                space_symbol=definition.space_symbol,
                space_symbols_of_added={token.id: space_symbol for token in normalized},
            )
        return self._engines[splits_special_tokens]

    def _takes_any_text(self) -> bool:
        model = self.definition.model
        if model.fallback.unknown is not None:
            return True
        if model.over_chars or not isinstance(model, Bpe) or model.prefix or model.suffix:
            return bool(model.fallback.byte_ids) and None not in model.fallback.byte_ids
        find = self._compiled.engine.find_token
        return all(find(bytes([byte])) is not None for byte in _BYTES_OF_UTF8)

    def ids_encoder(self, splits_special_tokens: bool) -> Callable[[str], list[int]]:
        """Returns a function from a text to its ids, which builds no Encoding."""
        if splits_special_tokens not in self._line_encoders:
            added = self._added(self._choices, splits_special_tokens)
            encode = self._compiled.engine.encode_function(added)
            self._line_encoders[splits_special_tokens] = encode
        return self._line_encoders[splits_special_tokens]

    def _added(
        self, choices: AddedTokenChoices, splits_special_tokens: bool
    ) -> _native.AddedTokens:
        if not splits_special_tokens:
            return choices.get("all")
        if self._may_find_a_special_whole():
            refuse("encode_special_tokens where ignore_merges could still find one")
        return choices.skipping_specials()

    def _may_find_a_special_whole(self) -> bool:
        """Returns whether ignore_merges could give a special token's id to its plain text."""
        model, names = self.definition.model, self._vocabulary.names
        if not isinstance(model, Bpe) or not model.whole_pieces:
            return False
        nothing = _native.AddedTokens([])
        return any(
            model.over_chars or len(self._compiled.pieces(text, nothing)) == 1
            for text in self.definition.special_tokens
            if names.id_of(text.encode()) is not None
        )

    @cached_property
    def added_names(self) -> dict[int, str]:
        return names_of_added(self.definition)

    @cached_property
    def decoding(self) -> Decoding:
        is_up_to_date = self._compiled.definition is self.definition
        compiled = self._compiled if is_up_to_date else Tokenizer(self.definition)
        return Decoding(compiled, self._content, self._names)

    def check_against(self, original: Any) -> None:
        """Raises ValueError if a live tokenizer still acts on earlier state that its JSON hides."""
        definition = self.definition
        check_added_token_ids(definition, original)
        ordinary = [token for token in definition.added_tokens if not token.special]
        for token in ordinary:
            twice = [token.id] * 2
            if not original.decode(twice, True) and original.decode(twice, False):
                raise ValueError(f"{token.text!r} was added as a special token, and again as not")
        for token in definition.added_tokens if definition.normalizers else ():
            may_be_outdated = token.matching.normalized or not token.special
            if may_be_outdated and self._matches_differently(original, token.text, token.id):
                raise ValueError(normalizer_changed(token.text))

    def mismatched_ids_of(self, original: Any) -> frozenset[int]:
        """Returns the added tokens that a live tokenizer decodes differently.

        It may keep a token's earlier normalized form, and tokenizers 0.22 shows none at all.
        """
        if not self.definition.normalizers:
            return frozenset()
        return frozenset(
            token_id
            for token_id in self.added_names
            for skips in (False, True)
            if original.decode([token_id] * 2, skips) != self.decoding.decode([token_id] * 2, skips)
        )

    def _matches_differently(self, original: Any, text: str, token_id: int) -> bool:
        original_ids = original.encode(text, add_special_tokens=False).ids
        return (token_id in original_ids) != (token_id in self.ids_encoder(False)(text))
