"""Tokens by their names, as Hugging Face's files write them."""

from __future__ import annotations

from tokmill._tokenizer.added_tokens import normalized_forms
from tokmill._tokenizer.alphabet import to_printable
from tokmill._tokenizer.decoding import byte_name
from tokmill._tokenizer.definition import Definition


def names_by_id(definition: Definition) -> dict[int, str]:
    """Returns the name of every token that is not only an added one."""
    tokens = definition.tokens.to_pairs()
    if definition.model.over_chars:
        space_symbol = definition.space_symbol
        names = {token_id: token.decode().replace(" ", space_symbol) for token, token_id in tokens}
    else:
        names = {token_id: to_printable(token) for token, token_id in tokens}
    byte_ids = enumerate(definition.model.fallback.byte_ids)
    names |= {token_id: byte_name(byte) for byte, token_id in byte_ids if token_id is not None}
    return names | {token.id: token.text for token in definition.inert_tokens}


def names_of_added(definition: Definition) -> dict[int, str]:
    """Returns each added token's name by id. A normalized token is named by its normalized form."""
    forms = normalized_forms(definition.added_tokens, definition.normalizers)
    space_symbol = definition.normalized_space_symbol
    names = {text: form.decode().replace(" ", space_symbol) for text, (form, _) in forms.items()}
    return {t.id: names.get(t.text, t.text) for t in reversed(definition.added_tokens)}
