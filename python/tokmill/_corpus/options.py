"""The options that say how files are read."""

from __future__ import annotations

import codecs
import dataclasses
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from tokmill._base.arguments import check_choice
from tokmill._base.record_kinds import TEXT
from tokmill._corpus.file_formats import ARCHIVES, DELIMITED, TABLES

if TYPE_CHECKING:
    from tokmill._corpus.steps import RecordSteps

FORMATS = ("text", "jsonl", "json", *TABLES, *DELIMITED, *ARCHIVES)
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
    exclude: str | Iterable[str]
    storage_options: Mapping[str, Any] | None


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """How files are read. Public functions build it from their extra keyword arguments."""

    format: str | None = None  # else by the file's name and first bytes
    field: str | None = None  # else "text"
    per_line: bool = False
    separator: str | None = None
    charset: str | None = None  # else UTF-8, or what a BOM says
    errors: str = "strict"
    keep_newlines: bool = False
    skip_bad: bool = False
    exclude: str | Iterable[str] = ()
    storage_options: Mapping[str, Any] | None = dataclasses.field(default=None, repr=False)
    steps: RecordSteps | None = None  # only `prepare` has any, and takes ids
    kind: str = TEXT  # of the records
    is_kind_guessed: bool = False  # from the first record's keys
    # Every string counts, so splits are merged, and no header or wrapping object is dropped.
    is_evaluation_set: bool = False

    @classmethod
    def of_keywords(cls, keywords: Mapping[str, Any]) -> ReadOptions:
        """Builds the options, and raises for an unknown keyword.

        Python's own message would name this class, which users never see.
        """
        known = ReadKeywords.__annotations__
        if unknown := [name for name in keywords if name not in known]:
            raise TypeError(
                f"unexpected keyword argument {unknown[0]!r}; those for reading files are "
                + ", ".join(f"`{name}=`" for name in known)
            )
        return cls(**keywords)

    def __post_init__(self) -> None:
        check_choice((*FORMATS, None), "format", self.format)
        check_choice(ERROR_HANDLERS, "errors", self.errors)
        patterns = [self.exclude] if isinstance(self.exclude, str) else self.exclude
        object.__setattr__(self, "exclude", tuple(map(str, patterns)))
        if not isinstance(self.storage_options or {}, Mapping):
            raise TypeError("`storage_options` must be a dict")
        if self.separator == "" or (self.separator and self.per_line):
            raise ValueError("give either `per_line=True` or a `separator=` that is not empty")
        if self.charset is not None:
            try:
                "a".encode(self.charset)
            except LookupError:
                raise ValueError(
                    f"unknown charset {self.charset!r}; use a name such as utf-8, gbk or cp1252"
                ) from None

    def recorded(self) -> dict[str, Any]:
        """Returns the options that a manifest records.

        `storage_options` and `exclude` may be private, and are left out.
        """
        return {
            "format": self.format,
            "field": self.field,
            "per_line": self.per_line,
            "separator": self.separator,
            "charset": self.charset,
            "errors": self.errors,
            "keep_newlines": self.keep_newlines,
            "skip_bad": self.skip_bad,
        }

    @property
    def is_text(self) -> bool:
        """Whether each record is a text. All other kinds have messages, or may have."""
        return self.kind == TEXT

    @property
    def allows_nul(self) -> bool:
        """Whether a NUL byte is expected, and so does not show that a file is binary."""
        charset = codecs.lookup(self.charset or "utf-8").name
        return self.format in TABLES or charset.startswith(("utf-16", "utf-32"))

    @property
    def has_transform(self) -> bool:
        """Whether there is a `transform`, in which case a record need not have a text."""
        return self.steps is not None and self.steps.transform is not None

    @property
    def divides_text(self) -> bool:
        return self.per_line or self.separator is not None

    @property
    def expects_utf8(self) -> bool:
        return self.charset is None or codecs.lookup(self.charset).name in ("utf-8", "utf-8-sig")
