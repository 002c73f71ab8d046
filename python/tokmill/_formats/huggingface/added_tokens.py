"""Added tokens, from a tokenizer.json's entries and from the files beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tokmill._base.stored import Json, optional, required
from tokmill._formats.huggingface.config import Config
from tokmill._formats.refusal import refuse
from tokmill._tokenizer.definition import AddedToken, Matching


class AddedTokenList:
    def __init__(self, id_of: Callable[[str], int | None], first_free_id: int) -> None:
        """`id_of` looks a text up in the vocabulary."""
        self._id_of, self._next_id = id_of, first_free_id
        self.by_text: dict[str, AddedToken] = {}

    def add(self, entry: Json, token_id: int | None = None) -> None:
        """With no id, the token is numbered as tokenizers does it, whatever the entry says."""
        text, special = required(entry, "content", str), required(entry, "special", bool)
        if not text:
            return
        if entry.get("single_word"):
            refuse(f"single_word, on the added token {text!r}")
        matching = Matching(
            lstrip=bool(entry.get("lstrip")),
            rstrip=bool(entry.get("rstrip")),
            normalized=optional(entry, "normalized", bool, not special),
        )
        if known := self.by_text.get(text):
            token_id, special = known.id, special or known.special
        if token_id is None:
            token_id = self._id_of(text)
        if token_id is None:
            token_id = self._next_id
            self._next_id += 1
        elif token_id >= self._next_id and self._id_of(text) is None:
            self._next_id = token_id + 1
        self.by_text[text] = AddedToken(text=text, id=token_id, special=special, matching=matching)

    def make_special(self, entries: Iterable[Json]) -> None:
        """A token that is already here keeps its options."""
        for entry in entries:
            known = self.by_text.get(entry["content"])
            if known is None:
                self.add(entry)
            elif not known.special:
                self.by_text[known.text] = known.replace(special=True)

    def add_configured(self, config: Config) -> None:
        has_options = "added_tokens_decoder" in config.settings
        for entry in config.numbered_entries():
            if has_options or entry["content"] not in self.by_text:
                self.add(entry)
        self.make_special(config.special_entries())

    def finish(self) -> tuple[AddedToken, ...]:
        tokens = tuple(self.by_text.values())
        strips_right = any(token.matching.rstrip for token in tokens)
        if strips_right and any(text[:1].isspace() for text in self.by_text):
            refuse("rstrip together with added tokens that start with white space")
        return tokens
