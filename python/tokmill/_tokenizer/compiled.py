"""The layer between an Encoding and the extension: the engine, and rules for special tokens."""

from __future__ import annotations

from tokmill import _native
from tokmill._arguments import native_threads, one_of
from tokmill._vocab.patterns import compile_pattern

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Mapping
    from typing import Any, Literal, TypeAlias, TypedDict

    import numpy as np
    from numpy.typing import DTypeLike, NDArray

    Specials: TypeAlias = Literal["all"] | Collection[str]
    Eot: TypeAlias = Literal["after", "before"] | None
    FlatIds: TypeAlias = tuple[NDArray[Any], NDArray[np.int64]]

    class AddedToken(TypedDict):
        id: int
        lstrip: bool
        rstrip: bool
        normalized: bool

    class Dialect(TypedDict, total=False):
        """How an encoding departs from tiktoken's scheme. Saved files hold it as it is."""

        eot_token: str | None  # the end-of-text token, if it is not <|endoftext|>
        merges: list[list[int]]  # (left, right, merged) ids by priority; else ranks decide
        whole_pieces: bool  # False if a piece that is a token must still be reached by merging
        splits: list[str]  # patterns applied in turn, each keeping what it does not match
        nfc: bool
        prefix_space: bool
        added_tokens: dict[str, AddedToken]  # those that are not special are always matched


_MAX_CACHED_RULES = 64


class Rules:
    """One choice of allowed and disallowed special tokens."""

    def __init__(
        self, engine: _native.Engine, native: _native.SpecialRules, other_strings: list[str]
    ) -> None:
        self.native = native
        self.encode: Callable[[str], list[int]] = engine.encode_function(native)
        self._other_strings = other_strings

    def check(self, text: str) -> None:
        """Looks for the disallowed strings that are no special token. The engine does the rest."""
        for string in self._other_strings:
            if string in text:
                from tokmill.core import raise_disallowed_special_token

                raise_disallowed_special_token(string)


class Codec:
    def __init__(
        self,
        tokens: _native.TokenList,
        pattern: str,
        special_tokens: Mapping[str, int],
        dialect: Dialect,
    ) -> None:
        if len(tokens) == 0:
            raise ValueError("mergeable_ranks is empty; an encoding needs at least one token")
        self.dialect = dialect
        self._special_tokens = dict(special_tokens)
        self._added = dialect.get("added_tokens", {})
        self._ids = {text: added["id"] for text, added in self._added.items()} | {**special_tokens}
        if not all(isinstance(text, str) for text in self._ids):
            raise TypeError("the keys of special_tokens must be str")
        spellings = _native.TokenList.of_dict({text.encode(): i for text, i in self._ids.items()})
        self.max_id = max(tokens.max_id(), spellings.max_id())
        self.pattern = compile_pattern(pattern, dialect)
        self.engine = _native.Engine(
            tokens,
            spellings,
            dialect.get("merges"),
            dialect.get("whole_pieces", True),
            self.pattern,
        )
        self._rules: dict[tuple[object, object], Rules] = {}

    def rules(self, allowed: Specials = (), disallowed: Specials = ()) -> Rules:
        key = (_frozen("allowed_special", allowed), _frozen("disallowed_special", disallowed))
        rules = self._rules.get(key)
        if rules is None:
            if len(self._rules) >= _MAX_CACHED_RULES:
                self._rules.clear()
            rules = self._rules[key] = self._make_rules(*key)
        return rules

    def _make_rules(self, allowed: Specials, disallowed: Specials) -> Rules:
        special = self._special_tokens.keys()
        matched = set(special) if allowed == "all" else special & set(allowed)
        forbidden = special - matched if disallowed == "all" else set(disallowed)
        stages: tuple[list[tuple[str, int, bool, bool]], ...] = ([], [])
        for text in matched | (self._added.keys() - special):
            if (added := self._added.get(text)) is None:
                stages[0].append((text, self._ids[text], False, False))
            else:
                entry = (text, self._ids[text], added["lstrip"], added["rstrip"])
                stages[added["normalized"]].append(entry)
        checked = [(text, 0, False, False) for text in forbidden & special]
        native = _native.SpecialRules(stages[0], stages[1], checked)
        return Rules(self.engine, native, sorted(forbidden - special))

    def cut_finder(self, allowed: Specials) -> Callable[[bytes], int]:
        """Returns a function that finds the last place where UTF-8 text can be cut safely."""
        rules = self.rules(allowed).native
        return lambda text: self.pattern.last_cut(text, rules)

    @property
    def eot_token(self) -> int:
        text = self.dialect.get("eot_token", "<|endoftext|>")
        if text is None:
            raise KeyError("<|endoftext|>")
        return self._ids[text]

    def require_eot_token(self) -> int:
        try:
            return self.eot_token
        except KeyError:
            raise ValueError(
                "this encoding has no end-of-text token; name one with load_encoding(..., "
                "eot_token=) or --eot-token, or do without (eot=None, --eot none)"
            ) from None

    def id_dtype(self, dtype: DTypeLike | None = None) -> np.dtype[Any]:
        """Returns `dtype` once checked, or else the smallest that holds every id."""
        import numpy as np

        if dtype is None:
            return np.dtype(np.uint16 if self.max_id < 1 << 16 else np.uint32)
        chosen = np.dtype(dtype)
        is_integer = chosen.kind in "iu" and chosen.isnative
        if not is_integer or np.iinfo(chosen.name).max < self.max_id:
            raise ValueError(
                f"dtype {chosen} cannot hold ids up to {self.max_id}; use {self.id_dtype()}"
            )
        return chosen

    def encode_flat(
        self,
        texts: _native.Texts,
        rules: Rules,
        eot: Eot = None,
        dtype: DTypeLike | None = None,
        num_threads: int | None = None,
    ) -> FlatIds:
        one_of(("after", "before", None), "eot", eot)
        return self.engine.encode_flat(
            texts,
            rules.native,
            native_threads(num_threads),
            self.id_dtype(dtype),
            self.require_eot_token() if eot == "before" else None,
            self.require_eot_token() if eot == "after" else None,
        )


def _frozen(name: str, specials: Specials | None) -> Specials:
    if not isinstance(specials, str):
        return frozenset(() if specials is None else specials)
    if specials != "all":
        raise TypeError(f"{name} must be 'all' or a set of strings, such as {{{specials!r}}}")
    return "all"
