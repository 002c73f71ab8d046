"""Between an Encoding and what it stands for. Other modules come here for that, and not to it."""

from __future__ import annotations

from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.definition import Definition
from tokmill.core import Encoding


def encoding_of(definition: Definition) -> Encoding:
    return Encoding._of(definition)


def definition_of(encoding: Encoding) -> Definition:
    return encoding._definition


def tokenizer_of(encoding: Encoding) -> Tokenizer:
    if not isinstance(encoding, Encoding):
        raise TypeError(
            f"a tokmill Encoding is needed, and not a {type(encoding).__name__}; "
            "`tokmill.load_encoding` makes one"
        )
    return encoding._tokenizer
