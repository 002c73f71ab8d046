"""The public calls that make transformers and tokenizers run on tokmill."""

from __future__ import annotations

import sys
from typing import Any, TypeVar, cast

from tokmill._base.errors import warn
from tokmill._base.optional import import_extra, is_older

_Tokenizer = TypeVar("_Tokenizer")

_OLDEST_TRANSFORMERS = (4, 57)


def patch_transformers() -> None:
    """From here on, in this process, `from_pretrained` gives tokenizers that run on tokmill.

    >>> tokmill.patch_transformers()
    >>> enc.save_pretrained("my-model")
    >>> from transformers import AutoTokenizer
    >>> AutoTokenizer.from_pretrained("my-model")("hello world")["input_ids"]
    [31373, 995]
    """
    _import_transformers()
    from tokmill._transformers.hooks import hook_loading

    hook_loading(speed_up)


def patch_tokenizers() -> None:
    """From here on, in this process, the loaders of `tokenizers.Tokenizer` give tokmill's.

    One that tokmill cannot run exactly stays the original, with a warning that says why. Call it
    before importing a library that takes `DecodeStream` from `tokenizers.decoders` by name.

    >>> tokmill.patch_tokenizers()
    >>> enc.save_pretrained("my-model")
    >>> from tokenizers import Tokenizer
    >>> Tokenizer.from_file("my-model/tokenizer.json")
    <tokmill.tokenizers.Tokenizer: BPE with 50,257 tokens>
    """
    _import_stand_in().patch()


def _import_stand_in() -> Any:
    tokenizers = import_extra("tokenizers", None, "patching tokenizers")
    if not is_older(tokenizers, (1,)):
        raise ImportError(
            f"tokmill stands in for tokenizers below 1.0, not {tokenizers.__version__}; "
            "use tokmill.tokenizers.Tokenizer directly"
        )
    from tokmill.tokenizers import _stand_in

    return _stand_in


def speed_up(tokenizer: _Tokenizer) -> _Tokenizer:
    """Has one of transformers' tokenizers run on tokmill, with the same results, and returns it.

    For a `tokenizers.Tokenizer` it returns a new object, to use in its place. One that tokmill
    cannot run exactly is left as it is, with a warning that says why.

    >>> enc.save_pretrained("my-model")
    >>> from transformers import AutoTokenizer
    >>> tokmill.speed_up(AutoTokenizer.from_pretrained("my-model")).decode([31373, 995])
    'hello world'
    """
    if "tokenizers" in sys.modules and isinstance(tokenizer, sys.modules["tokenizers"].Tokenizer):
        return cast(_Tokenizer, _import_stand_in().speed_up(tokenizer))
    transformers = _import_transformers()
    name = type(tokenizer).__name__
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise TypeError(
            f"speed_up takes a tokenizer of transformers or tokenizers, not {name}; "
            "of a processor, give it the .tokenizer"
        )
    try:
        _attach_watcher(tokenizer, transformers)
    except ValueError as error:
        reason = str(error).partition("; use the ")[0]
        warn(f"this {name} is left as it is: {reason}")
    return tokenizer


def _import_transformers() -> Any:
    transformers = import_extra("transformers", "transformers", "speeding up transformers")
    if is_older(transformers, _OLDEST_TRANSFORMERS):
        raise ImportError(
            f"tokmill speeds up transformers 4.57 and later, not {transformers.__version__}: "
            "pip install -U transformers"
        )
    return transformers


def _attach_watcher(tokenizer: Any, transformers: Any) -> None:
    """Makes the tokenizer run on tokmill. Raises ValueError, with the reason, if it cannot."""
    from tokmill._transformers.backend import backend_of
    from tokmill._transformers.hooks import WATCHER, HookedFollower
    from tokmill._transformers.overrides import has_own_method

    if not isinstance(tokenizer, transformers.PreTrainedTokenizerFast):
        raise ValueError("it does not run on the tokenizers package")
    if has_own_method(tokenizer, ("_convert_encoding", "set_truncation_and_padding")):
        raise ValueError("its class builds its results in a way of its own")
    if WATCHER not in vars(tokenizer):
        watcher = HookedFollower()
        watcher.refresh(backend_of(tokenizer))
        vars(tokenizer)[WATCHER] = watcher
