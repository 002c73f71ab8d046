"""DocumentLoader: batches of rows of whole documents."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.files import StrPath
from tokmill._base.pickling import exported
from tokmill._base.stored import Json
from tokmill._batches.devices import Convert
from tokmill._batches.documents import Documents, PackingReport, RowShape
from tokmill._batches.loader import Loader
from tokmill._batches.mixture import Mixture
from tokmill._batches.windows import IGNORED
from tokmill._store.reader import TokenStore

if TYPE_CHECKING:
    import torch


@exported
class DocumentLoader(Loader):
    """Yields DocumentDataset's rows in batches: dicts of int64 tensors of shape (B, T).

    >>> [batch["labels"].tolist() for batch in tokmill.DocumentLoader(store, 1, 6)]
    [[[-100, 995, 50256, -100, 50256, -100]]]

    Args:
        store: A TokenStore or its path, or a Mixture.
        batch_size: B, for one rank.
        context_length: T.
        packing: As in DocumentDataset, and so are `too_long` and `pad_id`.
        order: As in WindowLoader, and so are the rest. The default is "epoch": each `iter()` is
            one pass, newly shuffled. For a Mixture it is "shuffled", which has no end.
        drop_last: Whether to leave out a pass's last, smaller batch. Among several ranks, that
            batch is filled up with rows of padding, so that all of them take every step.
    """

    _sets: list[Documents]

    def __init__(
        self,
        store: TokenStore | StrPath | Mixture,
        batch_size: int,
        context_length: int,
        *,
        packing: Literal["best_fit", "pad"] = "best_fit",
        too_long: Literal["truncate", "split", "skip"] = "truncate",
        pad_id: int | None = None,
        order: Literal["epoch", "sequential", "shuffled", "random"] | None = None,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        self._shape, self._given_pad_id = RowShape(context_length, packing, too_long), pad_id
        super().__init__(
            store,
            lambda each: Documents(each, self._shape),
            batch_size=batch_size,
            order=order or ("shuffled" if isinstance(store, Mixture) else "epoch"),
            seed=seed,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
            device=device,
        )

    @property
    def report(self) -> PackingReport:
        """As DocumentDataset's, over all the stores.

        >>> tokmill.DocumentLoader(store, 1, 10).report.padding
        0.5
        """
        return self._shape.report(self._sets)

    @property
    def _pad_id(self) -> int:
        return self._sets[0].pad_id(self._given_pad_id)

    def _filling(self) -> _native.Filling:
        return self._shape.filling(self._pad_id)

    def _own_settings(self) -> Json:
        return self._shape.arguments()

    def _arguments(self) -> dict[str, Any]:
        return {**self._loader_arguments(), **self._shape.arguments(), "pad_id": self._pad_id}

    def _share_of(self, rank: int, rows: int) -> tuple[int, int]:
        """The rows are spread, so that a rank has only padding only if they are too few."""
        each, more = divmod(rows, self._world_size)
        return rank * each + min(rank, more), each + 1 if rank < more else each

    def _batch(self, first: int, arrays: tuple[NDArray[Any], ...], convert: Convert) -> Any:
        if self._world_size > 1 and (missing := self._batch_size - len(arrays[0])):
            length = self._shape.context_length
            layout = 0 if self._shape.packing == "pad" else np.arange(length)
            fillers = (self._pad_id, IGNORED, layout)
            padding = [np.full((missing, length), value, np.int64) for value in fillers]
            arrays = tuple(map(np.concatenate, zip(arrays, padding, strict=True)))
        return self._shape.named(map(convert, arrays))
