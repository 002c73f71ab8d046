"""What each value of tokenizer.ggml.pre stands for. The file holds only the name.

Each pattern of a chain cuts the pieces that the one before it left, and keeps what it does not
match. Where llama.cpp's regex engine makes it approximate a model's pattern, we run the model's.
"""

from __future__ import annotations

from typing import NamedTuple

from tokmill._base.errors import refuse
from tokmill._formats.gguf.header import Header
from tokmill._formats.gguf.vocabulary import LLAMA_CPP
from tokmill._patterns.known import EACH_DIGIT, GPT2, LLAMA3, NAMED, O200K, SUPERWORD_BREAKS
from tokmill._tokenizer.stages.normalizers import Replace
from tokmill._tokenizer.stages.pre_tokenizers import Split
from tokmill._tokenizer.stages.stage import Normalizer


class NamedSplit(NamedTuple):
    """The pre-tokenizers and settings that llama.cpp infers from a split's name."""

    pre_tokenizers: tuple[Split, ...] = ()
    normalizers: tuple[Normalizer, ...] = ()
    ignores_merges: bool = False  # a piece that is a token is not merged
    adds_bos: bool = False  # unless the header says otherwise
    over_chars: bool = False  # and split only at line breaks
    is_gemma4: bool = False


def _chain(*steps: str | Split, ignores_merges: bool = False, adds_bos: bool = False) -> NamedSplit:
    splits = tuple(Split(pattern=step) if isinstance(step, str) else step for step in steps)
    return NamedSplit(splits, ignores_merges=ignores_merges, adds_bos=adds_bos)


(_QWEN2,) = NAMED["qwen2"].patterns()
(_TEKKEN,) = NAMED["tekken"].patterns()
_DIGITS_BY_THREE, _HAN_AND_KANA, _DEEPSEEK_WORDS = NAMED["deepseek"].patterns()

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_DIGITS_FROM_THE_RIGHT = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"
_BLOOM = r" ?[^(\s|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c)]+"

# llama.cpp hides white space outside ASCII from a range that spans it.
_DEEPSEEK_SCRIPTS = r"[\u0800-\u9fa5\uac00-\ud7ff&&\S]+"
_DEEPSEEK_PUNCTUATION = r"\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3001\u3002]+"
_DEEPSEEK_CASED_WORD = (
    r"\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293"
    r"\u0295-\u02af\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a"
    r"\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5"
    r"\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77"
    r"\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57"
    r"\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4"
    r"\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-\u1ffc"
    r"\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d"
    r"\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b"
    r"\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f"
    r"\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a"
    r"\uff41-\uff5a\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb"
    r"\U00010c80-\U00010cb2\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943]+"
)
_AFMOE_SCRIPTS = (
    r"[\u4e00-\u9fff\u3400-\u4dbf\u8c48-\ufaff\u3040-\u309f\u30a0-\u30ff\uff65-\uff9f"
    r"\u2f00-\u2fdf\u0e40-\u0e7f\u0e80-\u0eff\u1780-\u17ff\u1000-\u109f\uaa60-\uaa7f"
    r"\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff]+"
)
_YOUTU_SCRIPTS = (
    r"[\uac00-\ud7a3\u3131-\u318e]+|[\uff01\u2026\u201c\u201d\u2018\u2019\u2014\uff1a"
    r"\uff1b\uff0c\u3001-\u303f\ufe30-\ufe4f]+|[\u3105-\u312f]+|[\u4e00-\u9fa5\u3040-\u309f"
    r"\u30a0-\u30ff]+"
)

_JAIS2 = LLAMA3.removesuffix(r"\s+(?!\S)|\s+") + "|".join(
    [*(rf"\s{{{1 << power}}}(?!\S)" for power in range(9, 1, -1)), r"\s{1,2}(?!\S)", r"\s"]
)
_EXAONE_MOE = (
    rf"{_CONTRACTION}|{_PREFIX}\p{{L}}\p{{M}}*(?: ?\p{{L}}\p{{M}}*)*|\p{{N}}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]?|" + _BLANKS
)
_FLINT = O200K.partition(r"|\p{N}{1,3}")[0] + r"| ?[\p{P}\p{S}]+[\r\n]*|" + _BLANKS
_SPARK = _DEEPSEEK_WORDS.partition("| ?[")[0] + r"| ?[\p{P}\p{S}]+|[\r\n]|\s+(?!\S)|\s+"

_GEMMA4 = NamedSplit(over_chars=True, is_gemma4=True)

# Each key lists the names that share a split.
_SHARED = {
    # GPT-2's pattern, alone or in a chain.
    "gpt-2 phi-2 mpt olmo jais trillion granite-docling gigachat a.x-4.0 mellum modern-bert "
    "exaone4 roberta-bpe jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code": _chain(
        GPT2
    ),
    "starcoder refact command-r smollm codeshell exaone minerva-7b mellum2": _chain(
        EACH_DIGIT, GPT2
    ),
    "falcon": _chain(r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}"),
    "default": _chain(r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", "[0-9]{3}"),
    "chameleon": _chain(
        "<sentinel:[0-9]+>",
        "IMGIMG[A-I]{1,4}Z",
        r"[\t\n]| {4}| {2}",
        EACH_DIGIT,
        r"[\p{P}!-/:-@\[-`{-~]",
        GPT2,
        adds_bos=True,
    ),
    # Llama 3's, and its variants.
    "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2": _chain(
        LLAMA3, ignores_merges=True, adds_bos=True
    ),
    "dbrx smaug-bpe chatglm-bpe": _chain(LLAMA3),
    "glm4 glm5": _chain(LLAMA3, ignores_merges=True),
    "qwen2 deepseek-r1-qwen kormo f2llmv2 domyn-edge megrez stablelm2 hunyuan solar-open grok-2 "
    "bailingmoe bailingmoe2 llada-moe": _chain(_QWEN2),
    "qwen35": _chain(*NAMED["qwen3.5"].patterns()),
    "ufakzeka": _chain(*NAMED["qwen2"].replace(contractions=False).patterns()),
    "minicpm5": _chain(
        _DIGITS_BY_THREE, *NAMED["llama3"].replace(max_digits=0).patterns(), ignores_merges=True
    ),
    "laguna": _chain(r"[^\n]+|\n+", _QWEN2),
    "seed-coder": _chain(_QWEN2.replace(r"+[\r\n]*|", "+|")),
    "k2-horizon": _chain(LLAMA3.replace(r"?\p{L}+", r"?[\p{L}\p{M}\u200c\u200d]+")),
    "jais-2": _chain(_JAIS2),
    "exaone-moe": _chain(_EXAONE_MOE),
    # Those that tell capitals from small letters, which llama.cpp can only approximate.
    "gpt-4o llama4 kanana2 talkie minimax-m2": _chain(O200K),
    "inkling2 granite-embed-multi-97m": _chain(O200K, ignores_merges=True),
    "tekken pixtral": _chain(_TEKKEN, ignores_merges=True, adds_bos=True),
    "tekken-num3": _chain(
        _TEKKEN.replace(r"|\p{N}|", rf"|{_DIGITS_FROM_THE_RIGHT}|\p{{N}}{{1,2}}|"),
        ignores_merges=True,
        adds_bos=True,
    ),
    "nemotron-3.5-embed": _chain(_TEKKEN, ignores_merges=True, adds_bos=True)._replace(
        normalizers=(Replace(old="[\u200c", new="["), Replace(old="<\u200c", new="<"))
    ),
    "kimi-k2": _chain(*NAMED["kimi"].patterns()),
    "tiny_aya cohere2moe": _chain(r"\d{1,3}(?=(?:\d{3})*\b)", O200K),
    "youtu": _chain(
        _YOUTU_SCRIPTS, *NAMED["llama4"].replace(max_digits=1).patterns(), ignores_merges=True
    ),
    "flint": _chain(_DIGITS_BY_THREE, _HAN_AND_KANA, _FLINT),
    # DeepSeek's chains, and their variants.
    "deepseek-v3 hunyuan-dense joyai-llm hy_v4": _chain(*NAMED["deepseek"].patterns()),
    "deepseek-llm": _chain(
        r"[\r\n]",
        _DEEPSEEK_CASED_WORD,
        _DEEPSEEK_PUNCTUATION,
        r"\s+$",
        _DEEPSEEK_SCRIPTS,
        r"\p{N}+",
    ),
    "deepseek-coder": _chain(r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_SCRIPTS, EACH_DIGIT),
    "spark2_5": _chain(_DIGITS_BY_THREE, _HAN_AND_KANA, _SPARK, EACH_DIGIT),
    "afmoe": _chain(
        Split(pattern=_DIGITS_FROM_THE_RIGHT, behavior="MergedWithPrevious"),
        _AFMOE_SCRIPTS,
        _DEEPSEEK_WORDS,
    ),
    # The rest.
    "bloom poro-chat gpt3-finnish": _chain(_BLOOM),
    "viking": _chain(_BLOOM, EACH_DIGIT),
    "superbpe": _chain(
        r"\p{N}+", Split(pattern="[0-9]{3}(?=(?:[0-9]{3})*(?![0-9]))", behavior="MergedWithNext")
    ),
    "zonos3": _chain(SUPERWORD_BREAKS),
    "gemma4 granite-embed-multi-311m": _GEMMA4,
    "sarvam-moe domyn-small": NamedSplit(over_chars=True),
}
SPLITS = {name: split for names, split in _SHARED.items() for name in names.split()}

# No pattern could stand in for these.
REFUSED = {
    "mmbert": "puts a space before each line",
    "soprano": "lowers the case and squeezes white space",
    "whitespace": "drops white space and has no byte tokens",
}


def split_of(header: Header) -> NamedSplit | None:
    """Returns the split that the header names, or None if the name is missing or unknown."""
    if header.text("tokenizer.ggml.model") == "gemma4":
        return _GEMMA4
    name = header.text("tokenizer.ggml.pre")
    if name in REFUSED:
        refuse(f"the GGUF split {name!r}, which {REFUSED[name]}", LLAMA_CPP)
    return SPLITS.get(name)
