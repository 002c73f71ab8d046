"""WindowLoader: batches of windows, as a pure function of a seed and a position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import at_least, one_of
from tokmill._base.pickling import exported
from tokmill._base.stored import Json
from tokmill._batches.devices import Convert
from tokmill._batches.extras import EXTRAS, make_extras
from tokmill._batches.loader import Loader
from tokmill._batches.mixture import Mixture
from tokmill._batches.windows import FORMATS, IGNORED, Tokens, Windows, labels_of
from tokmill._store.layout import DocumentIndex
from tokmill._store.reader import TokenStore

if TYPE_CHECKING:
    import torch


@exported
class WindowLoader(Loader):
    """Yields `(x, y)`: contiguous int64 tensors of shape (B, T), with y one token on from x.

    The loader keeps its place, so a second `iter()` goes on from where the first stopped.

    >>> next(iter(tokmill.WindowLoader([12, 5, 9, 7], batch_size=1, context_length=3)))
    (tensor([[12,  5,  9]]), tensor([[5, 9, 7]]))

    Args:
        store: A TokenStore or its path, a Mixture, or an array of ids.
        batch_size: B, for one rank.
        context_length: T.
        order: "random" draws any start, for ever. "shuffled" gives each window once an epoch,
            epoch after epoch. "sequential" goes through the windows once, and has a `len()`.
            "epoch" is like it, but newly shuffled for each pass.
        stride: The distance between windows: by default T, but 1 in random order.
        seed: Decides the order. Every rank must give the same.
        drop_last: Whether to leave out a pass's last, smaller batch.
        extras: Any of "position_ids", "document_ids" and "cu_seqlens", as a dict after y.
        format: "transformers" yields one dict in place of the tuple: `input_ids`, `labels` that
            are not shifted, and the extras.
        rank: This process's number; by default from torch.distributed, or else 0.
        world_size: The number of processes, likewise.
        device: Where to put the tensors.
    """

    _ROWS = "windows"
    _sets: list[Windows]

    def __init__(
        self,
        store: Tokens | Mixture,
        batch_size: int,
        context_length: int,
        *,
        order: Literal["random", "shuffled", "sequential", "epoch"] = "random",
        stride: int | None = None,
        seed: int = 0,
        drop_last: bool = True,
        extras: Sequence[str] = (),
        format: Literal["tuple", "transformers"] = "tuple",
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        one_of(FORMATS, "format", format)
        self._length, self._format = at_least(1, "context_length", context_length), format
        usual_stride = 1 if order == "random" else self._length
        self._stride = usual_stride if stride is None else at_least(1, "stride", stride)
        super().__init__(
            store,
            lambda tokens: Windows(tokens, self._length, self._stride),
            batch_size=batch_size,
            order=order,
            seed=seed,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
            device=device,
        )
        self._extras = [extras] if isinstance(extras, str) else list(extras)
        for name in self._extras:
            one_of(EXTRAS, "extras", name)
            for windows in self._sets:
                _documents_of(windows)

    @property
    def num_windows(self) -> int:
        """How many windows there are, and so how many samples make an epoch.

        >>> tokmill.WindowLoader(range(101), 2, 10, order="shuffled").num_windows
        10
        """
        return self._cursor.order.rows

    def _filling(self) -> _native.Filling:
        return _native.Filling(_native.Form.SHIFTED, self._length)

    def _own_settings(self) -> Json:
        return {"context_length": self._length, "stride": self._stride}

    def _arguments(self) -> dict[str, Any]:
        own = {**self._own_settings(), "extras": self._extras, "format": self._format}
        return self._loader_arguments() | own

    def _share_of(self, rank: int, rows: int) -> tuple[int, int] | None:
        start = rank * self._batch_size
        return (start, min(rows - start, self._batch_size)) if start < rows else None

    def _batch(self, first: int, arrays: tuple[NDArray[Any], ...], convert: Convert) -> Any:
        x, y = arrays
        if self._format == "tuple" and not self._extras:
            return convert(x), convert(y)
        extras = self._make_extras(first, len(x)) if self._extras else {}
        if self._format == "tuple":
            return convert(x), convert(y), {name: convert(a) for name, a in extras.items()}
        labels = labels_of(x, y, any(windows.loss_mask is not None for windows in self._sets))
        if "position_ids" in extras:  # which keep a document from seeing the one before
            labels[extras["position_ids"] == 0] = IGNORED
        named = {"input_ids": x, "labels": labels, **extras}
        return {name: convert(array) for name, array in named.items()}

    def _make_extras(self, first: int, rows: int) -> dict[str, NDArray[Any]]:
        starts = []
        for index, row in map(self._schedule.pick, range(first, first + rows)):
            windows = self._sets[index]
            starts.append((_documents_of(windows), windows.start_of(row)))
        return make_extras(self._extras, starts, self._length)


def _documents_of(windows: Windows) -> DocumentIndex:
    if not isinstance(windows.data, TokenStore):
        raise ValueError("extras need a TokenStore, since an array does not record its documents")
    return windows.data._documents
