"""Anchors and other shorthands, each defined by a pattern that both syntaxes read alike."""

from __future__ import annotations

from tokmill._patterns.classes import word_members
from tokmill._patterns.scanner import Scanner

# W stands for a word character.
_IN_BOTH = {
    r"\A": r"(?<![\s\S])",
    r"\z": r"(?![\s\S])",
    r"\b": r"(?:(?<=W)(?!W)|(?<!W)(?=W))",
    r"\B": r"(?:(?<=W)(?=W)|(?<!W)(?!W))",
    r"\R": r"(?>\r\n|[\n-\r\x{85}\x{2028}\x{2029}])",
    r"\N": r"[^\n]",
    r"\O": r"[\s\S]",
}
_IN_TIKTOKEN = {
    r"\b{start}": r"(?:(?<!W)(?=W))",
    r"\b{end}": r"(?:(?<=W)(?!W))",
    r"\b{start-half}": r"(?<!W)",
    r"\b{end-half}": r"(?!W)",
    r"\<": r"(?:(?<!W)(?=W))",
    r"\>": r"(?:(?<=W)(?!W))",
    r"\Z": r"(?=\n*\z)",
    **_IN_BOTH,
    "^": r"\A",
    "$": r"\z",
}
_IN_TIKTOKEN_MULTILINE = {**_IN_TIKTOKEN, "^": r"(?<![^\n])", "$": r"(?![^\n])"}
_IN_ONIGURUMA = {
    **_IN_BOTH,
    r"\Z": r"(?=\n?\z)",
    "^": r"(?:\A|(?<=\n)(?!\z))",
    "$": r"(?=\n|\z)",
}
_READ_ALIKE = (r"\A", r"\z", r"\R")


def take_anchor(scanner: Scanner, multiline: bool) -> str | None:
    """Consumes the anchor at the scanner's position, if any, and returns its definition."""
    start = scanner.at
    if scanner.is_oniguruma:
        definitions = _IN_ONIGURUMA
    else:
        definitions = _IN_TIKTOKEN_MULTILINE if multiline else _IN_TIKTOKEN
    for anchor, template in definitions.items():
        if scanner.take(anchor):
            definition = template.replace("W", f"[{word_members(scanner)}]")
            if anchor not in _READ_ALIKE:
                scanner.add_edit(start, definition)
            return definition
    return None
