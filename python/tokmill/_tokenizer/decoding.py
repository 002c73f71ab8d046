"""What a definition's ids decode to, as the extension takes it."""

from __future__ import annotations

from tokmill import _native
from tokmill._native import Strip
from tokmill._tokenizer.definition import Definition, Unigram

STRIPS = {
    "nothing": Strip.NOTHING,
    "one_space": Strip.ONE_SPACE,
    "first_token": Strip.SPACES_OF_FIRST_TOKEN,
}


def byte_name(byte: int) -> str:
    return f"<0x{byte:02X}>"


def runs_in_the_core(definition: Definition) -> bool:
    """Of the chains of steps, only WordPiece's alone does, and only where names are bytes."""
    kinds = [step.get("type") for step in definition.decoder.steps]
    has_plain_names = definition.model.over_chars and definition.space_mark == " "
    return not kinds or (
        kinds == ["WordPiece"] and has_plain_names and not definition.model.fallback.byte_ids
    )


def _word_rules(definition: Definition) -> tuple[bytes | None, bool]:
    """Returns the prefix that WordPiece's decoder takes off, and whether it cleans up."""
    if not definition.decoder.steps or not runs_in_the_core(definition):
        return None, False
    from tokmill._base.checked_json import required

    (step,) = definition.decoder.steps
    return required(step, "prefix", str).encode(), required(step, "cleanup", bool)


def compile_decoding(
    definition: Definition, normalized: dict[str, bytes]
) -> tuple[_native.TokenList, _native.DecodeRules]:
    """Returns the tokens that merging never makes, and the rules.

    As in tokenizers, an added token that is looked for in `normalized` form decodes to that.
    """
    if definition.decoder.strips not in STRIPS:
        raise ValueError(f"a decoder cannot strip {definition.decoder.strips!r}")
    mark = definition.space_mark.encode()
    fallback = enumerate(definition.model.fallback.byte_ids)
    byte_of = {token_id: byte for byte, token_id in fallback if token_id is not None}
    others = [(bytes([byte]), token_id) for token_id, byte in byte_of.items()]
    literal_space_ids, changed = [], {}
    marks_when_normalized = any(step.new_mark for step in definition.normalizers)
    for token in definition.named_tokens:
        as_written = token.text.encode().replace(mark, b" ")
        form = normalized.get(token.text)
        shown = as_written if form is None else form.replace(mark, b" ")
        others.append((shown, token.id))
        if shown != as_written:
            changed[token.id] = shown
        has_become_marks = mark == b" " or (form is not None and marks_when_normalized)
        if b" " in (form or token.text.encode()) and not has_become_marks:
            literal_space_ids.append(token.id)

    tokens = _native.TokenList.of_pairs(others)  # which checks the ids
    ordinary_ids = set(definition.tokens.to_dict().values()) if changed else set()
    respelled = {token_id: changed[token_id] for token_id in changed.keys() & ordinary_ids}
    if not definition.decoder.reads_bytes:
        respelled |= {token_id: byte_name(byte).encode() for token_id, byte in byte_of.items()}
    elif isinstance(definition.model, Unigram):  # which may list them by name among its tokens
        respelled |= {token_id: bytes([byte]) for token_id, byte in byte_of.items()}
    word_prefix, cleans_up = _word_rules(definition)
    rules = _native.DecodeRules(
        strip=STRIPS[definition.decoder.strips],
        special_ids=list(definition.special_tokens.values()),
        byte_ids=list(byte_of),
        literal_space_ids=literal_space_ids,
        respelled=respelled,
        word_prefix=word_prefix,
        cleans_up=cleans_up,
    )
    return tokens, rules
