"""Reading the JSON files and states that users keep, each of which carries a format version."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MAX_JSON_FILE_SIZE = 512 << 20


def read_bounded(path: Path) -> bytes:
    if path.exists() and (not path.is_file() or path.stat().st_size > MAX_JSON_FILE_SIZE):
        raise ValueError(f"{path}: expected a regular file of at most 512 MiB")
    return path.read_bytes()


def parse_json_object(data: bytes, path: Path) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: it is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise ValueError(f"{path} is damaged: it should hold a JSON object")
    return value


def read_json_object(path: Path) -> dict[str, Any]:
    return parse_json_object(read_bounded(path), path)


def check_version(found: object, newest: int, what: object) -> None:
    if type(found) is not int or found < 1:
        raise ValueError(f"{what} is damaged: it has no format version")
    if found > newest:
        raise ValueError(
            f"{what} has format version {found}, and this tokmill reads up to {newest}; "
            "upgrade tokmill"
        )


@contextmanager
def blaming(path: object) -> Iterator[None]:
    """Turns what goes wrong while using a file's contents into a ValueError that names the file."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} is damaged: {error} is missing") from error
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{path} is damaged: {reason}") from error
    except ValueError as error:
        if str(error).startswith(str(path)):
            raise
        raise ValueError(f"{path}: {error}") from error
