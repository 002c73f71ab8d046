"""Helpers that read a user's JSON files and check the type of each value.

Every value is checked, so a file is called damaged only for its own faults.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]

MAX_FILE_SIZE = 512 << 20

_Value = TypeVar("_Value")
_Default = TypeVar("_Default")
_LFS_POINTER = rb"version https://git-lfs\S+\s+oid sha256:[0-9a-f]+\s+size \d+\s*"
_JSON_KINDS = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "a whole number",
    float: "a number with a fraction",
    bool: "true or false",
}


def read_bounded(path: Path) -> bytes:
    """Returns a regular file's bytes, up to MAX_FILE_SIZE. A Git LFS pointer is an error."""
    if path.exists() and (not path.is_file() or path.stat().st_size > MAX_FILE_SIZE):
        raise ValueError(f"{path}: expected a regular file of at most 512 MiB")
    data = path.read_bytes()
    check_not_lfs_pointer(data, path)
    return data


def check_not_lfs_pointer(head: bytes, path: object) -> None:
    """Raises ValueError if `head`, the start of a file or all of it, is a Git LFS pointer."""
    if head.startswith(b"version ") and re.fullmatch(_LFS_POINTER, head):
        raise ValueError(
            f"{path} is a Git LFS pointer, and not the file itself; "
            "install Git LFS and run 'git lfs pull', or download the file"
        )


def parse_json_object(data: bytes, path: object) -> Json:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: it is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise ValueError(f"{path} is damaged: it should hold a JSON object")
    return value


def read_json_object(path: Path) -> Json:
    return parse_json_object(read_bounded(path), path)


def check_version(found: object, newest: int, what: object) -> None:
    if type(found) is not int or found < 1:
        raise ValueError(f"{what} is damaged: it has no format version")
    if found > newest:
        raise ValueError(
            f"{what} has format version {found}, and this tokmill reads up to {newest}; "
            "upgrade tokmill"
        )


def damaged(problem: str) -> ValueError:
    return ValueError(f"{problem}; the file is damaged, so fetch or make it again")


def checked(value: object, kind: type[_Value], what: str) -> _Value:
    if type(value) is not kind:
        raise damaged(f"{what} should be {_JSON_KINDS[kind]}")
    return value


def checked_id(value: object, what: str) -> int:
    number = checked(value, int, what)
    if number not in range(2**32 - 1):
        raise damaged(f"{what} should be from 0 to 4294967294")
    return number


def check_each(values: Iterable[object], kind: type, what: str) -> None:
    if not set(map(type, values)) <= {kind}:
        raise damaged(f"each of {what} should be {_JSON_KINDS[kind]}")


def required(parent: Json, key: str, kind: type[_Value]) -> _Value:
    if key not in parent:
        raise damaged(f"{key!r} is missing")
    return checked(parent[key], kind, repr(key))


def optional(parent: Json, key: str, kind: type[_Value], default: _Default) -> _Value | _Default:
    """Returns the checked value of `key`, or `default` if it is absent or null."""
    return default if parent.get(key) is None else required(parent, key, kind)


def objects_in(parent: Json, key: str) -> list[Json]:
    objects: list[Json] = optional(parent, key, list, [])
    check_each(objects, dict, repr(key))
    return objects


def check_known_keys(parent: Json, known: Iterable[str], what: str) -> None:
    """Raises ValueError for an unknown key, since ignoring a setting could change the ids."""
    if unknown := parent.keys() - known:
        raise ValueError(
            f"{what} has the key {min(unknown)!r}, which this tokmill does not know; upgrade it"
        )


@contextmanager
def errors_naming(path: object) -> Iterator[None]:
    """Puts the file's name before the ValueErrors of a block that reads it."""
    try:
        yield
    except ValueError as error:
        if str(error).startswith(str(path)):
            raise
        raise ValueError(f"{path}: {error}") from error
