"""A tokenizers backend as it was at one moment, compiled by us."""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

from tokmill._formats.huggingface.reading import text_of_live
from tokmill._tokenizer.definition import Bpe
from tokmill.tokenizers._lock import LOCK
from tokmill.tokenizers._state import State

# Copies of a tokenizer share one twin, and so do those that a forked worker unpickles.
_TWINS: WeakValueDictionary[bytes, Twin] = WeakValueDictionary()


class Twin:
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


def twin_of(backend: Any) -> Twin:
    """Raises ValueError, with the reason, if we cannot run it exactly."""
    source = text_of_live(backend)
    twin = _TWINS.get(source)
    if twin is None:
        twin = _TWINS[source] = Twin(source)
    twin.snapshot.check_against(backend)
    with LOCK:
        twin.odd_ids |= twin.snapshot.ids_decoded_otherwise_by(backend)
    return twin
