"""Reads and writes a tokenizer.json's decoder."""

from __future__ import annotations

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

_STRIP_STEP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
_JOIN_STEP = {"type": "Join"}  # what tokenizers does with no decoder: a space between the names

# The kinds of step that the extension can run.
_REPLACE = "replace"  # turns space symbols into spaces
_METASPACE = "metaspace"  # does the same, and strips the first token
_BYTES = "byte_fallback"
_FUSE = "fuse"
_STRIP_SPACE = "strip"
_NO_EFFECT = "no_effect"
_OTHER = "other"

# The chains that the extension runs. Strip must come after Fuse, or it would strip every token.
_NATIVE_CHAINS = {
    (),
    (_FUSE,),
    (_FUSE, _STRIP_SPACE),
    (_FUSE, _REPLACE),
    (_FUSE, _REPLACE, _STRIP_SPACE),
    (_REPLACE,),
    (_REPLACE, _FUSE),
    (_REPLACE, _FUSE, _STRIP_SPACE),
    (_REPLACE, _BYTES),
    (_REPLACE, _BYTES, _FUSE),
    (_REPLACE, _BYTES, _FUSE, _STRIP_SPACE),
    (_BYTES,),
    (_BYTES, _FUSE),
    (_BYTES, _FUSE, _STRIP_SPACE),
    (_BYTES, _FUSE, _REPLACE),
    (_BYTES, _FUSE, _REPLACE, _STRIP_SPACE),
    (_BYTES, _REPLACE),
    (_BYTES, _REPLACE, _FUSE),
    (_BYTES, _REPLACE, _FUSE, _STRIP_SPACE),
    (_BYTES, _METASPACE),
    (_BYTES, _METASPACE, _FUSE),
    (_METASPACE,),
    (_METASPACE, _FUSE),
    (_METASPACE, _BYTES),
    (_METASPACE, _BYTES, _FUSE),
}


def read_decoder(
    content: Json, model: Bpe | WordPiece | Unigram, space_symbol: str, names: _native.NamedTokens
) -> Decoder:
    """Returns the file's decoder.

    The usual chains become settings, which the core runs. Any other is kept as its steps.
    """
    steps = steps_of(content, "decoder")
    if not steps:
        holds_its_spaces = isinstance(model, Bpe) and not (model.prefix or model.suffix)
        return Decoder() if holds_its_spaces else Decoder(steps=(_JOIN_STEP,))
    if not model.over_chars:
        is_usual = all(step["type"] == "ByteLevel" for step in steps)
        return Decoder() if is_usual else Decoder(steps=tuple(steps))
    kinds = [_kind_of(step, space_symbol) for step in steps]
    chain = tuple(kind for kind in kinds if kind != _NO_EFFECT)
    restores_spaces = space_symbol == " " or _REPLACE in chain or _METASPACE in chain
    has_byte_names = any(names.id_of(byte_name(byte).encode()) is not None for byte in range(256))
    knows_its_bytes = _BYTES not in chain or not has_byte_names or model.fallback.byte_ids
    if not (chain in _NATIVE_CHAINS and restores_spaces and knows_its_bytes):
        return Decoder(steps=tuple(steps))
    if _STRIP_SPACE in chain:
        strips = "one_space"
    elif _METASPACE in chain:
        strips = "first_token"
    else:
        strips = "nothing"
    return Decoder(strips=strips, reads_bytes=_BYTES in chain or not has_byte_names)


def _kind_of(step: Json, space_symbol: str) -> str:
    if step["type"] == "Metaspace" and step.get("replacement") == space_symbol:
        return _REPLACE if prepend_scheme_of(step) == "never" else _METASPACE
    if replacement_in(step) == (space_symbol, " "):
        return _REPLACE
    if step == _STRIP_STEP:
        return _STRIP_SPACE
    if step == _STRIP_STEP | {"start": 0}:
        return _NO_EFFECT
    return {"ByteFallback": _BYTES, "Fuse": _FUSE}.get(step["type"], _OTHER)


def write_decoder(definition: Definition) -> Json | None:
    if own := definition.decoder.steps:
        return None if own == (_JOIN_STEP,) else as_section(list(own), "decoder")
    if not definition.model.over_chars:
        return byte_level(prefix_space=False, use_regex=True)
    decoder, space_symbol = definition.decoder, definition.space_symbol
    steps = [replace_step(space_symbol, " ")]
    if decoder.strips == "first_token":
        options = {"add_prefix_space": True, "prepend_scheme": "always", "split": True}
        steps = [{"type": "Metaspace", "replacement": space_symbol, **options}]
    if decoder.reads_bytes and definition.model.fallback.byte_ids:
        steps.append({"type": "ByteFallback"})
    steps.append({"type": "Fuse"})
    return as_section([*steps, _STRIP_STEP] if decoder.strips == "one_space" else steps, "decoder")
