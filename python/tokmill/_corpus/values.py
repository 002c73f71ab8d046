"""`Strings`, and the encoding of kept fields' values as the lines of JSON that a store holds."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from tokmill import _native

TYPE_KEY = "$tokmill"  # marks an object that stands for a value which JSON lacks

# By name: the type, how to write a value as text, and how to read it. A datetime is also a date.
_OTHER_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "microseconds": (
        timedelta,
        lambda span: str(span // timedelta(microseconds=1)),
        lambda text: timedelta(microseconds=int(text)),
    ),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, lambda data: base64.b64encode(data).decode(), base64.b64decode),
}


class Strings(NamedTuple):
    """Byte strings in one buffer, with the offsets of their boundaries."""

    data: bytes | memoryview | NDArray[np.uint8]
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, strings: Sequence[bytes]) -> Strings:
        offsets = np.zeros(len(strings) + 1, dtype=np.int64)
        np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=offsets[1:])
        return cls(b"".join(strings), offsets)

    @classmethod
    def joined(cls, runs: Iterable[Strings]) -> Strings:
        data = []
        offsets = [np.zeros(1, np.int64)]
        size = 0
        for run in runs:
            start, end = int(run.offsets[0]), int(run.offsets[-1])
            data.append(memoryview(run.data)[start:end])  # type: ignore[arg-type]
            offsets.append(run.offsets[1:] + (size - start))
            size += end - start
        return cls(b"".join(data), np.concatenate(offsets))

    def take(self, indexes: NDArray[np.int64]) -> Strings:
        return Strings(*_native.take_texts(self.data, self.offsets, indexes))


def _as_json(value: Any) -> Any:
    for name, (kind, write, _) in _OTHER_TYPES.items():
        if isinstance(value, kind):
            return {TYPE_KEY: name, "value": write(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # numpy's and torch's
        return value.tolist()
    raise ValueError(f"a {type(value).__name__} cannot be kept; leave it out of `keep=`")


def _from_json(found: dict[str, Any]) -> Any:
    if found.keys() == {TYPE_KEY, "value"} and str(found[TYPE_KEY]) in _OTHER_TYPES:
        return _OTHER_TYPES[found[TYPE_KEY]][2](found["value"])
    return found


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_as_json)
_DECODER = json.JSONDecoder(object_hook=_from_json)


def line_of(value: Any) -> bytes:
    """Encodes a value as one line of JSON."""
    return _ENCODER.encode(value).encode() + b"\n"


def values_in(lines: bytes | memoryview | NDArray[np.uint8]) -> list[Any]:
    """Decodes lines that `line_of` wrote."""
    items = bytes(lines).removesuffix(b"\n").replace(b"\n", b",")
    return _DECODER.decode(f"[{items.decode()}]")  # type: ignore[no-any-return]
