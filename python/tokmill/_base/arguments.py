"""Checks of the arguments that several public functions share."""

import operator


def checked_int(minimum: int, name: str, value: int) -> int:
    """Returns `value` as an int that is at least `minimum` and that native code can hold."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` must be an int, not {type(value).__name__}") from None
    if number < minimum:
        raise ValueError(f"`{name}` must be at least {minimum}, not {number}")
    return min(number, 2**62)


def native_threads(num_threads: int | None) -> int:
    """Returns the extension's form of `num_threads`, in which 0 means every core."""
    return 0 if num_threads is None else checked_int(1, "num_threads", num_threads)


def check_threads(num_threads: int | None) -> None:
    if num_threads is not None:
        checked_int(1, "num_threads", num_threads)


def check_choice(choices: tuple[str | None, ...], name: str, value: object) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_not_single_text(texts: object) -> None:
    """Raises TypeError for a lone text, each of whose characters would become a document."""
    if isinstance(texts, (str, bytes)):
        raise TypeError("`texts` must be a collection of texts; put a single text in a list")


def to_utf8(text: str | bytes) -> bytes:
    """Returns the bytes that encoding sees: surrogate pairs join, and lone ones become U+FFFD."""
    if not isinstance(text, str):
        return text
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


class Default(str):
    """A parameter's default, which can be told from the same value when a caller gives it."""
