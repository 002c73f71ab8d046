"""Scanner, the parser's cursor over a pattern, and the two regex syntaxes."""

from __future__ import annotations

import re
from enum import Enum

from tokmill._native import CharSet

MAX_LENGTH = 100_000
MAX_DEPTH = 100


class Syntax(Enum):
    """The regex dialect that a pattern is written in."""

    TIKTOKEN = "tiktoken"  # Rust's fancy-regex
    ONIGURUMA = "tokenizers"


class Scanner:
    """A position in a pattern, with the edits that would translate it to the other syntax."""

    def __init__(self, pattern: str, syntax: Syntax) -> None:
        self.pattern, self.at = pattern, 0
        self.is_oniguruma = syntax is Syntax.ONIGURUMA
        # (start, end, text): each replacement that the other syntax needs.
        self.edits: list[tuple[int, int, str]] = []
        # (start, end, members): each literal or class that ignores case.
        self.case_insensitive: list[tuple[int, int, CharSet]] = []
        if len(pattern) > MAX_LENGTH:
            raise self.error(f"it is over the limit of {MAX_LENGTH:,} characters", MAX_LENGTH)

    def peek(self, length: int = 1) -> str:
        return self.pattern[self.at : self.at + length]

    def take(self, text: str) -> bool:
        found = self.pattern.startswith(text, self.at)
        if found:
            self.at += len(text)
        return found

    def take_char(self) -> str:
        if self.at == len(self.pattern):
            raise self.error("it ends too soon")
        self.at += 1
        return self.pattern[self.at - 1]

    def take_match(self, regex: str) -> re.Match[str] | None:
        match = re.compile(regex, re.ASCII).match(self.pattern, self.at)
        if match:
            self.at = match.end()
        return match

    def add_edit(self, start: int, text: str) -> None:
        """Records `text` as the other syntax's replacement for all from `start` to here."""
        self.edits.append((start, self.at, text))

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error(f"it is nested deeper than the limit of {MAX_DEPTH}")

    def error(self, reason: str, at: int | None = None) -> ValueError:
        at = self.at if at is None else at
        nearby = self.pattern[max(at - 20, 0) : at + 20]
        return ValueError(
            f"the split pattern is not valid at position {at}, in {nearby!r}: {reason}"
        )
