"""Errors and warnings that several layers raise.

A message names an argument in backticks, as in `skip_bad=True`. The command line shows the
matching flag instead.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


class IdRangeError(ValueError, OverflowError):
    """A token id does not fit 32 bits. It is also an OverflowError, which tiktoken raises."""


def disallowed_special(token: str) -> ValueError:
    # Programs match on the first sentence, so it is tiktoken's.
    return ValueError(
        f"Encountered text corresponding to disallowed special token {token!r}.\n"
        f"To get the token's own id, pass allowed_special={{{token!r}}}. "
        "To encode it as ordinary text, pass disallowed_special=() or call encode_ordinary."
    )


def warn(message: str) -> None:
    """Warns from the caller's own line, however deep in tokmill this is."""
    import sys
    import warnings

    frame, level = sys._getframe(1), 2
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tokmill"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def refuse(what: str, package: str = "tokenizers") -> NoReturn:
    """Raises ValueError for a feature that tokmill cannot reproduce exactly.

    Such a tokenizer is never loaded approximately. `package` is the one to use instead.
    """
    raise ValueError(f"tokmill does not reproduce {what}; use the {package} package for this one")
