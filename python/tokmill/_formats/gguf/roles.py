"""The tokens that have a role, such as beginning a text, and those that are put around a text."""

from __future__ import annotations

from collections.abc import Mapping

from tokmill._base.stored import damaged
from tokmill._formats.gguf.header import Header
from tokmill._formats.gguf.vocabulary import Vocabulary
from tokmill._tokenizer.post_processor import PostProcessor

# The format itself misspells the separator.
_KEYS = {
    "bos_token": "tokenizer.ggml.bos_token_id",
    "eos_token": "tokenizer.ggml.eos_token_id",
    "unk_token": "tokenizer.ggml.unknown_token_id",
    "sep_token": "tokenizer.ggml.seperator_token_id",
    "pad_token": "tokenizer.ggml.padding_token_id",
    "mask_token": "tokenizer.ggml.mask_token_id",
}


class Roles:
    """The id for each role. As in llama.cpp, one that is out of range gives way to the default."""

    def __init__(self, header: Header, vocabulary: Vocabulary, defaults: Mapping[str, int]) -> None:
        self._header, self._vocabulary = header, vocabulary
        self.ids: dict[str, int] = {}
        for role, key in _KEYS.items():
            for token_id in (header.integer(key), defaults.get(role)):
                if token_id is not None and 0 <= token_id < len(vocabulary.names):
                    self.ids.setdefault(role, token_id)

    def required(self, role: str) -> int:
        if role not in self.ids:
            raise damaged(f"the tokenizer needs {_KEYS[role]}, which is missing or out of range")
        return self.ids[role]

    def texts(self) -> dict[str, str]:
        """Only an added token can have a role, and to add one would change ids."""
        added = {token.id: token.text for token in self._vocabulary.added_tokens}
        return {role: added[token_id] for role, token_id in self.ids.items() if token_id in added}

    def post_processor(self, adds_bos: bool, adds_eos: bool = False) -> PostProcessor:
        """The arguments hold unless the header says otherwise."""
        return self.wrapping(
            adds_bos=self._header.flag("tokenizer.ggml.add_bos_token", adds_bos),
            adds_eos=self._header.flag("tokenizer.ggml.add_eos_token", adds_eos),
        )

    def wrapping(self, adds_bos: bool, adds_eos: bool) -> PostProcessor:
        before = [self.required("bos_token")] if adds_bos else []
        after = [self.required("eos_token")] if adds_eos else []
        return PostProcessor.wrapping(before, after)
