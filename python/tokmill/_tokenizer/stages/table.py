"""The stages that a tokenizer.json holds as plain settings. Each reads and writes itself."""

from __future__ import annotations

from tokmill._tokenizer.stages import bert, characters, unicode_forms, words
from tokmill._tokenizer.stages.prepend import Prepend
from tokmill._tokenizer.stages.sentencepiece import Precompiled
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer

# Both go by the type's name in that file.
NORMALIZERS: dict[str, type[Normalizer]] = {
    kind.file_type: kind
    for kind in (
        bert.BertNormalizer,
        characters.Lowercase,
        characters.Nmt,
        characters.PrintableBytes,
        characters.Strip,
        characters.StripAccents,
        unicode_forms.Nfc,
        unicode_forms.Nfd,
        unicode_forms.Nfkc,
        unicode_forms.Nfkd,
        Precompiled,
        Prepend,
    )
}
PRE_TOKENIZERS: dict[str, type[PreTokenizer]] = {
    kind.file_type: kind for kind in (bert.BertSplit, words.ScriptSplit, words.WhitespaceSplit)
}
