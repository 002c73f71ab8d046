"""What `pattern=` stands for: a model's name, an encoding's name, or a regex."""

from __future__ import annotations

import re
import string
from typing import NamedTuple

from tokmill._formats.builtin import BUILTIN_ENCODINGS
from tokmill._patterns import checks
from tokmill._patterns.known import NAMED, SUPERWORDS
from tokmill._tokenizer.stages.normalizers import Nfc
from tokmill._tokenizer.stages.pre_tokenizers import Split
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer
from tokmill.core import definition_of
from tokmill.registry import get_encoding, list_encoding_names

PATTERN_NAMES = ", ".join([*NAMED, "superwords", "r50k_base", "cl100k_base", "o200k_base"])

# Later models that kept an earlier one's split.
_ALIASES = {
    **dict.fromkeys(["llama3.1", "llama3.2", "llama3.3"], "llama3"),
    **dict.fromkeys(["qwen2.5", "qwen3"], "qwen2"),
    "gptoss": "llama4",
    "kimik2": "kimi",
}
_WITH_NFC = ("qwen2", "qwen3.5")
_WORDS = "The quick brown fox jumps over the lazy dog"
_ALL_KINDS = f"{_WORDS}, {string.printable} Zürich e\u0301 Москва 北京。٣ € 😀 \0\u200d\u00a0"


class Stages(NamedTuple):
    """The steps that `pattern=` stands for."""

    pre_tokenizers: tuple[PreTokenizer, ...]
    normalizers: tuple[Normalizer, ...] = ()


def stages_for_ranks(pattern: str) -> Stages:
    """Returns the stages for a rank file's `pattern`.

    Published regexes are not all provably complete, so this one is tried on a sample.
    """
    if named := _stages_named(pattern):
        return named
    if dropped := checks.dropped_from(_ALL_KINDS, pattern):
        raise ValueError(
            f"`pattern` does not match {dropped[0]!r}, and such text would vanish; end the regex "
            f"with |[\\s\\S]. If it was meant as a name, those are {PATTERN_NAMES}. To drop text, "
            "use tokmill.Encoding"
        )
    return Stages((Split.keeping(pattern),))


def stages_for_training(pattern: str) -> Stages:
    if named := _stages_named(pattern):
        return named
    if not checks.matches_all_text(pattern):
        dropped = checks.dropped_from(_ALL_KINDS, pattern)
        fault = f"does not match {dropped[0]!r}" if dropped else "may not match every character"
        raise ValueError(
            f"`pattern` {fault}, and such text would vanish; end the regex with |[\\s\\S]. "
            f"If it was meant as a name, those are {PATTERN_NAMES}"
        )
    return Stages((Split.keeping(pattern),))


def canonical_name(pattern: str) -> str:
    """Returns the name under which a model's split is listed, such as "llama3" for "Llama-3.1"."""
    return _ALIASES.get(_simplified(pattern), _simplified(pattern))


def _simplified(name: str) -> str:
    return re.sub(r"[ _-]", "", name).lower()


def _stages_named(pattern: str) -> Stages | None:
    """Returns the stages that a name stands for, or None for a regex that tokmill can run."""
    if not isinstance(pattern, str):
        raise TypeError(f"`pattern` must be a str, not {type(pattern).__name__}")
    looks_like_a_name = re.fullmatch(r"\w[\w ./:-]*", pattern)
    if looks_like_a_name and pattern not in BUILTIN_ENCODINGS and pattern in list_encoding_names():
        return Stages(definition_of(get_encoding(pattern)).pre_tokenizers)

    builtin = {_simplified(name): (each.pattern,) for name, each in BUILTIN_ENCODINGS.items()}
    chains = {name: grammar.patterns() for name, grammar in NAMED.items()} | builtin
    chains["superwords"] = (SUPERWORDS,)
    name = canonical_name(pattern)
    if chain := chains.get(name):
        splits = [Split.keeping(*chain)] if len(chain) == 1 else [Split(pattern=p) for p in chain]
        return Stages(tuple(splits), normalizers=(Nfc(),) if name in _WITH_NFC else ())
    if looks_like_a_name:
        raise ValueError(
            f"Unknown encoding or model {pattern}; `pattern=` takes a regex, or {PATTERN_NAMES}"
        )
    checks.check_no_empty_repeats(pattern)
    return None
