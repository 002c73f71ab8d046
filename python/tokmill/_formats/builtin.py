"""OpenAI's seven encodings."""

from __future__ import annotations

import os
from binascii import b2a_base64

from tokmill import _native
from tokmill._patterns import known
from tokmill._tokenizer.definition import Definition

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

DOWNLOAD_FOLDER = "https://openaipublic.blob.core.windows.net/encodings"
BUNDLED = ("r50k_base", "p50k_base")
RANK_FILE_HASHES = {
    "r50k_base": "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
    "p50k_base": "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069",
    "cl100k_base": "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    "o200k_base": "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
}


def rank_file_url(vocabulary: str) -> str:
    return f"{DOWNLOAD_FOLDER}/{vocabulary}.tiktoken"


def read_rank_file(vocabulary: str) -> bytes:
    if vocabulary not in BUNDLED:
        from tokmill._formats.downloads import read_cached

        return read_cached(rank_file_url(vocabulary), RANK_FILE_HASHES[vocabulary])
    with open(os.path.join(os.path.dirname(__file__), "data", "r50k_base.tiktoken"), "rb") as file:
        data = file.read()
    if vocabulary == "p50k_base":  # it adds runs of 2 to 25 spaces
        runs = {b2a_base64(b" " * size, newline=False): 50255 + size for size in range(2, 26)}
        data += b"".join(b"%s %d\n" % run for run in runs.items())
    return data


class BuiltinEncoding:
    """One of OpenAI's encodings. Calling it returns Encoding's arguments, as a plugin does."""

    def __init__(
        self,
        name: str,
        vocabulary: str,
        pattern: str,
        special_names: Callable[[], dict[str, int]],
    ) -> None:
        self.name = name
        self.vocabulary = vocabulary
        self.pattern = pattern
        self._special_names = special_names

    def special_tokens(self) -> dict[str, int]:
        return {f"<|{name}|>": token for name, token in self._special_names().items()}

    def definition(self) -> Definition:
        tokens = _native.TokenList.of_rank_file(read_rank_file(self.vocabulary))
        return Definition.of_ranks(self.name, tokens, self.pattern, self.special_tokens())

    def __call__(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "pat_str": self.pattern,
            "mergeable_ranks": self.definition().tokens.to_dict(),
            "special_tokens": self.special_tokens(),
        }


def _gpt2_specials() -> dict[str, int]:
    return {"endoftext": 50256}


def _fill_in_middle(first: int) -> dict[str, int]:
    return {"fim_prefix": first, "fim_middle": first + 1, "fim_suffix": first + 2}


def _edit_specials() -> dict[str, int]:
    return _gpt2_specials() | _fill_in_middle(50281)


def _cl100k_specials() -> dict[str, int]:
    return {"endoftext": 100257, **_fill_in_middle(100258), "endofprompt": 100276}


def _o200k_specials() -> dict[str, int]:
    return {"endoftext": 199999, "endofprompt": 200018}


def _harmony_specials() -> dict[str, int]:
    named = {200002: "return", 200003: "constrain", 200005: "channel", 200006: "start"}
    named |= {200007: "end", 200008: "message", 200012: "call"}
    numbered = {named.get(token, f"reserved_{token}"): token for token in range(200000, 201088)}
    return {**_o200k_specials(), "startoftext": 199998, **numbered}


BUILTIN_ENCODINGS = {
    encoding.name: encoding
    for encoding in [
        BuiltinEncoding("gpt2", "r50k_base", known.R50K, _gpt2_specials),
        BuiltinEncoding("r50k_base", "r50k_base", known.R50K, _gpt2_specials),
        BuiltinEncoding("p50k_base", "p50k_base", known.R50K, _gpt2_specials),
        BuiltinEncoding("p50k_edit", "p50k_base", known.R50K, _edit_specials),
        BuiltinEncoding("cl100k_base", "cl100k_base", known.CL100K, _cl100k_specials),
        BuiltinEncoding("o200k_base", "o200k_base", known.O200K, _o200k_specials),
        BuiltinEncoding("o200k_harmony", "o200k_base", known.O200K, _harmony_specials),
    ]
}
