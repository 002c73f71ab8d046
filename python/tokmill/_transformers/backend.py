"""A tokenizer's backend, compiled by tokmill and kept up to date whatever is done to it."""

from __future__ import annotations

import json
import math
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from tokmill import _native
from tokmill._base.errors import warn
from tokmill._formats.huggingface.post_processor import read_post_processor
from tokmill._formats.huggingface.reading import text_of_live
from tokmill._tokenizer.definition import Bpe
from tokmill.tokenizers import _changes
from tokmill.tokenizers._layout import compile_processors
from tokmill.tokenizers._lock import LOCK
from tokmill.tokenizers._stand_in import StandIn
from tokmill.tokenizers._state import State

# How a call is handed back to transformers.


class UseOriginal(Exception):
    """The call is one for transformers' own code, which also words the errors."""


# A tokenizers backend as it was at one moment, compiled by us.

# Copies of a tokenizer share one compiled, and so do those that a forked worker unpickles.
_COMPILED: WeakValueDictionary[bytes, CompiledBackend] = WeakValueDictionary()


class CompiledBackend:
    def __init__(self, source: bytes) -> None:
        self.snapshot = State.parse(source, "the tokenizer", is_exact=True).pipeline.snapshot
        self.decoding = self.snapshot.decoding
        self.size = len(source)
        model = self.snapshot.definition.model
        self.is_bpe = isinstance(model, Bpe)
        # CLIP's class wraps the backend's own method.
        is_wrapped = isinstance(model, Bpe) and bool(model.suffix)
        self.decodes = not is_wrapped
        self.odd_ids: frozenset[int] = frozenset()  # which some backend decodes otherwise


def compile_backend(backend: Any) -> CompiledBackend:
    """Raises ValueError, with the reason, if we cannot run it exactly."""
    source = text_of_live(backend)
    compiled = _COMPILED.get(source)
    if compiled is None:
        compiled = _COMPILED[source] = CompiledBackend(source)
    compiled.snapshot.check_against(backend)
    with LOCK:
        compiled.odd_ids |= compiled.snapshot.ids_decoded_otherwise_by(backend)
    return compiled


# Keeps a compiled in step with a tokenizer's backend, whatever is done to that.

# To compile a tokenizer.json takes about as long as tokenizers needs for a text of this share of
# its size. A call costs as much again as so many characters.
WORTH_COMPILING = 0.1
_COST_OF_A_CALL = 50


def backend_of(tokenizer: Any) -> Any:
    """After patch_tokenizers() it may be a stand-in, whose changes we would not hear of."""
    if type(tokenizer._tokenizer) is StandIn:
        tokenizer._tokenizer = tokenizer._tokenizer.to_original()
    return tokenizer._tokenizer


def _outline(backend: Any) -> tuple[object, ...]:
    parts = (backend.model, backend.normalizer, backend.pre_tokenizer, backend.decoder)
    return (
        _changes.vocabulary_of(backend),
        backend.get_vocab_size(with_added_tokens=False),
        backend.get_added_tokens_decoder(),
        *map(_changes.outline_of, parts),
    )


def _size_of(inputs: object) -> int:
    """Guesses how many characters or ids a call has, from its first text or row."""
    if isinstance(inputs, (list, tuple)) and inputs:
        return len(inputs) * max(_size_of(inputs[0]), 1)
    return len(inputs) if isinstance(inputs, str) else math.prod(getattr(inputs, "shape", ()))


class ActiveBackend(NamedTuple):
    """What a tokenizer runs on. Its post-processor can change without a new compiled."""

    compiled: CompiledBackend
    processors: _native.Processors
    before: list[int]  # the ids that go around one text
    after: list[int]
    has_types: bool  # any but 0, for one text

    @classmethod
    def of(cls, compiled: CompiledBackend, processor: Any) -> ActiveBackend:
        section = None if processor is None else json.loads(processor.__getstate__())
        template = read_post_processor({"post_processor": section})
        has_types = any(slot.type_id for slot in template.single)
        return cls(compiled, compile_processors(section), *template.around(), has_types)


class _Seen(NamedTuple):
    """A backend as it was last compared. It is replaced whole, so threads need no lock."""

    backend: Any = None
    latest_change: object = None
    outline: object = None
    post_processor: object = None
    running: ActiveBackend | None = None
    is_outdated: bool = False


class BackendWatcher:
    """A program may change its tokenizer before every call, as when it adds words one by one.

    So after a change the backend answers, until it has done as much work as compiling would be.
    That way no order of calls and changes takes much over twice the original's time.
    """

    def __init__(self) -> None:
        self._seen = _Seen()
        self._work_since_change = 0

    def current(
        self, tokenizer: Any, arguments: tuple[Any, ...], keywords: Any
    ) -> ActiveBackend | None:
        """Returns None for a call that the backend is to answer."""
        # A copy of the tokenizer may share this watcher, and have another backend.
        seen, backend = self._seen, tokenizer._tokenizer
        is_unchanged = seen.latest_change is _changes.latest and seen.backend is backend
        if is_unchanged and not seen.is_outdated:
            return seen.running
        backend = backend_of(tokenizer)
        if not is_unchanged and seen.running is not None:
            latest_change = _changes.latest
            if seen.is_outdated or _outline(backend) != seen.outline:
                changed = {"backend": backend, "latest_change": latest_change, "is_outdated": True}
                seen = self._seen = seen._replace(**changed)
                self._work_since_change = 0
        if seen.is_outdated and seen.running is not None:
            inputs = arguments[0] if arguments else keywords.get("text")
            self._work_since_change += _COST_OF_A_CALL + _size_of(inputs)
            if self._work_since_change < WORTH_COMPILING * seen.running.compiled.size:
                return None
        try:
            return self.refresh(backend)
        except ValueError as error:
            warn(f"this {type(tokenizer).__name__} no longer runs on tokmill: {error}")
            return None

    def refresh(self, backend: Any) -> ActiveBackend | None:
        """Raises ValueError, once, if a change has made it one that we cannot run."""
        before, latest_change = self._seen, _changes.latest
        outline, post_processor = _outline(backend), _changes.outline_of(backend.post_processor)
        seen = _Seen(backend, latest_change, outline, post_processor, before.running)
        if (outline, post_processor) != (before.outline, before.post_processor):
            kept = before.running if outline == before.outline else None
            try:
                compiled = compile_backend(backend) if kept is None else kept.compiled
                seen = seen._replace(running=ActiveBackend.of(compiled, backend.post_processor))
            except ValueError:
                self._seen = seen._replace(running=None)
                raise
        self._seen = seen
        return seen.running
