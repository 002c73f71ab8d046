"""Translates a pattern from tiktoken's dialect, Rust's fancy-regex, to the `regex` module's."""

from __future__ import annotations

import re
from collections.abc import Iterator

import regex

from tokmill._patterns.unicode16 import false_case_partners, property_set

MAX_PATTERN_LENGTH = 100_000

_TOKEN = re.compile(
    r"""(?sx)
      \\[pP](?:\{[^}]*\}|.) | \\[xuU]\{[0-9a-fA-F]+\} | \\x.. | \\u.{4} | \\U.{8} | \\k<\w+> | \\.
    | \[:\^?[a-z]+:\] | \[\^?\]? | .
    """
)
_GROUP_OR_REPEAT = re.compile(r"\(\?[a-zA-Z-]*[:)]|\(\?(?:P?<\w+>|<?[=!]|>)|\{\d*,?\d*\}[?+]?")
_FLAGS = re.compile(r"\(\?([a-zA-Z]*)-?([a-zA-Z]*)[:)]")

# Rust's POSIX classes are ASCII only.
_POSIX = {
    "alnum": "0-9A-Za-z", "alpha": "A-Za-z", "ascii": r"\x00-\x7f", "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f", "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~",
    "punct": r"!-/:-@\[-`{-~", "space": r"\t-\r ", "upper": "A-Z", "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}  # fmt: skip
_PERL = {"d": ["Nd"], "s": ["White_Space"], "w": ["Alphabetic", "M", "Nd", "Pc", "Join_Control"]}
_WORD_EDGES = {
    r"\b": r"(?:(?<=W)(?!W)|(?<!W)(?=W))",
    r"\B": r"(?:(?<=W)(?=W)|(?<!W)(?!W))",
    r"\<": r"(?<!W)(?=W)",
    r"\>": r"(?<=W)(?!W)",
}


def lex(pattern: str) -> Iterator[list[str]]:
    """Yields the pattern's elements: one token each, or all the tokens of a bracketed class."""
    position, depth, element = 0, 0, []
    while position < len(pattern):
        match = None if depth else _GROUP_OR_REPEAT.match(pattern, position)
        match = match or _TOKEN.match(pattern, position)
        assert match is not None
        token = "[" if match[0].startswith("[:") and not depth else match[0]
        position += len(token)
        element.append(token)
        depth += token[0] == "[" and not token.startswith("[:")
        depth -= token == "]" and depth > 0
        if depth == 0:
            yield element
            element = []
    if element:
        raise ValueError("a [ is never closed")


def _translate_member(token: str, any_case: bool = False) -> str:
    """Translates what can stand both inside a class and outside one."""
    if token.startswith("[:"):
        return f"[{'^' * (token[2] == '^')}{_POSIX[token.strip('[^:]')]}]"
    if token[0] != "\\" or len(token) == 1:
        return token
    letter, argument = token[1], token[2:].strip("{}")
    if letter.lower() in "pdswh":
        names = _PERL.get(letter.lower(), [argument.lstrip("^")])
        sets = (property_set(name, any_case and letter in "pP") for name in names)
        members = _POSIX["xdigit"] if letter in "hH" else "".join(sets)
        return f"[{'^' * (letter.isupper() != argument.startswith('^'))}{members}]"
    if letter in "xuU":
        return f"\\U{int(argument, 16):08x}"
    return {r"\z": r"\Z", r"\Z": r"(?=\n*\Z)", r"\e": r"\x1b"}.get(token, token)


def _translate(pattern: str) -> str:
    flags: list[set[str]] = [set()]  # for each open group
    out = []
    for element in lex(pattern):
        token = element[0]
        if token[0] == "(":
            changed = _FLAGS.fullmatch(token)
            active = (flags[-1] | set(changed[1])) - set(changed[2]) if changed else flags[-1]
            if token.endswith(")"):
                flags.pop()
            flags.append(active)
            out.append(token)
        elif token == ")":
            flags = flags[:-1] or flags
            out.append(token)
        elif token == "$" and "m" not in flags[-1]:
            out.append(r"\Z")
        elif token in _WORD_EDGES:
            out.append(_WORD_EDGES[token].replace("W", _translate_member(r"\w")))
        elif token.startswith(r"\k<"):
            out.append(r"\g" + token[2:])
        else:
            in_class, any_case = len(element) > 1, "i" in flags[-1]
            atom = "".join(
                r"\|" if in_class and t == "|" else _translate_member(t, any_case) for t in element
            )
            if any_case and (atom[0] == "[" or atom in "iI"):
                odd = f"[{false_case_partners()}]"
                atom = f"(?:(?-i:(?!{odd})){atom}|(?-i:(?={odd}){atom}))"
            out.append(atom)
    return "".join(out)


def compile_regex(pattern: str) -> regex.Pattern[str]:
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise ValueError(f"the split pattern is over the limit of {MAX_PATTERN_LENGTH} characters")
    try:
        # V1 has Rust's nested classes. Rust never folds one character to several, hence -f.
        return regex.compile("(?-f)" + _translate(pattern), regex.V1)
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise ValueError(f"the split pattern {pattern!r} is not valid: {reason}") from None
