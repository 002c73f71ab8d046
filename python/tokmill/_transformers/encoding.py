"""transformers' encoding calls, run on a compiled backend, and the BatchEncodings they return.

Each call raises UseOriginal for arguments that it does not handle.
"""

from __future__ import annotations

from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from transformers import BatchEncoding

from tokmill import _native
from tokmill._base.checked_json import Json
from tokmill._transformers.backend import ActiveBackend, UseOriginal
from tokmill.tokenizers._layout import check_stride, compile_layout

_OPTIONAL_COLUMNS = {
    "return_special_tokens_mask": "special_tokens_mask",
    "return_offsets_mapping": "offset_mapping",
    "return_length": "length",
}
_COLUMN_OF_A_ROW: dict[str, Any] = {
    "input_ids": attrgetter("ids"),
    "token_type_ids": attrgetter("type_ids"),
    "attention_mask": attrgetter("attention_mask"),
    "special_tokens_mask": attrgetter("special_tokens_mask"),
    "offset_mapping": attrgetter("offsets"),
    "length": len,
}


def encode_text(
    tokenizer: Any, active: ActiveBackend, text: str, add_special_tokens: bool
) -> list[int]:
    """Returns the ids of one text, for a call with no option but `add_special_tokens`."""
    if not text.isascii() and _native.has_surrogates(text):
        raise UseOriginal
    try:
        ids = active.compiled.snapshot.ids_encoder(tokenizer.split_special_tokens)(text)
    except ValueError:  # One cause is a byte with no token, which tokenizers drops.
        raise UseOriginal from None
    if add_special_tokens:
        ids[:0] = active.before
        ids += active.after
    if len(ids) > tokenizer.model_max_length:
        tokenizer._eventual_warn_about_too_long_sequence(ids, None, True)
    return ids


def call_on_text(tokenizer: Any, active: ActiveBackend, text: str, add_special_tokens: bool) -> Any:
    """Returns the BatchEncoding of one text, for a call with no option but `add_special_tokens`."""
    ids = encode_text(tokenizer, active, text, add_special_tokens)
    names = tokenizer.model_input_names
    data = {"input_ids": ids}
    if "token_type_ids" in names:
        if active.has_type_ids:
            raise UseOriginal
        data["token_type_ids"] = [0] * len(ids)
    if "attention_mask" in names:
        data["attention_mask"] = [1] * len(ids)
    make_encodings = partial(
        _encodings_of_text, active, text, add_special_tokens, tokenizer.split_special_tokens
    )
    return _new_batch({"data": data, "_n_sequences": 1, "_make_encodings": make_encodings})


def _encodings_of_text(
    active: ActiveBackend, text: str, add_special_tokens: bool, split_special_tokens: bool
) -> list[Any]:
    layout = _native.Layout(active.processors)
    return [
        active.compiled.snapshot.engine(split_special_tokens).encode(
            layout, text, None, False, add_special_tokens
        )
    ]


def encode_batch(tokenizer: Any, active: ActiveBackend, inputs: Any, options: Json) -> Any:
    """Encodes texts or pairs. `options` are the keywords of transformers' `_encode_plus`."""
    rows = _encodings(tokenizer, active, inputs, options)
    samples = {}
    if options.get("return_overflowing_tokens"):
        groups = [[row, *row.overflowing] for row in rows]
        rows = [row for group in groups for row in group]
        samples["overflow_to_sample_mapping"] = [i for i, group in enumerate(groups) for _ in group]
    names = _column_names(tokenizer, options)
    columns: Json = {name: list(map(_COLUMN_OF_A_ROW[name], rows)) for name in names} | samples
    if options.get("max_length") is None:
        too_long = (ids for ids in columns["input_ids"] if len(ids) > tokenizer.model_max_length)
        for ids in too_long:
            tokenizer._eventual_warn_about_too_long_sequence(
                ids, None, options.get("verbose", True)
            )
    batch = _new_batch({"data": columns, "_n_sequences": rows[0].n_sequences, "_encodings": rows})
    if options.get("return_tensors") is not None:
        _convert_to_tensors(batch, options["return_tensors"])
    return batch


def _encodings(tokenizer: Any, active: ActiveBackend, inputs: Any, options: Json) -> list[Any]:
    add_special_tokens = options.get("add_special_tokens", True)
    split_special_tokens = options.get("split_special_tokens", False)
    is_split = options.get("is_split_into_words", False)
    is_batch = isinstance(inputs, (list, tuple)) and len(inputs) > 0
    are_bools = type(add_special_tokens) is type(split_special_tokens) is type(is_split) is bool
    if not (is_batch and are_bools) or options.get("sanitize_control_tokens"):
        raise UseOriginal
    try:
        truncation = _truncation(tokenizer, options)
        if truncation is not None:
            check_stride(truncation, active.processors)
        layout = compile_layout(active.processors, truncation, _padding(tokenizer, options))
        return active.compiled.snapshot.engine(split_special_tokens).encode_batch(
            layout, inputs, is_split, add_special_tokens
        )
    except Exception:  # The original raises its own error, or drops a byte that has no token.
        raise UseOriginal from None


def drop_batch_axis(batch: Any, options: Json) -> Any:
    """Unwraps a batch of one row, as transformers does for a single input."""
    if options.get("return_tensors") is None and not options.get("return_overflowing_tokens"):
        for name, column in batch.data.items():
            if column and isinstance(column[0], list):
                batch.data[name] = column[0]
    return batch


def _column_names(tokenizer: Any, options: Json) -> list[str]:
    names = ["input_ids"]
    for name in ("token_type_ids", "attention_mask"):
        wanted = options.get(f"return_{name}")
        if wanted or (wanted is None and name in tokenizer.model_input_names):
            names.append(name)
    return names + [name for option, name in _OPTIONAL_COLUMNS.items() if options.get(option)]


def _truncation(tokenizer: Any, options: Json) -> Json | None:
    strategy = options.get("truncation_strategy", "do_not_truncate")
    if strategy == "do_not_truncate":
        return None
    return {
        "max_length": options.get("max_length"),
        "stride": options.get("stride", 0),
        "strategy": strategy.value,
        "direction": tokenizer.truncation_side,
    }


def _padding(tokenizer: Any, options: Json) -> Json | None:
    strategy = options.get("padding_strategy", "do_not_pad")
    if strategy == "do_not_pad":
        return None
    side = options.get("padding_side")
    return {
        "length": options.get("max_length") if strategy == "max_length" else None,
        "direction": tokenizer.padding_side if side is None else side,
        "pad_id": tokenizer.pad_token_id,
        "pad_token": tokenizer.pad_token,
        "pad_type_id": tokenizer.pad_token_type_id,
        "pad_to_multiple_of": options.get("pad_to_multiple_of"),
    }


# BatchEncodings, and their tensors.


class LazyEncodings:
    """A descriptor that builds a text's `encodings` on first use, as they cost as much as its ids.

    It is set as BatchEncoding._encodings, and applies only to an instance with none of its own.
    """

    def __get__(self, batch: Any, _: object = None) -> Any:
        if batch is None:
            return self
        attributes = vars(batch)
        if "_make_encodings" not in attributes:
            raise AttributeError("_encodings")
        attributes["_encodings"] = attributes["_make_encodings"]()
        return attributes["_encodings"]


def _new_batch(attributes: dict[str, Any]) -> Any:
    """Returns a BatchEncoding with these attributes, without running its constructor."""
    batch = BatchEncoding.__new__(BatchEncoding)
    batch.__dict__ = attributes
    return batch


def _convert_to_tensors(batch: Any, kind: Any) -> None:
    """Converts to torch or numpy in place. Ragged rows and other frameworks go to transformers."""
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
