"""Records as JSON and back, by their annotations. A field that has its default is left out."""

from __future__ import annotations

from functools import cache
from types import UnionType
from typing import Any, ClassVar, TypeVar, cast, get_args, get_origin, get_type_hints

from tokmill._base.record import Record
from tokmill._base.stored import Json, checked, damaged, refuse_unknown

_Record = TypeVar("_Record", bound=Record)
_NO_DEFAULT = object()


def describe_record(record: Record) -> Json:
    return {
        name: _describe(value)
        for name, value in record.as_dict().items()
        if value != getattr(type(record), name, _NO_DEFAULT)
    }


def _describe(value: object) -> object:
    if isinstance(value, tuple):
        return list(map(_describe, value))
    return describe_record(value) if isinstance(value, Record) else value


def read_record(settings: Json, kind: type[_Record]) -> _Record:
    refuse_unknown(settings, kind.fields, kind.__name__)
    for name in kind.fields:
        if name not in settings and not hasattr(kind, name):
            raise damaged(f"{name!r} is missing")
    hints = _hints_of(cast(type, kind))
    return kind(**{name: _read(value, hints[name], repr(name)) for name, value in settings.items()})


@cache
def _hints_of(kind: type) -> dict[str, Any]:
    """Record itself imports ClassVar only for type checking."""
    return get_type_hints(kind, localns={"ClassVar": ClassVar})


def _read(value: object, kind: Any, what: str) -> object:
    if get_origin(kind) is UnionType:  # with None
        return None if value is None else _read(value, get_args(kind)[0], what)
    if get_origin(kind) is tuple:
        return tuple(_read(item, get_args(kind)[0], what) for item in checked(value, list, what))
    if issubclass(kind, Record):
        return read_record(checked(value, dict, what), kind)
    if kind is int and checked(value, int, what) not in range(2**32 - 1):
        raise damaged(f"{what} should be from 0 to 4294967294")
    return checked(value, kind, what)
