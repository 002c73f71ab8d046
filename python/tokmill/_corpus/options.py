"""The options that say how files are read."""

from __future__ import annotations

import codecs
from dataclasses import dataclass
from typing import ClassVar, TypedDict

from tokmill._base.arguments import one_of

FORMATS = ("text", "jsonl", "json", "parquet", "arrow")
ERROR_HANDLERS = ("strict", "replace", "ignore")


class ReadKeywords(TypedDict, total=False):
    """The fields of ReadOptions, as public functions take them."""

    format: str | None
    field: str | None
    per_line: bool
    separator: str | None
    charset: str | None
    errors: str
    keep_newlines: bool
    skip_bad: bool


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None  # else by the file's extension
    field: str | None = None  # else "text"
    per_line: bool = False
    separator: str | None = None
    charset: str | None = None  # else UTF-8, or what a BOM says
    errors: str = "strict"
    keep_newlines: bool = False
    skip_bad: bool = False

    is_chat: ClassVar[bool] = False

    def __post_init__(self) -> None:
        one_of((*FORMATS, None), "format", self.format)
        one_of(ERROR_HANDLERS, "errors", self.errors)
        if self.separator == "" or (self.separator and self.per_line):
            raise ValueError("give either `per_line=True` or a `separator=` that is not empty")
        if self.charset is not None:
            try:
                "a".encode(self.charset)
            except LookupError:
                raise ValueError(
                    f"unknown charset {self.charset!r}; use a name such as utf-8, gbk or cp1252"
                ) from None

    @property
    def expects_utf8(self) -> bool:
        return self.charset is None or codecs.lookup(self.charset).name in ("utf-8", "utf-8-sig")


class ChatOptions(ReadOptions):
    """Each record is a conversation."""

    is_chat = True
