"""Where the frozen files are, and how the oldest of them were made."""

import json
from pathlib import Path

import tokmill

FROZEN = Path(__file__).parents[1] / "frozen"
RELEASES = sorted(path.parent for path in FROZEN.glob("*/loaders.json"))
INPUTS = FROZEN / "inputs"
TEXT = "The lowest cafe\u0301 <tool>12345  <mask> it's\n\n中文<|end|>"
ORDERS = ["random", "shuffled", "sequential"]


def huggingface():
    """NFC, a chain of splits, and added tokens of every kind."""
    return tokmill.load_encoding(INPUTS / "tokenizer.json")


def huggingface_with_more_specials():
    return tokmill.load_encoding(
        INPUTS / "tokenizer.json", special_tokens={"<pad>": 400}, eot_token="<pad>"
    )


def regex():
    """Its pattern drops text, so it could not be trained today."""
    return tokmill.load_encoding(FROZEN / "encoding-1-regex.tokmill")


def named_end_of_text():
    return tokmill.load_encoding(FROZEN / "encoding-1.tokmill", eot_token="<|endoftext|>")


ENCODINGS = [huggingface, huggingface_with_more_specials, regex, named_end_of_text]


def chain():
    """Splits that only version 2 can hold."""
    return tokmill.load_encoding(INPUTS / "chain.json", eot_token="<|end|>")


def store(encoding, out):
    return tokmill.prepare(INPUTS / "corpus.jsonl", out, encoding=encoding, allowed_special="all")


def loader(stores, order, mixed):
    """`stores` is the folder that holds the frozen stores."""
    tokens = tokmill.TokenStore(stores / "store-1-huggingface")
    if mixed:
        tokens = tokmill.Mixture([tokens, stores / "store-1-huggingface-chat"], [0.75, 0.25])
    return tokmill.WindowLoader(
        tokens, 2, 48, stride=8, order=order, seed=5, extras=["position_ids"], rank=1, world_size=2
    )


def as_json(batch):
    x, y, extras = batch
    return json.dumps([x.tolist(), y.tolist(), extras["position_ids"].tolist()])


def mixing_loader(stores, kind, weights=(0.25, 0.75)):
    """Its frozen state was saved two steps after a change from the weights (0.75, 0.25)."""
    mixture = tokmill.Mixture(
        [stores / "store-1-huggingface", stores / "store-1-templated"], weights
    )
    more = {"format": "transformers"} if kind == "WindowLoader" else {"too_long": "split"}
    return getattr(tokmill, kind)(mixture, 4, 48, order="shuffled", seed=5, **more)


def as_lists(batch):
    return {name: tensor.tolist() for name, tensor in batch.items() if tensor.ndim == 2}
