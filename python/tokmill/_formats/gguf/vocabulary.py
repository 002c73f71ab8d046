"""A GGUF file's tokens and their types, and which of them are added tokens."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from enum import IntEnum

from tokmill._base.checked_json import damaged
from tokmill._base.errors import refuse
from tokmill._formats.gguf.header import TOKENS, Header
from tokmill._tokenizer.decoding import byte_name
from tokmill._tokenizer.definition import AddedToken, InertToken, Matching, PostProcessor
from tokmill._tokenizer.white_space import is_white_space

SPACE_SYMBOL = "\u2581"
LLAMA_CPP = "llama-cpp-python"  # the package that a refusal points to


class TokenType(IntEnum):
    """The values of tokenizer.ggml.token_type."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


_ADDED_TYPES = (TokenType.UNKNOWN, TokenType.CONTROL, TokenType.USER_DEFINED)

# Converters have often given these the wrong type, so llama.cpp goes by their names.
_END_NAMES = (
    *("</s>", "<eos>", "[EOS]", "<EOT>", "_<EOT>", "[EOT]", "[e~[", "<turn|>", "<|tool_response>"),
    *("<|end|>", "<|eot|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|ifm|im_end|>"),
    *("<|endoftext|>", "<|end_of_text|>", "<end_of_turn>", "<end_of_utterance>"),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<｜end▁of▁sentence｜>"),
)
# These names count only if the header has no id for the role, under its new key or its old one.
_INFILL_NAMES = {
    ("fim_pre", "prefix"): (
        *("<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>"),
        *("<|code_prefix|>", "<|prefix|>", "<|plamo:fim_prefix|>"),
    ),
    ("fim_suf", "suffix"): (
        *("<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>", "▁<SUF>"),
        *("<|code_suffix|>", "<|suffix|>", "<|plamo:fim_suffix|>"),
    ),
    ("fim_mid", "middle"): (
        *("<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>", "▁<MID>"),
        *("<|code_middle|>", "<|middle|>", "<|plamo:fim_middle|>"),
    ),
    ("fim_pad",): ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    ("fim_rep",): ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    ("fim_sep",): ("<|file_sep|>", "<|plamo:file_separator|>"),
}
_HARMONY_NAMES = ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>")
# In a vocabulary with one of these, </s> is only the HTML tag.
_SIGNS_OF_A_PLAIN_END_TAG = ("<|tool_response>", '<rfl:parameter name="')


# The format itself misspells the separator.
_ROLE_KEYS = {
    "bos_token": "tokenizer.ggml.bos_token_id",
    "eos_token": "tokenizer.ggml.eos_token_id",
    "unk_token": "tokenizer.ggml.unknown_token_id",
    "sep_token": "tokenizer.ggml.seperator_token_id",
    "pad_token": "tokenizer.ggml.padding_token_id",
    "mask_token": "tokenizer.ggml.mask_token_id",
}


class Vocabulary:
    """The tokens by id, under the names that the file gives them."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.names = _read_names(header)
        self.ids = {name: token_id for token_id, name in enumerate(self.names)}
        if len(self.ids) < len(self.names):
            twice = next(name for i, name in enumerate(self.names) if self.ids[name] != i)
            raise damaged(f"{TOKENS} has {twice[:80].decode(errors='replace')!r} twice")
        self.types: tuple[float, ...] = (TokenType.NORMAL,) * len(self.names)
        if "tokenizer.ggml.token_type" in header:
            self.types = header.numbers("tokenizer.ggml.token_type", "i", len(self.names))
        self.added_tokens = self._read_added_tokens()

    def id_of(self, text: str) -> int | None:
        return self.ids.get(text.encode())

    def scores(self) -> tuple[float, ...]:
        if "tokenizer.ggml.scores" not in self._header:
            return (0.0,) * len(self.names)
        scores = self._header.numbers("tokenizer.ggml.scores", "fi", len(self.names))
        if any(map(math.isnan, scores)):
            raise damaged("one of tokenizer.ggml.scores is not a number")
        return scores

    def byte_ids(self) -> tuple[int | None, ...]:
        """Returns the ids of <0x00> to <0xFF>, or nothing if there is none of them."""
        ids = tuple(self.id_of(byte_name(byte)) for byte in range(256))
        if ids.count(None) == len(ids):
            return ()
        if self.id_of(SPACE_SYMBOL) is None:
            refuse(f"byte tokens in a model with no token for {SPACE_SYMBOL!r}", LLAMA_CPP)
        return ids

    def unusual_ids(self) -> set[int]:
        """Returns the ids of all but the plain tokens of the model."""
        normal = TokenType.NORMAL.value
        by_type = {token_id for token_id, kind in enumerate(self.types) if kind != normal}
        return by_type | {token.id for token in self.added_tokens}

    def inert_tokens(self, ids: set[int]) -> tuple[InertToken, ...]:
        """Returns the inert tokens among `ids`, which are the ids that the model never gives."""
        inert = ids - {token.id for token in self.added_tokens}
        return tuple(InertToken(text=self.names[i].decode(), id=i) for i in sorted(inert))

    def _read_added_tokens(self) -> tuple[AddedToken, ...]:
        is_special = {
            token_id: kind != TokenType.USER_DEFINED
            for token_id, kind in enumerate(self.types)
            if kind in _ADDED_TYPES
        }
        for token_id in self._ids_of(*self._control_names()):
            is_special[token_id] = True
        # llama.cpp finds these in any text. If the file has them as control tokens they stay
        # special here, so that a message cannot open a turn.
        for token_id in self._ids_of(*_HARMONY_NAMES):
            is_special.setdefault(token_id, False)
        if self._ids_of(*_SIGNS_OF_A_PLAIN_END_TAG):
            for token_id in self._ids_of("</s>"):
                del is_special[token_id]

        texts = {token_id: self.names[token_id].decode() for token_id in sorted(is_special)}
        matchings = _matchings(self._header, list(texts.values()))
        return tuple(
            AddedToken(
                text=text, id=i, special=is_special[i], matching=matchings.get(text, Matching())
            )
            for i, text in texts.items()
        )

    def _control_names(self) -> Iterator[str]:
        yield from _END_NAMES
        if self._header.raw_text("tokenizer.ggml.pre") == b"flint":
            yield from ("<|user|>", "<|observation|>")
        for roles, names in _INFILL_NAMES.items():
            if not any(f"tokenizer.ggml.{role}_token_id" in self._header for role in roles):
                yield from names

    def _ids_of(self, *texts: str) -> list[int]:
        return [token_id for token_id in map(self.id_of, texts) if token_id is not None]


def _read_names(header: Header) -> list[bytes]:
    names = header.strings(TOKENS)
    if not names:
        raise damaged(f"{TOKENS} is empty")
    joined = b"\n".join(names)
    try:
        joined.decode()
    except UnicodeDecodeError:
        wrong = next(
            i for i, name in enumerate(names) if name.decode(errors="ignore").encode() != name
        )
        raise damaged(f"token {wrong} of {TOKENS} is not UTF-8") from None
    if b"\0" not in joined and all(names):
        return names
    # llama.cpp reads a name as a C string, and makes one up for a token that then has none.
    return [name.partition(b"\0")[0] or b"[EMPTY_%d]" % i for i, name in enumerate(names)]


def _matchings(header: Header, texts: list[str]) -> dict[str, Matching]:
    """Returns the lstrip and rstrip options of added tokens, by text.

    The file does not say which tokens take white space. llama.cpp goes by the model's name.
    """
    name = header.raw_text("general.name").lower()
    split, architecture = map(header.raw_text, ("tokenizer.ggml.pre", "general.architecture"))
    if any(part in split for part in (b"jina-v2-de", b"jina-v2-es", b"jina-v2-code")) or any(
        part in architecture for part in (b"nomic-bert-moe", b"jina-bert-v3")
    ):
        return {"<mask>": Matching(lstrip=True)}
    if b"phi-3" in name or b"phi3" in name:
        if any(is_white_space(text[0]) for text in texts):
            refuse("Phi-3's rstrip with added tokens that start with white space", LLAMA_CPP)
        stripping = set(texts) - {"<unk>", "<s>", "<|endoftext|>"}
        return dict.fromkeys(stripping, Matching(rstrip=True))
    if b"modern-bert" in name:
        return {"[MASK]": Matching(lstrip=True)}
    return {}


class Roles:
    """The id for each role, such as bos_token.

    As in llama.cpp, an id that is out of range gives way to the default.
    """

    def __init__(self, header: Header, vocabulary: Vocabulary, defaults: Mapping[str, int]) -> None:
        self._header, self._vocabulary = header, vocabulary
        self.ids: dict[str, int] = {}
        for role, key in _ROLE_KEYS.items():
            for token_id in (header.integer(key), defaults.get(role)):
                if token_id is not None and 0 <= token_id < len(vocabulary.names):
                    self.ids.setdefault(role, token_id)

    def required(self, role: str) -> int:
        if role not in self.ids:
            raise damaged(
                f"the tokenizer needs {_ROLE_KEYS[role]}, which is missing or out of range"
            )
        return self.ids[role]

    def texts(self) -> dict[str, str]:
        """Returns the token text for each role.

        Only an added token can have a role, and to add one would change ids.
        """
        added = {token.id: token.text for token in self._vocabulary.added_tokens}
        return {role: added[token_id] for role, token_id in self.ids.items() if token_id in added}

    def post_processor(self, adds_bos: bool, adds_eos: bool = False) -> PostProcessor:
        """Returns the post-processor. The header's flags override the arguments."""
        return self.wrapping(
            adds_bos=self._header.flag("tokenizer.ggml.add_bos_token", adds_bos),
            adds_eos=self._header.flag("tokenizer.ggml.add_eos_token", adds_eos),
        )

    def wrapping(self, adds_bos: bool, adds_eos: bool) -> PostProcessor:
        before = [self.required("bos_token")] if adds_bos else []
        after = [self.required("eos_token")] if adds_eos else []
        return PostProcessor.wrapping(before, after)
