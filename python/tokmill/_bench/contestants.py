"""How to call each tokenizer in the benchmark, by its fastest public API.

This file does not import tokmill at the top, so that no contestant's start-up is paid in advance.
Each function loads a tokenizer and returns its calls by kind of work; worker.py gives the inputs.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

Spec = dict[str, Any]
Calls = dict[str, Callable[..., Any]]

ROW_LENGTH = 128  # The width of a padded batch.


def _flush(path: str) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def _tokmill(spec: Spec) -> Calls:
    import tokmill

    builtin = spec["builtin"]
    encoding = tokmill.get_encoding(builtin) if builtin else tokmill.load_encoding(spec["saved"])
    # tokenizers allows all special tokens for its own files.
    allowed: Any = () if spec["ranks"] else "all"
    if spec["work"] == "prepare":
        return {"prepare": partial(tokmill.prepare, encoding=encoding)}
    with_specials = partial(encoding.encode, allowed_special="all")
    return {
        "batch": lambda texts: encoding.encode_batch_flat(texts, allowed_special=allowed)[0],
        "spans": lambda texts: encoding.encode_batch_spans(texts, allowed_special=allowed).ids,
        "padded": lambda texts: encoding.encode_padded(
            texts, max_length=ROW_LENGTH, pad_id=0, allowed_special=allowed
        )[0],
        "list": with_specials if allowed else encoding.encode_ordinary,
        "line": encoding.encode,
        "decode": encoding.decode,
    }


def _tiktoken(spec: Spec) -> Calls:
    import tiktoken

    if spec["builtin"]:
        encoding = tiktoken.get_encoding(spec["builtin"])
    else:
        from tiktoken.load import load_tiktoken_bpe

        ranks = load_tiktoken_bpe(spec["ranks"])
        encoding = tiktoken.Encoding(
            "", pat_str=spec["pattern"], mergeable_ranks=ranks, special_tokens={}
        )

    def batch(texts: list[str]) -> list[list[int]]:
        if spec["threads"] == 1:
            return list(map(encoding.encode_ordinary, texts))
        return encoding.encode_ordinary_batch(texts, num_threads=spec["threads"])

    def prepare(path: str, out: str) -> None:
        """Prepares a store as a typical hand-written script does."""
        from itertools import islice

        import h5py
        import zstandard

        opener: Any = zstandard.open if path.endswith(".zst") else open
        with opener(path, "rt", encoding="utf-8") as lines, h5py.File(out, "w") as file:
            tokens = file.create_dataset("tokens", (0,), "i4", maxshape=(None,), chunks=(1 << 20,))
            while texts := [json.loads(line)["text"] for line in islice(lines, 1000)]:
                ids = [i for document in batch(texts) for i in (*document, encoding.eot_token)]
                tokens.resize((len(tokens) + len(ids),))
                tokens[-len(ids) :] = ids
        _flush(out)

    return {
        "batch": batch,
        "list": encoding.encode_ordinary,
        "line": encoding.encode_ordinary,
        "decode": encoding.decode,
        "prepare": prepare,
    }


def _gigatoken(spec: Spec) -> Calls:
    import gigatoken

    if spec["gigatoken_pattern"]:
        tokenizer = gigatoken.Tokenizer.from_tiktoken(spec["ranks"], spec["gigatoken_pattern"])
    else:
        tokenizer = gigatoken.Tokenizer(spec["huggingface"])

    if spec["work"] != "startup":
        import awkward  # Otherwise gigatoken would import this while it is timed.

    def prepare(path: str, out: str) -> None:
        documents = tokenizer.encode_files(gigatoken.JsonlFileSource([path]))
        awkward.to_numpy(awkward.flatten(documents)).tofile(out)
        _flush(out)

    return {
        "batch": lambda texts: tokenizer.encode_batch(texts, parallel=spec["threads"] > 1),
        "list": lambda text: tokenizer.encode(text).tolist(),
        "line": tokenizer.encode,
        "decode": lambda ids: tokenizer.decode(ids).decode("utf-8", "replace"),
        "prepare": prepare,
    }


def _tokenizers(spec: Spec) -> Calls:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(spec["huggingface"])
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return {
        "batch": tokenizer.encode_batch,
        "list": lambda text: tokenizer.encode(text).ids,
        "line": tokenizer.encode,
        "decode": tokenizer.decode,
    }


def _fastokens(spec: Spec) -> Calls:
    import fastokens

    if spec["builtin"] in ("cl100k_base", "o200k_base"):
        tokenizer = fastokens.Tokenizer.from_tiktoken(
            spec["ranks"], special_tokens={}, encoding=spec["builtin"]
        )
    else:
        tokenizer = fastokens.Tokenizer.from_file(spec["huggingface"])
    encode = tokenizer.encode_ordinary if spec["ranks"] else tokenizer.encode
    return {
        "batch": lambda texts: tokenizer.encode_batch_flat(texts)[0],
        "list": lambda text: encode(text).ids,
        "line": encode,
        "decode": tokenizer.decode,
    }


def _snaptokens(spec: Spec) -> Calls:
    import snaptokens

    tokenizer = snaptokens.Tokenizer.from_file(spec["huggingface"])
    return {
        "batch": lambda texts: tokenizer.encode_batch_flat(texts)[0],
        "list": lambda text: tokenizer.encode(text).ids,
        "line": tokenizer.encode,
        "decode": tokenizer.decode,
    }


def _splintr(spec: Spec) -> Calls:
    import splintr

    if spec["builtin"] in ("cl100k_base", "o200k_base"):
        tokenizer = splintr.Tokenizer.from_pretrained(spec["builtin"])
    else:
        tokenizer = splintr.from_json(spec["huggingface"])
    encode = tokenizer.encode_ordinary if spec["ranks"] else tokenizer.encode_raw
    return {
        "batch": lambda texts: tokenizer.encode_batch_flat(texts)[0],
        "list": encode,
        "line": encode,
        "decode": tokenizer.decode_lossy,
    }


def _nanotoken(spec: Spec) -> Calls:
    import nanotoken

    tokenizer = nanotoken.Tokenizer(spec["huggingface"])
    options = {"add_special_tokens": False, "parallel": spec["threads"] > 1}
    padded = partial(
        tokenizer.encode_batch_padded, max_length=ROW_LENGTH, return_token_type_ids=False, **options
    )
    encode = partial(tokenizer.encode, add_special_tokens=False)
    return {
        "batch": lambda texts: tokenizer.backend.encode_batch(texts, **options)[0],
        "padded": lambda texts: padded(texts)["input_ids"],
        "list": lambda text: encode(text).tolist(),
        "line": encode,
        "decode": tokenizer.decode,
    }


def _toktok(spec: Spec) -> Calls:
    import toktok

    # Its public calls only count, so this is the one way to its ids.
    tokenizer = toktok._encoding(spec["builtin"])
    return {
        "batch": lambda texts: tokenizer.encode_batch_to_numpy(texts, spec["threads"])[0],
        "list": tokenizer.encode_ordinary,
        "line": tokenizer.encode_ordinary,
        "decode": tokenizer.decode,
    }


def _train_tokmill(spec: Spec) -> Calls:
    from tokmill import train

    return {"train": lambda path, _: train(path, spec["vocab_size"], special_tokens=())}


def _train_gigabpe(spec: Spec) -> Calls:
    from gigabpe import train_bpe

    train = partial(train_bpe, pretokenizer="bytelevel", threads=spec["threads"])
    return {"train": lambda path, _: train([path], spec["vocab_size"])}


def _train_gigatoken(spec: Spec) -> Calls:
    from gigatoken import TextFileSource, train_bpe

    return {"train": lambda path, _: train_bpe(TextFileSource([path]), spec["vocab_size"], [])}


def _train_rustbpe(spec: Spec) -> Calls:
    from rustbpe import Tokenizer

    size, pattern = spec["vocab_size"], spec["gpt2_pattern"]
    return {"train": lambda _, texts: Tokenizer().train_from_iterator(texts, size, pattern=pattern)}


# The keys are the names of the packages.
ENCODERS = {
    "tokmill": _tokmill,
    "tiktoken": _tiktoken,
    "gigatoken": _gigatoken,
    "tokenizers": _tokenizers,
    "fastokens": _fastokens,
    "snaptokens": _snaptokens,
    "splintr-rs": _splintr,
    "toktok-rs": _toktok,
    "nanotoken": _nanotoken,
}
TRAINERS = {
    "tokmill": _train_tokmill,
    "gigabpe": _train_gigabpe,
    "gigatoken": _train_gigatoken,
    "rustbpe": _train_rustbpe,
}
