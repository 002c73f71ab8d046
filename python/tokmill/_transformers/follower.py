"""Keeps a twin in step with a tokenizer's backend, whatever is done to that."""

from __future__ import annotations

import json
import pickle
from typing import Any, NamedTuple

from tokmill._base.errors import warn
from tokmill._transformers import changes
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
    "max_input_chars_per_word",
    "alpha",
)


def _state_of(part: Any) -> object:
    try:
        return None if part is None else part.__getstate__()
    except Exception:  # it is written in Python, and tokenizers raises nothing more particular
        return "custom"


def _outline(backend: Any) -> tuple[object, ...]:
    model = backend.model
    return (
        changes.vocabulary_of(backend),
        backend.get_vocab_size(with_added_tokens=False),
        backend.get_added_tokens_decoder(),
        type(model),
        *(getattr(model, option, None) for option in _MODEL_OPTIONS),
        *map(_state_of, (backend.normalizer, backend.pre_tokenizer, backend.decoder)),
    )


class Running(NamedTuple):
    """What a tokenizer runs on. Its post-processor can change without a new twin."""

    twin: Twin
    template: Template


class _Seen(NamedTuple):
    """A backend as it was last compared. It is replaced whole, so threads need no lock."""

    backend: Any
    latest_change: object
    outline: object
    post_processor: object
    running: Running | None


class Follower:
    def __init__(self) -> None:
        self._seen = _Seen(None, None, None, None, None)

    def current(self, tokenizer: Any) -> Running | None:
        """Returns None while the tokenizer is one that we cannot run exactly."""
        # A copy of the tokenizer may share this follower, and have another backend.
        seen, backend = self._seen, tokenizer._tokenizer
        if seen.latest_change is changes.latest and seen.backend is backend:
            return seen.running
        try:
            return self.catch_up(backend)
        except ValueError as error:
            warn(f"this {type(tokenizer).__name__} no longer runs on tokmill: {error}")
            return None

    def catch_up(self, backend: Any) -> Running | None:
        """Raises ValueError, once, if a change has made it one that we cannot run."""
        before, latest_change = self._seen, changes.latest
        outline, post_processor = _outline(backend), _state_of(backend.post_processor)
        seen = _Seen(backend, latest_change, outline, post_processor, before.running)
        if (outline, post_processor) != (before.outline, before.post_processor):
            kept = before.running if outline == before.outline else None
            try:
                twin = twin_of(backend) if kept is None else kept.twin
                seen = seen._replace(running=Running(twin, _template_of(backend)))
            except ValueError:
                self._seen = seen._replace(running=None)
                raise
        self._seen = seen
        return seen.running


def _template_of(backend: Any) -> Template:
    processor = backend.post_processor
    described = None if processor is None else json.loads(processor.__getstate__())
    return Template({"post_processor": described}, pickle.dumps(processor))
