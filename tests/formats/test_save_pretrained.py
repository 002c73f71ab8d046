"""Folders against AutoTokenizer, in both directions. CI runs this on transformers 4 and 5."""

import json

import pytest
import tokmill

from tests.support import small_models
from tests.support.texts import documents, odd_texts

pytest.importorskip("transformers")

from transformers import AutoTokenizer


def make(kind, folder):
    if kind == "trained":
        trained = tokmill.train_from_iterator(documents(), 600, pattern="cl100k_base")
        return trained.with_special_tokens(["<|end|>"])
    if kind == "sentencepiece":
        (folder / "made").write_bytes(small_models.from_sentencepiece("as llama"))
        return tokmill.load_encoding(folder / "made")
    if kind == "prefix space":
        tokmill.train_from_iterator(documents(), 600).save_pretrained(folder)
        (folder / "tokenizer_config.json").write_text('{"add_prefix_space": true}')
        return tokmill.load_encoding(folder, eot_token="<|endoftext|>")
    small_models.from_tokenizers(kind).save(str(folder / "made"))
    return tokmill.load_encoding(folder / "made", eot_token="</s>")


def check(ours, theirs):
    texts = odd_texts(60)
    ids = ours.encode_batch(texts, allowed_special="all", add_special_tokens=True)
    assert theirs(texts)["input_ids"] == ids
    assert (theirs.eos_token_id, theirs.pad_token_id) == (ours.eot_token, ours.pad_token)
    assert len(theirs) == ours.n_vocab
    return ids


@pytest.mark.parametrize("kind", ["trained", "prefix space", "sentencepiece", "llama", "mistral"])
def test_whichever_model_lies_beside(kind, tmp_path):
    ours, out = make(kind, tmp_path), tmp_path / "out"
    out.mkdir()
    (out / "special_tokens_map.json").write_text('{"eos_token": "<stale>"}')
    ours.save_pretrained(out)
    for model_type in ["gpt2", "qwen2", "llama", "mistral", "gemma", "phi3", "roberta", None]:
        config = {"model_type": model_type, "pad_token_id": 1} if model_type else {}
        (out / "config.json").write_text(json.dumps(config))
        theirs = AutoTokenizer.from_pretrained(out)
        ids = check(ours, theirs)
        # Only since 0.23 does tokenizers decode an added token in its normalized form.
        ids = [row for row in ids if max(row, default=0) < ours.n_vocab - 2]
        assert theirs.batch_decode(ids) == ours.decode_batch(ids)
    check(tokmill.load_encoding(out), theirs)


def test_trusting_remote_code_changes_nothing(enc, tmp_path):
    enc.save_pretrained(tmp_path)
    for model_type in ("qwen2", "gpt2"):
        (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
        check(enc, AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=True))


@pytest.mark.parametrize("described", [False, True])
@pytest.mark.parametrize("prefix", [False, True])
def test_we_read_a_config_as_transformers_does(described, prefix, enc, tmp_path):
    enc.save(tmp_path / "tokenizer.json", "huggingface")
    config = {
        "tokenizer_class": "GPT2TokenizerFast",
        "add_prefix_space": prefix,
        "pad_token": "<s>",
        "eos_token": "</s>",
        "additional_special_tokens": ["<|end|>"],
    }
    if described:
        tool = {"content": "<tool>", "special": False, "lstrip": True, "normalized": False}
        config["added_tokens_decoder"] = {"50257": tool}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    check(tokmill.load_encoding(tmp_path), AutoTokenizer.from_pretrained(tmp_path))


def test_several_chat_templates_survive(enc, tmp_path):
    enc.save(tmp_path / "tokenizer.json", "huggingface")
    templates = [
        {"name": name, "template": name + "{{ eos_token }}"} for name in ("default", "tool_use")
    ]
    config = {"chat_template": templates, "eos_token": "<|endoftext|>"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    tokmill.load_encoding(tmp_path).save_pretrained(tmp_path / "out")
    theirs = AutoTokenizer.from_pretrained(tmp_path / "out")
    messages = [{"role": "user", "content": ""}]
    assert theirs.apply_chat_template(messages, tools=[], tokenize=False) == "tool_use<|endoftext|>"
