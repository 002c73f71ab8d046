"""Iterates over what the user gives as an iterable. A table yields its rows, not its columns."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from tokmill._base.arguments import check_not_single_text
from tokmill._base.arrow_values import whole_records_in, without_any_nulls
from tokmill._chat.chat_records import KEYS
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import ABSENT, text_field_of

_ROWS_AT_ONCE = 512


def _is_one_of(given: object, module: str, *classes: str) -> bool:
    """Like `isinstance`, for the classes of a library that is not to be imported for the test."""
    library = sys.modules.get(module)
    return library is not None and isinstance(given, tuple(getattr(library, c) for c in classes))


def items_of(given: Any) -> Iterator[Any]:
    """Returns an iterator of the items. A table's rows come as they would from its file."""
    check_not_single_text(given)
    if isinstance(given, Mapping):
        keys = ", ".join(map(repr, list(given)[:10]))
        raise TypeError(
            f"a {type(given).__name__} would give only its keys ({keys:.200}); give the one split "
            "or column that you mean, its values(), or a list of records"
        )
    if _is_one_of(given, "datasets", "Dataset", "IterableDataset"):
        return _rows_of_data_set(given)
    if _is_one_of(given, "pandas", "DataFrame"):
        starts = range(0, len(given), _ROWS_AT_ONCE)
        return chain.from_iterable(
            _rows_of_frame(given.iloc[n : n + _ROWS_AT_ONCE]) for n in starts
        )
    if _is_one_of(given, "polars", "DataFrame"):
        return map(_without_inner_nulls, given.iter_rows(named=True))
    if _is_one_of(given, "pyarrow", "Table", "RecordBatch"):
        starts = range(0, given.num_rows, _ROWS_AT_ONCE)
        return _rows_of_tables(given.slice(start, _ROWS_AT_ONCE) for start in starts)
    if _is_one_of(given, "pyarrow", "Array", "ChunkedArray"):
        return (value.as_py() for value in given)
    if hasattr(given, "columns"):
        raise TypeError(
            f"a {type(given).__name__} may give only the names of its columns; "
            "give an iterator of its rows as dicts, or of one column's texts"
        )
    items: Iterator[Any] = iter(given)
    return items


def _rows_of_data_set(data: Any) -> Iterator[Any]:
    if _is_one_of(data, "datasets", "Dataset") and data.format["type"] != "custom":
        as_tables = data.with_format("arrow", columns=data.format["columns"])
        return _rows_of_tables(as_tables.iter(_ROWS_AT_ONCE))
    if _is_one_of(data, "datasets", "IterableDataset") and data.features is not None:
        return _rows_of_tables(data.with_format("arrow").iter(_ROWS_AT_ONCE))
    return map(_without_inner_nulls, data)


def _rows_of_tables(tables: Iterable[Any]) -> Iterator[Any]:
    return chain.from_iterable(whole_records_in(table, tidied=KEYS) for table in tables)


def _rows_of_frame(frame: Any) -> Iterator[Any]:
    """Returns a pandas DataFrame's rows, with None in place of NaN and NaT."""
    with_nones = frame.astype(object).where(frame.notna(), None)
    return map(_without_inner_nulls, with_nones.to_dict("records"))


def _without_inner_nulls(row: Any) -> Any:
    """Drops the null keys that a struct column gives each message for the other messages' keys."""
    if not isinstance(row, dict):
        return row
    return {key: without_any_nulls(value) if key in KEYS else value for key, value in row.items()}


def texts_of(given: Any) -> Iterator[Any]:
    """Yields each item's text, which for a record is its field `text`."""
    options = ReadOptions()
    for number, item in enumerate(items_of(given)):
        text = text_field_of(item, options) if isinstance(item, Mapping) else item
        if text is ABSENT:
            fields = ", ".join(map(repr, list(item)[:20])) or "none"
            raise ValueError(
                f"text {number} has no field 'text' (there are: {fields}); give one column's texts"
            )
        yield text
