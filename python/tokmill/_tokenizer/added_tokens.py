"""The sets of added tokens that a call searches for, and the special tokens that it disallows."""

from __future__ import annotations

from tokmill import _native
from tokmill._tokenizer.definition import AddedToken, Bpe, Definition
from tokmill._tokenizer.pipeline import compile_pipeline, space_symbol_after
from tokmill._tokenizer.stages.normalizers import SpaceSymbol
from tokmill._tokenizer.white_space import is_white_space

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Sequence
    from typing import Literal, TypeAlias

    from tokmill._tokenizer.stages.stage import Normalizer

    Specials: TypeAlias = Literal["all"] | Collection[str]

_CACHE_SIZE = 4 << 20  # bytes. A choice takes about one for each token, and a kilobyte besides
# What a search does with a token, numbered as in the extension.
_IGNORE, _FIND, _SKIP = range(3)


def normalized_forms(
    tokens: Iterable[AddedToken], normalizers: Iterable[Normalizer]
) -> dict[str, tuple[bytes, bytes]]:
    """Returns each normalized token's form, with and without a normalizer's prefix, by text."""
    texts = [token.text for token in tokens if token.matching.normalized]
    if not texts:
        return {}
    steps = [step for step in normalizers if step.rewrites_added_tokens]
    normalize = compile_pipeline(steps, []).normalize
    return {text: (normalize(text, True), normalize(text, False)) for text in texts}


class _TokenGroup:
    """The tokens that are looked for at one stage. A call chooses among the special ones."""

    def __init__(
        self,
        tokens: list[tuple[AddedToken, str | bytes]],
        has_options: bool = True,
        space_symbol: str = " ",
    ) -> None:
        """Takes each token with the text to search for, where a space means `space_symbol`."""
        native = []
        spares_spaces = not is_white_space(space_symbol)
        for token, form in tokens:
            lstrip = has_options and token.matching.lstrip
            rstrip = has_options and token.matching.rstrip
            single_word = has_options and token.matching.single_word
            original_text = token.text if token.special and token.matching.normalized else ""
            options = (lstrip, rstrip, spares_spaces, single_word, original_text)
            native.append(_native.AddedToken(form, token.id, *options))
        self._all = _native.AddedTokenSet(native)
        self._indices: dict[str, list[int]] = {}  # of each special token
        for index, (token, _) in enumerate(tokens):
            if token.special:
                self._indices.setdefault(token.text, []).append(index)
        self._actions = bytes(_IGNORE if token.special else _FIND for token, _ in tokens)

    def choose(
        self, default_action: int, exceptions: Iterable[str] = (), action: int = _FIND
    ) -> _native.AddedTokenSet:
        """Returns a set where `exceptions` get `action`, and other specials `default_action`."""
        if not self._indices:
            return self._all
        actions = bytearray(self._actions.replace(bytes([_IGNORE]), bytes([default_action])))
        for text in exceptions:
            for index in self._indices.get(text, ()):
                actions[index] = action
        return self._all.with_actions(actions)


class AddedTokenChoices:
    """Builds and caches the added-token sets for each choice of allowed and disallowed specials."""

    def __init__(self, tokens: Sequence[AddedToken], normalizers: Sequence[Normalizer]) -> None:
        forms, space_symbol = normalized_forms(tokens, normalizers), space_symbol_after(normalizers)
        normalized = [(t, *forms[t.text]) for t in tokens if t.text in forms]
        self._raw = _TokenGroup([(t, t.text) for t in tokens if t.text not in forms])
        self._normalized = _TokenGroup(
            [(t, form) for t, form, _ in normalized], space_symbol=space_symbol
        )
        # Text at a cut gets no normalizer prefix, so cuts also check each token without it.
        self._unprefixed = _TokenGroup(
            [
                (t, form[size:])
                for t, form, unprefixed in normalized
                for size in range(1, len(form) - len(unprefixed) + 1)
            ]
        )
        self._specials = _TokenGroup([(t, t.text) for t in tokens if t.special], has_options=False)
        self._max_choices = max(64, _CACHE_SIZE // (len(tokens) + 1024))
        self._choices: dict[tuple[Specials, Specials], _native.AddedTokens] = {}

    def get(self, allowed: Specials = (), disallowed: Specials = ()) -> _native.AddedTokens:
        choice = (
            _as_cache_key("allowed_special", allowed),
            _as_cache_key("disallowed_special", disallowed),
        )
        found = self._choices.get(choice)
        if found is None:
            if len(self._choices) >= self._max_choices:
                self._choices.clear()
            found = self._choices[choice] = self._choose(*choice)
        return found

    def skipping_specials(self) -> _native.AddedTokens:
        """Returns the sets for encoding special tokens as plain text, as tokenizers does.

        A special token's text still hides any added token within it.
        """
        return self._with_actions(self._specials.choose(_IGNORE), _SKIP)

    def _choose(self, allowed: Specials, disallowed: Specials) -> _native.AddedTokens:
        if disallowed != "all":
            refused = self._specials.choose(_IGNORE, disallowed)
        elif allowed != "all":
            refused = self._specials.choose(_FIND, allowed, _IGNORE)
        else:
            refused = self._specials.choose(_IGNORE)
        if allowed == "all":
            return self._with_actions(refused, _FIND)
        return self._with_actions(refused, _IGNORE, allowed)

    def _with_actions(
        self, refused: _native.AddedTokenSet, default_action: int, found: Iterable[str] = ()
    ) -> _native.AddedTokens:
        groups = (self._raw, self._normalized, self._unprefixed)
        raw, normalized, unprefixed = (group.choose(default_action, found) for group in groups)
        return _native.AddedTokens(raw, normalized, refused, unprefixed)


def _as_cache_key(name: str, specials: Specials | None) -> Specials:
    if not isinstance(specials, str):
        return frozenset(() if specials is None else specials)
    check_specials(name, specials)
    return "all"


def check_specials(name: str, specials: Specials | None) -> None:
    """Raises TypeError for a bare string, which would be read as a set of characters."""
    if isinstance(specials, str) and specials != "all":
        raise TypeError(f"`{name}` must be 'all' or a set of strings, such as {{{specials!r}}}")


def tokens_to_search_for(definition: Definition, engine: _native.Engine) -> list[AddedToken]:
    merged_anyway = set(_found_by_merging(definition, engine))
    return [token for token in definition.added_tokens if token.text not in merged_anyway]


def _found_by_merging(definition: Definition, engine: _native.Engine) -> Iterator[str]:
    """Yields the added tokens that BPE produces anyway, so that no search is needed for them.

    Gemma adds each run of line breaks as a token, and stopping at every line is slow. The search is
    needless if no merge crosses a run's ends, runs merge as they would be matched, and no stage
    could tell that they end a segment of text.
    """
    steps = (*definition.normalizers, *definition.pre_tokenizers)
    model = definition.model
    if not (isinstance(model, Bpe) and model.over_chars) or model.prefix or model.suffix:
        return
    if not all(isinstance(step, SpaceSymbol) for step in steps):
        return
    tokens = definition.added_tokens
    if any(t.matching.lstrip or t.matching.rstrip or t.matching.single_word for t in tokens):
        return
    for char in "\n\t":
        runs = sorted((t for t in tokens if char in t.text), key=lambda token: len(token.text))
        if runs and engine.isolates(ord(char)) and _merge_as_matched(char, runs, engine):
            yield from (token.text for token in runs)


def _merge_as_matched(char: str, runs: list[AddedToken], engine: _native.Engine) -> bool:
    """Returns whether BPE gives the same ids for runs of `char` as the added-token search does.

    A sequence is what merging gives if each adjacent pair is, so it is enough to try pairs.
    """
    longest = runs[-1]
    is_every_run = [t.text for t in runs] == [char * n for n in range(1, len(runs) + 1)]
    is_matched_alike = all(not t.special and t.matching == longest.matching for t in runs)
    if not (is_every_run and is_matched_alike) or engine.find_token(char.encode()) != runs[0].id:
        return False
    return all(
        engine.encode_piece((longest.text + token.text).encode()) == [longest.id, token.id]
        for token in runs
    )
