"""Small tokenizers of transformers, each sped up and left alone, and random calls of them."""

import copy
import warnings

import numpy as np
import tokenizers
import tokmill
import torch
from tokenizers import AddedToken, decoders, normalizers, processors
from tokenizers import pre_tokenizers as pre
from transformers import BatchEncoding, PreTrainedTokenizerFast

from tests.support import small_models
from tests.support.texts import documents, odd_text

TEMPLATE = (
    "{% for m in messages %}{{ bos_token + m.role }}: {% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content + eos_token }}{% endgeneration %}"
    "{% else %}{{ m.content }}{% endif %}{% endfor %}"
)
ROLES = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<unk>", "chat_template": TEMPLATE}


def byte_level(style):
    made = tokenizers.Tokenizer(tokenizers.models.BPE())
    made.pre_tokenizer = pre.ByteLevel(add_prefix_space=style == "roberta")
    made.decoder = decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=700,
        initial_alphabet=pre.ByteLevel.alphabet(),
        special_tokens=["<unk>", "<s>", "</s>"],
        show_progress=False,
    )
    made.train_from_iterator(documents()[::5], trainer)
    made.add_special_tokens([AddedToken("<|end|>", lstrip=True, rstrip=True)])
    made.add_tokens(["<tool>", "end", "é1"])
    reversed_pair = processors.TemplateProcessing(
        single="<s>:1 $A:2", pair="$B:3 </s> $A:1", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    made.post_processor = {
        "plain": None,
        "nfc": processors.ByteLevel(trim_offsets=True),
        "roberta": processors.RobertaProcessing(("</s>", 2), ("<s>", 1)),
        "bert": processors.BertProcessing(("</s>", 2), ("<s>", 1)),
        "reversed": processors.Sequence(
            [processors.ByteLevel(add_prefix_space=False), reversed_pair]
        ),
    }[style]
    made.normalizer = normalizers.NFC() if style == "nfc" else None
    return made


def make(style="plain"):
    backend = (
        small_models.from_tokenizers(style) if style in small_models.STYLES else byte_level(style)
    )
    return PreTrainedTokenizerFast(tokenizer_object=backend, **ROLES)


def twins(theirs):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return tokmill.speed_up(copy.deepcopy(theirs)), theirs


def plain(value):
    if isinstance(value, (np.ndarray, torch.Tensor)):
        return (
            type(value),
            value.dtype,
            [list(map(int, row)) for row in value] if value.dtype == object else value.tolist(),
        )
    return value


def outcome(call, tokenizer):
    try:
        return call(tokenizer)
    except BaseException as error:  # a panic in Rust is no Exception
        if isinstance(error, KeyboardInterrupt):
            raise
        return type(error).__name__, str(error)


def described(batch, in_full):
    assert type(batch) is BatchEncoding
    found = [[(name, plain(column)) for name, column in batch.items()], batch.n_sequences]
    if in_full:
        rows = range(len(batch.encodings))
        found += [
            (batch.word_ids(i), batch.tokens(i), batch.sequence_ids(i), batch[i].offsets)
            for i in rows
        ]
    return found


def random_call(rng):
    is_split = rng.random() < 0.2

    def text():
        found = odd_text(rng.random(), rng.choice([0, 1, 3, 8]))
        return found.split(" ") if is_split else found

    count = rng.choice([None, None, 1, 3])
    texts = [
        text() if count is None else [text() for _ in range(count)]
        for _ in range(rng.choice([1, 1, 2]))
    ]
    if len(texts) == 2 and count and rng.random() < 0.3:
        texts = [list(zip(*texts, strict=True))]
    choices = {
        "add_special_tokens": [False, True],
        "padding": [True, True, "max_length"],
        "truncation": [True, True, "only_first", "only_second", False],
        "max_length": [8, 16, 17, 40, 3],
        "stride": [1, 3],
        "pad_to_multiple_of": [8, 1],
        "padding_side": ["left", "right"],
        "return_tensors": ["pt", "np"],
        "return_token_type_ids": [True, False],
        "return_attention_mask": [False],
        "return_overflowing_tokens": [True],
        "return_special_tokens_mask": [True],
        "return_offsets_mapping": [True],
        "return_length": [True],
        "split_special_tokens": [True],
    }
    share = rng.choice([0, 0.1, 0.4, 0.6])
    options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < share}
    return texts, options | ({"is_split_into_words": True} if is_split else {})
