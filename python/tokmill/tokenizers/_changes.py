"""Notices every change to an object of the tokenizers package.

A backend shares its components with whoever has fetched them, so it can change from outside.
To compare it at each call would cost more than to encode a line. So the classes report changes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

_COMPONENTS = (
    decoders.Decoder,
    models.Model,
    normalizers.Normalizer,
    pre_tokenizers.PreTokenizer,
    processors.PostProcessor,
)
_SEQUENCES = (normalizers.Sequence, pre_tokenizers.Sequence, processors.Sequence)
_MODEL_OPTIONS = (
    "dropout",
    "unk_token",
    "continuing_subword_prefix",
    "end_of_word_suffix",
    "fuse_unk",
    "byte_fallback",
    "ignore_merges",
    "max_input_chars_per_word",
    "alpha",
)
_VOCABULARY = "_tokmill_vocabulary"

latest = object()  # replaced by a new object at each change
_latest_training = object()  # of any backend, since several may share a model


def outline_of(component: Any) -> object:
    """Returns a value that differs after any change to a component.

    A model is summarised by its options, since its whole state would be too large.
    """
    if isinstance(component, models.Model):
        options = [getattr(component, option, None) for option in _MODEL_OPTIONS]
        return type(component), options, _latest_training
    try:
        return None if component is None else component.__getstate__()
    except Exception:  # it is written in Python, and tokenizers raises nothing more particular
        return "custom"


def vocabulary_of(backend: Any) -> object:
    """Returns an object that is replaced whenever the backend's model is."""
    return vars(backend).setdefault(_VOCABULARY, object())


def _note_change(*_: object) -> None:
    global latest
    latest = object()


def _note_new_vocabulary(backend: Any, *_: object) -> None:
    vars(backend).pop(_VOCABULARY, None)
    _note_change()


def _note_training(*_: object) -> None:
    global _latest_training
    _latest_training = object()
    _note_change()


def _note_assignment(backend: Any, name: str, _: object) -> None:
    if name == "model":
        _note_new_vocabulary(backend)
    elif name != "encode_special_tokens":  # transformers sets this for each call
        _note_change()


def _wrap_to_report(kind: type, method: str, note: Callable[..., None]) -> None:
    original = getattr(kind, method)

    @functools.wraps(original)
    def reporting(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        finally:
            note(*args)

    setattr(kind, method, reporting)


@functools.cache
def watch_classes() -> None:
    for component in _COMPONENTS:
        _wrap_to_report(component, "__setattr__", _note_change)
    for sequence in _SEQUENCES:
        _wrap_to_report(sequence, "__setitem__", _note_change)
    _wrap_to_report(tokenizers.Tokenizer, "__setattr__", _note_assignment)
    for method in ("add_tokens", "add_special_tokens"):
        _wrap_to_report(tokenizers.Tokenizer, method, _note_change)
    for method in ("train", "train_from_iterator"):
        _wrap_to_report(tokenizers.Tokenizer, method, _note_training)
    _wrap_to_report(tokenizers.Tokenizer, "__setstate__", _note_new_vocabulary)
