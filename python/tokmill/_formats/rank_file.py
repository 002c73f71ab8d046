"""tiktoken's format: a line for each token, with its bytes in base64 and its rank."""

from __future__ import annotations

from tokmill import _native
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.definition import Bpe, Definition, Metadata


def recognises(file: TokenizerFile) -> bool:
    return not file.is_json


def read(file: TokenizerFile) -> Definition:
    """Returns a definition with no pre-tokenizer, since the file does not say how to split text."""
    # The dict makes a repeated token keep its last rank, as in tiktoken.
    ranks = _native.TokenList.of_rank_file(file.data).to_dict()
    return Definition(tokens=_native.TokenList.of_dict(ranks), metadata=Metadata(name=file.name))


def write(definition: Definition) -> bytes:
    if definition.model != Bpe():
        raise ValueError(
            "a rank file cannot hold this model's merge list or options; "
            "save it with `format='tokmill'` or `format='huggingface'`"
        )
    return definition.tokens.to_rank_file()
