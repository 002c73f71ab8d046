"""Ids to text, as tokenizers does it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tokmill import _native
from tokmill._base.checked_json import Json
from tokmill._formats.huggingface.stages import steps_of
from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.decoder_steps import compile_steps
from tokmill._tokenizer.token_names import names_of_added


class Decoding:
    """Decodes as tokenizers does: natively where that agrees, and otherwise step by step."""

    def __init__(self, compiled: Tokenizer, content: Json, names: _native.NamesById) -> None:
        definition, steps = compiled.definition, steps_of(content, "decoder")
        self._steps = compile_steps([{"type": "Join"}] if content.get("decoder") is None else steps)
        self._names, self._added_names = names, names_of_added(definition)
        self._special_texts = definition.special_tokens.keys()
        calls = _native.ShortCalls(compiled.engine, compiled.resolve_specials)
        self._decode_text = calls.make_decode_text()
        kinds = [step["type"] for step in steps]
        self._is_native = compiled.decoder is compiled.engine and _core_decodes_alike(kinds)
        suspects = [token.id for token in definition.named_tokens] if self._is_native else []
        self._mismatched_ids = frozenset(filter(self._decodes_differently, suspects))

    def name_of(self, token_id: int) -> str | None:
        name = self._names.get(token_id)
        return self._added_names.get(int(token_id), name)

    def decode(self, ids: Any, skip_special: bool) -> str:
        try:
            text = self.decode_natively(ids, skip_special)
        except OverflowError:
            raise OverflowError(
                "a token id must be from 0 to 4294967295; leave out labels such as -100"
            ) from None
        return self._decode_by_names(ids, skip_special) if text is None else text

    def decode_natively(self, ids: Any, skip_special: bool) -> str | None:
        """Returns None for what the core would decode otherwise than tokenizers."""
        if not self._is_native or (
            self._mismatched_ids and not self._mismatched_ids.isdisjoint(map(int, ids))
        ):
            return None
        try:
            return self._decode_text(ids, "replace", False, skip_special)
        except KeyError:  # an id that is no token is skipped, but a negative one is an error
            return self._decode_text(ids, "replace", True, skip_special)

    def _decode_by_names(self, ids: Iterable[int], skip_special: bool) -> str:
        names = [name for name in map(self.name_of, ids) if name is not None]
        if skip_special:
            names = [name for name in names if name not in self._special_texts]
        for step in self._steps:
            names = step(names, "replace")
        return "".join(names)

    def _decodes_differently(self, token_id: int) -> bool:
        """Returns whether the core decodes this token differently from tokenizers.

        ByteLevel reads an added token as it reads any, so "é" becomes the byte E9.
        """
        twice = [token_id] * 2
        return any(
            self._decode_by_names(twice, skips) != self._decode_text(twice, "replace", False, skips)
            for skips in (False, True)
        )


def _core_decodes_alike(kinds: list[str]) -> bool:
    """Returns whether the core gives tokenizers' text for these decoder steps.

    With no decoder, tokenizers joins names by spaces. The core never makes a space symbol from byte
    tokens.
    """
    if "ByteFallback" in kinds:
        return kinds[:2] == ["Replace", "ByteFallback"]
    return bool(kinds) and kinds.count("ByteLevel") < 2
