"""What each call does about added tokens: which it looks for, and which it refuses."""

from __future__ import annotations

from tokmill import _native
from tokmill._tokenizer.alphabet import is_white_space
from tokmill._tokenizer.definition import AddedToken, Bpe, Definition
from tokmill._tokenizer.pipeline import compile_pipeline, mark_after
from tokmill._tokenizer.stages.normalizers import SpaceMark

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Sequence
    from typing import Literal, TypeAlias

    from tokmill._tokenizer.stages.stage import Normalizer

    Specials: TypeAlias = Literal["all"] | Collection[str]

_CACHE_SIZE = 4 << 20  # bytes. A choice takes about one for each token, and a kilobyte besides
_IGNORE, _FIND, _PASS_OVER = range(3)  # as the core numbers what a search does with a token


def normalized_forms(
    tokens: Iterable[AddedToken], normalizers: Iterable[Normalizer]
) -> dict[str, tuple[bytes, bytes]]:
    """Returns what to look for in normalized text, and the same less any prefix, by token."""
    texts = [token.text for token in tokens if token.matching.normalized]
    if not texts:
        return {}
    steps = [step for step in normalizers if step.rewrites_added_tokens]
    normalize = compile_pipeline(steps, []).normalize
    return {text: (normalize(text, True), normalize(text, False)) for text in texts}


class _Group:
    """The tokens that are looked for at one stage. A call chooses among the special ones."""

    def __init__(
        self,
        tokens: list[tuple[AddedToken, str | bytes]],
        has_options: bool = True,
        mark: str = " ",
    ) -> None:
        """Each token comes with the text to look for. There, a space stands for the `mark`."""
        native = []
        for token, form in tokens:
            lstrip, rstrip = (
                has_options and token.matching.lstrip,
                has_options and token.matching.rstrip,
            )
            spares_spaces = not is_white_space(mark)
            single_word = has_options and token.matching.single_word
            spelling = token.text if token.special and token.matching.normalized else ""
            options = (lstrip, rstrip, spares_spaces, single_word, spelling)
            native.append(_native.AddedToken(form, token.id, *options))
        self._all = _native.AddedTokenSet(native)
        self._places: dict[str, list[int]] = {}  # of each special token
        for place, (token, _) in enumerate(tokens):
            if token.special:
                self._places.setdefault(token.text, []).append(place)
        self._uses = bytes(_IGNORE if token.special else _FIND for token, _ in tokens)

    def choose(
        self, usual: int, others: Iterable[str] = (), other: int = _FIND
    ) -> _native.AddedTokenSet:
        """Special tokens get the `usual` use, but for the `others`."""
        if not self._places:
            return self._all
        uses = bytearray(self._uses.replace(bytes([_IGNORE]), bytes([usual])))
        for text in others:
            for place in self._places.get(text, ()):
                uses[place] = other
        return self._all.used_as(uses)


class AddedTokenChoices:
    def __init__(self, tokens: Sequence[AddedToken], normalizers: Sequence[Normalizer]) -> None:
        forms, mark = normalized_forms(tokens, normalizers), mark_after(normalizers)
        normalized = [(t, *forms[t.text]) for t in tokens if t.text in forms]
        self._raw = _Group([(t, t.text) for t in tokens if t.text not in forms])
        self._normalized = _Group([(t, form) for t, form, _ in normalized], mark=mark)
        # An occurrence may start anywhere in a prefix that a normalizer adds, and no cut sees that.
        self._unprefixed = _Group(
            [
                (t, form[size:])
                for t, form, bare in normalized
                for size in range(1, len(form) - len(bare) + 1)
            ]
        )
        self._refusable = _Group([(t, t.text) for t in tokens if t.special], has_options=False)
        self._max_choices = max(64, _CACHE_SIZE // (len(tokens) + 1024))
        self._choices: dict[tuple[Specials, Specials], _native.AddedTokens] = {}

    def get(self, allowed: Specials = (), disallowed: Specials = ()) -> _native.AddedTokens:
        choice = (_frozen("allowed_special", allowed), _frozen("disallowed_special", disallowed))
        found = self._choices.get(choice)
        if found is None:
            if len(self._choices) >= self._max_choices:
                self._choices.clear()
            found = self._choices[choice] = self._choose(*choice)
        return found

    def passing_over_specials(self) -> _native.AddedTokens:
        """As tokenizers has it: a special token is text, and hides the added tokens within it."""
        return self._with_uses(self._refusable.choose(_IGNORE), _PASS_OVER)

    def _choose(self, allowed: Specials, disallowed: Specials) -> _native.AddedTokens:
        if disallowed != "all":
            refused = self._refusable.choose(_IGNORE, disallowed)
        elif allowed != "all":
            refused = self._refusable.choose(_FIND, allowed, _IGNORE)
        else:
            refused = self._refusable.choose(_IGNORE)
        if allowed == "all":
            return self._with_uses(refused, _FIND)
        return self._with_uses(refused, _IGNORE, allowed)

    def _with_uses(
        self, refused: _native.AddedTokenSet, usual: int, found: Iterable[str] = ()
    ) -> _native.AddedTokens:
        groups = (self._raw, self._normalized, self._unprefixed)
        raw, normalized, unprefixed = (group.choose(usual, found) for group in groups)
        return _native.AddedTokens(raw, normalized, refused, unprefixed)


def _frozen(name: str, specials: Specials | None) -> Specials:
    if not isinstance(specials, str):
        return frozenset(() if specials is None else specials)
    if specials != "all":
        raise TypeError(f"`{name}` must be 'all' or a set of strings, such as {{{specials!r}}}")
    return "all"


def tokens_to_search_for(definition: Definition, engine: _native.Engine) -> list[AddedToken]:
    merged_anyway = set(_found_by_merging(definition, engine))
    return [token for token in definition.added_tokens if token.text not in merged_anyway]


def _found_by_merging(definition: Definition, engine: _native.Engine) -> Iterator[str]:
    """Gemma adds each run of line breaks as a token, and to stop at every line is slow.

    There is no need, if such runs lie between seams, merge as they would be matched, and nothing
    else in the tokenizer could tell that they end a stretch.
    """
    steps = (*definition.normalizers, *definition.pre_tokenizers)
    model = definition.model
    if not (isinstance(model, Bpe) and model.over_chars) or model.prefix or model.suffix:
        return
    if not all(isinstance(step, SpaceMark) for step in steps):
        return
    tokens = definition.added_tokens
    if any(t.matching.lstrip or t.matching.rstrip or t.matching.single_word for t in tokens):
        return
    for char in "\n\t":
        runs = sorted((t for t in tokens if char in t.text), key=lambda token: len(token.text))
        if runs and engine.isolates(ord(char)) and _merge_as_matched(char, runs, engine):
            yield from (token.text for token in runs)


def _merge_as_matched(char: str, runs: list[AddedToken], engine: _native.Engine) -> bool:
    """A sequence is what merging gives if each adjacent pair is, so pairs are enough to try."""
    longest = runs[-1]
    is_every_run = [t.text for t in runs] == [char * n for n in range(1, len(runs) + 1)]
    is_matched_alike = all(not t.special and t.matching == longest.matching for t in runs)
    if not (is_every_run and is_matched_alike) or engine.find_token(char.encode()) != runs[0].id:
        return False
    return all(
        engine.encode_piece((longest.text + token.text).encode()) == [longest.id, token.id]
        for token in runs
    )
