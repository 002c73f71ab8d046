"""transformers' calls that encode, answered by a compiled. Each raises UseOriginal for what it leaves."""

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


def encode_line(tokenizer: Any, running: ActiveBackend, text: str, add: bool) -> list[int]:
    """The ids of one text, with no option but add_special_tokens."""
    if not text.isascii() and _native.has_surrogates(text):
        raise UseOriginal
    try:
        ids = running.compiled.snapshot.line_encoder(tokenizer.split_special_tokens)(text)
    except ValueError:  # such as a byte with no token, which tokenizers drops
        raise UseOriginal from None
    if add:
        ids[:0] = running.before
        ids += running.after
    if len(ids) > tokenizer.model_max_length:
        tokenizer._eventual_warn_about_too_long_sequence(ids, None, True)
    return ids


def call_on_line(tokenizer: Any, running: ActiveBackend, text: str, add: bool) -> Any:
    ids, names = encode_line(tokenizer, running, text, add), tokenizer.model_input_names
    data = {"input_ids": ids}
    if "token_type_ids" in names:
        if running.has_types:
            raise UseOriginal
        data["token_type_ids"] = [0] * len(ids)
    if "attention_mask" in names:
        data["attention_mask"] = [1] * len(ids)
    later = partial(_encodings_of_line, running, text, add, tokenizer.split_special_tokens)
    return new_batch({"data": data, "_n_sequences": 1, "_make_encodings": later})


def _encodings_of_line(running: ActiveBackend, text: str, add: bool, splits: bool) -> list[Any]:
    layout = _native.Layout(running.processors)
    return [running.compiled.snapshot.engine(splits).encode(layout, text, None, False, add)]


def encode_batch(tokenizer: Any, running: ActiveBackend, inputs: Any, options: Json) -> Any:
    """`inputs` are texts or pairs, and `options` the keywords of transformers' _encode_plus."""
    rows = _encodings(tokenizer, running, inputs, options)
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
    batch = new_batch({"data": columns, "_n_sequences": rows[0].n_sequences, "_encodings": rows})
    if options.get("return_tensors") is not None:
        convert_to_tensors(batch, options["return_tensors"])
    return batch


def _encodings(tokenizer: Any, running: ActiveBackend, inputs: Any, options: Json) -> list[Any]:
    add = options.get("add_special_tokens", True)
    splits = options.get("split_special_tokens", False)
    is_split = options.get("is_split_into_words", False)
    is_batch = isinstance(inputs, (list, tuple)) and len(inputs) > 0
    are_bools = type(add) is type(splits) is type(is_split) is bool
    if not (is_batch and are_bools) or options.get("sanitize_control_tokens"):
        raise UseOriginal
    try:
        truncation = _truncation(tokenizer, options)
        if truncation is not None:
            check_stride(truncation, running.processors)
        layout = compile_layout(running.processors, truncation, _padding(tokenizer, options))
        return running.compiled.snapshot.engine(splits).encode_batch(layout, inputs, is_split, add)
    except Exception:  # the original then gives its own error, or drops a byte that has no token
        raise UseOriginal from None


def drop_batch_axis(batch: Any, options: Json) -> Any:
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
