"""Ends a stream of text at the first of some strings, and never lets any part of that one out."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class StopStrings:
    """What it holds back is shorter than a stop string, so a step costs the same at any length."""

    def __init__(self, stops: str | Iterable[str] | None) -> None:
        self._stops = (stops,) if isinstance(stops, str) else tuple(stops or ())
        if not all(isinstance(stop, str) for stop in self._stops):
            raise TypeError("`stop` must be a string, or a list of strings")
        if "" in self._stops:
            raise ValueError("`stop` cannot hold the empty string, which would stop at once")
        self._held = ""
        self.stopped = False

    def take(self, text: str) -> str:
        """Returns as much as is now sure to come before any stop."""
        if not self._stops:
            return text
        text = self._held + text
        if found := [at for at in map(text.find, self._stops) if at >= 0]:
            self.stopped, self._held = True, ""
            return text[: min(found)]
        safe = min(_where_it_may_begin(stop, text) for stop in self._stops)
        self._held = text[safe:]
        return text[:safe]

    def release(self) -> str:
        held, self._held = self._held, ""
        return held


def _where_it_may_begin(stop: str, text: str) -> int:
    at = text.find(stop[0], max(0, len(text) - len(stop)))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
