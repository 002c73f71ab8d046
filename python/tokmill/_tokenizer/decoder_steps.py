"""Any chain of tokenizers' decoders, run step by step on the tokens' names.

The usual chains run in the core instead: see `decoding.py`.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import dropwhile, groupby
from typing import Any

from tokmill._base.checked_json import Json, damaged, optional, required
from tokmill._tokenizer.alphabet import from_printable
from tokmill._tokenizer.definition import Definition
from tokmill._tokenizer.stages.normalizers import ReplacePattern
from tokmill._tokenizer.token_names import names_by_id, names_of_added

# A step takes the tokens so far, and the `errors` mode for bytes that are not UTF-8.
Step = Callable[[list[str], str], list[str]]

_BYTE_NAME = re.compile("<0x([0-9A-Fa-f]{2})>")
_CLEAN_UPS = (
    *((f" {char}", char) for char in ".?!,"),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    *((f" '{ending}", f"'{ending}") for ending in ("s", "ve", "re")),
)


def _cleaned_up(token: str) -> str:
    for old, new in _CLEAN_UPS:
        token = token.replace(old, new)
    return token


def _per_token(change: Callable[[str], str]) -> Step:
    return lambda tokens, _: list(map(change, tokens))


def _bytes_of(name: str) -> bytes:
    try:
        return from_printable(name)
    except ValueError:  # an added token need not be in GPT-2's alphabet
        return name.encode()


def _byte_level(tokens: list[str], errors: str) -> list[str]:
    return [b"".join(map(_bytes_of, tokens)).decode(errors=errors)]


def _byte_fallback(tokens: list[str], errors: str) -> list[str]:
    decoded: list[str] = []
    for are_bytes, run in groupby(tokens, lambda token: bool(_BYTE_NAME.fullmatch(token))):
        if not are_bytes:
            decoded += run
            continue
        data = bytes(int(name[3:5], 16) for name in run)
        try:
            decoded.append(data.decode(errors="strict" if errors == "replace" else errors))
        except UnicodeDecodeError:
            if errors != "replace":
                raise
            decoded += "\ufffd" * len(data)
    return decoded


def _wordpiece(step: Json) -> Step:
    prefix, cleans_up = required(step, "prefix", str), required(step, "cleanup", bool)

    def run(tokens: list[str], _: str) -> list[str]:
        later = [t.removeprefix(prefix) if t.startswith(prefix) else f" {t}" for t in tokens[1:]]
        return [_cleaned_up(token) if cleans_up else token for token in tokens[:1] + later]

    return run


def _word_suffix(step: Json) -> Step:
    suffix = required(step, "suffix", str)

    def run(tokens: list[str], _: str) -> list[str]:
        spaced = [token.replace(suffix, " ") for token in tokens[:-1]]
        return spaced + [token.replace(suffix, "") for token in tokens[-1:]]

    return run


def _metaspace(step: Json) -> Step:
    space_symbol = required(step, "replacement", str)
    never_prepends = step.get("prepend_scheme") == "never" or step.get("add_prefix_space") is False

    def run(tokens: list[str], _: str) -> list[str]:
        first = [token.replace(space_symbol, " " if never_prepends else "") for token in tokens[:1]]
        return first + [token.replace(space_symbol, " ") for token in tokens[1:]]

    return run


def _ctc(step: Json) -> Step:
    pad, delimiter = required(step, "pad_token", str), required(step, "word_delimiter_token", str)
    cleans_up = required(step, "cleanup", bool)

    def run(tokens: list[str], _: str) -> list[str]:
        kept = [token.replace(pad, "") for token, _ in groupby(tokens)]
        if cleans_up:
            kept = [_cleaned_up(token).replace(delimiter, " ") for token in kept]
        return [token for token in kept if token]

    return run


def _replace(step: Json) -> Step:
    pattern, new = required(step, "pattern", dict), required(step, "content", str)
    if "String" in pattern:
        return _per_token(operator.methodcaller("replace", required(pattern, "String", str), new))
    from tokmill._patterns.oniguruma import from_oniguruma
    from tokmill._tokenizer.pipeline import compile_pipeline

    translated = from_oniguruma(required(pattern, "Regex", str), keeps_only_matches=False)
    pipeline = compile_pipeline([ReplacePattern(pattern=translated, new=new)], [])
    return _per_token(lambda token: pipeline.normalize(token, starts_segment=True).decode())


def _stripped(token: str, char: str, start: int, stop: int) -> str:
    first = min(start, len(token) - len(token.lstrip(char)))
    return token[first : len(token) - min(stop, len(token) - len(token.rstrip(char)))]


def _strip(step: Json) -> Step:
    start, stop = (max(optional(step, key, int, 0), 0) for key in ("start", "stop"))
    return _per_token(
        partial(_stripped, char=required(step, "content", str), start=start, stop=stop)
    )


_STEPS: dict[str, Callable[[Json], Step]] = {
    "BPEDecoder": _word_suffix,
    "ByteFallback": lambda _: _byte_fallback,
    "ByteLevel": lambda _: _byte_level,
    "CTC": _ctc,
    "Fuse": lambda _: lambda tokens, _: ["".join(tokens)],
    "Join": lambda _: lambda tokens, _: [" ".join(tokens)],
    "Metaspace": _metaspace,
    "Replace": _replace,
    "Strip": _strip,
    "WordPiece": _wordpiece,
}


def _can_stream(kinds: list[str]) -> bool:
    """Whether a token's text is settled once it is shown, and depends only on the one before."""
    joined = dropwhile(lambda kind: kind not in ("Fuse", "ByteLevel", "ByteFallback"), kinds)
    rewrites_joined_text = not set(list(joined)[1:]) <= {"Fuse"}
    others = [kind for kind in kinds if kind != "Fuse"]
    # These two depend on a token's neighbours, which another step may have changed or dropped.
    looks_around = "CTC" in kinds or "BPEDecoder" in kinds
    return not rewrites_joined_text and not (looks_around and len(others) > 1)


def compile_steps(steps: Iterable[Json]) -> list[Step]:
    compiled = []
    for step in steps:
        if (kind := required(step, "type", str)) not in _STEPS:
            raise damaged(f"there is no decoder {kind!r}")
        compiled.append(_STEPS[kind](step))
    return compiled


class StepDecoder:
    """Decodes by running each step in Python. It has the engine's two decoding methods."""

    def __init__(self, definition: Definition) -> None:
        self._steps = compile_steps(definition.decoder.steps)
        self._names = names_by_id(definition) | names_of_added(definition)
        self._special_ids = set(definition.special_tokens.values())
        self.can_stream = _can_stream([step["type"] for step in definition.decoder.steps])

    def is_skipped(self, token: int, skip_unknown: bool, skip_special: bool) -> bool:
        if token not in self._names and not skip_unknown:
            raise KeyError(f"Invalid token for decoding: {token}")
        return token not in self._names or (skip_special and token in self._special_ids)

    def decode_text(self, tokens: Any, errors: str, skip_unknown: bool, skip_special: bool) -> str:
        ids = map(operator.index, tokens.tolist() if hasattr(tokens, "tolist") else tokens)
        names = [self._names[i] for i in ids if not self.is_skipped(i, skip_unknown, skip_special)]
        for step in self._steps:
            names = step(names, errors)
        return "".join(names)

    def decode_bytes(
        self, tokens: Any, skip_unknown: bool, skip_special: bool, starts_text: bool
    ) -> bytes:
        text = self.decode_text(tokens, "surrogateescape", skip_unknown, skip_special)
        return text.encode(errors="surrogateescape")


class StepStream:
    """Streams a StepDecoder's text. It keeps the ids last shown, since a step may look back."""

    def __init__(
        self, decoder: StepDecoder, errors: str, skips: tuple[bool, bool], context: Iterable[int]
    ) -> None:
        self._decoder, self._errors, self._skips = decoder, errors, skips
        self._shown_ids: list[int] = []
        self._waiting: list[int] = []
        for token in context:
            self.push(token)
        if not decoder.can_stream:
            self._shown_ids, self._waiting = self._waiting, []

    def push(self, token: int) -> str:
        if self._decoder.is_skipped(token, *self._skips):
            return ""
        self._waiting.append(token)
        if not self._decoder.can_stream:
            return ""
        text = self._waiting_text()
        if not text and self._waiting[-2:] == [token, token]:  # such as CTC's blanks
            self._waiting.pop()
        if not text or text.endswith("\ufffd"):  # the next id may complete a character
            return ""
        self._shown_ids, self._waiting = self._waiting, []
        return text

    def flush(self) -> str:
        text = self._waiting_text()
        self._shown_ids, self._waiting = [], []
        return text

    def _waiting_text(self) -> str:
        shown, whole = (
            self._decoder.decode_text(ids, self._errors, *self._skips)
            for ids in (self._shown_ids, self._shown_ids + self._waiting)
        )
        return whole[len(shown) :]
