"""transformers' decoding calls, run on a compiled backend.

Each function raises UseOriginal for a call that it does not handle.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from transformers import PreTrainedTokenizerFast

from tokmill._base.checked_json import Json
from tokmill._transformers.backend import CompiledBackend, UseOriginal

# transformers 5 leaves a BPE model's spaces alone unless this is set.
_FORCES_CLEANING = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"
_WARNED_CLASSES: set[type] = set()


def as_row(ids: Any) -> Any:
    """Returns one sequence of ids, in a form that the engine reads."""
    if getattr(ids, "ndim", None) == 1:
        return ids.tolist()
    if type(ids) is int:
        return [ids]
    if not isinstance(ids, (list, tuple)) or (ids and type(ids[0]) is not int):
        raise UseOriginal
    return ids


def as_rows(batch: Any) -> Iterable[Any]:
    """Returns a batch of sequences, each in a form that the engine reads."""
    if getattr(batch, "ndim", None) == 2:
        is_on_cpu = getattr(batch, "is_cpu", False)
        return list(batch.numpy()) if is_on_cpu else batch.tolist()
    if not isinstance(batch, (list, tuple)) or any(type(row) is int for row in batch):
        raise UseOriginal
    return list(map(as_row, batch))


def decode_rows(
    tokenizer: Any, compiled: CompiledBackend, rows: Iterable[Any], options: Json
) -> list[str]:
    """Decodes each row.

    `options` are the keywords of transformers' `decode`, which ignores unknown ones.
    """
    skip_special_tokens = options.get("skip_special_tokens", False)
    cleans_spaces = options.get("clean_up_tokenization_spaces")
    if cleans_spaces is None:
        cleans_spaces = tokenizer.clean_up_tokenization_spaces
    # transformers 5.0 to 5.2 lack the method.
    if cleans_spaces and not hasattr(tokenizer, "clean_up_tokenization"):
        raise UseOriginal
    texts = _decode(compiled, rows, skip_special_tokens)
    if cleans_spaces and compiled.is_bpe and not vars(tokenizer).get(_FORCES_CLEANING, True):
        _warn_that_cleaning_is_ignored(tokenizer)
        return texts
    return list(map(tokenizer.clean_up_tokenization, texts)) if cleans_spaces else texts


def _warn_that_cleaning_is_ignored(tokenizer: Any) -> None:
    """Has transformers' own code give its warning, once for each class."""
    if type(tokenizer) not in _WARNED_CLASSES:
        _WARNED_CLASSES.add(type(tokenizer))
        original = vars(PreTrainedTokenizerFast)["_decode"].__wrapped__
        original(tokenizer, [], clean_up_tokenization_spaces=True)


def _decode(
    compiled: CompiledBackend, rows: Iterable[Any], skip_special_tokens: object
) -> list[str]:
    if not compiled.can_decode or type(skip_special_tokens) is not bool:
        raise UseOriginal
    decode = compiled.decoding.decode_natively
    try:
        if compiled.mismatched_ids and not all(
            compiled.mismatched_ids.isdisjoint(map(int, row)) for row in rows
        ):
            raise UseOriginal
        texts: list[Any] = [decode(row, skip_special_tokens) for row in rows]
    except (OverflowError, TypeError, ValueError):
        raise UseOriginal from None
    if None in texts:
        raise UseOriginal
    return texts
