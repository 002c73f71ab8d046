"""All that can be seen of an Encoding, ours or tokenizers', and random settings that shape one."""

from tokenizers import processors

COLUMNS = "ids type_ids tokens offsets word_ids sequence_ids attention_mask special_tokens_mask"


def described(encoding):
    columns = {name: getattr(encoding, name) for name in COLUMNS.split()}
    rows = encoding.overflowing
    # A pair in tiny rows overflows into thousands, each with hundreds of its own.
    some = rows if len(rows) <= 40 else rows[:: len(rows) // 20]
    size = (len(encoding), encoding.n_sequences)
    if some is not rows:
        columns["overflowing rows"] = len(rows)
    return columns | {"size": size, "overflowing": list(map(described, some))}


def looked_up(encoding):
    of_tokens = (encoding.token_to_chars, encoding.token_to_word, encoding.token_to_sequence)
    in_sequences = (encoding.word_to_tokens, encoding.word_to_chars)
    in_sequences += (encoding.char_to_token, encoding.char_to_word)
    places = range(min(len(encoding), 12) + 2)
    found = [call(at) for call in of_tokens for at in places]
    return found + [call(at, text) for call in in_sequences for at in places for text in range(3)]


def outcome(call, *arguments):
    """tokenizers panics at a stride that fills a row, where we raise an Exception."""
    try:
        return call(*arguments)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            raise
        return "stride" if "`stride` must be" in str(error) else (type(error), str(error))


def random_post_processor(rng):
    ends = [("</s>", 2), ("<s>", 1)]

    def byte_level():
        return processors.ByteLevel(rng.random() < 0.5, trim_offsets=rng.random() < 0.7)

    def template():
        single = rng.choice(["<s> $A", "$A:2 two:1", "$A <s> $A"])
        pair = rng.choice(["<s> $A </s> $B:1 </s>:1", "$B:3 two $A:1", "$A $B $A"])
        two = {"id": "two", "ids": [4, 5], "tokens": ["x", "y"]}
        return processors.TemplateProcessing(single, pair, [*ends, two])

    def adding():
        roberta = processors.RobertaProcessing(*ends, rng.random() < 0.7, rng.random() < 0.5)
        return rng.choice([processors.BertProcessing(*ends), roberta, template(), template()])

    chains = [[], [byte_level(), adding()], [adding(), byte_level()], [byte_level(), byte_level()]]
    return rng.choice([None, byte_level(), adding(), adding(), *map(processors.Sequence, chains)])


def random_settings(rng):
    """Returns a function that gives them to a tokenizer."""
    sides = ["right", "right", "left"]
    truncation = rng.random() < 0.6 and {
        "max_length": rng.choice([0, 1, 3, 5, 8, 9, 14]),
        "stride": rng.choice([0, 0, 1, 2]),
        "strategy": rng.choice(["longest_first", "longest_first", "only_first", "only_second"]),
        "direction": rng.choice(sides),
    }
    padding = rng.random() < 0.4 and {
        "length": rng.choice([None, None, 0, 11]),
        "pad_to_multiple_of": rng.choice([None, None, 0, 4]),
        "direction": rng.choice(sides),
        "pad_id": 3,
        "pad_type_id": rng.randrange(2),
        "pad_token": "é",
    }
    splits_special_tokens = rng.random() < 0.2

    def apply(tokenizer):
        tokenizer.encode_special_tokens = splits_special_tokens
        tokenizer.enable_padding(**padding) if padding else tokenizer.no_padding()
        tokenizer.enable_truncation(**truncation) if truncation else tokenizer.no_truncation()
        return tokenizer.truncation, tokenizer.padding

    return apply
