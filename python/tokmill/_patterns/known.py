"""The split patterns of well-known models. They are recognised by their text, unparsed."""

from __future__ import annotations

from tokmill._native import Family
from tokmill._patterns.grammars import Grammar

_CL100K = Grammar(family=Family.CL100K)
_O200K = Grammar(family=Family.O200K, slash_in_tail=True)

# What `pattern=` takes, besides the names of encodings.
NAMED = {
    "gpt2": Grammar(family=Family.GPT2, max_digits=0),
    "llama3": _CL100K,
    "llama4": _O200K,
    "qwen2": _CL100K.replace(max_digits=1),
    "qwen3.5": _CL100K.replace(max_digits=1, marks_in_words=True),
    "deepseek": Grammar(family=Family.DEEPSEEK),
    "tekken": _O200K.replace(max_digits=1, contractions=False),
    "kimi": _O200K.replace(slash_in_tail=False, han_apart=True),
    "nanochat": _CL100K.replace(max_digits=2),
}

(GPT2,) = NAMED["gpt2"].patterns()
(LLAMA3,) = _CL100K.patterns()
(O200K,) = _O200K.patterns()
R50K = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
MINBPE = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
)
EACH_DIGIT = r"\p{N}"

# SuperBPE's split, whose pieces are its matches and also what lies between them.
SUPERWORD_BREAKS = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"
# The same pieces, all as matches, since tiktoken drops what its pattern does not match.
SUPERWORDS = SUPERWORD_BREAKS + (
    r"|(?:\p{L}|[^\S ]|[^\s\p{L}\p{N}](?![^\s\p{L}\p{N}])| (?=\S)(?![^\s\p{L}\p{N}]{2}))+"
)

GRAMMARS: dict[tuple[str, ...], Grammar] = {
    **{grammar.patterns(): grammar for grammar in NAMED.values()},
    (R50K,): NAMED["gpt2"],
    (CL100K,): _CL100K.replace(whole_trailing_space=True),
    (MINBPE,): NAMED["llama3"],
    (MINBPE.replace("{1,3}", "{1,2}"),): NAMED["nanochat"],
    (EACH_DIGIT, GPT2): NAMED["gpt2"].replace(max_digits=1),
}

# The patterns that mean the same to tiktoken and to tokenizers.
PORTABLE = {pattern for chain in GRAMMARS for pattern in chain} - {R50K, CL100K}
PORTABLE.add(SUPERWORD_BREAKS)
