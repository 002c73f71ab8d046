"""The hooks through which transformers' tokenizers call tokmill.

The hooks go on transformers' own base class, and do nothing for a tokenizer that has no watcher.
So a tokenizer keeps its class, saves as before, and a subclass's overrides still run.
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
from tokmill._transformers.encoding import LazyEncodings
from tokmill._transformers.overrides import OVERRIDES, Override
from tokmill.tokenizers._changes import watch_classes
from tokmill.tokenizers._lock import LOCK

WATCHER = "_tokmill"  # Users' pickles hold this attribute's name, so it may not change.

_Fast: Any = PreTrainedTokenizerFast


class HookedFollower(BackendWatcher):
    """A watcher that pickles as its class alone, and installs the hooks when it is unpickled.

    Users' pickles hold this module's name and this class's, so neither may change.
    """

    def __init__(self) -> None:
        super().__init__()
        _install_hooks()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


@contextmanager
def _settings_restored(backend: Any) -> Iterator[None]:
    """Restores truncation and padding after a call.

    transformers leaves a call's settings in the backend, where they would change its pickle.
    """
    truncation, padding = backend.truncation, backend.padding
    try:
        yield
    finally:
        # Only settings that differ are reset, because tokenizers 0.22 refuses any change while
        # another thread encodes.
        if backend.truncation != truncation:
            backend.no_truncation()
            if truncation:
                backend.enable_truncation(**truncation)
        if backend.padding != padding:
            backend.no_padding()
            if padding:
                backend.enable_padding(**padding)


def _hook(name: str, override: Override) -> None:
    """Wraps a method so that it tries `override` first and falls back to the original."""
    original = getattr(_Fast, name)
    changes_settings = name.endswith("_encode_plus")

    @functools.wraps(original)
    def hooked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        watcher = self.__dict__.get(WATCHER)
        if watcher is None:
            return original(self, *args, **kwargs)
        if active := watcher.current(self, args, kwargs):
            try:
                return override(self, active, args, kwargs)
            except UseOriginal:
                pass
        if not changes_settings:
            return original(self, *args, **kwargs)
        with LOCK, _settings_restored(self._tokenizer):
            return original(self, *args, **kwargs)

    setattr(_Fast, name, hooked)


@functools.cache
def _install_hooks() -> None:
    watch_classes()
    BatchEncoding._encodings = LazyEncodings()
    # BatchEncoding tells one encoding from a list of them by this name.
    names = vars(tokenization_utils_base)
    names["EncodingFast"] = names["EncodingFast"] | Encoding
    for name, override in OVERRIDES.items():
        _hook(name, override)


@functools.cache
def hook_loading(callback: Callable[[Any], Any]) -> None:
    """Makes every `from_pretrained` pass its tokenizer through `callback`."""
    original = vars(PreTrainedTokenizerBase)["from_pretrained"].__func__

    @functools.wraps(original)
    def from_pretrained(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        return callback(original(cls, *args, **kwargs))

    PreTrainedTokenizerBase.from_pretrained = classmethod(from_pretrained)
