"""The steps that `prepare` applies to a record before encoding: filter, keep and transform.

`filters=` are conditions on a record's fields, written as pandas and pyarrow take them.
"""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmill._base.caching import cached_property
from tokmill._corpus.values import line_of, values_in

Transform = Callable[[Any], Any]


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ORDERINGS = ("<", "<=", ">", ">=")
_MEMBERSHIPS = ("in", "not in")
_EXAMPLE = '[("score", ">=", 3), ("language", "in", ["en"])]'
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ISO_START = re.compile(r"\d{4}(-\d\d(-\d\d|$)|$)")  # a year or a month alone sorts well too
_ANY_DATE = re.compile(r"\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[/-]\d\d?[/-]\d\d?")
_AT_MIDNIGHT = re.compile(rf"({_DATE.pattern})[T ]00:00:00(\.0+)?(Z|\+00:00)?")
_FLOATS = (float, np.floating)
_CELL_WORDS = {"true": True, "false": False}

_NUMBER, _TEXT, _TIME = "a number", "text", "a date"


class TransformError(RuntimeError):
    """The user's `transform` failed. This is not a ValueError, so `skip_bad` does not hide it."""


def _kind_of(value_type: type) -> str:
    if issubclass(value_type, (int, float, Decimal, np.number, np.bool_)):
        return _NUMBER
    if issubclass(value_type, date):
        return _TIME
    return _TEXT if issubclass(value_type, str) else f"a {value_type.__name__}"


def _as_datetime(value: Any) -> datetime:
    """Converts to a datetime. A time with no zone counts as UTC, and a date as its midnight."""
    text = value if isinstance(value, str) else value.isoformat()
    moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def _number_in(cell: str) -> float:
    if (word := cell.strip().lower()) in _CELL_WORDS:
        return _CELL_WORDS[word]
    return int(word) if word.removeprefix("-").isdigit() else float(word)


def _without_midnight(value: Any) -> Any:
    """JSON writers add a time to a bare date, which as text would make it come after that date."""
    found = _AT_MIDNIGHT.fullmatch(value) if isinstance(value, str) else None
    return value if found is None else found[1]


def _number_or_text(cell: str | None) -> Any:
    try:
        return cell and _number_in(cell)
    except ValueError:
        return cell


class Condition(NamedTuple):
    """One test of one field. A null fails every comparison, as in pyarrow. So does NaN."""

    field: str
    operator: str
    value: Any  # a list, for "in" and "not in"

    def passing(self, values: list[Any], are_cells: bool) -> list[bool]:
        """Returns whether each record's value passes.

        `are_cells` is for a CSV, whose values are all text.
        """
        is_membership = self.operator in _MEMBERSHIPS
        operands = self.value if is_membership else [self.value]
        values, operands = self._comparable(values, operands, are_cells)
        if is_membership:
            members, is_wanted = set(operands), self.operator == "in"
            return [(value in members) == is_wanted for value in values]
        compare, limit = _COMPARISONS[self.operator], operands[0]
        return [value is not None and compare(value, limit) for value in values]

    def _comparable(
        self, values: list[Any], operands: list[Any], are_cells: bool
    ) -> tuple[list[Any], list[Any]]:
        """Converts the records' values and the condition's operands to types that can be compared.

        Raises ValueError for values of another kind, which would silently differ from everything.
        """
        non_null = [operand for operand in operands if operand is not None]
        wanted = {_kind_of(type(operand)) for operand in non_null}
        if are_cells:
            # "NaN" may be a word, so it is a null only where no text is looked for.
            nulls = {""}.difference(non_null) if _TEXT in wanted else {"", "NaN"}
            values = [None if cell in nulls else cell for cell in values]
        else:
            values = _with_nan_as_none(values)
        if wanted == {_TEXT} and all(map(_DATE.fullmatch, non_null)):
            values = list(map(_without_midnight, values))
        if self.operator in _ORDERINGS and wanted == {_TEXT} and _DATE.match(operands[0]):
            self._check_sorts_as_dates(values)
        types = set(map(type, values)) - {type(None)}
        kinds = set(map(_kind_of, types))
        all_types = types | set(map(type, operands))
        try:
            if _TIME in kinds | wanted and kinds | wanted <= {_TIME, _TEXT}:
                return _converted(values, _as_datetime), _converted(operands, _as_datetime)
            if are_cells and wanted == {_NUMBER}:
                return _with_nan_as_none(_converted(values, _number_in)), operands
            if are_cells and wanted == {_NUMBER, _TEXT}:
                return [v if v in operands else _number_or_text(v) for v in values], operands
            if {Decimal, float} <= all_types and kinds | wanted == {_NUMBER}:
                # Decimal("0.1") != 0.1
                return _converted(values, float), _converted(operands, float)
        except ValueError:
            raise self._wrong_kind_error("other text") from None
        if wrong_kinds := kinds - (wanted or {_NUMBER, _TEXT, _TIME}):
            raise self._wrong_kind_error(min(wrong_kinds))
        return values, operands

    def _check_sorts_as_dates(self, values: list[Any]) -> None:
        """Dates in text are compared as text, which is right only if they are written as ISO's."""
        for value in values:
            if isinstance(value, str) and value and not _ISO_START.match(value):
                raise self._wrong_kind_error(f"{value!r:.40}, no date of the form 2024-01-15")

    def _wrong_kind_error(self, kind: str) -> ValueError:
        return ValueError(
            f"the field {self.field!r} holds {kind}, "
            f"which `filters=` cannot compare with {self.value!r:.60}"
        )


def _with_nan_as_none(values: list[Any]) -> list[Any]:
    """pandas writes NaN for a missing value. Only NaN differs from itself."""
    return [None if isinstance(value, _FLOATS) and value != value else value for value in values]


def _converted(values: list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    return [None if value is None else convert(value) for value in values]


class Filter(NamedTuple):
    """A parsed `filters=`.

    A record passes if it meets all the conditions of any one alternative.
    """

    alternatives: tuple[tuple[Condition, ...], ...] = ()

    @classmethod
    def of(cls, filters: Iterable[Any] | None) -> Filter:
        """Takes a list of conditions, or a list of such lists."""
        if not isinstance(filters or (), (list, tuple)):
            raise _malformed_error(filters)
        given = list(filters or ())
        if all(map(_is_condition, given)):
            given = [given] if given else []
        elif not all(_is_list(each) and each and all(map(_is_condition, each)) for each in given):
            raise _malformed_error(filters)
        return cls(
            tuple(tuple(_checked_condition(*each) for each in conditions) for conditions in given)
        )

    @classmethod
    def from_json(cls, recorded: Any) -> Filter:
        return cls.of(values_in(line_of(recorded))[0])

    def to_json(self) -> Any:
        return json.loads(line_of(self.alternatives))

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(c.field for each in self.alternatives for c in each))

    def passing(
        self, values: Mapping[str, list[Any]], are_cells: bool = False
    ) -> NDArray[np.bool_]:
        """Returns whether each record passes, given each field's values for all the records.

        Raises ValueError if a value cannot be tested.
        """
        met = [
            np.logical_and.reduce(
                [_as_array(c.passing(values[c.field], are_cells)) for c in conditions]
            )
            for conditions in self.alternatives
        ]
        return np.logical_or.reduce(met)  # type: ignore[no-any-return]

    def passes(self, values: Mapping[str, Any], are_cells: bool) -> bool:
        """Returns whether one record passes."""
        met = [
            [c.passing([values[c.field]], are_cells)[0] for c in conditions]
            for conditions in self.alternatives
        ]
        return any(map(all, met))


def _as_array(flags: list[bool]) -> NDArray[np.bool_]:
    return np.frombuffer(bytes(flags), bool)  # several times as fast as np.array


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes))


def _is_condition(value: Any) -> bool:
    return _is_list(value) and len(value) == 3 and all(isinstance(it, str) for it in value[:2])


def _malformed_error(filters: object) -> TypeError:
    return TypeError(
        f"`filters` must be a list such as {_EXAMPLE}, not {filters!r:.80}; "
        "a function goes in `transform=`"
    )


def _checked_condition(field: str, name: str, value: Any) -> Condition:
    name = "==" if name == "=" else name
    if name not in (*_COMPARISONS, *_MEMBERSHIPS):
        known = ", ".join([*_COMPARISONS, *_MEMBERSHIPS])
        raise ValueError(f"`filters` has the operator {name!r}; use one of {known}")
    if name in _COMPARISONS:
        operand = _as_python_value(field, value)
        if operand is None:
            raise ValueError(
                f"`filters` compares {field!r} with {value!r}, which no record passes; "
                f'use ({field!r}, "not in", [None]), or "in"'
            )
        is_date = isinstance(operand, str) and _ANY_DATE.match(operand)
        if name in _ORDERINGS and is_date and not _DATE.match(operand):
            raise ValueError(
                f"`filters` would compare {field!r} with {operand!r} as text, and not as a date; "
                "write it in the form 2024-01-15"
            )
        return Condition(field, name, operand)
    if not isinstance(value, Collection) or isinstance(value, (str, bytes)):
        raise TypeError(f"in `filters`, {name!r} takes a list, not {value!r:.60}")
    # In one order, so that a set gives the same plan in every process.
    return Condition(
        field, name, sorted((_as_python_value(field, each) for each in value), key=repr)
    )


def _as_python_value(field: str, value: Any) -> Any:
    if isinstance(value, np.datetime64):  # With nanoseconds, `item()` would return an int.
        value = value.astype("datetime64[us]")
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and math.isnan(value):
        return None
    if value is not None and _kind_of(type(value)) not in (_NUMBER, _TEXT, _TIME):
        raise TypeError(
            f"`filters` compares {field!r} with a {type(value).__name__}; "
            "give a number, a text or a date"
        )
    return value


@dataclass(frozen=True)
class RecordSteps:
    """The arguments `filters`, `keep` and `transform`."""

    filter: Filter = field(default_factory=Filter)
    keep: tuple[str, ...] = ()
    transform: Transform | None = None

    @cached_property
    def fields(self) -> list[str]:
        """The fields that are read besides the text, with the kept ones first."""
        return list(dict.fromkeys([*self.keep, *self.filter.fields]))

    @property
    def need_records(self) -> bool:
        return bool(self.fields) or self.transform is not None
