"""A tokenizer.json's decoder, to ours and back."""

from __future__ import annotations

import re

from tokmill import _native
from tokmill._base.checked_json import Json
from tokmill._formats.huggingface.stages import (
    as_section,
    byte_level,
    prepend_scheme_of,
    replace_step,
    replacement_in,
    steps_of,
)
from tokmill._tokenizer.decoding import byte_name
from tokmill._tokenizer.definition import Bpe, Decoder, Definition, Unigram, WordPiece

_STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
_JOIN = {"type": "Join"}  # what tokenizers does with no decoder: a space between the names

# The orders that we run, a letter for each step. Marks become spaces in Replace, or in Metaspace
# (M if it strips the first token). Strip must find the tokens fused, or it would strip each.
_KNOWN_ORDERS = re.compile(r"(?:R?B?|BR)(?:FS?)?|B?FRS?|(?:MB?|BM)F?")


def read_decoder(
    content: Json, model: Bpe | WordPiece | Unigram, mark: str, names: _native.NamedTokens
) -> Decoder:
    """The usual chains become settings, which the core runs. Any other is kept as its steps."""
    steps = steps_of(content, "decoder")
    if not steps:
        holds_its_spaces = isinstance(model, Bpe) and not (model.prefix or model.suffix)
        return Decoder() if holds_its_spaces else Decoder(steps=(_JOIN,))
    if not model.over_chars:
        is_usual = all(step["type"] == "ByteLevel" for step in steps)
        return Decoder() if is_usual else Decoder(steps=tuple(steps))
    order = "".join(_letter_of(step, mark) for step in steps)
    restores_spaces = mark == " " or "R" in order or "M" in order
    has_byte_names = any(names.id_of(byte_name(byte).encode()) is not None for byte in range(256))
    knows_its_bytes = "B" not in order or not has_byte_names or model.fallback.byte_ids
    if not (_KNOWN_ORDERS.fullmatch(order) and restores_spaces and knows_its_bytes):
        return Decoder(steps=tuple(steps))
    strips = "one_space" if "S" in order else "first_token" if "M" in order else "nothing"
    return Decoder(strips=strips, reads_bytes="B" in order or not has_byte_names)


def _letter_of(step: Json, mark: str) -> str:
    if step["type"] == "Metaspace" and step.get("replacement") == mark:
        return "R" if prepend_scheme_of(step) == "never" else "M"
    if replacement_in(step) == (mark, " "):
        return "R"
    if step == _STRIP:
        return "S"
    if step == _STRIP | {"start": 0}:
        return ""
    return {"ByteFallback": "B", "Fuse": "F"}.get(step["type"], "?")


def write_decoder(definition: Definition) -> Json | None:
    if own := definition.decoder.steps:
        return None if own == (_JOIN,) else as_section(list(own), "decoder")
    if not definition.model.over_chars:
        return byte_level(prefix_space=False, use_regex=True)
    decoder, mark = definition.decoder, definition.space_mark
    steps = [replace_step(mark, " ")]
    if decoder.strips == "first_token":
        options = {"add_prefix_space": True, "prepend_scheme": "always", "split": True}
        steps = [{"type": "Metaspace", "replacement": mark, **options}]
    if decoder.reads_bytes and definition.model.fallback.byte_ids:
        steps.append({"type": "ByteFallback"})
    steps.append({"type": "Fuse"})
    return as_section([*steps, _STRIP] if decoder.strips == "one_space" else steps, "decoder")
