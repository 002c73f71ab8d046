"""Decoding ids one at a time, as a model produces them."""

import codecs

from tokmill import _native


class DecodeStream:
    """Joined up, what `push` and `flush` return equals `decode` of all the ids.

    >>> stream = enc.decode_stream()
    >>> stream.push(31373) + stream.push(995) + stream.flush()
    'hello world'
    """

    def __init__(
        self, engine: _native.Engine, errors: str, skip_unknown: bool, skip_special: bool
    ) -> None:
        self._engine = engine
        self._skips = (skip_unknown, skip_special)
        self._has_begun = False
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors)

    def push(self, token: int) -> str:
        """Returns the text that this id completes. An unfinished character is held back.

        >>> stream = enc.decode_stream()
        >>> stream.push(41840), stream.push(235)
        ('', '👍')
        """
        data = self._engine.decode_bytes([token], *self._skips)
        if data and not self._has_begun:
            self._has_begun = True
            data = self._engine.decode_bytes([token], *self._skips, starts_text=True)
        return self._utf8.decode(data)

    def flush(self) -> str:
        """Returns whatever is held back, and starts afresh.

        >>> stream = enc.decode_stream("backslashreplace")
        >>> stream.push(172), len(stream.flush())
        ('', 4)
        """
        self._has_begun = False
        return self._utf8.decode(b"", final=True)
