"""What a definition's ids decode to, as the extension takes it."""

from __future__ import annotations

from tokmill import _native
from tokmill._native import Strip
from tokmill._tokenizer.definition import Definition, Unigram

_STRIPS = {
    "nothing": Strip.NOTHING,
    "one_space": Strip.ONE_SPACE,
    "first_token": Strip.SPACES_OF_FIRST_TOKEN,
}


def byte_name(byte: int) -> str:
    return f"<0x{byte:02X}>"


def is_decoded_natively(definition: Definition) -> bool:
    """Returns whether the extension can run this definition's decoder.

    Of the chains of steps, it runs only a lone WordPiece, and only where a token's name is its
    bytes.
    """
    kinds = [step.get("type") for step in definition.decoder.steps]
    has_plain_names = definition.model.over_chars and definition.space_symbol == " "
    return not kinds or (
        kinds == ["WordPiece"] and has_plain_names and not definition.model.fallback.byte_ids
    )


def _word_rules(definition: Definition) -> tuple[bytes | None, bool]:
    """Returns the prefix that WordPiece's decoder takes off, and whether it cleans up."""
    if not definition.decoder.steps or not is_decoded_natively(definition):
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
    if definition.decoder.strips not in _STRIPS:
        raise ValueError(f"a decoder cannot strip {definition.decoder.strips!r}")
    space_symbol = definition.space_symbol.encode()
    fallback = enumerate(definition.model.fallback.byte_ids)
    byte_of = {token_id: byte for byte, token_id in fallback if token_id is not None}
    extra_tokens = [(bytes([byte]), token_id) for token_id, byte in byte_of.items()]
    literal_space_ids = []
    changed = {}
    normalizer_replaces_spaces = any(step.new_space_symbol for step in definition.normalizers)
    for token in definition.named_tokens:
        as_written = token.text.encode().replace(space_symbol, b" ")
        form = normalized.get(token.text)
        shown = as_written if form is None else form.replace(space_symbol, b" ")
        extra_tokens.append((shown, token.id))
        if shown != as_written:
            changed[token.id] = shown
        spaces_are_symbols = space_symbol == b" " or (
            form is not None and normalizer_replaces_spaces
        )
        if b" " in (form or token.text.encode()) and not spaces_are_symbols:
            literal_space_ids.append(token.id)

    tokens = _native.TokenList.of_pairs(extra_tokens)  # this checks the ids
    ordinary_ids = set(definition.tokens.to_dict().values()) if changed else set()
    overrides = {token_id: changed[token_id] for token_id in changed.keys() & ordinary_ids}
    if not definition.decoder.reads_bytes:
        overrides |= {token_id: byte_name(byte).encode() for token_id, byte in byte_of.items()}
    elif isinstance(definition.model, Unigram):  # its tokens may include the byte names
        overrides |= {token_id: bytes([byte]) for token_id, byte in byte_of.items()}
    word_prefix, cleans_up = _word_rules(definition)
    rules = _native.DecodeRules(
        strip=_STRIPS[definition.decoder.strips],
        special_ids=list(definition.special_tokens.values()),
        byte_ids=list(byte_of),
        literal_space_ids=literal_space_ids,
        text_overrides=overrides,
        word_prefix=word_prefix,
        cleans_up=cleans_up,
    )
    return tokens, rules
