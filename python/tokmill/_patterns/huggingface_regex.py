"""Patterns between tiktoken's dialect and that of Hugging Face tokenizers, which is Oniguruma's."""

import re

from tokmill._patterns.known import GRAMMARS

# Elements that the two read differently, and that have no plain spelling common to both.
_NO_COMMON_MEANING = re.compile(r"\\[wWbBZ<>]|\[:.*|\(\?P.*|\(\?[a-zA-Z-]*[msxU].*|\(\?[i-]*\)")
_POSSESSIVE_COUNT = re.compile(r"\{[\d,]+\}\+")


def _elements(pattern: str) -> list[str]:
    from tokmill._patterns.regex_dialect import lex

    elements = list(lex(pattern))
    for token in (token for element in elements for token in element):
        if _NO_COMMON_MEANING.fullmatch(token):
            raise ValueError(
                f"the split pattern uses {token}, which tiktoken and tokenizers read differently; "
                "spell it another way"
            )
    return ["".join(element) for element in elements]


def _regroup_counts(elements: list[str], template: str) -> str:
    """Rewrites each X{m,n}+ by putting X{m,n} into `template`."""
    groups: list[list[str]] = [[]]
    for element in elements:
        if element[0] == "(":
            groups.append([element])
        elif element == ")" and len(groups) > 1:
            closed = "".join(groups.pop()) + ")"
            groups[-1].append(closed)
        elif _POSSESSIVE_COUNT.fullmatch(element) and groups[-1]:
            groups[-1][-1] = template % (groups[-1][-1] + element[:-1])
        else:
            groups[-1].append(element)
    return "".join(element for group in groups for element in group)


def to_huggingface(pattern: str) -> str:
    if pattern in GRAMMARS:
        return next(plain for plain, grammar in GRAMMARS.items() if grammar == GRAMMARS[pattern])
    # There, ^ and $ match at every line, and {1,3}+ repeats the group of up to three.
    anchors = {"^": r"\A", "$": r"\z"}
    elements = [anchors.get(element, element) for element in _elements(pattern)]
    return re.sub(r"(?<!\\)(\\[pP])(\w)", r"\1{\2}", _regroup_counts(elements, "(?>%s)"))


def from_huggingface(pattern: str) -> str:
    if pattern in GRAMMARS and "$" not in pattern:
        return pattern
    anchors = {"^": r"(?:\A|(?<=\n)(?!\z))", "$": r"(?=\n|\z)"}
    elements = [anchors.get(element, element) for element in _elements(pattern)]
    return _regroup_counts(elements, "(?:%s)+")
