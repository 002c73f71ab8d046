"""`patch_tiktoken`, which makes `import tiktoken` give tokmill."""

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
    """Gives Encoding tiktoken's module name, by which libraries such as chonkie recognize it."""
    import copyreg

    Encoding.__module__ = "tiktoken.core"
    # A pickle must not use that name, which in another process is tiktoken's own class.
    copyreg.pickle(Encoding, lambda encoding: (blank_encoding, (), encoding.__getstate__()))


def blank_encoding() -> Encoding:
    """Returns an empty Encoding for unpickling to fill.

    Users' pickles hold this module's name and this function's, so neither may change.
    """
    return Encoding.__new__(Encoding)


def _keep_models() -> None:
    """Copies tiktoken's tables of models into tokmill's."""
    model = sys.modules["tiktoken.model"]
    for ours, theirs in [
        (MODEL_TO_ENCODING, model.MODEL_TO_ENCODING),
        (MODEL_PREFIX_TO_ENCODING, model.MODEL_PREFIX_TO_ENCODING),
    ]:
        # tiktoken's entries come first, since the first prefix that matches wins.
        only_ours = {name: value for name, value in ours.items() if name not in theirs}
        merged = theirs | only_ours
        ours.clear()
        ours.update(merged)


def _keep_constructors() -> None:
    """Copies the encodings that were added to tiktoken's tables, or replaced in them."""
    public = "tiktoken_ext.openai_public"
    # tiktoken builds its registry from the plugin's table at the first look-up, and from then on
    # reads only the registry.
    listed = getattr(sys.modules.get(public), "ENCODING_CONSTRUCTORS", {})
    listed = listed | (sys.modules["tiktoken.registry"].ENCODING_CONSTRUCTORS or {})
    for name, constructor in listed.items():
        full_name = [getattr(constructor, key, None) for key in ("__module__", "__qualname__")]
        is_as_shipped = full_name == [public, name] and not hasattr(constructor, "__wrapped__")
        if not is_as_shipped:
            _find_constructors()[name] = constructor
            ENCODINGS.pop(name, None)
