"""Keeps a twin in step with a tokenizer's backend, whatever is done to that.

To compare the two costs more than to encode a line. So the backend is watched, and is compared only
when someone has fetched it from the tokenizer since the last call, or held it then.
"""

from __future__ import annotations

import json
import pickle
import sys
from typing import Any, NamedTuple

from tokmill._base.errors import warn
from tokmill._transformers.template import Template
from tokmill._transformers.twin import Twin, twin_of

_MODEL_OPTIONS = (
    "dropout",
    "unk_token",
    "continuing_subword_prefix",
    "end_of_word_suffix",
    "fuse_unk",
    "byte_fallback",
    "ignore_merges",
)


def _state_of(part: Any) -> object:
    try:
        return None if part is None else part.__getstate__()
    except Exception:  # it is written in Python, and tokenizers raises nothing more particular
        return "custom"


def _outline(backend: Any) -> tuple[object, ...]:
    model = backend.model
    return (
        backend.get_vocab_size(with_added_tokens=False),
        backend.get_added_tokens_decoder(),
        type(model),
        *(getattr(model, option, None) for option in _MODEL_OPTIONS),
        *map(_state_of, (backend.normalizer, backend.pre_tokenizer, backend.decoder)),
    )


def _references_to_backend(attributes: dict[str, Any]) -> int:
    return sys.getrefcount(attributes["_tokenizer"])


_SOLE_REFERENCE = _references_to_backend({"_tokenizer": object()})


class Running(NamedTuple):
    """What a tokenizer runs on. Its post-processor can change without a new twin."""

    twin: Twin
    template: Template


class Follower:
    def __init__(self) -> None:
        self.may_have_changed = True
        self.backend_id = 0  # a copy of the tokenizer may share this follower, with another backend
        self._outline: object = None
        self._post_processor: object = None
        self._current: Running | None = None

    def current(self, tokenizer: Any) -> Running | None:
        """Returns None while the tokenizer is one that we cannot run exactly."""
        attributes = tokenizer.__dict__
        if self.may_have_changed or id(attributes["_tokenizer"]) != self.backend_id:
            try:
                self.catch_up(attributes)
            except ValueError as error:
                warn(f"this {type(tokenizer).__name__} no longer runs on tokmill: {error}")
        return self._current

    def catch_up(self, attributes: dict[str, Any]) -> None:
        """Raises ValueError, once, if a change has made it one that we cannot run."""
        is_held = _references_to_backend(attributes) > _SOLE_REFERENCE
        backend = attributes["_tokenizer"]
        outline, post_processor = _outline(backend), _state_of(backend.post_processor)
        is_new = id(backend) != self.backend_id or outline != self._outline
        refusal = None
        if is_new or post_processor != self._post_processor:
            try:
                twin = twin_of(backend) if is_new or not self._current else self._current.twin
                self._current = Running(twin, _template_of(backend))
            except ValueError as error:
                self._current, refusal = None, error
        # These come last, so that no other thread goes on with the old twin meanwhile.
        self._outline, self._post_processor = outline, post_processor
        self.backend_id, self.may_have_changed = id(backend), is_held
        if refusal:
            raise refusal


def _template_of(backend: Any) -> Template:
    processor = backend.post_processor
    described = None if processor is None else json.loads(processor.__getstate__())
    return Template({"post_processor": described}, pickle.dumps(processor))
