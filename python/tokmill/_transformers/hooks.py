"""Where transformers' tokenizers call us.

The hooks go on transformers' own base class, and do nothing for a tokenizer that has no watcher.
So a tokenizer keeps its very class, saves as it did, and a subclass's overrides still run.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from transformers import (
    BatchEncoding,
    PreTrainedTokenizerBase,
    PreTrainedTokenizerFast,
    tokenization_utils_base,
)

from tokmill._native import Encoding
from tokmill._transformers.backend import BackendWatcher, UseOriginal
from tokmill._transformers.encoding import LateEncodings
from tokmill._transformers.overrides import OVERRIDES, Override
from tokmill.tokenizers._changes import watch_classes
from tokmill.tokenizers._lock import LOCK

WATCHER = "_tokmill"

_Fast: Any = PreTrainedTokenizerFast


class HookedFollower(BackendWatcher):
    """It pickles as nothing but its class, and sets the hooks wherever it is unpickled.

    Users' pickles hold this module's name and this class's, so neither may change.
    """

    def __init__(self) -> None:
        super().__init__()
        _set_hooks()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


@contextmanager
def _settings_restored(backend: Any) -> Iterator[None]:
    """transformers leaves a call's settings in the backend, where they would change its pickle."""
    truncation, padding = backend.truncation, backend.padding
    try:
        yield
    finally:
        # Only where they differ: tokenizers 0.22 refuses any change while another thread encodes.
        if backend.truncation != truncation:
            backend.no_truncation()
            if truncation:
                backend.enable_truncation(**truncation)
        if backend.padding != padding:
            backend.no_padding()
            if padding:
                backend.enable_padding(**padding)


def _hook(name: str, answer: Override) -> None:
    original = getattr(_Fast, name)
    sets_backend_up = name.endswith("_encode_plus")

    @functools.wraps(original)
    def hooked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        watcher = self.__dict__.get(WATCHER)
        if watcher is None:
            return original(self, *args, **kwargs)
        if running := watcher.current(self, args, kwargs):
            try:
                return answer(self, running, args, kwargs)
            except UseOriginal:
                pass
        if not sets_backend_up:
            return original(self, *args, **kwargs)
        with LOCK, _settings_restored(self._tokenizer):
            return original(self, *args, **kwargs)

    setattr(_Fast, name, hooked)


@functools.cache
def _set_hooks() -> None:
    watch_classes()
    BatchEncoding._encodings = LateEncodings()
    # BatchEncoding tells one encoding from a list of them by this name.
    names = vars(tokenization_utils_base)
    names["EncodingFast"] = names["EncodingFast"] | Encoding
    for name, answer in OVERRIDES.items():
        _hook(name, answer)


@functools.cache
def hook_loading(then: Callable[[Any], Any]) -> None:
    """Has every from_pretrained pass its tokenizer through `then`."""
    original = vars(PreTrainedTokenizerBase)["from_pretrained"].__func__

    @functools.wraps(original)
    def from_pretrained(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        return then(original(cls, *args, **kwargs))

    PreTrainedTokenizerBase.from_pretrained = classmethod(from_pretrained)
