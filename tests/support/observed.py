"""What a user can see of a stored thing, as JSON values. A release records these."""

import json
from itertools import islice

import tokmill
from tokmill._batches.attention import ALL_KEYS

TEXT = "The lowest cafe\u0301 <tool>12345  <mask> it's the newest\r\n\n中文ｆ<|end|></s> ss"
CHAT = [{"role": "user", "content": "lowest?"}, {"role": "assistant", "content": "lower"}]


def of_encoding(encoding):
    ids = encoding.encode(TEXT, allowed_special="all", add_special_tokens=True)
    seen = {
        "name": encoding.name,
        "ids": ids,
        "ordinary ids": encoding.encode_ordinary(TEXT),
        "text": encoding.decode(ids),
        "special tokens": sorted(encoding.special_tokens_set),
        "roles": [encoding.bos_token, encoding.eot_token, encoding.pad_token],
        "n_vocab": encoding.n_vocab,
    }
    if "chat" in encoding.name:
        seen["chat"] = list(tokmill.encode_chat(encoding, CHAT, chat_template="model"))
    return seen


def of_store(store):
    mask, numbers = store.loss_mask(), range(store.num_documents)
    records = {
        "columns": {name: list(store.column(name)) for name in store.columns},
        "origins": [list(store.origin(number)) for number in numbers if store.columns],
    }
    seen = records if store.columns else {}
    if store.kind in ("preference", "unpaired"):
        seen["items"] = list(tokmill.PreferenceDataset(store, 999))
    if store.kind == "prompt":
        seen["items"] = list(tokmill.PromptDataset(store, 999))
    if getattr(store, "removed", None):
        seen["removed"] = json.loads(json.dumps(list(store.removed)))
    return seen | {
        "documents": [store.document(i).tolist() for i in range(store.num_documents)],
        "mask": None if mask is None else mask.tolist(),
        "chat template": store.chat_template,
        "encoding": of_encoding(store.encoding),
        "validation": None if store.validation is None else of_store(store.validation),
    }


def of_batches(batches, count=3):
    """What a packed batch has for attention follows from its `position_ids`."""
    rows = [
        {key: each[key] for key in each if key not in ALL_KEYS} if isinstance(each, dict) else each
        for each in islice(batches, count)
    ]
    return json.loads(json.dumps(rows, default=lambda each: each.tolist()))


def make_loader(recipe):
    """The recipe names its stores by their paths within the current folder."""
    stores = list(map(tokmill.TokenStore, recipe["stores"]))
    if "weights by step" in recipe:
        weights = map(dict, recipe["weights by step"])
        source = tokmill.Mixture(dict(zip(stores, weights, strict=True)), between="linear")
    elif "weights" in recipe:
        source = tokmill.Mixture(stores, recipe["weights"])
    else:
        (source,) = stores
    return getattr(tokmill, recipe["class"])(source, **recipe["arguments"])
