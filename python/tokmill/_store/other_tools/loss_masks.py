"""The loss masks of OLMo and datatrove: a file beside the ids, with 1 for each token to learn."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.checked_json import check_not_lfs_pointer, errors_naming
from tokmill._store.other_tools import names, npy

_CHECKED_BYTES = 4096


def path_beside(ids: Path) -> Path | None:
    paths = (ids.with_name(name) for name in names.loss_mask_names(ids.name))
    # A link that leads nowhere is an error, and does not mean that everything is learned.
    return next((path for path in paths if path.exists() or path.is_symlink()), None)


def read(path: Path) -> NDArray[np.uint8]:
    """Maps a mask: bare bytes, as both tools write, or a file from `np.save`."""
    mask = _native.map_file(path)
    head = mask[:1024].tobytes()
    check_not_lfs_pointer(head, path)
    with errors_naming(path):
        if head.startswith(npy.MAGIC):
            saved = npy.read(path)
            if saved.dtype.itemsize != 1:
                raise ValueError(f"a loss mask has a byte for each token, not {saved.dtype}")
            mask = saved.extents[0]
        if mask[:_CHECKED_BYTES].max(initial=0) > 1:
            raise ValueError("a loss mask holds only 0 and 1; restore it, or move it away")
    return mask
