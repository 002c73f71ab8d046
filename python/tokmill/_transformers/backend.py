"""Compiles the `tokenizers` backend of a transformers tokenizer, and watches it for changes."""

from __future__ import annotations

import json
import math
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from tokmill import _native
from tokmill._base.errors import warn
from tokmill._formats.huggingface.post_processor import read_post_processor
from tokmill._formats.huggingface.reading import json_of_live
from tokmill._tokenizer.definition import Bpe
from tokmill.tokenizers import _changes
from tokmill.tokenizers._layout import compile_processors
from tokmill.tokenizers._lock import LOCK
from tokmill.tokenizers._stand_in import StandIn
from tokmill.tokenizers._state import State

# Copies of a tokenizer share one entry, including those that a forked worker unpickles.
_COMPILED: WeakValueDictionary[bytes, CompiledBackend] = WeakValueDictionary()
# Compiling a tokenizer.json takes about as long as tokenizers needs to encode a text of this
# fraction of the file's size.
WORTH_COMPILING = 0.1
_COST_OF_A_CALL = 50  # The fixed cost of one call, in characters.


class UseOriginal(Exception):
    """Hands a call back to transformers' own code, which also raises any error for it."""


class CompiledBackend:
    """A `tokenizers` backend as it was at one moment, compiled by tokmill."""

    def __init__(self, source: bytes) -> None:
        self.snapshot = State.parse(source, "the tokenizer", is_exact=True).pipeline.snapshot
        self.decoding = self.snapshot.decoding
        self.size = len(source)
        model = self.snapshot.definition.model
        self.is_bpe = isinstance(model, Bpe)
        # CLIP's class wraps the backend's decode method, so its decoding stays with transformers.
        is_wrapped = isinstance(model, Bpe) and bool(model.suffix)
        self.can_decode = not is_wrapped
        # Some backend that shares this object decodes these ids differently from tokmill.
        self.mismatched_ids: frozenset[int] = frozenset()


def compile_backend(backend: Any) -> CompiledBackend:
    """Compiles a backend. Raises ValueError, with the reason, if tokmill cannot run it exactly."""
    source = json_of_live(backend)
    compiled = _COMPILED.get(source)
    if compiled is None:
        compiled = _COMPILED[source] = CompiledBackend(source)
    compiled.snapshot.check_against(backend)
    with LOCK:
        compiled.mismatched_ids |= compiled.snapshot.mismatched_ids_of(backend)
    return compiled


def backend_of(tokenizer: Any) -> Any:
    """Returns the tokenizer's backend, after replacing a stand-in with the original.

    patch_tokenizers() installs stand-ins, and changes to those are not reported to the watcher.
    """
    if type(tokenizer._tokenizer) is StandIn:
        tokenizer._tokenizer = tokenizer._tokenizer.to_original()
    return tokenizer._tokenizer


def _outline(backend: Any) -> tuple[object, ...]:
    """Returns a summary that is compared to tell whether the backend must be compiled again."""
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
    """A compiled backend with its post-processor, which can change without recompiling."""

    compiled: CompiledBackend
    processors: _native.Processors
    before: list[int]  # The post-processor puts these ids before and after a single text.
    after: list[int]
    has_type_ids: bool  # Whether a single text gets any token type id other than 0.

    @classmethod
    def of(cls, compiled: CompiledBackend, processor: Any) -> ActiveBackend:
        section = None if processor is None else json.loads(processor.__getstate__())
        template = read_post_processor({"post_processor": section})
        has_type_ids = any(slot.type_id for slot in template.single)
        return cls(compiled, compile_processors(section), *template.surrounding_ids(), has_type_ids)


class _BackendState(NamedTuple):
    """A backend's state at the last check. It is replaced whole, so threads need no lock."""

    backend: Any = None
    latest_change: object = None
    outline: object = None
    post_processor: object = None
    active: ActiveBackend | None = None
    is_outdated: bool = False


class BackendWatcher:
    """Keeps a compiled backend in step with a tokenizer's own backend.

    A program may change its tokenizer before every call, as when it adds words one by one. After a
    change, the original backend therefore handles calls until it has done as much work as compiling
    would take. No order of calls and changes then takes much over twice the original's time.
    """

    def __init__(self) -> None:
        self._seen = _BackendState()
        self._work_since_change = 0

    def current(
        self, tokenizer: Any, arguments: tuple[Any, ...], keywords: Any
    ) -> ActiveBackend | None:
        """Returns the compiled backend for this call, or None if the original must handle it."""
        # A copy of the tokenizer may share this watcher, and have another backend.
        seen, backend = self._seen, tokenizer._tokenizer
        is_unchanged = seen.latest_change is _changes.latest and seen.backend is backend
        if is_unchanged and not seen.is_outdated:
            return seen.active
        backend = backend_of(tokenizer)
        if not is_unchanged and seen.active is not None:
            latest_change = _changes.latest
            if seen.is_outdated or _outline(backend) != seen.outline:
                seen = seen._replace(backend=backend, latest_change=latest_change, is_outdated=True)
                self._seen = seen
                self._work_since_change = 0
        if seen.is_outdated and seen.active is not None:
            inputs = arguments[0] if arguments else keywords.get("text")
            self._work_since_change += _COST_OF_A_CALL + _size_of(inputs)
            if self._work_since_change < WORTH_COMPILING * seen.active.compiled.size:
                return None
        try:
            return self.refresh(backend)
        except ValueError as error:
            warn(f"this {type(tokenizer).__name__} no longer runs on tokmill: {error}")
            return None

    def refresh(self, backend: Any) -> ActiveBackend | None:
        """Recompiles whatever has changed.

        Raises ValueError, once, if a change has made the backend one that tokmill cannot run.
        """
        before = self._seen
        latest_change = _changes.latest
        outline = _outline(backend)
        post_processor = _changes.outline_of(backend.post_processor)
        seen = _BackendState(backend, latest_change, outline, post_processor, before.active)
        if (outline, post_processor) != (before.outline, before.post_processor):
            kept = before.active if outline == before.outline else None
            try:
                compiled = compile_backend(backend) if kept is None else kept.compiled
                seen = seen._replace(active=ActiveBackend.of(compiled, backend.post_processor))
            except ValueError:
                self._seen = seen._replace(active=None)
                raise
        self._seen = seen
        return seen.active
