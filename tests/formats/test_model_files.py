"""Models' files as they come: every kind, with what lies beside it, here or on a hub."""

import base64
import json
import pickle
import random

import pytest
import tokenizers
import tokmill
from sentencepiece import sentencepiece_model_pb2
from tokenizers import processors
from tokmill import _native
from tokmill._formats.saved import fingerprint
from tokmill._patterns import known
from tokmill.core import definition_of

from tests.support import small_models
from tests.support.hub import download
from tests.support.oracles import BYTES, model_folder
from tests.support.texts import documents, odd_text, odd_texts, real_text

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 499723\n"


def write(folder, **files):
    """Each keyword is a JSON file's name, less its extension."""
    folder.mkdir(exist_ok=True, parents=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.fixture
def content(small):
    return json.loads(small)


def same_ids(folder, texts):
    theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    theirs.no_truncation()
    theirs.no_padding()
    ours = tokmill.load_encoding(folder)
    expected = [encoded.ids for encoded in theirs.encode_batch(texts)]
    assert ours.encode_batch(texts, allowed_special="all", add_special_tokens=True) == expected
    return ours, theirs


def test_what_only_the_config_lists(content, tmp_path):
    described = {"500": {"content": "<a>", "special": False, "lstrip": True}}
    config = {
        "added_tokens_decoder": described,
        "pad_token": "<pad>",
        "eos_token": "in",
        "additional_special_tokens": ["<b>"],
        "image_token": "<image>",
        "add_prefix_space": True,
    }
    ours = tokmill.load_encoding(write(tmp_path, tokenizer=content, tokenizer_config=config))
    assert ours.encode("x <a><pad><image><b>", allowed_special="all")[-4:] == [500, 501, 502, 503]
    assert ours.decode(ours.encode("x  <a>")) == " x<a>"
    assert (ours.pad_token, ours.bos_token) == (501, None)
    assert ours.eot_token == content["model"]["vocab"]["in"]


def test_the_first_of_several_ends(content, tmp_path):
    config = {"eos_token_id": [499, 3], "bos_token_id": 499}
    ours = tokmill.load_encoding(write(tmp_path, tokenizer=content, config=config))
    assert ours.eot_token == ours.bos_token == 499


def test_an_end_that_only_the_older_files_name(content, tmp_path):
    model = content["model"]
    (tmp_path / "merges.txt").write_text("".join(f"{a} {b}\n" for a, b in model["merges"]), "utf-8")
    write(
        tmp_path,
        vocab=model["vocab"],
        added_tokens={"<eod>": 500, "<plain>": 501},
        special_tokens_map={"eos_token": "<eod>"},
    )
    store = tokmill.prepare_from_iterator(["a<eod>b<plain>"], tmp_path / "out", encoding=tmp_path)
    assert store[:].tolist().count(500) == 1
    assert store[-2:].tolist() == [501, 500]


@pytest.mark.parametrize("fuse", [False, True])
def test_a_missing_byte_is_the_unknown_token(content, fuse, tmp_path):
    model = content["model"]
    for number, name in enumerate(["ä", "¸", "Ā"]):
        model["vocab"][f"<gone{number}>"] = model["vocab"].pop(name)
    model["merges"] = [pair for pair in model["merges"] if not set("".join(pair)) & set("ä¸Ā")]
    model |= {"unk_token": "<gone0>", "fuse_unk": fuse}
    ours, theirs = same_ids(write(tmp_path, tokenizer=content), [*odd_texts(), "丸丸一\0\0"])
    assert model["vocab"]["<gone0>"] in ours.encode("中")
    starts = [start for start, _ in theirs.encode("a\0\0b 丸丸c").offsets]
    assert ours.encode_with_offsets("a\0\0b 丸丸c")[1] == starts
    ours.save_pretrained(tmp_path / "again")
    assert same_ids(tmp_path / "again", odd_texts())[0].encode("丸丸") == ours.encode("丸丸")


def test_entries_outside_the_alphabet(content, tmp_path):
    content["model"]["vocab"] |= {"\u200d": 500, "a\u200d": 501}
    content["model"]["merges"].insert(0, ["a", "\u200d"])
    ours, theirs = same_ids(write(tmp_path, tokenizer=content), ["a\u200d", *odd_texts(30)])
    ours.save(tmp_path / "saved")
    assert tokmill.load_encoding(tmp_path / "saved").decode([500, 501]) == theirs.decode([500, 501])


def test_the_layout_of_tokenizers_1(content, tmp_path):
    regex = {"pattern": known.GPT2, "syntax": "fancy_regex"}
    moved = {
        "version": "2.0",
        "model": content["model"] | {"byte_level": True},
        "piece_normalizer": {"type": "PrefixSpace"},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": regex}},
        "role_to_token": {"eos_token": "<|endoftext|>"},
    }
    ours = tokmill.load_encoding(write(tmp_path / "new", tokenizer=content | moved))
    content["pre_tokenizer"]["add_prefix_space"] = True
    older, _ = same_ids(write(tmp_path / "old", tokenizer=content), odd_texts(9))
    assert ours.encode_ordinary_batch(odd_texts(9)) == older.encode_ordinary_batch(odd_texts(9))
    assert ours.eot_token == 499


def test_truncation_and_padding_are_passed_over(small, tmp_path):
    theirs = tokenizers.Tokenizer.from_str(small)
    theirs.enable_truncation(5)
    theirs.enable_padding(length=9)
    theirs.save(str(tmp_path / "tokenizer.json"))
    same_ids(tmp_path, ["a", real_text()])


PROCESSORS = {
    "roberta": processors.RobertaProcessing(("<|endoftext|>", 499), ("!", 33), True, False),
    "bert": processors.BertProcessing(("<|endoftext|>", 499), ("!", 33)),
    "sequence": processors.Sequence(
        [
            processors.ByteLevel(trim_offsets=True),
            processors.TemplateProcessing(
                single="two $A end",
                pair="two $B:1 end $A",
                special_tokens=[{"id": "two", "ids": [33, 34], "tokens": ["!", '"']}, ("end", 499)],
            ),
        ]
    ),
}


@pytest.mark.parametrize("kind", PROCESSORS)
def test_the_post_processor_and_the_template_survive_saving(small, kind, tmp_path):
    theirs = tokenizers.Tokenizer.from_str(small)
    theirs.post_processor = PROCESSORS[kind]
    theirs.save(str(tmp_path / "tokenizer.json"))
    write(tmp_path, tokenizer_config={"eos_token": "<|endoftext|>", "chat_template": "old"})
    (tmp_path / "chat_template.jinja").write_bytes("\ufeff{{ é }}\r\n".encode())
    ours, _ = same_ids(tmp_path, odd_texts(20))
    ours.save(tmp_path / "saved")
    pickle.loads(pickle.dumps(tokmill.load_encoding(tmp_path / "saved"))).save_pretrained(
        tmp_path / "out"
    )
    again, exported = same_ids(tmp_path / "out", odd_texts(20))
    assert definition_of(again).metadata.chat_templates == (("default", "{{ é }}\n"),)
    for texts in [(" a b",), (" a b", "c d")]:
        before, after = theirs.encode(*texts), exported.encode(*texts)
        assert (before.ids, before.type_ids, before.offsets) == (
            after.ids,
            after.type_ids,
            after.offsets,
        )

    expected = theirs.encode("a b").ids
    assert ours.encode_to_numpy("a b", add_special_tokens=True).tolist() == expected
    flat, _ = ours.encode_batch_flat(["a b"], eot="after", add_special_tokens=True)
    assert flat.tolist() == expected


def test_what_a_model_adds_is_no_part_of_a_fingerprint(small, content, tmp_path):
    plain = tokmill.load_encoding(write(tmp_path / "plain", tokenizer=content))
    theirs = tokenizers.Tokenizer.from_str(small)
    theirs.post_processor = PROCESSORS["roberta"]
    config = {"bos_token": "<|endoftext|>", "chat_template": "x"}
    write(tmp_path / "more", tokenizer=json.loads(theirs.to_str()), tokenizer_config=config)
    more = tokmill.load_encoding(tmp_path / "more")
    assert more.bos_token == 499
    assert fingerprint(definition_of(more)) == fingerprint(definition_of(plain))


def test_new_special_tokens(enc):
    more = enc.with_special_tokens(["<a>", "<|endoftext|>", "<b>", "<a>"])
    assert more.encode("<b><a><|endoftext|>", allowed_special="all") == [50258, 50257, 50256]
    assert more.decode([50257, 64], skip_special_tokens=True) == "a"
    assert (more.eot_token, enc.n_vocab) == (50256, 50257)
    assert pickle.loads(pickle.dumps(more)).n_vocab == 50259
    with pytest.raises(TypeError, match="a list"):
        enc.with_special_tokens("<a>")


def test_the_fast_reader_agrees_with_the_plain_one(tmp_path):
    content = json.loads(small_models.from_tokenizers("llama").to_str())
    merges = content["model"]["merges"]
    merges += random.Random(0).sample(merges, 50)
    spaced = content | {"model": content["model"] | {"merges": list(map(" ".join, merges))}}
    forms = [
        json.dumps(content).encode(),
        json.dumps(spaced, indent="\t", sort_keys=True, ensure_ascii=False).encode(),
        json.dumps(content).encode("utf-8-sig"),
        json.dumps(content).replace('"vocab": {', '"vocab": {"<s>": 7, ').encode(),
    ]
    taken = [_native.read_tokenizer_json(form) is not None for form in forms]
    assert taken == [True, True, False, False]
    fingerprints = set()
    for form in reversed(forms):
        (tmp_path / "tokenizer.json").write_bytes(form)
        fingerprints.add(fingerprint(definition_of(tokmill.load_encoding(tmp_path))))
    same_ids(tmp_path, documents()[:5])
    assert len(fingerprints) == 1


def tekken(ranks, **more):
    vocab = [{"rank": r, "token_bytes": base64.b64encode(t).decode()} for t, r in ranks.items()]
    config = {"pattern": known.O200K, "default_vocab_size": 257 + 30, "version": "v3"}
    return {"config": config | {"default_num_special_tokens": 30}, "vocab": vocab, **more}


def test_tekken(tmp_path):
    ranks = BYTES | {b"ab": 256, b"cd": 257}
    ours = tokmill.load_encoding(write(tmp_path, tekken=tekken(ranks)))
    assert ours.encode("abcd", add_special_tokens=True) == [1, 286, 30 + 99, 30 + 100]
    assert (ours.n_vocab, ours.eot_token, ours.pad_token) == (287, 2, 11)
    assert ours.decode([3, 29]) == "[INST]<SPECIAL_29>"
    listed = [{"rank": 0, "token_str": "</s>"}, {"rank": 1, "token_str": "[X]"}]
    write(tmp_path, any_name=tekken(ranks, special_tokens=listed))
    assert (
        tokmill.load_encoding(tmp_path / "any_name.json").decode([0, 1, 2]) == "</s>[X]<SPECIAL_2>"
    )
    with pytest.raises(ValueError, match="257 different tokens"):
        tokmill.load_encoding(write(tmp_path, tekken=tekken(BYTES)))


def test_a_folder_with_a_rank_file(tmp_path):
    (tmp_path / "tiktoken.model").symlink_to(model_folder("kimi-k2") / "tiktoken.model")
    described = {"163585": {"content": "[EOS]", "special": True}, "163590": {"content": "<x>"}}
    write(tmp_path, tokenizer_config={"added_tokens_decoder": described, "eos_token": "[EOS]"})
    with pytest.raises(ValueError, match=r"gpt2, llama3, .*kimi"):
        tokmill.load_encoding(tmp_path)
    ours = tokmill.load_encoding(tmp_path, pattern="kimi")
    assert ours.encode(real_text()) == tokmill.load_encoding(model_folder("kimi-k2")).encode(
        real_text()
    )
    assert [ours.eot_token, *ours.encode("<x>")] == [163585, 163590]


def test_a_folder_with_a_sentencepiece_model(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "mine.model").write_bytes(small_models.from_sentencepiece("as llama"))
    described = {"1000": {"content": "<|end|>", "special": True, "rstrip": True}}
    config = {"added_tokens_decoder": described, "eos_token": "<|end|>", "add_eos_token": True}
    write(tmp_path / "inner", tokenizer_config=config | {"add_bos_token": False})
    ours = tokmill.load_encoding(tmp_path, subfolder="inner")
    plain = tokmill.load_encoding(tmp_path / "inner" / "mine.model").encode("the")
    ids = ours.encode("<|end|>  the", allowed_special="all", add_special_tokens=True)
    assert ids == [1000, *plain, 1000]
    (tmp_path / "inner" / "other.model").touch()
    with pytest.raises(ValueError, match="name the file"):
        tokmill.load_encoding(tmp_path / "inner")
    with pytest.raises(ValueError, match="`revision`"):
        tokmill.load_encoding(tmp_path, revision="main")


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: b"GGUF\x03\0\0\0" + bytes(99), "GGUF file holds no tokenizer"),
        (lambda: b"[PAD]\r\n[unused0]\r\n", "not a whole vocabulary of BERT's kind"),
        (lambda: small_models.from_sentencepiece("defaults", "word"), "word model"),
        (lambda: small_models.from_sentencepiece("as llama")[:-40], "cut short"),
        (lambda: small_models.from_sentencepiece("as llama")[:16], "cut short"),
        (LFS_POINTER.encode, "Git LFS pointer.*git lfs pull"),
    ],
)
@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer.model"])
def test_a_file_is_refused_for_what_it_is(make, named, name, tmp_path):
    (tmp_path / name).write_bytes(make())
    for source in (tmp_path, tmp_path / name):
        with pytest.raises(ValueError, match=f"{name}.*{named}"):
            tokmill.load_encoding(source)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl.gz", "a.parquet", "a.bin", "a.npy"])
def test_a_pointer_is_no_corpus_and_no_token_file(name, tmp_path):
    (tmp_path / name).write_text(LFS_POINTER)
    is_tokens = name.endswith(("bin", "npy"))
    use = tokmill.TokenStore if is_tokens else lambda path: tokmill.prepare(path, tmp_path / "out")
    with pytest.raises(ValueError, match=f"{name} is a Git LFS pointer"):
        use(tmp_path / name)


def test_damaged_rules_do_no_harm():
    proto = sentencepiece_model_pb2.ModelProto.FromString(
        small_models.from_sentencepiece("defaults")
    )
    rng, refused = random.Random(0), 0
    for _ in range(20):
        data = bytearray(proto.normalizer_spec.precompiled_charsmap)
        for at in rng.sample(range(4, 9000), rng.choice([1, 200])):
            data[at] = rng.randrange(256)
        try:
            rules = _native.SentencePieceRules(bytes(data), [], True, True)
            assert _native.Pipeline([rules], []).normalize(odd_text(0, 300), True)
        except ValueError:
            refused += 1
    assert 0 < refused < 20


def test_roberta_keeps_its_post_processor(huggingface_hub_allowed, tmp_path):
    theirs = tokenizers.Tokenizer.from_file(download("FacebookAI/roberta-base", "tokenizer.json"))
    ours = tokmill.load_encoding("hf:FacebookAI/roberta-base", revision="main")
    assert (ours.bos_token, ours.pad_token) == (0, 1)
    ours.save(tmp_path / "tokenizer.json", "huggingface")
    _, again = same_ids(tmp_path, ["Hello <mask>"])
    assert again.encode("a", "b").ids == theirs.encode("a", "b").ids


@pytest.mark.parametrize("other", ["config", "tokenizer_config"])
def test_a_tokenizer_json_is_not_saved_beside_files_that_would_change_it(enc, other, tmp_path):
    write(tmp_path, **{other: {"model_type": "qwen2"}})
    with pytest.raises(ValueError, match=f"go by the {other}.json.*save_pretrained"):
        enc.save(tmp_path / "tokenizer.json", "huggingface")
    assert not (tmp_path / "tokenizer.json").exists()


def test_a_mistral_folder_has_the_pattern_of_its_tekken_json(tmp_path):
    content = json.loads((model_folder("tekken") / "tokenizer.json").read_bytes())
    split = content["pre_tokenizer"]["pretokenizers"][0]["pattern"]
    right, split["Regex"] = split["Regex"], known.LLAMA3
    assert tokmill.load_encoding(write(tmp_path, tokenizer=content)).encode("'Then")[1] == 1084
    write(tmp_path, tokenizer_config={"fix_mistral_regex": True})
    assert tokmill.load_encoding(tmp_path).encode("'Then") == [1039, 15096]
    write(tmp_path, tekken={"config": {"pattern": right}}, tokenizer_config={})
    for source in (tmp_path, tmp_path / "tokenizer.json"):
        assert tokmill.load_encoding(source).encode("'Then") == [1039, 15096]


def test_a_template_in_a_processors_file(content, tmp_path):
    write(tmp_path, tokenizer=content, chat_template={"chat_template": "of the processor"})
    templates = definition_of(tokmill.load_encoding(tmp_path)).metadata.chat_templates
    assert templates == (("default", "of the processor"),)


@pytest.mark.parametrize("text", ["{" + "a" * 10**6, "a" * 10**6], ids=["JSON", "other"])
def test_a_long_text_in_place_of_a_name_gets_a_short_message(text):
    with pytest.raises(ValueError, match=r"^.{0,300}$"):
        tokmill.load_encoding(text)


def test_an_old_client(monkeypatch):
    monkeypatch.setattr("huggingface_hub.__version__", "0.23.4")
    with pytest.raises(ImportError, match=r"0\.26 or later"):
        tokmill.load_encoding("hf:o/m")


def test_a_choice_of_files_by_transformers_version_is_refused(content, tmp_path):
    write(tmp_path, tokenizer=content, tokenizer_config={"fast_tokenizer_files": ["a.4.0.0.json"]})
    with pytest.raises(ValueError, match="name the file to load"):
        tokmill.load_encoding(tmp_path)
    assert tokmill.load_encoding(tmp_path / "tokenizer.json").n_vocab == 500


@pytest.mark.parametrize("pattern", [r"t(?:(?=s)\w*){2}", r"t(?:e|(?=s)f?|s){3}f"])
def test_a_counted_repeat_of_a_look_around_is_refused(content, tmp_path, pattern):
    split = {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": "Isolated",
        "invert": False,
    }
    steps = [split, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}]
    content["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    with pytest.raises(ValueError, match="only a look-around"):
        tokmill.load_encoding(write(tmp_path, tokenizer=content))
