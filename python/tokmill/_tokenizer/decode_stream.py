"""Decoding ids one at a time, as a model produces them."""

import codecs

from tokmill import _native


class DecodeStream:
    """Joined up, what `push` and `flush` return equals `decode` of all the ids.

    >>> stream = enc.decode_stream()
    >>> stream.push(31373) + stream.push(995) + stream.flush()
    'hello world'
    """

    def __init__(self, engine: _native.Engine, errors: str, skip_unknown: bool) -> None:
        self._engine = engine
        self._skip_unknown = skip_unknown
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors)

    def push(self, token: int) -> str:
        """Returns the text that this id completes. An unfinished character is held back.

        >>> stream = enc.decode_stream()
        >>> stream.push(41840), stream.push(235)
        ('', '👍')
        """
        return self._utf8.decode(self._engine.decode_bytes([token], self._skip_unknown))

    def flush(self) -> str:
        """Returns whatever is held back, and starts afresh.

        >>> stream = enc.decode_stream("backslashreplace")
        >>> stream.push(172), len(stream.flush())
        ('', 4)
        """
        return self._utf8.decode(b"", final=True)
