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
    return encoding._tokenizer
