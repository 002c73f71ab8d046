"""Makes tokmill answer to the name tiktoken."""

import sys

from tokmill.core import Encoding
from tokmill.model import MODEL_PREFIX_TO_ENCODING, MODEL_TO_ENCODING
from tokmill.registry import ENCODINGS, _find_constructors


def patch_tiktoken() -> None:
    """Makes `import tiktoken` give tokmill from here on, in this process.

    Libraries that import tiktoken then use tokmill, and pickles made by tiktoken load. Models and
    encodings that were added to tiktoken's tables are kept. Call it before importing those
    libraries: a name that one has already taken with `from tiktoken import ...`, or an encoding
    that it has already loaded, stays tiktoken's.

    >>> tokmill.patch_tiktoken()
    >>> import tiktoken
    >>> tiktoken.Encoding is tokmill.Encoding
    True
    """
    from importlib import import_module

    if sys.modules.get("tiktoken.model") not in (None, sys.modules["tokmill.model"]):
        _keep_models()
        _keep_constructors()
    for suffix in ("", ".core", ".load", ".model", ".registry"):
        ours = import_module("tokmill" + suffix)
        theirs = sys.modules.get("tiktoken" + suffix, ours)
        # A library that has already run `import tiktoken` holds the real module.
        for name in set(vars(theirs)) & set(ours.__all__):
            setattr(theirs, name, getattr(ours, name))
        sys.modules["tiktoken" + suffix] = ours
    _rename_the_class()


def _rename_the_class() -> None:
    """Some libraries, such as chonkie, know tiktoken's Encoding by the name of its module."""
    import copyreg

    Encoding.__module__ = "tiktoken.core"
    # A pickle must not go by that name, which in another process is tiktoken's own class.
    copyreg.pickle(Encoding, lambda encoding: (blank_encoding, (), encoding.__getstate__()))


def blank_encoding() -> Encoding:
    """Users' pickles hold this module's name and this function's, so neither may change."""
    return Encoding.__new__(Encoding)


def _keep_models() -> None:
    model = sys.modules["tiktoken.model"]
    for ours, theirs in [
        (MODEL_TO_ENCODING, model.MODEL_TO_ENCODING),
        (MODEL_PREFIX_TO_ENCODING, model.MODEL_PREFIX_TO_ENCODING),
    ]:
        merged = theirs | ours | theirs  # in their order, since the first prefix that fits wins
        ours.clear()
        ours.update(merged)


def _keep_constructors() -> None:
    public = "tiktoken_ext.openai_public"
    # The second table is made from the first at tiktoken's first look-up, and then counts alone.
    listed = getattr(sys.modules.get(public), "ENCODING_CONSTRUCTORS", {})
    listed = listed | (sys.modules["tiktoken.registry"].ENCODING_CONSTRUCTORS or {})
    for name, constructor in listed.items():
        origin = (getattr(constructor, key, None) for key in ("__module__", "__qualname__"))
        is_as_shipped = tuple(origin) == (public, name) and not hasattr(constructor, "__wrapped__")
        if not is_as_shipped:
            _find_constructors()[name] = constructor
            ENCODINGS.pop(name, None)
