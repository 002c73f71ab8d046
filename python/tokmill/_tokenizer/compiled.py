"""A definition, compiled: the native engine, and what each call does about added tokens."""

from __future__ import annotations

from functools import cached_property

from tokmill import _native
from tokmill._base.arguments import native_threads, one_of
from tokmill._base.errors import disallowed_special
from tokmill._tokenizer.definition import END_OF_TEXT, Definition, Matching
from tokmill._tokenizer.pipeline import compile_pipeline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from typing import Any, Literal, TypeAlias

    import numpy as np
    from numpy.typing import DTypeLike, NDArray

    Specials: TypeAlias = Literal["all"] | Collection[str]
    Eot: TypeAlias = Literal["after", "before"] | None
    FlatIds: TypeAlias = tuple[NDArray[Any], NDArray[np.int64]]

_MAX_CACHED_CHOICES = 64
_PLAIN_MATCHING = Matching()


class Tokenizer:
    def __init__(self, definition: Definition) -> None:
        if len(definition.tokens) == 0:
            raise ValueError("`mergeable_ranks` is empty; an encoding needs at least one token")
        self.definition = definition
        self.special_tokens = definition.special_tokens
        self._added_ids = {token.text: token.id for token in definition.added_tokens}
        added = _native.TokenList.of_dict({text.encode(): i for text, i in self._added_ids.items()})
        self.max_id = max(definition.tokens.max_id(), added.max_id())
        self._pipeline = compile_pipeline(definition.normalizers, definition.pre_tokenizers)
        self.engine = _native.Engine(
            tokens=definition.tokens,
            added=added,
            merges=definition.model.merges,
            whole_pieces=definition.model.whole_pieces,
            pipeline=self._pipeline,
        )
        self._choices: dict[tuple[Specials, Specials], _native.AddedTokens] = {}

    def added(self, allowed: Specials = (), disallowed: Specials = ()) -> _native.AddedTokens:
        """Returns the added tokens that a call looks for, and the special ones that it refuses."""
        choice = (_frozen("allowed_special", allowed), _frozen("disallowed_special", disallowed))
        found = self._choices.get(choice)
        if found is None:
            if len(self._choices) >= _MAX_CACHED_CHOICES:
                self._choices.clear()
            found = self._choices[choice] = self._choose(*choice)
        return found

    def _choose(self, allowed: Specials, disallowed: Specials) -> _native.AddedTokens:
        in_raw_text, in_normalized_text, refused = [], [], []
        for token in self.definition.added_tokens:
            is_allowed = not token.special or allowed == "all" or token.text in allowed
            is_refused = not is_allowed if disallowed == "all" else token.text in disallowed
            if is_refused and token.special:
                refused.append(_native.AddedToken(token.text, token.id))
            if not is_allowed:
                continue
            matching = token.matching or _PLAIN_MATCHING
            native = _native.AddedToken(token.text, token.id, matching.lstrip, matching.rstrip)
            if matching.normalized:
                in_normalized_text.append(native)
            else:
                in_raw_text.append(native)
        return _native.AddedTokens(
            allowed=in_raw_text, allowed_after_normalizing=in_normalized_text, disallowed=refused
        )

    def refuse_other_strings(self, texts: Iterable[str], disallowed: Specials) -> None:
        """`disallowed_special` may name any string, and the engine knows only special tokens."""
        if disallowed and disallowed != "all":
            strings = sorted(set(disallowed) - self.special_tokens.keys())
            for text in texts:
                for string in strings:
                    if string in text:
                        raise disallowed_special(string)

    def pieces(self, text: str | bytes, added: _native.AddedTokens) -> list[bytes | int]:
        """Returns each piece's bytes, and each added token's id."""
        return self._pipeline.pieces(text, added)

    def cut_finder(self, allowed: Specials) -> Callable[[bytes], int]:
        """Returns a function that finds the last place where UTF-8 text can be cut safely."""
        pipeline, added = self.engine.pipeline(), self.added(allowed)
        return lambda text: pipeline.last_cut(text, added)

    @cached_property
    def sorted_tokens(self) -> list[bytes]:
        return sorted(self.definition.tokens.to_dict())

    @property
    def eot_token(self) -> int:
        if self.definition.eot is None:
            raise KeyError(END_OF_TEXT)
        return self._added_ids[self.definition.eot]

    def require_eot_token(self) -> int:
        if self.definition.eot is None:
            raise ValueError(
                "this encoding has no end-of-text token; name one with `eot_token=` when you load "
                "it, or do without (`eot=None`)"
            )
        return self.eot_token

    def id_dtype(self, dtype: DTypeLike | None = None) -> np.dtype[Any]:
        """Returns `dtype` once checked, or else the smallest that holds every id."""
        import numpy as np

        if dtype is None:
            return np.dtype(np.uint16 if self.max_id < 1 << 16 else np.uint32)
        chosen = np.dtype(dtype)
        is_integer = chosen.kind in "iu" and chosen.isnative
        if not is_integer or np.iinfo(chosen.name).max < self.max_id:
            raise ValueError(
                f"`dtype={chosen}` cannot hold ids up to {self.max_id}; use {self.id_dtype()}"
            )
        return chosen

    def encode_flat(
        self,
        texts: _native.Texts,
        added: _native.AddedTokens,
        eot: Eot = None,
        dtype: DTypeLike | None = None,
        num_threads: int | None = None,
    ) -> FlatIds:
        one_of(("after", "before", None), "eot", eot)
        return self.engine.encode_flat(
            texts,
            added,
            threads=native_threads(num_threads),
            dtype=self.id_dtype(dtype),
            before_each=self.require_eot_token() if eot == "before" else None,
            after_each=self.require_eot_token() if eot == "after" else None,
        )


def _frozen(name: str, specials: Specials | None) -> Specials:
    if not isinstance(specials, str):
        return frozenset(() if specials is None else specials)
    if specials != "all":
        raise TypeError(f"`{name}` must be 'all' or a set of strings, such as {{{specials!r}}}")
    return "all"
