"""What other tools' file names say: which files belong to a token file, and which are held out."""

from __future__ import annotations

import os
import re

_TRAIN = re.compile(r"(?i)(?<![a-z])train(ing)?(?![a-z])")
_OLMO_PART = re.compile(r"(token_ids|labels_mask)_part_")
_OLMO_IDS = re.compile(r"(?:token|input)_ids(?=.*\.npy$)")
_SIDECAR = re.compile(r"labels?_mask.*\.npy$|\.ds\.(loss|index|metadata)$|\.csv\.gz$")
_MEGATRON_CACHE = re.compile(
    r"(-(document|sample|shuffle|dataset|dataset_sample)_index"  # Megatron-Core
    r"|^[0-9a-f]{32}_((doc|sample|shuffle)_idx|(sample_)?index)"  # Megatron-LM's index-cache folder
    r"|_indexmap_.*)\.npy$"  # GPT-NeoX, NeMo and older Megatron-LM, beside the data
)


def held_out_name(name: str) -> str:
    """Returns the name for the validation file that goes with a training file.

    The tools look for `val` where the training files have `train`.
    """
    if _OLMO_PART.match(name):  # OLMo's pattern for the training files goes by their start
        return f"val_{name}"
    stem, suffix = os.path.splitext(name)
    return (_TRAIN.sub("val", stem) if _TRAIN.search(stem) else f"{stem}_val") + suffix


def loss_mask_names(name: str) -> list[str]:
    """Returns the names that datatrove or OLMo would give to a token file's loss mask."""
    if name.lower().endswith(".ds"):
        return [f"{name}.loss"]
    if _OLMO_IDS.search(name):
        return [_OLMO_IDS.sub(word, name, count=1) for word in ("labels_mask", "label_mask")]
    return []


def olmo_index_name(name: str) -> str | None:
    return f"{name.removesuffix('.npy')}.csv.gz" if _OLMO_IDS.search(name) else None


def sidecar_names(name: str) -> list[str]:
    """Returns the names of all the files that would be read as describing a token file."""
    stem, suffix = os.path.splitext(name)
    if suffix.lower() == ".ds":
        return [f"{name}.index", f"{name}.metadata", *loss_mask_names(name)]
    if index := olmo_index_name(name):
        return [index, *loss_mask_names(name)]
    return [f"{stem}.idx"] if suffix.lower() == ".bin" else []


def is_sidecar(name: str) -> bool:
    """Returns whether a name is that of a loss mask or an index.

    A Megatron `.idx` does not count, since it may be named in place of its `.bin`.
    """
    return bool(_SIDECAR.search(name))


def is_megatron_cache(name: str) -> bool:
    return bool(_MEGATRON_CACHE.search(name))
