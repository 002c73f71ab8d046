"""Pickles that stay readable: they name only public classes, and carry a format version."""

from __future__ import annotations

from typing import Any, TypeVar

from tokmill._base.checked_json import check_version

_Class = TypeVar("_Class", bound=type)


class PickledAsArguments:
    """Pickles as the arguments that would build it again, so its attributes stay free to change."""

    _PICKLE_VERSION = 1

    def _arguments(self) -> dict[str, Any]:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        # Public attributes are a subclass's, or the user's.
        arguments = self._arguments()
        attributes = {
            name: value
            for name, value in vars(self).items()
            if not name.startswith("_") and name not in arguments
        }
        return {"version": self._PICKLE_VERSION, "arguments": arguments, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"], self._PICKLE_VERSION, f"the pickled {type(self).__name__}")
        # A subclass's constructor may take other arguments.
        owner = next(kind for kind in type(self).__mro__ if "_arguments" in vars(kind))
        owner.__init__(self, **state["arguments"])  # type: ignore[misc]
        vars(self).update(state["attributes"])


def exported(kind: _Class) -> _Class:
    """Makes pickles name the class as `tokmill.Name`, so that its private module can move."""
    kind.__module__ = "tokmill"
    return kind
