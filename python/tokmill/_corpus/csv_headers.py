"""Finds the header row and the delimiter of a CSV or TSV file.

The header is the row that names the wanted column. A row of data can hold that word too, so a row
further down counts only if those above it are titles, comments or one more header.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tokmill._chat.prompt_records import KEYS, has_record_shape
from tokmill._corpus.options import ReadOptions

NO_DELIMITER = "\x1f"  # for one column, whose header does not say which was in use

_SEARCHED_LINES, _SEARCHED_SIZE = 100, 1 << 20
_MAX_TITLES_OF_ONE_COLUMN = 3
_EXCELS_HINT = re.compile(r"(?i)\"?sep=(.)\"?[,;\t]*[\r\n]*")
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")
_PLACEHOLDER = re.compile(r"(?i)|[a-z]|\d+|(col(umn)?|field|var|unnamed|[a-z])[ _:]*\d+")
_MISSING_VALUE = re.compile(r"(?i)#?n/?a|nan|null|none|unknown|\\N|[-?.]")
_USUAL_COLUMN = re.compile(r"(?i)(.*_)?(id|idx|index|label|url|title|source|date|lang(uage)?)")


class _Row(NamedTuple):
    """A line near the top of the file, split by the delimiter that suits it best."""

    number: int
    delimiter: str
    cells: list[str]
    names_the_column: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("#", "//"))


def lines_to_search(lines: Iterator[str]) -> list[str]:
    """Reads the first lines, in which to look for the header. Blank ones do not count."""
    taken, count, size = [], 0, 0
    while count < _SEARCHED_LINES and size < _SEARCHED_SIZE and (line := next(lines, "")):
        taken.append(line)
        count += not line.isspace()
        size += len(line)
    return taken


def normalize_columns(names: list[str], options: ReadOptions) -> list[str]:
    """Renames the columns that differ from a wanted name only in case or surrounding spaces.

    A column keeps its name if another has the wanted name exactly.
    """
    named = [options.field or "text", *(options.steps.fields if options.steps else ())]
    wanted = {name.casefold(): name for name in (*KEYS, "text", *named)}
    found = (wanted.get(name.strip().casefold(), name) for name in names)
    exact = set(names)
    return [name if new in exact else new for name, new in zip(names, found, strict=True)]


def find_header(lines: list[str], format: str, options: ReadOptions) -> tuple[int, str]:
    """Returns how many lines are above the header, and the delimiter."""
    rows = list(_rows_of(lines, format, options))
    header = None
    for index, row in enumerate(rows):
        if not row.names_the_column:
            continue
        above, below = rows[:index], rows[index + 1 :]
        if header is None:
            header = row if _are_titles(above, row, below) else None
        elif _is_title_after_all(header, above, row, below):
            header = row
    if header is None:  # the error will list its columns
        plain = [row for row in rows if not row.is_comment] or rows
        header = next((row for row in plain if row.filled > 1), plain[0] if plain else None)
    return (len(lines), NO_DELIMITER) if header is None else (header.number, header.delimiter)


def _rows_of(lines: list[str], format: str, options: ReadOptions) -> Iterator[_Row]:
    """Yields the lines that are not blank, each split into cells."""
    delimiters = ",;\t|" if format == "csv" else "\t,;|"
    quoting: Any = csv.QUOTE_NONE if format == "tsv-unquoted" else csv.QUOTE_MINIMAL
    wanted = (options.field or "text").strip().casefold()
    may_be_chat = options.field is None or not options.is_text

    def split(number: int, line: str, delimiter: str) -> _Row:
        rows = csv.reader([line], delimiter=delimiter, quoting=quoting, skipinitialspace=True)
        cells = [cell.strip() for cell in next(rows)]
        names = set(map(str.casefold, cells))
        is_header = wanted in names or (may_be_chat and has_record_shape(names))
        return _Row(number, delimiter, cells, is_header)

    is_at_the_top = True
    for number, whole in enumerate(lines):
        line = whole[:_SEARCHED_SIZE].replace("\0", " ")
        if is_at_the_top and (hint := _EXCELS_HINT.fullmatch(line)):
            delimiters = hint[1]
        elif line.strip(f'{delimiters}" \t\r\n'):
            is_at_the_top = False
            candidates = [split(number, line, each) for each in delimiters if each in line]
            candidates = [candidate for candidate in candidates if len(candidate.cells) > 1]
            candidates.append(split(number, line, NO_DELIMITER))
            yield max(
                candidates, key=lambda candidate: (candidate.names_the_column, len(candidate.cells))
            )


def _are_titles(above: list[_Row], header: _Row, below: list[_Row]) -> bool:
    """Whether the rows above `header` can be dropped, since they are not a table of their own."""
    above = [row for row in above if not row.is_comment]
    if not above:
        return True
    if not _could_be_names(header):
        return False
    is_set_apart = above[-1].number + 1 < header.number
    if header.filled == 1:
        is_worded = all(" " in " ".join(row.cells).strip() for row in above)
        return len(above) <= _MAX_TITLES_OF_ONE_COLUMN and (is_worded or is_set_apart)
    as_wide = [r for r in above if r.delimiter == header.delimiter and r.filled >= header.filled]
    if not as_wide:
        return True
    if len(as_wide) == 1 and (is_set_apart or all(map(_PLACEHOLDER.fullmatch, as_wide[0].cells))):
        return True
    # A label with its value, such as "Exported,2024-01-31", is as wide as a table of two columns.
    is_few = len(as_wide) <= (2 if header.filled > 2 and not is_set_apart else 8)
    return is_few and _is_surely_a_header(header, below)


def _is_title_after_all(first: _Row, above: list[_Row], later: _Row, below: list[_Row]) -> bool:
    """Whether `later` is the real header, although `first` names the wanted column too.

    `first` may be a comment, a title or an upper header.
    """
    if any(row.number > first.number and not row.is_comment for row in above):
        return False
    if first.is_comment and first.cells[0] != "#":  # A bare "#" heads a column of numbers.
        return _could_be_names(later)
    is_next = above[-1] is first
    if not is_next or later.filled < 2:
        return False
    has_usual_name = any(map(_USUAL_COLUMN.fullmatch, later.cells))
    if _could_be_names(first) and not has_usual_name and _has_a_value_of_its_columns(later, below):
        return False
    return _is_surely_a_header(later, below)


def _has_a_value_of_its_columns(row: _Row, below: list[_Row]) -> bool:
    """Whether a cell stands for a missing value, or comes again further down its column."""
    others = (each.cells for each in below if each.cells != row.cells)
    pairs = (pair for cells in others for pair in zip(row.cells, cells, strict=False))
    is_repeated = any(own and own == other for own, other in pairs)
    return is_repeated or any(map(_MISSING_VALUE.fullmatch, row.cells))


def _could_be_names(row: _Row) -> bool:
    names = list(filter(None, row.cells))
    return len(set(names)) == len(names) and not any(map(_NUMBER.fullmatch, names))


def _is_surely_a_header(row: _Row, below: list[_Row]) -> bool:
    """Whether a row has another common column name, or a word above a column of numbers."""
    if not _could_be_names(row):
        return False
    table = [each.cells for each in below if len(each.cells) == len(row.cells)]
    has_numbers = any(
        name and all(map(_NUMBER.fullmatch, column))
        for name, column in zip(row.cells, zip(*table, strict=True), strict=False)
    )
    return has_numbers or any(map(_USUAL_COLUMN.fullmatch, row.cells))
