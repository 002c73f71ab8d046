"""What a loader needs of a store's windows, or of its whole documents."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from tokmill._base.stored import Json
from tokmill._batches.fetching import AnyRows


class Shape(Protocol):
    """How a store is cut into rows."""

    def settings(self) -> Json:
        """States hold these, under the names of the public arguments."""

    def with_settings(self, settings: Mapping[str, Any]) -> Shape:
        """Takes those of the settings that it has."""

    def rows_of(self, store: Any, appended_at: tuple[int, ...] = ()) -> Rows:
        """The shards before each of `appended_at` keep the rows that they had by themselves."""


class Rows(Protocol):
    """One store's windows, or its documents."""

    data: Any
    shape: Any
    count: int
    stride: int  # from one row's first token to the next one's, or 0 if that varies
    tokens_per_row: float  # on average, besides padding
    appended_at: tuple[int, ...]
    native: AnyRows

    def fingerprint(self) -> str: ...
