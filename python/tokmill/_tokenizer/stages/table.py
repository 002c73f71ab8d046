"""The stages that a tokenizer.json holds as plain settings. Each reads and writes itself."""

from __future__ import annotations

from tokmill._tokenizer.stages import bert, normalizers, pre_tokenizers
from tokmill._tokenizer.stages.normalizers import Precompiled, Prepend
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer

# Both tables are keyed by the stage's "type" in that file.
NORMALIZERS: dict[str, type[Normalizer]] = {
    kind.file_type: kind
    for kind in (
        bert.BertNormalizer,
        normalizers.Lowercase,
        normalizers.Nmt,
        normalizers.PrintableBytes,
        normalizers.Strip,
        normalizers.StripAccents,
        normalizers.Nfc,
        normalizers.Nfd,
        normalizers.Nfkc,
        normalizers.Nfkd,
        Precompiled,
        Prepend,
    )
}
PRE_TOKENIZERS: dict[str, type[PreTokenizer]] = {
    kind.file_type: kind
    for kind in (bert.BertSplit, pre_tokenizers.ScriptSplit, pre_tokenizers.WhitespaceSplit)
}
