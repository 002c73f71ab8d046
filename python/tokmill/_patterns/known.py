"""Split patterns, and which of them the native grammars implement."""

from __future__ import annotations

from tokmill import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias

    Grammar: TypeAlias = tuple[
        _native.Family, int, bool
    ]  # family, most digits, whole trailing space

R50K = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_BLANKS = r"\s+(?!\S)|\s+"
O200K = (
    f"{_PREFIX}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_PREFIX}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
    + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|"
    + _BLANKS
)

_GPT2_RUNS = r"| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|" + _BLANKS
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d" + _GPT2_RUNS
LLAMA3 = (
    f"{_CONTRACTION}|{_PREFIX}"
    + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|"
    + _BLANKS
)
_MINBPE = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|" + _BLANKS
)
EACH_DIGIT = r"\p{N}"


def _with_digit_groups(pattern: str, family: _native.Family, whole: bool) -> dict[str, Grammar]:
    groups = {"{1,3}": 3, "{1,2}": 2, "{1}": 1, "": 1}
    return {
        pattern.replace("{1,3}", spelling): (family, digits, whole)
        for spelling, digits in groups.items()
        if spelling or "{1,3}+" not in pattern
    }


# The first spelling of each grammar means the same to every regex engine.
GRAMMARS: dict[str, Grammar] = {
    **dict.fromkeys(
        [GPT2, R50K, r"'(?:[sdmt]|ll|ve|re)" + _GPT2_RUNS], (_native.Family.GPT2, 0, False)
    ),
    **_with_digit_groups(LLAMA3, _native.Family.CL100K, False),
    **_with_digit_groups(_MINBPE, _native.Family.CL100K, False),
    **_with_digit_groups(
        LLAMA3.replace(r"|\s*[", r"|\s+(?![\s\S])|\s*["), _native.Family.CL100K, True
    ),
    **_with_digit_groups(CL100K, _native.Family.CL100K, True),
    **_with_digit_groups(O200K, _native.Family.O200K, False),
}


def grammar_of(splits: list[str]) -> _native.GrammarSplit | None:
    if splits == [EACH_DIGIT, GPT2]:
        return _native.GrammarSplit(_native.Family.GPT2, max_digits=1, whole_trailing_space=False)
    if len(splits) == 1 and splits[0] in GRAMMARS:
        return _native.GrammarSplit(*GRAMMARS[splits[0]])
    return None
