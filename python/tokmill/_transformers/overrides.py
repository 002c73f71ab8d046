"""tokmill's override of each hooked method of a tokenizer.

Each override raises UseOriginal for a call that it does not handle.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from transformers import PreTrainedTokenizerFast

from tokmill._base.checked_json import Json
from tokmill._transformers import decoding, encoding
from tokmill._transformers.backend import ActiveBackend, UseOriginal

Args = tuple[Any, ...]
Override = Callable[[Any, ActiveBackend, Args, Json], Any]

# In version 5, _encode_plus takes batches too.
_IS_VERSION_4 = "_batch_encode_plus" in vars(PreTrainedTokenizerFast)

# The fast path for one text skips these methods, so it needs a tokenizer that overrides none.
_SKIPPED_METHODS = (
    "_call_one",
    "encode_plus",
    "batch_encode_plus",
    "_encode_plus",
    "_batch_encode_plus",
    "_switch_to_input_mode",
    "_get_padding_truncation_strategies",
    "_eventual_warn_about_too_long_sequence",
)
_VERSION_4_OPTIONS = """
    add_special_tokens padding_strategy truncation_strategy max_length stride is_split_into_words
    pad_to_multiple_of padding_side return_tensors return_token_type_ids return_attention_mask
    return_overflowing_tokens return_special_tokens_mask return_offsets_mapping return_length
    verbose split_special_tokens
"""


def has_own_method(tokenizer: Any, names: tuple[str, ...]) -> bool:
    """Returns whether a tokenizer or its class has its own version of any of these methods."""
    is_patched = not vars(tokenizer).keys().isdisjoint(names)
    return is_patched or _class_overrides(tokenizer.__class__, names)


@functools.cache
def _class_overrides(kind: Any, names: tuple[str, ...]) -> bool:
    base = PreTrainedTokenizerFast
    return any(getattr(kind, name, None) is not getattr(base, name, None) for name in names)


def _by_name(names: tuple[str, ...], args: Args, kwargs: Json) -> Json:
    """Returns all the arguments by name.

    `names` are the leading parameters; the first is required.
    """
    given = dict(zip(names, args, strict=False)) | kwargs
    if len(given) < len(args) + len(kwargs) or names[0] not in given:
        raise UseOriginal
    return given


def _single_text(tokenizer: Any, args: Args, kwargs: Json) -> tuple[str, bool]:
    """Returns the text and add_special_tokens, if the call has nothing else."""
    if len(args) != 1 or type(args[0]) is not str or has_own_method(tokenizer, _SKIPPED_METHODS):
        raise UseOriginal
    if not kwargs:
        return args[0], True
    if len(kwargs) > 1 or type(kwargs.get("add_special_tokens")) is not bool:
        raise UseOriginal
    return args[0], kwargs["add_special_tokens"]


def _call(tokenizer: Any, active: ActiveBackend, args: Args, kwargs: Json) -> Any:
    return encoding.call_on_text(tokenizer, active, *_single_text(tokenizer, args, kwargs))


def _encode(tokenizer: Any, active: ActiveBackend, args: Args, kwargs: Json) -> Any:
    return encoding.encode_text(tokenizer, active, *_single_text(tokenizer, args, kwargs))


def _encode_plus(tokenizer: Any, active: ActiveBackend, args: Args, kwargs: Json) -> Any:
    options = _by_name(("text", "text_pair"), args, kwargs)
    if options.get("split_special_tokens") is None:
        options["split_special_tokens"] = tokenizer.split_special_tokens
    text, pair = options.pop("text"), options.pop("text_pair", None)
    is_list = isinstance(text, (list, tuple))
    if options.get("is_split_into_words"):
        is_batch = is_list and len(text) > 0 and isinstance(text[0], (list, tuple))
    else:
        is_batch = is_list
    if not (_is_plain_input(text) and (pair is None or _is_plain_input(pair))):
        raise UseOriginal
    if not is_batch:
        batch = encoding.encode_batch(tokenizer, active, [(text, pair) if pair else text], options)
        return encoding.drop_batch_axis(batch, options)
    if pair is None:
        return encoding.encode_batch(tokenizer, active, text, options)
    if isinstance(pair, str) or len(pair) != len(text):
        raise UseOriginal
    return encoding.encode_batch(tokenizer, active, list(zip(text, pair, strict=True)), options)


def _is_plain_input(text: object) -> bool:
    """Returns whether transformers accepts this input, which it judges by the first item."""
    # A batch of pairs of words is three deep. The limit matters because a list may contain itself.
    for _ in range(3):
        if isinstance(text, (list, tuple)) and text:
            text = text[0]
    return isinstance(text, (str, list, tuple))


def _batch_encode_plus(tokenizer: Any, active: ActiveBackend, args: Args, kwargs: Json) -> Any:
    options = _by_name(("batch_text_or_text_pairs",), args, kwargs)
    inputs = options.pop("batch_text_or_text_pairs")
    if options.keys() - _VERSION_4_OPTIONS.split():
        raise UseOriginal
    return encoding.encode_batch(tokenizer, active, inputs, options)


def _inner_decode(tokenizer: Any, active: ActiveBackend, args: Args, kwargs: Json) -> str:
    options = _by_name(("token_ids", "skip_special_tokens"), args, kwargs)
    row = decoding.as_row(options.pop("token_ids"))
    return decoding.decode_rows(tokenizer, active.compiled, [row], options)[0]


def _decode(tokenizer: Any, active: ActiveBackend, args: Args, kwargs: Json) -> str | list[str]:
    if has_own_method(tokenizer, ("_decode",)):
        raise UseOriginal
    is_batch = args and type(args[0]) is list and args[0] and type(args[0][0]) is list
    if is_batch and not _IS_VERSION_4:
        options = _by_name(("token_ids", "skip_special_tokens"), args, kwargs)
        rows = decoding.as_rows(options.pop("token_ids"))
        return decoding.decode_rows(tokenizer, active.compiled, rows, options)
    return _inner_decode(tokenizer, active, args, kwargs)


def _batch_decode(tokenizer: Any, active: ActiveBackend, args: Args, kwargs: Json) -> list[str]:
    if has_own_method(tokenizer, ("decode", "_decode")):
        raise UseOriginal
    options = _by_name(("sequences", "skip_special_tokens"), args, kwargs)
    sequences = options.pop("sequences")
    is_one_row = type(sequences) is list and sequences and type(sequences[0]) is int
    rows = [sequences] if is_one_row and not _IS_VERSION_4 else decoding.as_rows(sequences)
    return decoding.decode_rows(tokenizer, active.compiled, rows, options)


OVERRIDES: dict[str, Override] = {
    "__call__": _call,
    "encode": _encode,
    "decode": _decode,
    "_decode": _inner_decode,
    "batch_decode": _batch_decode,
}
if _IS_VERSION_4:
    OVERRIDES["_batch_encode_plus"] = _batch_encode_plus
else:
    OVERRIDES["_encode_plus"] = _encode_plus
