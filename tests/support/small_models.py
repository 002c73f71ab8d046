"""Small BPE models over characters, trained by tokenizers and by sentencepiece."""

import functools
import io
import json

import sentencepiece
import tokenizers
from tokenizers import AddedToken, Regex, decoders, normalizers, processors
from tokenizers import pre_tokenizers as pre

from tests.support.texts import MARK, SAMPLES, documents, jumble

BYTE_NAMES = [f"<0x{byte:02X}>" for byte in range(256)]


def _corpus():
    return [*documents()[::3], *SAMPLES * 30, jumble(0, 1500).replace("\0", "")]


def _restoring(*steps):
    return decoders.Sequence([decoders.Replace(MARK, " "), decoders.ByteFallback(), *steps])


_MARKING = normalizers.Replace(" ", MARK)
_LLAMA = normalizers.Sequence([normalizers.Prepend(MARK), _MARKING])
_FUSED = _restoring(decoders.Fuse())
_STRIPPED = _restoring(decoders.Fuse(), decoders.Strip(" ", 1, 0))


def _metaspace(scheme, split=False, mark=MARK):
    return pre.Metaspace(mark, scheme, split)


# A normalizer, a pre-tokenizer, a decoder, and what differs in the model.
STYLES = {
    "llama": (_LLAMA, None, _STRIPPED, {}),
    "llama, normalized specials": (_LLAMA, None, _STRIPPED, {"normalized": True}),
    "mistral": (None, _metaspace("first"), _STRIPPED, {}),
    "gemma": (_MARKING, pre.Split(" ", "merged_with_previous"), _FUSED, {}),
    "always": (normalizers.NFC(), _metaspace("always"), _STRIPPED, {"normalized": True}),
    "never, split": (None, _metaspace("never", True), decoders.Metaspace(MARK, "never"), {}),
    "first, split": (_MARKING, _metaspace("first", True), decoders.Metaspace(), {}),
    "fused unknown": (None, _metaspace("always", True), decoders.Metaspace(), {"bytes": []}),
    "unfused unknown": (_LLAMA, None, _STRIPPED, {"bytes": [], "fuse_unk": False}),
    "some bytes": (_LLAMA, None, _STRIPPED, {"bytes": BYTE_NAMES[10:0xE5]}),
    "whole pieces": (None, _metaspace("first", True), _STRIPPED, {"ignore_merges": True}),
    "no mark": (None, None, decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()]), {}),
    "another mark": (None, _metaspace("always", True, "_"), decoders.Metaspace("_"), {"bytes": []}),
    "digits first": (None, pre.Sequence([pre.Digits(True), _metaspace("always")]), _FUSED, {}),
    "a pattern after": (
        None,
        pre.Sequence([_metaspace("first"), pre.Split(Regex(rf"{MARK}\w+|\s"), "isolated")]),
        _STRIPPED,
        {},
    ),
    "replacements": (
        normalizers.Sequence(
            [
                normalizers.Replace("``", '"'),
                normalizers.Replace("\x01", ""),
                _MARKING,
                normalizers.Replace("\t", MARK * 2),
                normalizers.Prepend(MARK),
            ]
        ),
        None,
        _FUSED,
        {"normalized": True},
    ),
}


@functools.cache
def _trained(mark):
    """Whole lines are merged, so that some tokens span a space."""
    trained = tokenizers.Tokenizer(tokenizers.models.BPE())
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1200,
        limit_alphabet=220,
        max_token_length=12,
        special_tokens=["<unk>", "<s>", "</s>"],
        show_progress=False,
    )
    lines = "".join(_corpus()).replace(" ", mark).splitlines(keepends=True)
    trained.train_from_iterator(lines, trainer)
    return json.loads(trained.to_str())["model"]


def from_tokenizers(style):
    normalizer, pre_tokenizer, decoder, options = STYLES[style]
    model = _trained({"no mark": " ", "another mark": "_"}.get(style, MARK))
    byte_names = options.get("bytes", BYTE_NAMES)
    vocab = {name: i for i, name in enumerate([*model["vocab"], *byte_names])}
    made = tokenizers.Tokenizer(
        tokenizers.models.BPE(
            vocab,
            [tuple(merge) for number, merge in enumerate(model["merges"]) if number % 97],
            unk_token="<unk>",
            fuse_unk=options.get("fuse_unk", True),
            byte_fallback=bool(byte_names),
            ignore_merges=options.get("ignore_merges", False),
        )
    )
    made.normalizer, made.pre_tokenizer, made.decoder = normalizer, pre_tokenizer, decoder
    normalized = options.get("normalized", False)
    made.add_special_tokens(
        [AddedToken(text, normalized=normalized) for text in ("<unk>", "<s>", "</s>")]
    )
    made.add_special_tokens([AddedToken("<|end|>", rstrip=not normalized)])
    made.add_tokens(["<tool>", "a b"])
    made.post_processor = processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=[("<s>", vocab["<s>"])]
    )
    return tokenizers.Tokenizer.from_str(made.to_str())


AS_LLAMA = {
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "byte_fallback": True,
    "allow_whitespace_only_pieces": True,
}
SYMBOLS = {"user_defined_symbols": ["<tool>", "\n", MARK * 2, "ｆｕｌｌ", "self."]}
TRAINER_OPTIONS = {
    "as llama": AS_LLAMA | {"split_digits": True},
    "no prefix": AS_LLAMA | {"add_dummy_prefix": False},
    "no prefix, symbols": AS_LLAMA | SYMBOLS | {"add_dummy_prefix": False},
    "symbols": AS_LLAMA | SYMBOLS | {"control_symbols": ["<|end|>"], "pad_id": 3},
    "no bytes": AS_LLAMA | {"byte_fallback": False},
    "across spaces": AS_LLAMA | {"split_by_whitespace": False, "split_by_unicode_script": False},
    "suffix": AS_LLAMA | {"treat_whitespace_as_suffix": True, "add_dummy_prefix": False},
    "squeezed": AS_LLAMA | {"remove_extra_whitespaces": True},
    "defaults": {},
    "defaults, symbols": SYMBOLS | {"byte_fallback": True},
    "case folded": {"normalization_rule_name": "nfkc_cf", "remove_extra_whitespaces": False},
}


@functools.cache
def from_sentencepiece(style, model_type="bpe"):
    """Returns the bytes of a .model file."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter("".join(_corpus()).splitlines()),
        model_writer=model,
        model_type=model_type,
        vocab_size=1000,
        character_coverage=0.995,
        num_threads=1,
        minloglevel=2,
        **TRAINER_OPTIONS[style],
    )
    return model.getvalue()
