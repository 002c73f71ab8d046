"""The JSON files, states and pickles that users keep, each of which carries a format version."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)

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


class PickledAsArguments:
    """Pickles as the arguments that would build it again, so its attributes stay free to change."""

    _PICKLE_VERSION = 1

    def _arguments(self) -> dict[str, Any]:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        # Public attributes are a subclass's, or the user's.
        arguments = self._arguments()
        own = {k: v for k, v in vars(self).items() if not k.startswith("_") and k not in arguments}
        return {"version": self._PICKLE_VERSION, "arguments": arguments, "attributes": own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"], self._PICKLE_VERSION, f"the pickled {type(self).__name__}")
        # A subclass's constructor may take other arguments.
        own = next(kind for kind in type(self).__mro__ if PickledAsArguments in kind.__bases__)
        own.__init__(self, **state["arguments"])  # type: ignore[misc]
        vars(self).update(state["attributes"])


def exported(kind: _Class) -> _Class:
    """Makes pickles name the class as `tokmill.Name`, so that its private module can move."""
    kind.__module__ = "tokmill"
    return kind
