"""A tokenizer.json's regexes, to tiktoken's syntax and back."""

from __future__ import annotations

from tokmill._base.stored import Json, required
from tokmill._patterns.known import PORTABLE


def read_regex(given: Json, keeps_only_matches: bool) -> str:
    # tokenizers 1.0 says which syntax it is. fancy-regex's is tiktoken's.
    regex = given["Regex"] if isinstance(given.get("Regex"), dict) else None
    pattern = required(regex, "pattern", str) if regex else required(given, "Regex", str)
    if pattern in PORTABLE:
        return pattern
    from tokmill._patterns.checks import refuse_empty_rounds
    from tokmill._patterns.respelling import from_oniguruma

    if regex and required(regex, "syntax", str) == "fancy_regex":
        refuse_empty_rounds(pattern)
        return pattern
    return from_oniguruma(pattern, keeps_only_matches=keeps_only_matches)


def write_regex(pattern: str, keeps_only_matches: bool) -> Json:
    if pattern in PORTABLE:
        return {"Regex": pattern}
    from tokmill._patterns.respelling import to_oniguruma

    return {"Regex": to_oniguruma(pattern, keeps_only_matches)}


def literal(text: str) -> str:
    """Returns the pattern that matches just this text."""
    return "".join(f"\\x{{{ord(char):x}}}" for char in text)
