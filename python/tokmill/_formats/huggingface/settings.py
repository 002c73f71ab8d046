"""What the small files beside a tokenizer.json say."""

from __future__ import annotations

from collections.abc import Sequence

from tokmill._base.stored import Json, checked, read_json_object, required
from tokmill._formats.tokenizer_file import FindFile
from tokmill._tokenizer.definition import AddedToken


def settings_in(find: FindFile, name: str) -> Json:
    path = find(name)
    return read_json_object(path) if path else {}


def text_of(token: object) -> str:
    """A token is given as its text, or as an object with its options too."""
    if isinstance(token, str):
        return token
    return required(checked(token, dict, "a special token"), "content", str)


def find_eot(find: FindFile, added: Sequence[AddedToken]) -> str | None:
    texts = {token.text for token in added}
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        named = settings_in(find, name).get("eos_token")
        if named and text_of(named) in texts:
            return text_of(named)
    token_id = settings_in(find, "config.json").get("eos_token_id")
    return next((token.text for token in added if token.id == token_id), None)
