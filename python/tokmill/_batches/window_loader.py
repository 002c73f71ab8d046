"""WindowLoader: batches of windows, as a pure function of a seed and a position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import check_choice, checked_int
from tokmill._base.pickling import exported
from tokmill._batches.frameworks import ReadMode
from tokmill._batches.loader import Loader
from tokmill._batches.mixture import Mixture
from tokmill._batches.ranks_and_devices import Convert
from tokmill._batches.rows import Arrays
from tokmill._batches.windows import (
    FORMATS,
    IGNORED,
    Tokens,
    Windows,
    WindowShape,
    labels_of,
    with_more_rows,
)
from tokmill._store.documents import DocumentIndex
from tokmill._store.token_store import TokenStore, data_of

if TYPE_CHECKING:
    import torch

_EXTRAS = ("position_ids", "document_ids", "cu_seqlens")


@exported
class WindowLoader(Loader):
    """Yields `(x, y)`: contiguous int64 tensors of shape (B, T), with y one token on from x.

    The loader keeps its position, so a second `iter()` resumes where the first stopped. Only in
    sequential order is each `iter()` a whole pass, unless a state was just loaded.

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
        drop_last: Whether to leave out a pass's last, smaller batch. By default it is kept, and
            among several ranks it is padded with rows whose y is -100.
        extras: Any of "position_ids", "document_ids" and "cu_seqlens", as a dict after y.
        format: "transformers" yields one dict in place of the tuple: `input_ids`, `labels` that
            are not shifted, and the extras.
        rank: This process's number; by default from torch.distributed, or else 0.
        world_size: The number of processes, likewise.
        device: Where to put the tensors.
    """

    _ROWS_NOUN = "windows"
    _store_rows: list[Windows]
    _shape: WindowShape

    def __init__(
        self,
        store: Tokens | Mixture,
        batch_size: int,
        context_length: int,
        *,
        order: Literal["random", "shuffled", "sequential", "epoch"] = "random",
        stride: int | None = None,
        seed: int = 0,
        drop_last: bool | None = None,
        extras: Sequence[str] = (),
        format: Literal["tuple", "transformers"] = "tuple",
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        check_choice(FORMATS, "format", format)
        length = checked_int(1, "context_length", context_length)
        self._format = format
        usual_stride = 1 if order == "random" else length
        super().__init__(
            store,
            WindowShape(
                length, usual_stride if stride is None else checked_int(1, "stride", stride)
            ),
            defaulted_settings=["runs_on", "drop_last"] if drop_last is None else ["runs_on"],
            batch_size=batch_size,
            order=order,
            seed=seed,
            drop_last=bool(drop_last),
            rank=rank,
            world_size=world_size,
            device=device,
        )
        self._extras = [extras] if isinstance(extras, str) else list(extras)
        for name in self._extras:
            check_choice(_EXTRAS, "extras", name)
            for windows in self._store_rows:
                _require_documents(windows)

    @property
    def num_windows(self) -> int:
        """How many windows there are, and so how many samples make an epoch.

        >>> tokmill.WindowLoader(range(101), 2, 10, order="shuffled").num_windows
        10
        """
        return self._cursor.order.rows

    def _row_writer(self) -> _native.RowWriter:
        return self._shape.row_writer()

    def _arguments(self) -> dict[str, Any]:
        return self._loader_arguments() | {
            "context_length": self._shape.context_length,
            "stride": self._shape.stride,
            "extras": self._extras,
            "format": self._format,
        }

    def _check_read_mode(self, mode: ReadMode) -> None:
        if mode.dispatches and "cu_seqlens" in self._extras:
            raise ValueError(
                "accelerate would cut up cu_seqlens as if it were rows; turn `dispatch_batches` "
                "off, or ask for position_ids, in which each 0 starts a document"
            )

    def _with_padding_rows(self, arrays: Arrays, count: int) -> Arrays:
        x, y = arrays
        return with_more_rows(x, count, 0), with_more_rows(y, count, IGNORED)

    def _batch(
        self, first: int, rows: int, arrays: Arrays, convert: Convert, mode: ReadMode
    ) -> Any:
        x, y = arrays
        if self._format == "tuple" and not self._extras:
            return convert(x), convert(y)
        extras = self._make_extras(first, rows, len(x) - rows) if self._extras else {}
        if self._format == "tuple":
            return convert(x), convert(y), {name: convert(a) for name, a in extras.items()}
        labels = labels_of(x, y, any(windows.loss_mask is not None for windows in self._store_rows))
        labels[rows:] = IGNORED
        if "position_ids" in extras:  # with these, a document cannot see the one before
            labels[extras["position_ids"] == 0] = IGNORED
        named = {"input_ids": x, "labels": labels, **extras}
        return {name: convert(array) for name, array in named.items()}

    def _make_extras(self, first: int, rows: int, padding_rows: int) -> dict[str, NDArray[Any]]:
        starts = []
        for index, row in map(self._picker.pick, range(first, first + rows)):
            windows = self._store_rows[index]
            starts.append((_require_documents(windows), windows.start_of(row)))
        return _document_boundaries(
            self._extras, starts, (rows + padding_rows, self._shape.context_length)
        )


def _require_documents(windows: Windows) -> DocumentIndex:
    if not isinstance(windows.data, TokenStore):
        raise ValueError("extras need a TokenStore, since an array does not record its documents")
    return data_of(windows.data).documents


def _document_boundaries(
    names: Sequence[str], rows: list[tuple[DocumentIndex, int]], shape: tuple[int, int]
) -> dict[str, NDArray[Any]]:
    """Returns where documents begin within a batch, in the named forms that attention code takes.

    `rows` has each row's document index and first token. The start of a row counts as the start of
    a document.
    """
    begins = np.zeros(shape, dtype=bool)
    length = shape[1]
    begins[:, 0] = True
    for row, (documents, start) in enumerate(rows):
        inside = documents.ends_between(start, start + length) - start
        begins[row, inside.clip(0, length - 1)] = True  # a damaged index may be out of order
    edges = np.append(np.flatnonzero(begins), begins.size)

    def make(name: str) -> NDArray[Any]:
        if name == "cu_seqlens":
            return edges.astype(np.int32)
        if name == "document_ids":
            return np.cumsum(begins, axis=1, dtype=np.int64) - 1
        positions: NDArray[Any] = np.arange(begins.size) - np.repeat(edges[:-1], np.diff(edges))
        return positions.reshape(begins.shape)

    return {name: make(name) for name in names}
