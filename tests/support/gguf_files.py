"""Small GGUF files. A model is a dict of a header's values, with the keys' prefixes left off."""

import struct

from tokmill._tokenizer.alphabet import to_printable

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
BYTE_TOKENS = {f"<0x{byte:02X}>": BYTE for byte in range(256)}

_TYPES = {int: (5, "i"), float: (6, "f"), bool: (7, "?")}
_STRING, _ARRAY = 8, 9


def to_bytes(model, order="<", version=3):
    """A value of None is left out. A bytearray is an array of bytes, and bytes are a string."""

    def pack(codes, *values):
        return struct.pack(order + codes, *values)

    def type_of(value):
        return _TYPES[type(value)][0] if type(value) in _TYPES else _STRING

    def item(value):
        if type(value) in _TYPES:
            return pack(_TYPES[type(value)][1], value)
        data = value.encode() if isinstance(value, str) else value
        return pack("Q", len(data)) + data

    def typed(value):
        if isinstance(value, bytearray):
            return pack("IIQ", _ARRAY, 0, len(value)) + value
        if isinstance(value, list):
            start = pack("IIQ", _ARRAY, type_of(value[0] if value else ""), len(value))
            return start + b"".join(map(item, value))
        return pack("I", type_of(value)) + item(value)

    entries = [item(_full_key(k)) + typed(v) for k, v in model.items() if v is not None]
    return b"GGUF" + pack("IQQ", version, 0, len(entries)) + b"".join(entries)


def _full_key(key):
    if key.startswith("general."):
        return key
    return f"tokenizer.{key}" if key.startswith("chat_template") else f"tokenizer.ggml.{key}"


def _vocabulary(types):
    return {"tokens": list(types), "token_type": list(types.values())}


def byte_level(merges=("t h", "th e", "Ġ the"), more=None, alphabet=range(256)):
    """Each byte comes first, then what the merges make, <|begin|>, <|stop|> and `more`."""
    names = [*to_printable(bytes(alphabet)), *(merge.replace(" ", "") for merge in merges)]
    begin = len(set(names))
    types = dict.fromkeys(names, NORMAL) | {"<|begin|>": CONTROL, "<|stop|>": CONTROL}
    return {
        "model": "gpt2",
        "pre": "gpt-2",
        **_vocabulary(types | (more or {})),
        "merges": list(merges),
        "bos_token_id": begin,
        "eos_token_id": begin + 1,
    }


def scored(scores, more=None, has_bytes=True):
    """`more` has further tokens, or other types for those in `scores`."""
    types = {"<unk>": UNKNOWN, "<s>": CONTROL, "</s>": CONTROL} | dict.fromkeys(scores, NORMAL)
    types |= (more or {}) | (BYTE_TOKENS if has_bytes else {})
    return {"model": "llama", **_vocabulary(types), "scores": [scores.get(t, 0.0) for t in types]}


def gemma4(names, merges, has_bytes=True):
    types = {"<bos>": CONTROL, "<eos>": CONTROL}
    types |= dict.fromkeys([*names, *(merge.replace(" ", "") for merge in merges)], NORMAL)
    types |= BYTE_TOKENS if has_bytes else {}
    ids = {"bos_token_id": 0, "eos_token_id": 1}
    return {"model": "gemma4", **_vocabulary(types), "merges": list(merges), **ids}


def bert(names):
    types = dict.fromkeys(["[UNK]", "[CLS]", "[SEP]"], CONTROL) | dict.fromkeys(names, NORMAL)
    ids = {"unknown_token_id": 0, "bos_token_id": 1, "seperator_token_id": 2}
    return {"model": "bert", **_vocabulary(types), **ids}


def t5(scores, more=None):
    settings = {"unknown_token_id": 0, "eos_token_id": 2, "add_space_prefix": True}
    return scored(scores, more, has_bytes=False) | {"model": "t5"} | settings
