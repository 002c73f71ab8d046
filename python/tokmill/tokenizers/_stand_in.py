"""Our Tokenizer, in the place of tokenizers' own in a program that has both."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import tokenizers

from tokmill._base.errors import warn
from tokmill._formats.huggingface.reading import text_of_live
from tokmill.tokenizers._decode_stream import DecodeStream
from tokmill.tokenizers._lock import LOCK
from tokmill.tokenizers._parts import load_original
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
    """It passes for a `tokenizers.Tokenizer`, and hands over to one for good where ours refuses.

    Users' pickles hold this module's name and this class's, so neither may change.
    """

    _original: Any = None

    @classmethod
    def of_original(cls, original: Any) -> StandIn:
        """Raises ValueError, with the reason, if we cannot run it exactly."""
        state = State.parse(text_of_live(original), "the tokenizer", is_exact=True)
        state.pipeline.snapshot.check_against(original)
        if state.pipeline.snapshot.ids_decoded_otherwise_by(original):
            raise ValueError("it decodes an added token otherwise than its description says")
        return cls._with_state(
            state.with_settings(encode_special_tokens=original.encode_special_tokens)
        )

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return tokenizers.Tokenizer

    def to_original(self) -> Any:
        """Returns the tokenizers.Tokenizer that answers every call from here on."""
        with LOCK:
            if self._original is None:
                original = load_original(self._state.to_text(pretty=False))
                original.encode_special_tokens = self._state.encode_special_tokens
                for name, part in self._parts.objects.items() if self._parts else ():
                    setattr(original, name, part)
                self._original = original
            return self._original

    def get_added_tokens_decoder(self) -> dict[int, Any]:
        ours = Tokenizer.get_added_tokens_decoder(self)
        return {i: tokenizers.AddedToken(**token.__getstate__()) for i, token in ours.items()}

    def _runs_here(self) -> bool:
        """Hands over if a part has been changed in a way that we refuse."""
        try:
            if self._original is None:
                _ = self._current().processors
        except ValueError as error:
            self._hand_over(error)
        return self._original is None

    def _hand_over(self, error: ValueError) -> None:
        self.to_original()
        _say_why("this Tokenizer no longer runs on tokmill", error)

    def __reduce__(self) -> tuple[Any, ...]:
        """Once it has handed over, a pickle or a copy is of the original."""
        return Tokenizer.__reduce__(self) if self._runs_here() else (copy.copy, (self._original,))

    def __setstate__(self, state: bytes) -> None:
        with LOCK:
            self._original = None
            try:
                Tokenizer.__setstate__(self, state)
            except ValueError:
                self._original = load_original(state.decode())

    def __copy__(self) -> Any:
        return Tokenizer.__copy__(self) if self._runs_here() else copy.copy(self._original)


def _ours_or_the_originals(name: str, ours: Callable[..., Any], use: Callable[..., Any]) -> Any:
    """`use` takes the original, and the call's arguments."""

    @functools.wraps(ours)
    def call(self: StandIn, /, *args: Any, **kwargs: Any) -> Any:
        if name in _SETTINGS and self._runs_here():  # then a ValueError is the caller's mistake
            return ours(self, *args, **kwargs)
        if self._original is None:
            try:
                return ours(self, *args, **kwargs)
            except UnicodeError:
                raise
            except ValueError as error:
                self._hand_over(error)
        return use(self._original, *args, **kwargs)

    return call


def _in_turn(change: Callable[..., Any]) -> Any:
    """Or a change could go to our state just as another thread hands over."""

    @functools.wraps(change)
    def call(*args: Any, **kwargs: Any) -> Any:
        with LOCK:
            return change(*args, **kwargs)

    return call


def _add_handing_over(name: str) -> None:
    ours = getattr(StandIn, name)
    if not isinstance(ours, property):
        call = _ours_or_the_originals(name, ours, lambda it, *a, **k: getattr(it, name)(*a, **k))
        setattr(StandIn, name, _in_turn(call) if name in _CHANGES else call)
        return
    assert ours.fget is not None
    get = _ours_or_the_originals(name, ours.fget, lambda it: getattr(it, name))
    assign = None
    if ours.fset is not None:
        assign = _ours_or_the_originals(name, ours.fset, lambda it, new: setattr(it, name, new))
    setattr(StandIn, name, property(get, assign and _in_turn(assign)))


for _name in vars(Tokenizer):
    if not _name.startswith(("_", "async_")) and _name not in _LOADERS:
        _add_handing_over(_name)


def _say_why(what: str, error: ValueError) -> None:
    warn(f"{what}: {str(error).partition('; use the ')[0]}")


def speed_up(original: Any) -> Any:
    if isinstance(original, StandIn):
        return original
    try:
        tokenizer = StandIn.of_original(original)
        tokenizer._state.check()
    except ValueError as error:
        _say_why("this Tokenizer is left as it is", error)
        return original
    patch_decode_stream()
    return tokenizer


class _StreamForBoth(DecodeStream):
    """tokenizers' own stream takes only its own Tokenizer, for which it is the quicker."""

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
        if tokenizer.get_vocab_size(False):  # transformers loads an empty one, for its parts
            _say_why("this Tokenizer is left as it is", ValueError(refusal))
        return tokenizer

    setattr(tokenizers.Tokenizer, name, staticmethod(load))


def patch() -> None:
    for name, original in _LOADERS.items():
        _patch_loader(name, original)
    patch_decode_stream()
