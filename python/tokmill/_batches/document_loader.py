"""DocumentLoader: batches of rows of whole documents."""

from __future__ import annotations

import sys
from collections import UserDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tokmill import _native
from tokmill._base.arguments import Default
from tokmill._base.files import StrPath
from tokmill._base.pickling import exported
from tokmill._batches import attention
from tokmill._batches.documents import Documents, PackingReport, RowShape
from tokmill._batches.frameworks import ReadMode
from tokmill._batches.loader import Loader
from tokmill._batches.mixture import Mixture
from tokmill._batches.ranks_and_devices import Convert
from tokmill._batches.rows import Arrays
from tokmill._batches.windows import IGNORED, with_more_rows
from tokmill._store.token_store import TokenStore

if TYPE_CHECKING:
    import torch

_PAD: Any = Default("pad")


@exported
class DocumentLoader(Loader):
    """Yields DocumentDataset's rows in batches: dicts of int64 tensors of shape (B, T).

    A packed batch also has what transformers needs to keep its documents apart: `cu_seq_lens_q`,
    `cu_seq_lens_k`, `max_length_q`, `max_length_k` and `use_cache`.

    >>> loader = tokmill.DocumentLoader(store, 1, 6, packing="best_fit")
    >>> [batch["labels"].tolist() for batch in loader]
    [[[-100, 995, 50256, -100, 50256, -100]]]

    Args:
        store: A TokenStore or its path, or a Mixture.
        batch_size: B, for one rank.
        context_length: T.
        packing: As in DocumentDataset, and so are `too_long` and `pad_id`.
        model: For packed rows. It is checked as in `DocumentDataset.collator`.
        order: As in WindowLoader, and so are the rest. The default is "epoch": each `iter()` is
            one pass, newly shuffled. For a Mixture it is "shuffled", which has no end.
        drop_last: Whether to leave out a pass's last, smaller batch. Among several ranks, that
            batch is completed with rows of padding, so that all of them take every step.
    """

    _store_rows: list[Documents]
    _shape: RowShape

    def __init__(
        self,
        store: TokenStore | StrPath | Mixture,
        batch_size: int,
        context_length: int,
        *,
        packing: Literal["best_fit", "pad"] = _PAD,
        too_long: Literal["truncate", "split", "skip"] | None = None,
        pad_id: int | None = None,
        model: torch.nn.Module | None = None,
        order: Literal["epoch", "sequential", "shuffled", "random"] | None = None,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        shape = RowShape.checked(context_length, packing, too_long)
        self._given_pad_id = pad_id
        checks_model = shape.is_packed and model is not None
        self._attention_keys = (
            attention.require_isolation(model) if checks_model else attention.ALL_KEYS
        )
        is_default = {"packing": packing is _PAD, "too_long": too_long is None}
        super().__init__(
            store,
            shape,
            defaulted_settings=[name for name in is_default if is_default[name]],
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
        0.75
        """
        return self._shape.report(self._store_rows)

    @property
    def _pad_id(self) -> int:
        return self._store_rows[0].pad_id(self._given_pad_id)

    def _row_writer(self) -> _native.RowWriter:
        return self._shape.row_writer(self._pad_id)

    def _arguments(self) -> dict[str, Any]:
        return {**self._loader_arguments(), **self._shape.settings(), "pad_id": self._pad_id}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"attention_keys": self._attention_keys}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._attention_keys = state.get("attention_keys", attention.ALL_KEYS)

    def _check_read_mode(self, mode: ReadMode) -> None:
        if self._shape.is_packed and mode.dispatches and mode.is_wrapped:
            raise ValueError(
                "accelerate would cut up the edges of packed documents; give it the loader "
                "itself, or turn `dispatch_batches` off"
            )

    def _with_padding_rows(self, arrays: Arrays, count: int) -> Arrays:
        layout = np.arange(self._shape.context_length) if self._shape.is_packed else 0
        fillers = zip(arrays, (self._pad_id, IGNORED, layout), strict=True)
        return tuple(with_more_rows(array, count, value) for array, value in fillers)

    def _batch(
        self, first: int, rows: int, arrays: Arrays, convert: Convert, mode: ReadMode
    ) -> Any:
        shape = self._shape
        batch = shape.named(map(convert, arrays))
        if not shape.is_packed:
            return batch
        if not mode.dispatches:
            keys, torch = self._attention_keys, sys.modules["torch"]
            batch |= attention.attention_arguments(arrays[2], keys, convert, torch)
        # From a dict, Trainer removes the keys that the model takes only among its **kwargs.
        return UserDict(batch) if mode.is_accelerate else batch

    def _after_dispatch(self, batch: Any) -> Any:
        if not self._shape.is_packed or not isinstance(batch, Mapping):
            return batch
        return attention.with_attention_arguments(batch, self._attention_keys)
