"""Makes tokmill answer to the name tiktoken."""

import sys


def patch_tiktoken() -> None:
    """Makes `import tiktoken` give tokmill from here on, in this process.

    Libraries that import tiktoken then use tokmill, and pickles made by tiktoken load. Call it
    before importing them: a name that one has already taken with `from tiktoken import ...`, or an
    encoding that it has already loaded, stays tiktoken's.

    >>> tokmill.patch_tiktoken()
    >>> import tiktoken
    >>> tiktoken.Encoding is tokmill.Encoding
    True
    """
    from importlib import import_module

    for suffix in ("", ".core", ".load", ".model", ".registry"):
        ours = import_module("tokmill" + suffix)
        theirs = sys.modules.get("tiktoken" + suffix, ours)
        # A library that has already run `import tiktoken` holds the real module.
        for name in set(vars(theirs)) & set(ours.__all__):
            setattr(theirs, name, getattr(ours, name))
        sys.modules["tiktoken" + suffix] = ours
