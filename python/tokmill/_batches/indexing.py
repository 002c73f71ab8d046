"""What the map-style datasets share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Generic, TypeVar

from tokmill._base.pickling import PickledAsArguments

_Item = TypeVar("_Item")


class Indexed(PickledAsArguments, Generic[_Item]):
    _ROW = "row"

    def __len__(self) -> int:
        return self._count

    _count: int

    def _items(self, rows: list[int]) -> list[_Item]:
        raise NotImplementedError

    def __getitem__(self, index: int) -> _Item:
        return self._read([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[_Item]:
        """DataLoader calls this for a whole batch."""
        if type(self).__getitem__ is not Indexed.__getitem__:
            return [self[index] for index in indices]
        return self._read(indices)

    def _read(self, indices: Sequence[int]) -> list[_Item]:
        rows = []
        for index in map(operator.index, indices):
            if not -self._count <= index < self._count:
                raise IndexError(f"there is no {self._ROW} {index}: the dataset has {self._count}")
            rows.append(index % self._count)
        return self._items(rows)
