"""StandIn, which replaces tokenizers' own Tokenizer, and the patches that install it."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import tokenizers

from tokmill._base.errors import warn
from tokmill._formats.huggingface.reading import json_of_live
from tokmill.tokenizers._components import load_original
from tokmill.tokenizers._decode_stream import DecodeStream
from tokmill.tokenizers._lock import LOCK
from tokmill.tokenizers._state import State
from tokmill.tokenizers._tokenizer import Tokenizer

_LOADERS = {
    name: getattr(tokenizers.Tokenizer, name)
    for name in ("from_buffer", "from_file", "from_pretrained", "from_str")
}
_SETTINGS = ("enable_padding", "enable_truncation", "no_padding", "no_truncation")
_CHANGES = (*_SETTINGS, "add_special_tokens", "add_tokens")
_OriginalStream = tokenizers.decoders.DecodeStream


class StandIn(Tokenizer):
    """A Tokenizer that passes for a `tokenizers.Tokenizer`.

    If tokmill refuses a call, it falls back to a real one for good. Users' pickles hold this
    module's name and this class's, so neither may change.
    """

    _original: Any = None

    @classmethod
    def of_original(cls, original: Any) -> StandIn:
        """Raises ValueError, with the reason, if we cannot run it exactly."""
        state = State.parse(json_of_live(original), "the tokenizer", is_exact=True)
        state.pipeline.snapshot.check_against(original)
        if state.pipeline.snapshot.mismatched_ids_of(original):
            raise ValueError("it decodes an added token otherwise than its description says")
        return cls._with_state(
            state.with_settings(encode_special_tokens=original.encode_special_tokens)
        )

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return tokenizers.Tokenizer

    def to_original(self) -> Any:
        """Returns the tokenizers.Tokenizer that handles every later call."""
        with LOCK:
            if self._original is None:
                original = load_original(self._state.to_text(pretty=False))
                original.encode_special_tokens = self._state.encode_special_tokens
                for name, component in self._components.objects.items() if self._components else ():
                    setattr(original, name, component)
                self._restore_special_texts(original)
                self._original = original
            return self._original

    def _restore_special_texts(self, original: Any) -> None:
        """A token that was special once is still skipped as one, which the JSON cannot say."""
        added = self._state.pipeline.added
        for entry in added.entries.values():
            if entry.content in added.special_texts and not entry.special:
                for each in (entry._replace(special=True), entry):
                    original.add_tokens([tokenizers.AddedToken(**each._asdict())])

    def get_added_tokens_decoder(self) -> dict[int, Any]:
        added = Tokenizer.get_added_tokens_decoder(self)
        return {i: tokenizers.AddedToken(**token.__getstate__()) for i, token in added.items()}

    def _runs_on_tokmill(self) -> bool:
        """Falls back if a changed component requires it. Returns whether tokmill still runs it."""
        try:
            if self._original is None:
                self._current().check_processors()
        except ValueError as error:
            self._fall_back(error)
        return self._original is None

    def _fall_back(self, error: ValueError) -> None:
        self.to_original()
        _warn_with_reason("this Tokenizer no longer runs on tokmill", error)

    def __reduce__(self) -> tuple[Any, ...]:
        """After a fallback, a pickle or a copy is of the original."""
        return (
            Tokenizer.__reduce__(self)
            if self._runs_on_tokmill()
            else (copy.copy, (self._original,))
        )

    def __setstate__(self, state: bytes) -> None:
        with LOCK:
            self._original = None
            try:
                Tokenizer.__setstate__(self, state)
            except ValueError:
                self._original = load_original(state.decode())

    def __copy__(self) -> Any:
        return Tokenizer.__copy__(self) if self._runs_on_tokmill() else copy.copy(self._original)


def _with_fallback(name: str, method: Callable[..., Any], call_original: Callable[..., Any]) -> Any:
    """Returns a method that tries `method`, and falls back to `call_original`.

    `call_original` takes the original tokenizer, and the call's arguments.
    """

    @functools.wraps(method)
    def call(self: StandIn, /, *args: Any, **kwargs: Any) -> Any:
        # A ValueError from a settings method is the caller's mistake.
        if name in _SETTINGS and self._runs_on_tokmill():
            return method(self, *args, **kwargs)
        if self._original is None:
            try:
                return method(self, *args, **kwargs)
            except UnicodeError:
                raise
            except ValueError as error:
                self._fall_back(error)
        return call_original(self._original, *args, **kwargs)

    return call


def _locked(change: Callable[..., Any]) -> Any:
    """Runs `change` under the lock, so that it is not lost while another thread falls back."""

    @functools.wraps(change)
    def call(*args: Any, **kwargs: Any) -> Any:
        with LOCK:
            return change(*args, **kwargs)

    return call


def _add_fallback(name: str) -> None:
    method = getattr(StandIn, name)
    if not isinstance(method, property):
        call = _with_fallback(name, method, lambda it, *a, **k: getattr(it, name)(*a, **k))
        setattr(StandIn, name, _locked(call) if name in _CHANGES else call)
        return
    assert method.fget is not None
    get = _with_fallback(name, method.fget, lambda it: getattr(it, name))
    assign = None
    if method.fset is not None:
        assign = _with_fallback(name, method.fset, lambda it, new: setattr(it, name, new))
    setattr(StandIn, name, property(get, assign and _locked(assign)))


for _name in vars(Tokenizer):
    if not _name.startswith(("_", "async_")) and _name not in _LOADERS:
        _add_fallback(_name)


def _warn_with_reason(what: str, error: ValueError) -> None:
    warn(f"{what}: {str(error).partition('; use the ')[0]}")


def speed_up(original: Any) -> Any:
    if isinstance(original, StandIn):
        return original
    try:
        tokenizer = StandIn.of_original(original)
        tokenizer._state.check()
    except ValueError as error:
        _warn_with_reason("this Tokenizer is left as it is", error)
        return original
    patch_decode_stream()
    return tokenizer


class _StreamForBoth(DecodeStream):
    """A DecodeStream for either Tokenizer. It uses tokenizers' faster one for tokenizers' own."""

    _original: Any = None

    def step(self, tokenizer: Any, id: Any) -> str | None:
        is_unused = self._original is None and not self._shown_count
        if is_unused and not isinstance(tokenizer, Tokenizer):
            self._original = _OriginalStream(self._ids, self._skips_special)
        if self._original is None:
            return DecodeStream.step(self, tokenizer, id)
        text: str | None = self._original.step(tokenizer, id)
        return text

    def __copy__(self) -> _StreamForBoth:
        return copy.deepcopy(self)


def patch_decode_stream() -> None:
    vars(tokenizers.decoders)["DecodeStream"] = _StreamForBoth


def _patch_loader(name: str, original: Callable[..., Any]) -> None:
    @functools.wraps(original)
    def load(*args: Any, **kwargs: Any) -> Any:
        try:
            return getattr(StandIn, name)(*args, **kwargs)
        except (OSError, TypeError, ValueError) as error:
            refusal = error
        tokenizer = original(*args, **kwargs)  # which raises its own error for a bad file
        if tokenizer.get_vocab_size(False):  # transformers loads an empty one, for its components
            _warn_with_reason("this Tokenizer is left as it is", ValueError(refusal))
        return tokenizer

    setattr(tokenizers.Tokenizer, name, staticmethod(load))


def patch() -> None:
    for name, original in _LOADERS.items():
        _patch_loader(name, original)
    patch_decode_stream()
