"""Reading and writing vocabulary files, under the names that tiktoken gives these functions."""

from __future__ import annotations

import os

from tokmill import _native
from tokmill._formats import downloads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tokmill._base.files import StrPath

__all__ = [
    "check_hash",
    "data_gym_to_mergeable_bpe_ranks",
    "dump_tiktoken_bpe",
    "load_tiktoken_bpe",
    "read_file",
    "read_file_cached",
]


def read_file(blobpath: StrPath) -> bytes:
    r"""Returns the contents of a local file, an http(s) URL, or any path that blobfile reads.

    >>> dump_tiktoken_bpe({b"a": 0}, "ranks.tiktoken")
    >>> read_file("ranks.tiktoken")
    b'YQ== 0\n'
    """
    return downloads.read(os.fspath(blobpath))


def check_hash(data: bytes, expected_hash: str) -> bool:
    """Returns whether `expected_hash` is the SHA-256 of `data`, in hexadecimal.

    >>> check_hash(b"", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855")
    True
    """
    return downloads.has_hash(data, expected_hash)


def read_file_cached(blobpath: StrPath, expected_hash: str | None = None) -> bytes:
    """Like `read_file`, but checks the hash if given, and downloads a URL only once.

    >>> dump_tiktoken_bpe({b"a": 0}, "ranks.tiktoken")
    >>> read_file_cached("ranks.tiktoken", expected_hash="0")
    Traceback (most recent call last):
    ValueError: Hash mismatch for ranks.tiktoken: ...
    """
    return downloads.read_cached(os.fspath(blobpath), expected_hash)


def load_tiktoken_bpe(
    tiktoken_bpe_file: StrPath, expected_hash: str | None = None
) -> dict[bytes, int]:
    """Returns the ranks in a `.tiktoken` file.

    >>> enc.save("r50k.tiktoken", format="tiktoken")
    >>> load_tiktoken_bpe("r50k.tiktoken")[b"hello"]
    31373
    """
    data = read_file_cached(tiktoken_bpe_file, expected_hash)
    try:
        return _native.TokenList.of_rank_file(data).to_dict()
    except ValueError as error:
        raise ValueError(f"{downloads.without_password(tiktoken_bpe_file)}, {error}") from None


def dump_tiktoken_bpe(bpe_ranks: dict[bytes, int], tiktoken_bpe_file: StrPath) -> None:
    """Writes ranks as a `.tiktoken` file.

    >>> dump_tiktoken_bpe({b"a": 0, b"b": 1}, "ranks.tiktoken")
    >>> load_tiktoken_bpe("ranks.tiktoken")
    {b'a': 0, b'b': 1}
    """
    from tokmill._base.files import write_atomically

    data = _native.TokenList.of_dict(dict(bpe_ranks)).to_rank_file()
    if "://" in os.fspath(tiktoken_bpe_file):
        downloads.blobfile().write_bytes(os.fspath(tiktoken_bpe_file), data)
    else:
        write_atomically(tiktoken_bpe_file, data)


def data_gym_to_mergeable_bpe_ranks(
    vocab_bpe_file: StrPath,
    encoder_json_file: StrPath,
    vocab_bpe_hash: str | None = None,
    encoder_json_hash: str | None = None,
    clobber_one_byte_tokens: bool = False,
) -> dict[bytes, int]:
    """Returns the ranks in GPT-2's pair of files, having checked that the two agree.

    With `clobber_one_byte_tokens`, single bytes take their ids from `encoder_json_file`.

    >>> data_gym_to_mergeable_bpe_ranks("gpt2/vocab.bpe", "gpt2/encoder.json")[b"hello"]
    31373
    """
    import json

    from tokmill._tokenizer.alphabet import GPT2_BYTE_ORDER, from_printable, parse_merges

    merges = parse_merges(
        read_file_cached(vocab_bpe_file, vocab_bpe_hash), downloads.without_password(vocab_bpe_file)
    )
    tokens = [bytes([byte]) for byte in GPT2_BYTE_ORDER]
    tokens += [from_printable(left + right) for left, right in merges]
    ranks = {token: rank for rank, token in enumerate(tokens)}

    listed = json.loads(read_file_cached(encoder_json_file, encoder_json_hash))
    specials = ("<|endoftext|>", "<|startoftext|>")
    ids = {from_printable(text): i for text, i in listed.items() if text not in specials}
    if clobber_one_byte_tokens:
        ranks |= {token: i for token, i in ids.items() if len(token) == 1}
    if ranks != ids:
        message = f"the ids in {encoder_json_file} do not follow the merges in {vocab_bpe_file}"
        raise AssertionError(
            f"{downloads.without_password(message)}; tokmill.load_encoding reads such files"
        )
    return ranks
