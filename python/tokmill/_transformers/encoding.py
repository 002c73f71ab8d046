"""transformers' calls that encode, answered by a twin. Each raises Rare for what it leaves."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

from transformers import BatchEncoding

from tokmill import _native
from tokmill._base.stored import Json
from tokmill._transformers.follower import Running
from tokmill._transformers.rare import Rare
from tokmill._transformers.results import convert_to_tensors, new_batch
from tokmill._transformers.rows import Request, build_columns

_SIDES = ("left", "right")
_OPTIONAL_COLUMNS = {
    "return_special_tokens_mask": "special_tokens_mask",
    "return_offsets_mapping": "offset_mapping",
    "return_length": "length",
    "return_overflowing_tokens": "overflow_to_sample_mapping",
}


def encode_line(tokenizer: Any, running: Running, text: str, add: bool) -> list[int]:
    """The ids of one text, with no option but add_special_tokens."""
    if not text.isascii() and _native.has_surrogates(text):
        raise Rare
    twin, template = running
    ids = twin.encode(text, tokenizer.split_special_tokens)
    if add:
        ids[:0] = template.before
        ids += template.after
    if len(ids) > tokenizer.model_max_length:
        tokenizer._eventual_warn_about_too_long_sequence(ids, None, True)
    return ids


def call_on_line(tokenizer: Any, running: Running, text: str, add: bool) -> Any:
    ids, names = encode_line(tokenizer, running, text, add), tokenizer.model_input_names
    data = {"input_ids": ids}
    if "token_type_ids" in names:
        if running.template.has_types:
            raise Rare
        data["token_type_ids"] = [0] * len(ids)
    if "attention_mask" in names:
        data["attention_mask"] = [1] * len(ids)
    later = partial(_encodings, running, (text,), add, tokenizer.split_special_tokens)
    return new_batch(BatchEncoding, data, 1, later)


def encode_batch(tokenizer: Any, running: Running, inputs: Any, options: Json) -> Any:
    """`inputs` are texts or pairs, and `options` the keywords of transformers' _encode_plus."""
    if options.get("is_split_into_words") or options.get("sanitize_control_tokens"):
        raise Rare
    texts, is_pair = _flatten(inputs)
    request = Request(
        texts=texts,
        is_pair=is_pair,
        columns=_column_names(tokenizer, options),
        add_special_tokens=options.get("add_special_tokens", True),
        split_special_tokens=options.get("split_special_tokens", False),
        overflows=bool(options.get("return_overflowing_tokens")),
        truncation=_truncation(tokenizer, options),
        padding=_padding(tokenizer, options),
    )
    if {type(request.add_special_tokens), type(request.split_special_tokens)} != {bool}:
        raise Rare
    columns = build_columns(*running, request)
    if options.get("max_length") is None:
        too_long = (ids for ids in columns["input_ids"] if len(ids) > tokenizer.model_max_length)
        for ids in too_long:
            tokenizer._eventual_warn_about_too_long_sequence(
                ids, None, options.get("verbose", True)
            )
    later = partial(_encodings_for, running, request)
    batch = new_batch(BatchEncoding, columns, 2 if is_pair else 1, later)
    if options.get("return_tensors") is not None:
        convert_to_tensors(batch, options["return_tensors"])
    return batch


def drop_batch_axis(batch: Any, options: Json) -> Any:
    if options.get("return_tensors") is None and not options.get("return_overflowing_tokens"):
        for name, column in batch.data.items():
            if column and isinstance(column[0], list):
                batch.data[name] = column[0]
    return batch


def _flatten(inputs: Any) -> tuple[Sequence[str], bool]:
    kinds = set(map(type, inputs)) if isinstance(inputs, (list, tuple)) else set()
    if kinds and all(issubclass(kind, str) for kind in kinds):
        return tuple(inputs), False
    if kinds and kinds <= {tuple, list} and set(map(len, inputs)) == {2}:
        texts = tuple(chain.from_iterable(inputs))
        if all(isinstance(text, str) for text in texts):
            return texts, True
    raise Rare


def _column_names(tokenizer: Any, options: Json) -> list[str]:
    names = ["input_ids"]
    for name in ("token_type_ids", "attention_mask"):
        wanted = options.get(f"return_{name}")
        if wanted or (wanted is None and name in tokenizer.model_input_names):
            names.append(name)
    return names + [name for option, name in _OPTIONAL_COLUMNS.items() if options.get(option)]


def _is_size(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**32


def _truncation(tokenizer: Any, options: Json) -> Json | None:
    strategy = options.get("truncation_strategy", "do_not_truncate")
    if strategy == "do_not_truncate":
        return None
    length, stride, side = (
        options.get("max_length"),
        options.get("stride", 0),
        tokenizer.truncation_side,
    )
    if not (_is_size(length) and _is_size(stride) and side in _SIDES):
        raise Rare
    return {"max_length": length, "stride": stride, "strategy": strategy.value, "direction": side}


def _padding(tokenizer: Any, options: Json) -> Json | None:
    strategy = options.get("padding_strategy", "do_not_pad")
    if strategy == "do_not_pad":
        return None
    side = options.get("padding_side")
    padding = {
        "length": options.get("max_length") if strategy == "max_length" else None,
        "direction": tokenizer.padding_side if side is None else side,
        "pad_id": tokenizer.pad_token_id,
        "pad_token": tokenizer.pad_token,
        "pad_type_id": tokenizer.pad_token_type_id,
        "pad_to_multiple_of": options.get("pad_to_multiple_of"),
    }
    sizes = [padding["pad_id"], padding["pad_type_id"]]
    sizes += [padding[key] for key in ("length", "pad_to_multiple_of") if padding[key] is not None]
    if not all(map(_is_size, sizes)) or padding["direction"] not in _SIDES:
        raise Rare
    return padding


def _encodings(
    running: Running, inputs: Sequence[Any], add: bool, split: bool, **settings: Any
) -> list[Any]:
    settings |= {"add_special_tokens": add, "split_special_tokens": split}
    settings["post_processor"] = running.template.pickled
    return running.twin.reference_encodings(inputs, settings)


def _encodings_for(running: Running, request: Request) -> list[Any]:
    texts = request.texts
    encodings = _encodings(
        running,
        list(zip(texts[::2], texts[1::2], strict=True)) if request.is_pair else texts,
        request.add_special_tokens,
        request.split_special_tokens,
        truncation=request.truncation,
        padding=request.padding,
    )
    if request.overflows:
        return [window for kept in encodings for window in (kept, *kept.overflowing)]
    return encodings
