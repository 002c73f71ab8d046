"""Where transformers' tokenizers call us.

The hooks go on transformers' own base class, and do nothing for a tokenizer that has no follower.
So a tokenizer keeps its very class, saves as it did, and a subclass's overrides still run.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from transformers import BatchEncoding, PreTrainedTokenizerBase, PreTrainedTokenizerFast

from tokmill._transformers import decoding, encoding
from tokmill._transformers.follower import Follower
from tokmill._transformers.rare import Rare
from tokmill._transformers.results import LateEncodings
from tokmill._transformers.template import Template
from tokmill._transformers.twin import Twin

FOLLOWER = "_tokmill"

_Fast: Any = PreTrainedTokenizerFast
_IS_VERSION_4 = "_batch_encode_plus" in vars(_Fast)

# A shortcut passes over these, so it is taken only if a class has none of its own.
_UNDER_CALL = """
    _call_one encode_plus batch_encode_plus _encode_plus _batch_encode_plus _switch_to_input_mode
    _get_padding_truncation_strategies _eventual_warn_about_too_long_sequence
"""
# transformers fetches the backend in these for every token id, and only reads it.
_READERS = {
    "_convert_token_to_id_with_added_voc",
    "_convert_id_to_token",
    "convert_ids_to_tokens",
    "vocab_size",
    "__len__",
}


class _WatchedBackend:
    """As the class's `_tokenizer`, this tells the follower who might change the backend."""

    def __get__(self, tokenizer: Any, _: object = None) -> Any:
        if tokenizer is None:
            return None
        attributes = vars(tokenizer)
        if FOLLOWER in attributes and sys._getframe(1).f_code.co_name not in _READERS:
            attributes[FOLLOWER].may_have_changed = True
        if _IS_VERSION_4 and "_tokenizer" not in attributes:
            raise AttributeError("_tokenizer")
        return attributes.get("_tokenizer")

    def __set__(self, tokenizer: Any, backend: Any) -> None:
        attributes = vars(tokenizer)
        attributes["_tokenizer"] = backend
        if FOLLOWER in attributes:
            attributes[FOLLOWER].backend_id = 0


class HookedFollower(Follower):
    """It pickles as nothing but its class, and sets the hooks wherever it is unpickled.

    Users' pickles hold this module's name and this class's, so neither may change.
    """

    def __init__(self) -> None:
        super().__init__()
        _set_hooks()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


@functools.cache
def overrides(kind: Any, names: str) -> bool:
    return any(
        getattr(kind, name, None) is not getattr(_Fast, name, None) for name in names.split()
    )


@contextmanager
def _settings_restored(backend: Any) -> Iterator[None]:
    """transformers leaves a call's settings in the backend, where they would change its pickle."""
    truncation, padding = backend.truncation, backend.padding
    try:
        yield
    finally:
        backend.no_truncation()
        backend.no_padding()
        if truncation:
            backend.enable_truncation(**truncation)
        if padding:
            backend.enable_padding(**padding)


def _hook(name: str, answer: Callable[..., Any]) -> None:
    """`answer` takes the tokenizer, its twin and its template, and the call's args and kwargs."""
    original = getattr(_Fast, name)
    sets_backend_up = name.endswith("_encode_plus")

    @functools.wraps(original)
    def hooked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        follower = self.__dict__.get(FOLLOWER)
        if follower is not None and (current := follower.current(self)):
            try:
                return answer(self, *current, args, kwargs)
            except (Rare, ValueError):  # such as a byte with no token, which tokenizers drops
                pass
            if sets_backend_up:
                with _settings_restored(self.__dict__["_tokenizer"]):
                    return original(self, *args, **kwargs)
        return original(self, *args, **kwargs)

    setattr(_Fast, name, hooked)


def _line_and_option(
    tokenizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[str, bool]:
    add = kwargs.get("add_special_tokens", True)
    is_line = (
        len(args) == 1 and type(args[0]) is str and len(kwargs) == ("add_special_tokens" in kwargs)
    )
    if (
        not is_line
        or not type(add) is type(tokenizer.split_special_tokens) is bool
        or overrides(tokenizer.__class__, _UNDER_CALL)
    ):
        raise Rare
    return args[0], add


def _call(tokenizer: Any, twin: Twin, template: Template, args: Any, kwargs: Any) -> Any:
    return encoding.call_on_line(
        tokenizer, twin, template, *_line_and_option(tokenizer, args, kwargs)
    )


def _encode(tokenizer: Any, twin: Twin, template: Template, args: Any, kwargs: Any) -> Any:
    return encoding.encode_line(
        tokenizer, twin, template, *_line_and_option(tokenizer, args, kwargs)
    )


def _named(names: tuple[str, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns all the arguments by name, if no more than `names` were given by position."""
    by_position = dict(zip(names, args, strict=False))
    if (
        len(args) > len(names)
        or by_position.keys() & kwargs.keys()
        or names[0] not in by_position | kwargs
    ):
        raise Rare
    return by_position | kwargs


def _encode_plus(tokenizer: Any, twin: Twin, template: Template, args: Any, kwargs: Any) -> Any:
    options = _named(("text", "text_pair"), args, kwargs)
    text, pair = options.pop("text"), options.pop("text_pair", None)
    if options.get("split_special_tokens") is None and not _IS_VERSION_4:
        options["split_special_tokens"] = tokenizer.split_special_tokens
    if isinstance(text, str) and isinstance(pair, str | None):
        inputs = [(text, pair)] if pair else [text]
        if _IS_VERSION_4:
            return encoding.drop_batch_axis(
                tokenizer._batch_encode_plus(inputs, **options), options
            )
        batch = encoding.encode_batch(tokenizer, twin, template, inputs, options)
        return encoding.drop_batch_axis(batch, options)
    if (
        _IS_VERSION_4
        or not isinstance(text, list | tuple)
        or not isinstance(pair, list | tuple | None)
    ):
        raise Rare
    inputs = text if pair is None else list(zip(text, pair, strict=True))  # type: ignore[assignment]
    return encoding.encode_batch(tokenizer, twin, template, inputs, options)


_VERSION_4_OPTIONS = """
    batch_text_or_text_pairs add_special_tokens padding_strategy truncation_strategy max_length
    stride is_split_into_words pad_to_multiple_of padding_side return_tensors return_token_type_ids
    return_attention_mask return_overflowing_tokens return_special_tokens_mask
    return_offsets_mapping return_length verbose split_special_tokens
"""


def _batch_encode_plus(
    tokenizer: Any, twin: Twin, template: Template, args: Any, kwargs: Any
) -> Any:
    options = _named(("batch_text_or_text_pairs",), args, kwargs)
    if options.keys() - _VERSION_4_OPTIONS.split():
        raise Rare
    return encoding.encode_batch(
        tokenizer, twin, template, options["batch_text_or_text_pairs"], options
    )


def _decode_with(tokenizer: Any, twin: Twin, rows: Any, options: dict[str, Any]) -> list[str]:
    skips = options.pop("skip_special_tokens", False)
    cleans = decoding.wants_cleaning(tokenizer, options.pop("clean_up_tokenization_spaces", None))
    if options:
        raise Rare
    if cleans and decoding.ignores_cleaning(tokenizer):
        follower = vars(tokenizer)[FOLLOWER]
        if not follower.has_said_cleaning_is_ignored:
            follower.has_said_cleaning_is_ignored = True
            _Fast._decode.__wrapped__(tokenizer, [], clean_up_tokenization_spaces=True)
        cleans = False
    texts = decoding.decode_rows(twin, rows, skips)
    return list(map(tokenizer.clean_up_tokenization, texts)) if cleans else texts


def _inner_decode(tokenizer: Any, twin: Twin, _: Template, args: Any, kwargs: Any) -> str:
    options = _named(("token_ids", "skip_special_tokens"), args, kwargs)
    return _decode_with(tokenizer, twin, [decoding.as_row(options.pop("token_ids"))], options)[0]


def _decode(tokenizer: Any, twin: Twin, template: Template, args: Any, kwargs: Any) -> str:
    if overrides(tokenizer.__class__, "_decode"):
        raise Rare
    return _inner_decode(tokenizer, twin, template, args, kwargs)


def _batch_decode(tokenizer: Any, twin: Twin, _: Template, args: Any, kwargs: Any) -> list[str]:
    if overrides(tokenizer.__class__, "decode _decode"):
        raise Rare
    options = _named(("sequences", "skip_special_tokens"), args, kwargs)
    return _decode_with(tokenizer, twin, decoding.as_rows(options.pop("sequences")), options)


@functools.cache
def _set_hooks() -> None:
    answers: dict[str, Callable[..., Any]] = {
        "__call__": _call,
        "encode": _encode,
        "_encode_plus": _encode_plus,
    }
    answers |= {"decode": _decode, "_decode": _inner_decode, "batch_decode": _batch_decode}
    if _IS_VERSION_4:
        answers["_batch_encode_plus"] = _batch_encode_plus
    _Fast._tokenizer = _WatchedBackend()
    BatchEncoding._encodings = LateEncodings()
    for name, answer in answers.items():
        _hook(name, answer)


@functools.cache
def hook_loading(then: Callable[[Any], Any]) -> None:
    """Has every from_pretrained pass its tokenizer through `then`."""
    original = vars(PreTrainedTokenizerBase)["from_pretrained"].__func__

    @functools.wraps(original)
    def from_pretrained(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        return then(original(cls, *args, **kwargs))

    PreTrainedTokenizerBase.from_pretrained = classmethod(from_pretrained)
