"""Added tokens, and the ids that tokenizers gives them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tokmill import _native
from tokmill._base.checked_json import Json, required


class Entry(NamedTuple):
    """An added token as a tokenizer holds it, in the order of a tokenizer.json."""

    content: str
    single_word: bool
    lstrip: bool
    rstrip: bool
    normalized: bool
    special: bool

    @classmethod
    def of(cls, token: Any) -> Entry:
        """Returns the entry for an AddedToken, tokmill's or tokenizers'."""
        return cls(*(getattr(token, name) for name in cls._fields))

    @classmethod
    def read(cls, entry: Json) -> Entry:
        options = (required(entry, name, bool) for name in cls._fields[1:])
        return cls(required(entry, "content", str), *options)


class AddedToken:
    """A token that is found by its text, before the model sees the rest.

    Unless `normalized` is given, it is looked for in normalized text if it is not special.
    """

    __module__ = "tokmill.tokenizers"  # pickles store this name

    def __init__(
        self,
        content: str | None = None,
        *,
        single_word: bool = False,
        lstrip: bool = False,
        rstrip: bool = False,
        normalized: bool | None = None,
        special: bool = False,
    ) -> None:
        self.content = content or ""
        self.special = special
        self._normalized = normalized
        self.single_word, self.lstrip, self.rstrip = single_word, lstrip, rstrip

    @property
    def normalized(self) -> bool:
        return not self.special if self._normalized is None else self._normalized

    def __str__(self) -> str:
        return self.content

    def __repr__(self) -> str:
        names = ("rstrip", "lstrip", "single_word", "normalized", "special")
        options = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f'AddedToken("{self.content}", {options})'

    def __eq__(self, other: object) -> bool:
        return Entry.of(self) == Entry.of(other) if _is_added_token(other) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.content)

    def __getstate__(self) -> Json:
        return Entry.of(self)._asdict()

    def __setstate__(self, state: Json) -> None:
        AddedToken.__init__(self, **state)


def _is_added_token(value: object) -> bool:
    return all(hasattr(value, name) for name in Entry._fields)


def entries_of(tokens: list[Any], special: bool) -> list[Entry]:
    """Returns their entries. As in tokenizers, `special` changes the caller's tokens too."""
    if not isinstance(tokens, list):
        raise TypeError(f"`tokens` must be a list, not {type(tokens).__name__}")
    entries = []
    for given in tokens:
        token = AddedToken(given) if isinstance(given, str) else given
        if not _is_added_token(token):
            raise TypeError("Input must be a List[Union[str, AddedToken]]")
        token.special |= special
        entries.append(Entry.of(token))
    return entries


class AddedVocabulary(NamedTuple):
    """All of a tokenizer's added tokens. It is replaced, and never changed."""

    ids: Mapping[str, int] = {}
    entries: Mapping[int, Entry] = {}
    special_texts: frozenset[str] = frozenset()  # one stays here if it is added again as ordinary

    def with_more(
        self, more: Iterable[Entry], names: _native.NamedTokens
    ) -> tuple[AddedVocabulary, int]:
        """Returns a copy with more tokens, and how many of them changed anything.

        `names` are the model's.
        """
        ids, entries, special_texts = dict(self.ids), dict(self.entries), set(self.special_texts)
        next_id = max(len(names), max(entries, default=-1) + 1)
        count = 0
        for entry in more:
            token_id = ids.get(entry.content, names.id_of(entry.content.encode()))
            if not entry.content or (token_id is not None and entries.get(token_id) == entry):
                continue
            if token_id is None:
                token_id = next_id
                next_id += 1
            ids[entry.content] = token_id
            entries[token_id] = entry
            if entry.special:
                special_texts.add(entry.content)
            count += 1
        return AddedVocabulary(ids, entries, frozenset(special_texts)), count

    def to_json(self) -> list[Json]:
        return [{"id": i, **entry._asdict()} for i, entry in sorted(self.entries.items())]

    def to_effective_json(self) -> list[Json]:
        """Like `to_json`, but a token that was ever added as special is special."""
        return [
            entry | {"special": entry["content"] in self.special_texts} for entry in self.to_json()
        ]
