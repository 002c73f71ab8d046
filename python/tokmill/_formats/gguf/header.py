"""The keys and values at the start of a GGUF file. The tensors after them are never read.

The layout is the magic, a version, the number of tensors, the number of keys, and then each key
with the type of its value and the value. A string or an array begins with its length.
"""

from __future__ import annotations

import struct
from typing import NamedTuple, Protocol, TypeVar

from tokmill._base.checked_json import damaged

TOKENS, MERGES = "tokenizer.ggml.tokens", "tokenizer.ggml.merges"

# Gemma 4's header is among the largest: 15 MiB, with 514,906 merges.
MAX_HEADER_SIZE = 128 << 20
MAX_ITEMS = 1 << 21
MAX_KEYS = 1 << 16

_BLOCK_SIZE = 1 << 20
_STRING, _ARRAY = 8, 9
# The struct module's code for each other type.
_CODES = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_KEPT_KEYS = ("tokenizer.", "general.name", "general.architecture")
_KIND_NAMES = {bytes: "a string", int: "a whole number", bool: "true or false"}

_Value = TypeVar("_Value", bytes, int, bool)


class Stream(Protocol):
    """A source of bytes: an open file or an HTTP response."""

    def read(self, size: int, /) -> bytes: ...


class _Numbers(NamedTuple):
    """An array that is still packed, since as Python objects it is many times larger."""

    order: str
    code: str
    data: bytes


class Header:
    """The header's values that affect the tokenizer. Each getter checks the type of its value."""

    def __init__(self, values: dict[str, object]) -> None:
        self._values = values

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def set_text(self, key: str, text: str) -> None:
        self._values[key] = text.encode()

    def keys_after(self, prefix: str) -> list[str]:
        return [key.removeprefix(prefix) for key in self._values if key.startswith(prefix)]

    def flag(self, key: str, default: bool) -> bool:
        return self._single(key, bool) if key in self else default

    def integer(self, key: str) -> int | None:
        return self._single(key, int) if key in self else None

    def raw_text(self, key: str) -> bytes:
        return self._single(key, bytes) if key in self else b""

    def text(self, key: str) -> str:
        try:
            return self.raw_text(key).decode()
        except UnicodeDecodeError:
            raise damaged(f"{key} is not UTF-8") from None

    def strings(self, key: str) -> list[bytes]:
        value = self._required(key)
        if not isinstance(value, list):
            raise damaged(f"{key} should be an array of strings")
        return value

    def numbers(self, key: str, codes: str, count: int) -> tuple[float, ...]:
        """Returns the first `count` items of an array whose type has one of the `codes`."""
        array = self._array(key, codes)
        found = len(array.data) // struct.calcsize(array.order + array.code)
        if found < count:
            raise damaged(f"{key} has {found:,} items for {count:,} tokens")
        return struct.unpack_from(f"{array.order}{count}{array.code}", array.data)

    def blob(self, key: str) -> bytes:
        return self._array(key, "Bb").data if key in self else b""

    def _required(self, key: str) -> object:
        if key not in self:
            raise damaged(f"{key} is missing")
        return self._values[key]

    def _single(self, key: str, kind: type[_Value]) -> _Value:
        value = self._values[key]
        if not isinstance(value, kind) or type(value) is not kind:
            raise damaged(f"{key} should be {_KIND_NAMES[kind]}")
        return value

    def _array(self, key: str, codes: str) -> _Numbers:
        value = self._required(key)
        if not isinstance(value, _Numbers) or value.code not in codes:
            raise damaged(f"{key} is not an array of the right type")
        return value


def read_header(stream: Stream, file_size: int) -> Header:
    """Parses the header, and reads at most one block past its end."""
    return _Parser(stream, file_size).header()


class _Parser:
    """A header parser that checks each length against the file's size and the limits first."""

    def __init__(self, stream: Stream, file_size: int) -> None:
        self._stream, self._file_size = stream, file_size
        self._buffer, self._at = b"", 0
        self._buffer_start = 0  # in the file
        self._order = "<"
        self._part = "the first fields"  # for messages

    @property
    def _position(self) -> int:
        return self._buffer_start + self._at

    def header(self) -> Header:
        if self._take(4) != b"GGUF":
            raise self._damaged("the file does not start with GGUF")
        self._read_version()
        self._integer("Q")  # the number of tensors
        values: dict[str, object] = {}
        for number in range(self._count("keys", MAX_KEYS, min_size=13)):
            self._part = f"key {number + 1}"
            key = self._take(self._count("bytes", 65535, min_size=1)).decode(errors="replace")
            self._part = repr(key[:80])
            if not key or key in values:
                raise self._damaged("a key is empty or comes twice")
            values[key] = self._value(key)
        kept = {key: value for key, value in values.items() if key.startswith(_KEPT_KEYS)}
        return Header(kept)

    def _read_version(self) -> None:
        """Checks the version, and sets the byte order, which only this field shows."""
        field = self._take(4)
        is_big_endian = field.startswith(b"\0\0")
        self._order = ">" if is_big_endian else "<"
        version = int.from_bytes(field, "big" if is_big_endian else "little")
        if version not in (2, 3):
            advice = "upgrade tokmill" if version > 3 else "convert the model again"
            raise ValueError(f"this is GGUF version {version}, and tokmill reads 2 and 3; {advice}")

    def _value(self, key: str) -> object:
        kind = self._integer("I")
        if kind == _STRING:
            return self._take(self._count("bytes", MAX_HEADER_SIZE, min_size=1))
        if kind != _ARRAY:
            layout = self._order + self._code_of(kind)
            return struct.unpack(layout, self._take(struct.calcsize(layout)))[0]
        kind = self._integer("I")
        if kind == _STRING:
            strings = self._strings(self._count("strings", MAX_ITEMS, min_size=8))
            return strings if key in (TOKENS, MERGES) else None
        code = self._code_of(kind)
        size = struct.calcsize(self._order + code)
        count = self._count("numbers", MAX_HEADER_SIZE // size, min_size=size)
        return _Numbers(self._order, code, self._take(count * size))

    def _code_of(self, kind: int) -> str:
        if kind == _ARRAY:
            raise self._damaged("an array holds arrays, which llama.cpp does not allow")
        if kind not in _CODES:
            raise self._damaged(f"a value has the unknown type {kind}")
        return _CODES[kind]

    def _strings(self, count: int) -> list[bytes]:
        strings: list[bytes] = []
        while len(strings) < count:
            strings.append(self._take(self._count("bytes", MAX_HEADER_SIZE, min_size=1)))
            self._add_buffered_strings(strings, count)
        return strings

    def _add_buffered_strings(self, strings: list[bytes], count: int) -> None:
        """Appends the strings that lie wholly in the buffer.

        Nearly all of a header goes through this loop, so it calls no Python function.
        """
        length_at = struct.Struct(self._order + "Q").unpack_from
        buffer, at, buffer_end = self._buffer, self._at, len(self._buffer)
        for _ in range(count - len(strings)):
            start = at + 8
            if start > buffer_end:
                break
            end = start + length_at(buffer, at)[0]
            if end > buffer_end:
                break
            strings.append(buffer[start:end])
            at = end
        self._at = at

    def _count(self, unit: str, limit: int, min_size: int) -> int:
        """Reads a number of things, each of which takes at least `min_size` bytes."""
        count = self._integer("Q")
        if count * min_size > self._file_size - self._position:
            raise self._damaged(f"the file is cut short of the {count:,} {unit} that it claims")
        if count > limit:
            raise self._damaged(f"the file claims {count:,} {unit}, over the limit of {limit:,}")
        return count

    def _integer(self, code: str) -> int:
        layout = self._order + code
        return int(struct.unpack(layout, self._take(struct.calcsize(layout)))[0])

    def _take(self, size: int) -> bytes:
        if self._at + size > len(self._buffer):
            self._refill(size)
        self._at += size
        return self._buffer[self._at - size : self._at]

    def _refill(self, size: int) -> None:
        if self._position + size > MAX_HEADER_SIZE:
            raise self._damaged(f"the header is over the limit of {MAX_HEADER_SIZE >> 20} MiB")
        rest = self._buffer[self._at :]
        self._buffer_start, self._at = self._position, 0
        self._buffer = rest + self._stream.read(max(size - len(rest), _BLOCK_SIZE))
        if len(self._buffer) < size:
            raise self._damaged("the file is cut short")

    def _damaged(self, problem: str) -> ValueError:
        return damaged(f"at byte {self._position:,} of the GGUF header, in {self._part}, {problem}")
