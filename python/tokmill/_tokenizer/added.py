"""What each call does about added tokens: which it looks for, and which it refuses."""

from __future__ import annotations

from tokmill import _native
from tokmill._tokenizer.definition import AddedToken, Definition, Matching
from tokmill._tokenizer.pipeline import compile_pipeline
from tokmill._tokenizer.stages.replace import SpaceMark

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator
    from typing import Literal, TypeAlias

    Specials: TypeAlias = Literal["all"] | Collection[str]

_MAX_CACHED_CHOICES = 64
_PLAIN_MATCHING = Matching()


def normalized_forms(definition: Definition) -> dict[str, tuple[bytes, bytes]]:
    """Returns what to look for in normalized text, and the same less any prefix, by token."""
    texts = [t.text for t in definition.added_tokens if t.matching and t.matching.normalized]
    steps = [step for step in definition.normalizers if step.rewrites_added_tokens]
    normalize = compile_pipeline(steps, []).normalize
    return {text: (normalize(text, True), normalize(text, False)) for text in texts}


class AddedTokenChoices:
    def __init__(
        self, definition: Definition, forms: dict[str, tuple[bytes, bytes]], engine: _native.Engine
    ) -> None:
        """`forms` are the definition's normalized forms."""
        merged_anyway = set(_found_by_merging(definition, engine))
        self._tokens = [t for t in definition.added_tokens if t.text not in merged_anyway]
        self._forms = forms
        self._choices: dict[tuple[Specials, Specials], _native.AddedTokens] = {}

    def get(self, allowed: Specials = (), disallowed: Specials = ()) -> _native.AddedTokens:
        choice = (_frozen("allowed_special", allowed), _frozen("disallowed_special", disallowed))
        found = self._choices.get(choice)
        if found is None:
            if len(self._choices) >= _MAX_CACHED_CHOICES:
                self._choices.clear()
            found = self._choices[choice] = self._choose(*choice)
        return found

    def _choose(self, allowed: Specials, disallowed: Specials) -> _native.AddedTokens:
        in_raw_text, in_normalized_text, unprefixed, refused = [], [], [], []
        for token in self._tokens:
            is_allowed = not token.special or allowed == "all" or token.text in allowed
            is_refused = not is_allowed if disallowed == "all" else token.text in disallowed
            if is_refused and token.special:
                refused.append(_native.AddedToken(token.text, token.id))
            if not is_allowed:
                continue
            matching = token.matching or _PLAIN_MATCHING
            options = (token.id, matching.lstrip, matching.rstrip)
            if not matching.normalized:
                in_raw_text.append(_native.AddedToken(token.text, *options))
                continue
            form, without_prefix = self._forms[token.text]
            in_normalized_text.append(_native.AddedToken(form, *options))
            if without_prefix != form:
                unprefixed.append(_native.AddedToken(without_prefix, *options))
        return _native.AddedTokens(in_raw_text, in_normalized_text, refused, unprefixed)


def _frozen(name: str, specials: Specials | None) -> Specials:
    if not isinstance(specials, str):
        return frozenset(() if specials is None else specials)
    if specials != "all":
        raise TypeError(f"`{name}` must be 'all' or a set of strings, such as {{{specials!r}}}")
    return "all"


def _found_by_merging(definition: Definition, engine: _native.Engine) -> Iterator[str]:
    """Gemma adds each run of line breaks as a token, and to stop at every line is slow.

    There is no need, if such runs lie between seams, merge as they would be matched, and nothing
    else in the tokenizer could tell that they end a stretch.
    """
    steps = (*definition.normalizers, *definition.pre_tokenizers)
    if not definition.model.over_chars or not all(isinstance(step, SpaceMark) for step in steps):
        return
    tokens = definition.added_tokens
    if any(t.matching and (t.matching.lstrip or t.matching.rstrip) for t in tokens):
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
