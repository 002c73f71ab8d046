"""Encodings by name: the built-in ones, and those of `tiktoken_ext` plugins."""

from __future__ import annotations

from tokmill._formats.builtin import BUILTIN_ENCODINGS, BuiltinEncoding
from tokmill.core import Encoding, encoding_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__all__ = ["ENCODINGS", "ENCODING_CONSTRUCTORS", "get_encoding", "list_encoding_names"]

ENCODINGS: dict[str, Encoding] = {}
"""The encodings loaded so far."""

ENCODING_CONSTRUCTORS: dict[str, Callable[[], dict[str, Any]]] | None = None
"""By name, functions that return Encoding's arguments. None until plugins are looked for."""


def _plugin_modules() -> list[str]:
    import pkgutil

    try:
        import tiktoken_ext
    except ImportError:
        return []
    names = [module.name for module in pkgutil.iter_modules(tiktoken_ext.__path__)]
    # openai_public is tiktoken's definition of the encodings that are built in here.
    return [f"tiktoken_ext.{name}" for name in names if name != "openai_public"]


def _find_constructors() -> dict[str, Callable[[], dict[str, Any]]]:
    global ENCODING_CONSTRUCTORS
    if ENCODING_CONSTRUCTORS is None:
        from importlib import import_module

        found: dict[str, Callable[[], dict[str, Any]]] = dict(BUILTIN_ENCODINGS)
        for plugin in _plugin_modules():
            constructors = getattr(import_module(plugin), "ENCODING_CONSTRUCTORS", None)
            if constructors is None:
                raise ValueError(f"the plugin {plugin} does not define ENCODING_CONSTRUCTORS")
            if taken := found.keys() & constructors.keys():
                raise ValueError(f"Duplicate encoding name {min(taken)} in the plugin {plugin}")
            found.update(constructors)
        ENCODING_CONSTRUCTORS = found
    return ENCODING_CONSTRUCTORS


def _has_builtin_constructor(name: str) -> bool:
    return isinstance((ENCODING_CONSTRUCTORS or BUILTIN_ENCODINGS).get(name), BuiltinEncoding)


def get_encoding(encoding_name: str) -> Encoding:
    """Returns the encoding of that name, such as "r50k_base". Each is loaded once.

    >>> tokmill.get_encoding("r50k_base").encode("hello world")
    [31373, 995]
    """
    if not isinstance(encoding_name, str):
        raise ValueError(f"an encoding's name must be a str, not {type(encoding_name).__name__}")
    if encoding_name in ENCODINGS:
        return ENCODINGS[encoding_name]
    constructor = (ENCODING_CONSTRUCTORS or BUILTIN_ENCODINGS).get(encoding_name)
    constructor = constructor or _find_constructors().get(encoding_name)
    if constructor is None:
        known = ", ".join(list_encoding_names())
        raise ValueError(f"Unknown encoding {encoding_name}. The known ones are {known}.")
    if isinstance(constructor, BuiltinEncoding):
        encoding = encoding_of(constructor.definition())
    else:
        encoding = Encoding(**constructor())
    # Racing threads all get the first one stored. A lock could stay held in a forked child.
    return ENCODINGS.setdefault(encoding_name, encoding)


def list_encoding_names() -> list[str]:
    """Returns the names that `get_encoding` knows.

    >>> tokmill.list_encoding_names()[:3]
    ['gpt2', 'r50k_base', 'p50k_base']
    """
    return list(_find_constructors())
