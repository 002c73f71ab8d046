"""Added tokens, from a tokenizer.json's entries and from the files beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tokmill._base.checked_json import Json, optional, required
from tokmill._base.errors import refuse
from tokmill._formats.huggingface.config import Config
from tokmill._tokenizer.added_tokens import normalized_forms
from tokmill._tokenizer.alphabet import from_printable
from tokmill._tokenizer.definition import AddedToken, Definition, Matching
from tokmill._tokenizer.pipeline import space_symbol_after
from tokmill._tokenizer.stages.normalizers import Nfc, Prepend, SentencePieceRules, SpaceSymbol
from tokmill._tokenizer.stages.stage import Normalizer
from tokmill._tokenizer.white_space import is_white_space


class AddedTokenList:
    """Collects a model's added tokens, and gives them the ids that tokenizers would."""

    def __init__(self, id_of: Callable[[str], int | None], first_free_id: int) -> None:
        """`id_of` looks a text up in the vocabulary."""
        self._id_of, self._next_id = id_of, first_free_id
        self.by_text: dict[str, AddedToken] = {}

    def add(self, entry: Json, token_id: int | None = None) -> None:
        """Adds a tokenizer.json's entry.

        With no id, the token is numbered as tokenizers does it, whatever the entry says.
        """
        text, special = required(entry, "content", str), required(entry, "special", bool)
        if not text:
            return
        matching = Matching(
            lstrip=bool(entry.get("lstrip")),
            rstrip=bool(entry.get("rstrip")),
            normalized=optional(entry, "normalized", bool, not special),
            single_word=bool(entry.get("single_word")),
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
        """Makes these tokens special, and adds the new ones. Existing ones keep their options."""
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
        self.make_special(config.special_entries_with_defaults())

    def finish(self, normalizers: Sequence[Normalizer]) -> tuple[AddedToken, ...]:
        tokens, space_symbol = tuple(self.by_text.values()), space_symbol_after(normalizers)
        forms = normalized_forms(tokens, normalizers)
        _check_searched_together({t: t.text for t in tokens if t.text not in forms})
        _check_searched_together(
            {
                t: forms[t.text][0].decode().replace(" ", space_symbol)
                for t in tokens
                if t.text in forms
            }
        )
        return tokens


def _check_searched_together(forms: dict[AddedToken, str]) -> None:
    """Raises ValueError if one search cannot find these tokens as tokenizers does.

    `forms` has the text that is looked for, by token.
    """
    strips_right = any(token.matching.rstrip for token in forms)
    owners: dict[str, str] = {}
    for token, form in forms.items():
        if not form:
            refuse(f"the added token {token.text!r}, of which normalizing leaves nothing")
        if strips_right and is_white_space(form[0]):
            refuse("rstrip together with added tokens that start with white space")
        if owners.setdefault(form, token.text) != token.text:
            raise ValueError(
                f"the added tokens {owners[form]!r} and {token.text!r} are one text once they are "
                "normalized, and tokenizers gives it either id by chance; remove one of them"
            )


def may_be_a_piece(token: AddedToken, definition: Definition) -> bool:
    """Whether a text in which the token is not found may still give a piece of the token's name.

    Under ignore_merges, tokenizers gives that piece the token's id, if the vocabulary lists it.
    """
    text = token.text
    space_symbol = definition.space_symbol
    normalizers = definition.normalizers
    if definition.model.over_chars:
        stands_for_other_text = space_symbol != " " and space_symbol in text
    else:
        try:
            stands_for_other_text = from_printable(text) != text.encode()
        except ValueError:  # it is not in GPT-2's alphabet, and every piece's name is
            return False
    if stands_for_other_text or token.matching.single_word:
        return True
    if token.matching.normalized:
        return normalized_forms([token], normalizers)[text][0] != text.encode()
    return any(_may_write(step, text) for step in normalizers)


def _may_write(normalizer: Normalizer, text: str) -> bool:
    match normalizer:
        case Prepend():
            return text.startswith(normalizer.text)
        case Nfc():
            return not text.isascii()
    return not isinstance(normalizer, (SpaceSymbol, SentencePieceRules))
