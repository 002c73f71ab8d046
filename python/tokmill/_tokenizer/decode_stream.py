"""Decoding ids one at a time, as a model produces them."""

from __future__ import annotations

import codecs
import operator
from collections.abc import Sequence

from tokmill import _native
from tokmill._tokenizer.compiled import Tokenizer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, SupportsIndex

    from tokmill._tokenizer.decoder_steps import StepStream


class DecodeStream:
    """Decodes ids as they arrive.

    Joined, the results of `push` and `flush` equal `decode` of all the ids, up to any stop string.

    >>> stream = enc.decode_stream()
    >>> stream.push(31373) + stream.push(995) + stream.flush()
    'hello world'
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        errors: str,
        *,
        skip_unknown: bool,
        skip_special: bool,
        stop: str | Iterable[str],
        context: Sequence[int] | Any,
    ) -> None:
        self._decode = tokenizer.engine.decode_bytes
        self._skips = (skip_unknown, skip_special)
        self._stops = _StopStrings(stop)
        self._has_begun = False
        # Under byte fallback, each token of a broken run of bytes becomes a U+FFFD.
        self._byte_ids = tokenizer.byte_ids if errors == "replace" else frozenset()
        self._run_is_broken = False
        self._utf8 = codecs.getincrementaldecoder("utf-8")("strict" if self._byte_ids else errors)
        has_rules = self._byte_ids or tokenizer.definition.decoder.strips != "nothing"
        self._is_plain = not (has_rules or stop or tokenizer.definition.decoder.steps)
        self._step_stream: StepStream | None = None
        if isinstance(tokenizer.decoder, _native.Engine):
            for token in self._context_suffix(context):
                self._text_of(token)
        else:
            from tokmill._tokenizer import decoder_steps

            self._step_stream = decoder_steps.StepStream(
                tokenizer.decoder, errors, self._skips, _as_ids(context)
            )

    def _context_suffix(self, context: Any) -> list[int]:
        """Returns the end of a prompt, from the last id whose text depends on no earlier one."""
        is_indexed = isinstance(context, Sequence) or getattr(context, "ndim", None) == 1
        ids = context if is_indexed else _as_ids(context)
        end = []
        for index in reversed(range(len(ids))):
            token = operator.index(ids[index])
            end.append(token)
            data = self._decode([token], *self._skips)
            if data and token not in self._byte_ids and not 0x80 <= data[0] < 0xC0:
                break
        return end[::-1]

    @property
    def stopped(self) -> bool:
        """Whether a stop string has come. From then on, `push` and `flush` return "".

        >>> stream = enc.decode_stream(stop=" wor")
        >>> stream.push([31373, 995]), stream.stopped
        ('hello', True)
        """
        return self._stops.stopped

    def push(self, token: SupportsIndex | Sequence[int] | Any) -> str:
        """Returns the text that this id, or these ids, complete.

        An unfinished character is held back, and so is what might begin a stop string.

        >>> stream = enc.decode_stream()
        >>> stream.push(41840), stream.push(235)
        ('', '👍')
        """
        if type(token) is not int:
            return "".join(map(self._push_one, _as_ids(token)))
        if self._is_plain:
            return self._utf8.decode(self._decode([token], *self._skips))
        return self._push_one(token)

    def flush(self) -> str:
        """Returns whatever is held back, and starts afresh unless the stream has stopped.

        >>> stream = enc.decode_stream("backslashreplace")
        >>> stream.push(172), len(stream.flush())
        ('', 4)
        """
        if self.stopped:
            return ""
        self._has_begun = False
        if self._step_stream is not None:
            rest = self._step_stream.flush()
        else:
            rest = self._end_run() if self._byte_ids else self._utf8.decode(b"", final=True)
        return self._stops.take(rest) + self._stops.release()

    def _push_one(self, token: int) -> str:
        return "" if self._stops.stopped else self._stops.take(self._text_of(token))

    def _text_of(self, token: int) -> str:
        if self._step_stream is not None:
            return self._step_stream.push(token)
        data = self._decode([token], *self._skips)
        if not self._has_begun:
            as_first = self._decode([token], *self._skips, starts_text=True)
            self._has_begun = bool(data or as_first)
            data = as_first
        if not data:
            return ""
        if not self._byte_ids:
            return self._utf8.decode(data)
        if token not in self._byte_ids:
            return self._end_run() + data.decode(errors="replace")
        if self._run_is_broken:
            return "\ufffd"
        try:
            return self._utf8.decode(data)
        except UnicodeDecodeError:
            text = self._end_run() + "\ufffd"
            self._run_is_broken = True
            return text

    def _end_run(self) -> str:
        unfinished, _ = self._utf8.getstate()
        self._utf8.reset()
        self._run_is_broken = False
        return "\ufffd" * len(unfinished)


def _as_ids(given: Any) -> Sequence[int]:
    """Returns a list from one id or several, which may be a numpy array or a tensor."""
    ids = given.tolist() if hasattr(given, "tolist") else given
    return [ids] if hasattr(ids, "__index__") else list(ids)


class _StopStrings:
    """Ends a stream of text before the first stop string, and lets no part of that string out.

    The text held back is shorter than a stop string, so a step costs the same at any length.
    """

    def __init__(self, stops: str | Iterable[str] | None) -> None:
        self._stops = (stops,) if isinstance(stops, str) else tuple(stops or ())
        if not all(isinstance(stop, str) for stop in self._stops):
            raise TypeError("`stop` must be a string, or a list of strings")
        if "" in self._stops:
            raise ValueError("`stop` cannot hold the empty string, which would stop at once")
        self._held = ""
        self.stopped = False

    def take(self, text: str) -> str:
        """Returns as much as is now sure to come before any stop."""
        if not self._stops:
            return text
        text = self._held + text
        if found := [at for at in map(text.find, self._stops) if at >= 0]:
            self.stopped, self._held = True, ""
            return text[: min(found)]
        safe = min(_partial_match_start(stop, text) for stop in self._stops)
        self._held = text[safe:]
        return text[:safe]

    def release(self) -> str:
        held, self._held = self._held, ""
        return held


def _partial_match_start(stop: str, text: str) -> int:
    at = text.find(stop[0], max(0, len(text) - len(stop)))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
