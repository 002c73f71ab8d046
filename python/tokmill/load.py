"""Reading and writing vocabulary files, under the names that tiktoken gives these functions."""

from __future__ import annotations

import hashlib
import os

from tokmill import _native
from tokmill._vocab import cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tokmill._files import StrPath

__all__ = [
    "check_hash",
    "data_gym_to_mergeable_bpe_ranks",
    "dump_tiktoken_bpe",
    "load_tiktoken_bpe",
    "read_file",
    "read_file_cached",
]


def read_file(blobpath: StrPath) -> bytes:
    """Returns the contents of a local file, an http(s) URL, or any path that blobfile reads."""
    location = os.fspath(blobpath)
    if location.startswith(("http://", "https://")):
        return cache.download(location)
    if "://" in location:
        import blobfile

        return bytes(blobfile.read_bytes(location))
    with open(location, "rb") as file:
        return file.read()


def check_hash(data: bytes, expected_hash: str) -> bool:
    """Returns whether `expected_hash` is the SHA-256 of `data`, in hexadecimal."""
    return hashlib.sha256(data).hexdigest() == expected_hash


def read_file_cached(blobpath: StrPath, expected_hash: str | None = None) -> bytes:
    """Like `read_file`, but checks the hash if given, and downloads a URL only once."""
    location = os.fspath(blobpath)
    is_remote = "://" in location
    for data in cache.copies_of(location, expected_hash is not None) if is_remote else ():
        if expected_hash is None or check_hash(data, expected_hash):
            return data
    data = read_file(location)
    if expected_hash and not check_hash(data, expected_hash):
        raise ValueError(
            f"Hash mismatch for {location}: its SHA-256 should be {expected_hash}. "
            "It is damaged or is another file; fetch it again."
        )
    if is_remote:
        cache.keep(location, data)
    return data


def load_tiktoken_bpe(
    tiktoken_bpe_file: StrPath, expected_hash: str | None = None
) -> dict[bytes, int]:
    """Returns the ranks in a `.tiktoken` file."""
    data = read_file_cached(tiktoken_bpe_file, expected_hash)
    try:
        return _native.TokenList.of_rank_file(data).to_dict()
    except ValueError as error:
        raise ValueError(f"{tiktoken_bpe_file}, {error}") from None


def dump_tiktoken_bpe(bpe_ranks: dict[bytes, int], tiktoken_bpe_file: StrPath) -> None:
    """Writes ranks as a `.tiktoken` file."""
    from tokmill._files import write_atomically
    from tokmill._vocab.saving import rank_file

    if "://" in os.fspath(tiktoken_bpe_file):
        import blobfile

        blobfile.write_bytes(os.fspath(tiktoken_bpe_file), rank_file(bpe_ranks))
    else:
        write_atomically(tiktoken_bpe_file, rank_file(bpe_ranks))


def data_gym_to_mergeable_bpe_ranks(
    vocab_bpe_file: StrPath,
    encoder_json_file: StrPath,
    vocab_bpe_hash: str | None = None,
    encoder_json_hash: str | None = None,
    clobber_one_byte_tokens: bool = False,
) -> dict[bytes, int]:
    """Returns the ranks in GPT-2's pair of files, having checked that the two agree.

    With `clobber_one_byte_tokens`, single bytes take their ids from `encoder_json_file`.
    """
    import json

    from tokmill._vocab.alphabet import GPT2_BYTE_ORDER, from_printable, parse_merges

    merges = parse_merges(read_file_cached(vocab_bpe_file, vocab_bpe_hash), vocab_bpe_file)
    tokens = [bytes([byte]) for byte in GPT2_BYTE_ORDER]
    tokens += [from_printable(left + right) for left, right in merges]
    ranks = {token: rank for rank, token in enumerate(tokens)}

    listed = json.loads(read_file_cached(encoder_json_file, encoder_json_hash))
    specials = ("<|endoftext|>", "<|startoftext|>")
    ids = {from_printable(text): i for text, i in listed.items() if text not in specials}
    if clobber_one_byte_tokens:
        ranks |= {token: i for token, i in ids.items() if len(token) == 1}
    if ranks != ids:
        raise AssertionError(
            f"the ids in {encoder_json_file} do not follow the merges in {vocab_bpe_file}; "
            "tokmill.load_encoding reads such files"
        )
    return ranks
