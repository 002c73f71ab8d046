"""A tokenizer.json's decoder, to ours and back."""

from __future__ import annotations

import re

from tokmill import _native
from tokmill._base.stored import Json
from tokmill._formats.huggingface.steps import (
    as_section,
    byte_level,
    prepend_scheme_of,
    replace_step,
    replacement_in,
    steps_of,
)
from tokmill._formats.refusal import refuse
from tokmill._tokenizer.decoding import byte_name
from tokmill._tokenizer.definition import Decoder, Definition

_STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}

# The orders that we run, a letter for each step. Marks become spaces in Replace, or in Metaspace
# (M if it strips the first token). Strip must find the tokens fused, or it would strip each.
_KNOWN_ORDERS = re.compile(r"(?:R?B?|BR)(?:FS?)?|B?FRS?|(?:MB?|BM)F?")


def read_decoder(content: Json, over_chars: bool, mark: str, names: _native.NamedBpe) -> Decoder:
    steps = steps_of(content, "decoder")
    if not over_chars:
        for step in steps:
            if step["type"] != "ByteLevel":
                refuse(f"the {step['type']} decoder")
        return Decoder()
    if not steps:
        return Decoder()
    order = "".join(_letter_of(step, mark) for step in steps)
    restores_spaces = mark == " " or "R" in order or "M" in order
    if not (_KNOWN_ORDERS.fullmatch(order) and restores_spaces):
        refuse("the decoder " + ", ".join(step["type"] for step in steps))
    has_byte_names = any(names.id_of(byte_name(byte).encode()) is not None for byte in range(256))
    if "B" in order and has_byte_names and not content["model"].get("byte_fallback"):
        refuse("the ByteFallback decoder in a model without byte_fallback")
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
    if step["type"] not in ("ByteFallback", "Fuse"):
        refuse(f"this {step['type']} decoder")
    return str(step["type"][0])


def write_decoder(definition: Definition) -> Json | None:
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
