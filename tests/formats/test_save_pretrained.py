"""Folders against AutoTokenizer, in both directions. CI runs this on transformers 4 and 5."""

import json
import pickle
import random
import re

import pytest
import tokmill
from tokmill.core import definition_of

from tests.support import small_models
from tests.support.hub import download
from tests.support.needs import posix_only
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


REPORTED = """
    model_max_length padding_side truncation_side clean_up_tokenization_spaces model_input_names
    split_special_tokens chat_template bos_token eos_token unk_token sep_token pad_token cls_token
    mask_token image_token
"""
SETTINGS = {
    "model_max_length": [7, 2048],
    "padding_side": ["left", "right"],
    "truncation_side": ["left", "right"],
    "clean_up_tokenization_spaces": [True, False],
    "split_special_tokens": [True],
    "additional_special_tokens": [["<|end|>"], ["<new>", "<|end|>", "<newer>"]],
    "extra_special_tokens": [{"image_token": "<image>"}],
    "pad_token": ["<unk>", "<pad>", None],
    "mask_token": ["<mask>"],
    "chat_template": [
        "in the config",
        [{"name": "default", "template": "a"}, {"name": "rag", "template": "b"}],
    ],
    "a_setting_of_the_future": [{"a": [1]}],
}


def report(tokenizer):
    """All that a user can ask of one of transformers' tokenizers."""
    texts = ["a , b <|end|><new> it 's" * 3, "b"]
    batch = tokenizer(texts, truncation=True, padding=tokenizer.pad_token is not None)
    return {name: getattr(tokenizer, name, None) for name in REPORTED.split()} | {
        "special": sorted(tokenizer.all_special_tokens),
        "added": {i: repr(token) for i, token in tokenizer.added_tokens_decoder.items()},
        "batch": dict(batch),
        "text": tokenizer.batch_decode(batch["input_ids"], skip_special_tokens=True),
        "future": tokenizer.init_kwargs.get("a_setting_of_the_future"),
    }


def random_folder(rng, folder):
    folder.mkdir()
    backend = small_models.from_tokenizers("mistral")
    backend.add_special_tokens(["<image>"])  # transformers 4 and 5 would number it differently
    if rng.random() < 0.3:
        backend.enable_truncation(9, direction="left")
    config = {name: rng.choice(values) for name, values in SETTINGS.items() if rng.random() < 0.5}
    if rng.random() < 0.3 and config.get("pad_token", "<unk>") == "<unk>":
        backend.enable_padding(direction="left", pad_token="<unk>")
    backend.save(str(folder / "tokenizer.json"))
    config |= {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}
    config["model_input_names"] = rng.choice([["input_ids"], ["input_ids", "token_type_ids"]])
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    if rng.random() < 0.3:
        (folder / "chat_template.jinja").write_text("in a file")
        (folder / "additional_chat_templates").mkdir()
        for name in rng.sample(["tool_use", "mine"], rng.randrange(3)):
            (folder / "additional_chat_templates" / f"{name}.jinja").write_text(name)
    if rng.random() < 0.3:  # and so as this release of transformers writes a folder
        AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("seed", range(4))
def test_all_that_a_folder_said_is_kept(seed, tmp_path):
    rng = random.Random(seed)
    for number in range(8):
        folder = random_folder(rng, tmp_path / str(number))
        loaded = tokmill.load_encoding(folder)
        loaded.save(tmp_path / "saved")
        store = tokmill.prepare_from_iterator(["a"], folder / "store", encoding=tmp_path / "saved")
        expected = report(AutoTokenizer.from_pretrained(folder))
        for encoding in (loaded, pickle.loads(pickle.dumps(store.encoding))):
            encoding.save_pretrained(tmp_path / "out")  # over the last one's files
            assert report(AutoTokenizer.from_pretrained(tmp_path / "out")) == expected
            tokmill.load_encoding(tmp_path / "out").save_pretrained(tmp_path / "again")
            assert report(AutoTokenizer.from_pretrained(tmp_path / "again")) == expected


def test_an_extended_tokenizer_still_truncates(tmp_path):
    small_models.from_tokenizers("mistral").save(str(tmp_path / "tokenizer.json"))
    config = {
        "tokenizer_class": "LlamaTokenizerFast",
        "model_max_length": 5,
        "name_or_path": "/home",
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    base = tokmill.load_encoding(tmp_path)
    tokmill.train_from_iterator(["zzzz"], base.n_vocab + 1, base=base).save_pretrained(
        tmp_path / "out"
    )
    theirs = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert len(theirs("a b " * 9, truncation=True).input_ids) == 5
    assert (theirs.padding_side, theirs.unk_token) == ("left", "<unk>")  # which the class implied
    assert "/home" not in (tmp_path / "out" / "tokenizer_config.json").read_text()


@pytest.mark.heavy
@pytest.mark.parametrize(
    "model",
    ["openai-community/gpt2", "FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"],
)
def test_all_that_a_real_model_said_is_kept(model, huggingface_hub_allowed, tmp_path):
    download(model, "tokenizer.json")
    tokmill.load_encoding(f"hf:{model}").save_pretrained(tmp_path)
    saved, original = (report(AutoTokenizer.from_pretrained(each)) for each in (tmp_path, model))
    # RoBERTa's class sets this in transformers 4. With no normalizer, it changes nothing.
    for each in (saved, original):
        each["added"] = re.sub(r"(?<=<mask>)(.*?)normalized=\w+", r"\1", str(each["added"]))
    assert saved == original


def test_no_older_template_stays_in_force(enc, tmp_path):
    (tmp_path / "additional_chat_templates").mkdir()
    for name in ("chat_template.jinja", "additional_chat_templates/tool_use.jinja"):
        (tmp_path / name).write_text("old")
    (tmp_path / "chat_template.json").write_text('{"chat_template": "old"}')
    enc.save_pretrained(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path).chat_template is None
    assert definition_of(tokmill.load_encoding(tmp_path)).metadata.chat_templates == ()


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config": {"tokenizer_class": "GPT2Tokenizer", "pad_token": "<pad>"}},
        {
            "tokenizer_config": {
                "tokenizer_class": "PreTrainedTokenizerFast",
                "added_tokens_decoder": {},
            },
            "special_tokens_map": {"pad_token": "<pad>"},
        },
    ],
)
def test_the_small_files_add_the_tokens_that_transformers_adds(tmp_path, files):
    tokmill.train_from_iterator(["a b"], 257, special_tokens=["</s>"]).save(
        tmp_path / "tokenizer.json"
    )
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    text, theirs = "a<pad><|endoftext|>", AutoTokenizer.from_pretrained(tmp_path)
    assert tokmill.load_encoding(tmp_path).encode(text, allowed_special="all") == theirs.encode(
        text
    )


@posix_only
def test_saving_leaves_no_other_tokenizer_in_force_and_follows_no_link(enc, tmp_path):
    folder, shared = tmp_path / "model", tmp_path / "in the cache"
    folder.mkdir()
    shared.write_text("shared")
    (folder / "tokenizer.json").symlink_to(shared)
    for name in ("tokenizer.model", "tekken.json"):
        (folder / name).write_text(name)
    enc.save_pretrained(folder)
    assert shared.read_text() == "shared"
    assert sorted(path.read_text() for path in folder.glob("*.old")) == [
        "tekken.json",
        "tokenizer.model",
    ]
    assert AutoTokenizer.from_pretrained(folder, use_fast=False).encode("Hi") == [17250]


def test_saving_loses_no_template_and_no_backup(enc, tmp_path):
    earlier = {
        "chat_template.jinja": "a",
        "chat_template.json": "b",
        "additional_chat_templates/tools.jinja": "c",
        "tokenizer_config.json": '{"chat_template": "d"}',
        "vocab.json": "e",
        "vocab.json.old": "f",
    }
    (tmp_path / "additional_chat_templates").mkdir()
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    for _ in range(2):
        enc.save_pretrained(tmp_path)
        assert sorted(p.read_text() for p in tmp_path.rglob("*.old*")) == sorted(earlier.values())
    assert AutoTokenizer.from_pretrained(tmp_path).chat_template is None


def test_a_cased_vocab_txt_whose_folder_would_lower_case_it(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\nA\na\n")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ValueError, match="set do_lower_case"):
        tokmill.load_encoding(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert tokmill.load_encoding(tmp_path).encode("A") == [3]
