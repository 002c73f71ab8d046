"""Limits on how long a template may run and how much it may write, since it is untrusted code."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, thread_time
from typing import Any

MAX_SECONDS = 3
MAX_CHARACTERS = 16_000_000  # Four times the conversation's own size is allowed on top of this.

# The filters and methods whose result can be far larger than their arguments.
_PADS = frozenset(["center", "ljust", "rjust", "zfill", "indent", "batch", "slice", "lipsum"])
_MULTIPLIES = frozenset(["replace", "join", "expandtabs", "wordwrap", "translate"])
GROWING_CALLS = _PADS | _MULTIPLIES | {"format"}

_WIDTH = re.compile(r"[%:][^%{}\sa-zA-Z]{0,4}?(\d{7,18})")


class TemplateLimitError(Exception):
    """A template went past a limit.

    It becomes a ValueError only at the public call, so that nothing retries or skips it.
    """


@contextmanager
def limits_as_value_errors() -> Iterator[None]:
    try:
        yield
    except TemplateLimitError as error:
        raise ValueError(str(error)) from None


class Budget:
    """The time and size that one rendering may use."""

    def __init__(self, conversation: object) -> None:
        self._conversation = conversation
        self._max_size = MAX_CHARACTERS
        self.next_check = monotonic() + MAX_SECONDS / 8
        self._first_check: float | None = None

    def check_time(self) -> None:
        """Raises TemplateLimitError if the thread has used too much CPU time.

        CPU time leaves out waits for the processor. It is slow to read, so it is read seldom.
        """
        if (now := monotonic()) < self.next_check:
            return
        self.next_check = now + MAX_SECONDS / 100
        used = thread_time()
        if self._first_check is None:
            self._first_check = used
        if used - self._first_check > MAX_SECONDS * 7 / 8:
            raise TemplateLimitError(
                f"the chat template ran past the limit of {MAX_SECONDS} seconds on one conversation"
            )

    def check_size(self, size: float) -> None:
        # The conversation is measured only once, when a value first passes the base limit.
        if size > self._max_size and self._max_size == MAX_CHARACTERS:
            self._max_size += 4 * _size_of(self._conversation) + 1
        if size > self._max_size:
            raise TemplateLimitError(
                f"the chat template would build a value past the limit of {MAX_CHARACTERS:,} "
                "characters, besides the conversation's own"
            )

    def check_operator(self, operator: str, left: Any, right: Any) -> None:
        if operator == "%" and isinstance(left, str):
            self.check_call("format", [left, *(right if isinstance(right, tuple) else [right])])
        elif isinstance(left, int) and isinstance(right, int) and operator != "%":
            bits = left.bit_length() * right if operator == "**" else (left * right).bit_length()
            self.check_size(bits * 1000)  # The time grows faster than the size.
        elif operator == "*":
            self.check_size(_factor_of(left) * _factor_of(right))

    def check_call(self, name: str, values: list[Any]) -> None:
        """Checks the size that a call in GROWING_CALLS could build.

        `values` start with its subject.
        """
        first, *rest = values or [""]
        numbers = [value for value in values if isinstance(value, int)]
        texts = [value for value in rest if isinstance(value, str)]
        if name == "format":
            widths = map(int, _WIDTH.findall(first)) if isinstance(first, str) else ()
            has_given_width = isinstance(first, str) and ("*" in first or ":{" in first)
            self.check_size(sum(widths) + (sum(numbers) if has_given_width else 0))
        elif name in _PADS or name == "expandtabs":
            lines = first.count("\n") + first.count("\t") + 1 if isinstance(first, str) else 1
            self.check_size(lines * max([*numbers, *map(len, texts)], default=0))
        elif name == "replace" and isinstance(first, str) and len(texts) > 1:
            self.check_size(first.count(texts[0]) * len(texts[1]))
        elif name == "join":
            lengths = [len(value) for value in values if hasattr(value, "__len__")]
            self.check_size(math.prod(lengths) + sum(_size_of(value) for value in values))


def _size_of(value: Any) -> int:
    if isinstance(value, dict):
        return len(value) + sum(map(_size_of, value.values()))
    if isinstance(value, (list, tuple)):
        return len(value) + sum(map(_size_of, value))
    return len(value) if isinstance(value, str) else 0


def _factor_of(value: Any) -> int:
    return max(value, 0) if type(value) is int else _size_of(value)
