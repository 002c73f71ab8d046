"""Reads evaluation sets. Each string in a record is an item."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tokmill._base.arguments import to_utf8
from tokmill._base.files import StrPath
from tokmill._corpus.file_formats import format_by_name
from tokmill._corpus.finding import find_sources
from tokmill._corpus.iterators import items_of
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import last_line_start, read_batches
from tokmill._corpus.stats import WORKBOOK, ReadStats
from tokmill._corpus.steps import RecordSteps
from tokmill._corpus.values import Strings

_OPTION = re.compile(r"`\w+=")


def read_items(sets: Any, storage_options: Mapping[str, Any] | None) -> Strings:
    """Returns the distinct items, in UTF-8."""
    if sets is None or (isinstance(sets, (list, tuple)) and not sets):
        return Strings.of([])
    reader = _ItemReader(storage_options)
    reader.add_sets(sets, is_outermost=True)
    items = [to_utf8(item) for item in reader.items if item and not item.isspace()]
    if not items:
        raise ValueError("`decontaminate` holds no text at all; check that it is the right set")
    return Strings.of(items)


class _ItemReader:
    """Gathers the items of files, tables and records."""

    def __init__(self, storage_options: Mapping[str, Any] | None) -> None:
        self._storage_options = storage_options
        self.items: dict[str, None] = {}  # in order

    def add_sets(self, given: Any, is_outermost: bool = False) -> None:
        if isinstance(given, (str, os.PathLike)):
            self._add_files(given)
        elif isinstance(given, Mapping) and _names_sets(given, is_outermost):
            self.add_sets(list(given.values()))
        elif isinstance(given, Mapping):
            self._add_strings(given)
        elif _is_collection(given):
            for each in _items_in(given):
                self.add_sets(each)
        else:
            raise TypeError(
                "`decontaminate` takes paths, records and collections of records, and not a "
                f"{type(given).__name__}"
            )

    def _add_strings(self, value: Any) -> None:
        if isinstance(value, str):
            self.items[value] = None
            if value.startswith(("[", "{")):  # A table may hold messages or choices as JSON text.
                with suppress(ValueError, RecursionError):
                    self._add_strings(json.loads(value))
        elif isinstance(value, (dict, Mapping)):
            for key, inner in value.items():
                # BIG-bench has its choices as keys, and so has a table that was read with a
                # question for its header.
                if isinstance(key, str) and (" " in key or not key.isascii()):
                    self.items[key] = None
                self._add_strings(inner)
        elif _is_collection(value):
            for inner in _items_in(value):
                self._add_strings(inner)

    def _add_lines_too(self, record: Any) -> None:
        """A text file may be one item, or have one on each line, or in each cell between tabs."""
        self._add_strings(record)
        if isinstance(record, dict) and record.keys() == {"text"}:
            for line in str(record["text"]).splitlines():
                self._add_strings([line, *line.split("\t")])

    def _add_files(self, name: StrPath) -> None:
        try:
            self._read(name)
        except ValueError as error:
            # The readers' advice names options that only `prepare` has.
            clauses = re.split(r"; |\. (?=[A-Z])", str(error))
            clauses = [each for each in clauses if not _OPTION.search(each)]
            advice = "if it cannot be mended, read it yourself and give its records"
            raise ValueError("; ".join([*(clauses or [str(error)]), advice])) from None

    def _read(self, name: StrPath) -> None:
        stats = ReadStats()
        try:
            sources = find_sources(name, self._options(self._add_strings), stats)
        except OSError as error:
            if " " not in os.fspath(name):
                raise
            raise FileNotFoundError(
                f"{os.fspath(name)!r:.60}: no such file. In `decontaminate` a string is a path; "
                'give a text as a record, such as {"question": text}'
            ) from error
        if WORKBOOK in stats.left_out:
            raise ValueError(f"{stats.left_out[WORKBOOK][1]} is {WORKBOOK}")
        for source in sources:
            is_text = format_by_name(source.name) == "text"
            options = self._options(self._add_lines_too if is_text else self._add_strings)
            for _ in read_batches([source], options, stats, last_line_start):
                pass  # the transform takes each record, and leaves none
        stats.warn_of_losses()

    def _options(self, take: Any) -> ReadOptions:
        return ReadOptions(
            storage_options=self._storage_options,
            steps=RecordSteps(transform=take),
            is_evaluation_set=True,
        )


def _names_sets(mapping: Mapping[Any, Any], is_outermost: bool) -> bool:
    """Tells a dict of sets by their names from a record: each string in it is a path."""

    def is_path(value: StrPath) -> bool:
        if not isinstance(value, str):
            return True
        # A row of a table may well say "docs" or ".", which does not mean that folder.
        is_one_word = not os.path.dirname(value.strip("/."))
        if (is_outermost or not is_one_word) and os.path.exists(value):
            return True
        return format_by_name(value) != "text" and " " not in value

    names = [value for value in mapping.values() if isinstance(value, (str, os.PathLike))]
    has_only_names = len(names) == len(mapping)
    return bool(names) and (is_outermost or has_only_names) and all(map(is_path, names))


def _is_collection(value: object) -> bool:
    """Some tables are not iterable, and a tensor of one number only seems to be."""
    is_scalar = isinstance(value, bytes) or getattr(value, "shape", None) == ()
    return not is_scalar and (isinstance(value, Iterable) or hasattr(value, "num_rows"))


def _items_in(given: Any) -> Iterator[Any]:
    return iter(given) if isinstance(given, (list, tuple)) else items_of(given)
