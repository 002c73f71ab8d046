"""BatchEncodings, and their tensors."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
from transformers import BatchEncoding

from tokmill import _native


class LateEncodings:
    """A line's `encodings` would cost as much as its ids, so they are made when first used.

    As BatchEncoding._encodings, this is consulted only where an instance has none of its own.
    """

    def __get__(self, batch: Any, _: object = None) -> Any:
        if batch is None:
            return self
        attributes = vars(batch)
        if "_make_encodings" not in attributes:
            raise AttributeError("_encodings")
        attributes["_encodings"] = attributes["_make_encodings"]()
        return attributes["_encodings"]


def new_batch(attributes: dict[str, Any]) -> Any:
    batch = BatchEncoding.__new__(BatchEncoding)
    batch.__dict__ = attributes
    return batch


def convert_to_tensors(batch: Any, kind: Any) -> None:
    """What is not rectangular is left to transformers, and so are other frameworks."""
    widths = set(map(len, batch.data["input_ids"]))
    if kind in ("pt", "np") and len(widths) == 1 and 0 not in widths:
        arrays = {name: _to_array(name, column, *widths) for name, column in batch.data.items()}
        if kind == "pt":
            import torch

            # The constructor follows the default device, as transformers' own call does.
            device = torch.tensor(()).device
            batch.data = {
                name: torch.from_numpy(array).to(device) for name, array in arrays.items()
            }
        else:
            batch.data = arrays
        return
    batch.convert_to_tensors(tensor_type=kind)


def _to_array(name: str, column: list[Any], width: int) -> Any:
    if name == "offset_mapping":
        edges = chain.from_iterable(chain.from_iterable(column))
        return np.fromiter(edges, np.int64).reshape(len(column), width, 2)
    if isinstance(column[0], int):
        return np.array(column, np.int64)
    return _native.stack_rows(column, width)
