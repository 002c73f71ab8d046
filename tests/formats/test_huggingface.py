"""tokenizer.json in both directions, against the real tokenizers."""

import json
import random
import shutil

import pytest
import tokenizers
import tokmill
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, normalizers
from tokenizers import pre_tokenizers as pre
from tokmill._patterns import known

from tests.support.hub import download
from tests.support.oracles import BYTES, both, model_folder
from tests.support.texts import ATOMS, SAMPLES, documents, every_code_point, jumble, real_text

MODELS = {
    "openai-community/gpt2": 50256,
    "FacebookAI/roberta-base": 2,
    "EleutherAI/pythia-70m": 0,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 2,
}
ADDED = [
    "<|endoftext|>",
    "<mask>",
    "<s>",
    "<|im_end|>",
    "<tool>",
    "e\u0301",
    "\u212b",
    "\u1100\u1161\u11a8",
]
with_added_tokens = st.lists(
    st.sampled_from(ATOMS + ADDED * 3) | st.text(max_size=2), max_size=40
).map("".join)


def assert_same_ids(ours, theirs, text):
    """Returns False, having checked the error, if the text needs a byte that has no token."""
    expected = theirs.encode(text, add_special_tokens=False).ids
    missing = [byte for byte in set(text.encode()) if bytes([byte]) not in ours._mergeable_ranks]
    if missing:
        with pytest.raises(ValueError, match="|".join(f"{byte:#04x}" for byte in missing)):
            ours.encode(text, allowed_special="all")
    else:
        assert ours.encode(text, allowed_special="all") == expected
    return not missing


def check_thoroughly(ours, theirs):
    @settings(max_examples=300)
    @given(with_added_tokens)
    def check(text):
        assert_same_ids(ours, theirs, text)

    check()
    rng = random.Random(0)
    long_text = "".join(jumble(seed, 9) + rng.choice(ADDED) for seed in range(9000))
    assert assert_same_ids(ours, theirs, real_text())
    assert assert_same_ids(ours, theirs, long_text.translate(dict.fromkeys([0, 0x1C, 0x0B])))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.heavy
def test_real_models(model, huggingface_hub_allowed, tmp_path):
    theirs = tokenizers.Tokenizer.from_file(download(model, "tokenizer.json"))
    ours = tokmill.load_encoding(f"hf:{model}")
    assert (ours.eot_token, ours.n_vocab) == (MODELS[model], theirs.get_vocab_size())
    check_thoroughly(ours, theirs)
    ids = list(range(ours.n_vocab))
    assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=False)
    ours.save(tmp_path / "ours.json", "huggingface")
    ours.save(tmp_path / "saved")
    again = (
        tokmill.load_encoding(tmp_path / "saved"),
        tokenizers.Tokenizer.from_file(str(tmp_path / "ours.json")),
    )
    assert assert_same_ids(*again, real_text() + "  <mask>   <|im_end|>")


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name", ["deepseek-v4", "qwen35-split", "tekken", "kimi-k2", "llama3", "qwen2"]
)
def test_open_models(name):
    theirs = tokenizers.Tokenizer.from_file(str(model_folder(name) / "tokenizer.json"))
    ours = tokmill.load_encoding(model_folder(name))
    check_thoroughly(ours, theirs)
    texts = [*every_code_point()[:16], "".join(SAMPLES) * 2000]
    expected = theirs.encode_batch_fast(texts, add_special_tokens=False)
    assert ours.encode_batch(texts) == [encoded.ids for encoded in expected]


@pytest.mark.parametrize("model", list(MODELS)[:2])
def test_a_folder_with_the_older_pair_of_files(model, huggingface_hub_allowed, tmp_path):
    for name in ("vocab.json", "merges.txt", "config.json"):
        shutil.copyfile(download(model, name), tmp_path / name)
    ours = tokmill.load_encoding(tmp_path)
    assert ours.eot_token == MODELS[model]
    theirs = tokenizers.Tokenizer.from_file(download(model, "tokenizer.json"))
    assert assert_same_ids(ours, theirs, real_text() + "<s> <mask><|endoftext|>")


def split_then_bytes(*steps):
    splits = [
        pre.Split(Regex(step), "isolated") if isinstance(step, str) else step for step in steps
    ]
    return pre.Sequence([*splits, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


STYLES = {
    "llama3": (split_then_bytes(known.LLAMA3), None, True),
    "qwen2": (split_then_bytes(known.LLAMA3.replace("{1,3}", "")), normalizers.NFC(), False),
    "prefix space": (pre.ByteLevel(add_prefix_space=True), normalizers.NFC(), False),
    "digit runs": (
        pre.Sequence([pre.Digits(False), pre.ByteLevel(add_prefix_space=False)]),
        None,
        False,
    ),
    "several splits": (
        split_then_bytes(r"\p{N}{1,3}+", pre.Split(".", "isolated"), r"\s+$|^\p{L}| \p{L}+"),
        None,
        False,
    ),
}


def build(style, path):
    pre_tokenizer, normalizer, ignore_merges = STYLES[style]
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=ignore_merges))
    theirs.pre_tokenizer, theirs.normalizer = pre_tokenizer, normalizer
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1500, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    theirs.train_from_iterator([*documents(), jumble(0, 5000)], trainer)
    theirs.add_special_tokens(
        ["<|im_end|>", AddedToken("<mask>", lstrip=True, rstrip=True, special=True)]
    )
    theirs.add_tokens(["<tool>"])
    content = json.loads(theirs.to_str())
    # Without some merges, ignore_merges has tokens of its own to find.
    del content["model"]["merges"][::50]
    path.write_text(json.dumps(content))
    return tokenizers.Tokenizer.from_file(str(path))


@pytest.mark.parametrize("style", STYLES)
def test_styles(style, tmp_path):
    theirs = build(style, tmp_path / "made.json")
    ours = tokmill.load_encoding(tmp_path / "made.json")
    check_thoroughly(ours, theirs)
    ours.save(tmp_path / "again.json", "huggingface")
    assert assert_same_ids(
        ours, tokenizers.Tokenizer.from_file(str(tmp_path / "again.json")), jumble(1, 3000)
    )
    assert ours.encode("<tool>") == [theirs.token_to_id("<tool>")]
    text = "e\u0301\u0301 a <mask> \u212b b"
    assert "".join(ours.chunk(text, 5)) == text


@pytest.mark.heavy
def test_nfc_and_classes_on_every_code_point(tmp_path):
    theirs = build("qwen2", tmp_path / "made.json")
    ours = tokmill.load_encoding(tmp_path / "made.json")
    marks = [
        chr(code) for code in [*range(0x300, 0x370), 0x1161, 0x11A8, 0x9BE, 0x3099, 0x1DF6, 0xF73]
    ]
    rng = random.Random(0)
    stacked = "".join(
        rng.choice("aeoAα가\u1100\u09c7かệ") + "".join(rng.choices(marks, k=3)) for _ in range(9000)
    )
    texts = [*every_code_point()[:52], stacked]
    assert ours.encode_batch(texts) == [encoded.ids for encoded in theirs.encode_batch_fast(texts)]
    assert ours.encode_with_offsets("e\u0301 a")[1][-1] == 2


def test_offsets_pass_over_what_the_stages_change(enc, tmp_path):
    enc.save(tmp_path / "gpt2.json", "huggingface")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "gpt2.json"))
    theirs.normalizer, theirs.pre_tokenizer = (
        normalizers.NFC(),
        pre.ByteLevel(add_prefix_space=True),
    )
    theirs.add_tokens(["[x]"])
    theirs.save(str(tmp_path / "changed.json"))
    ours = tokmill.load_encoding(tmp_path / "changed.json")
    for text in ["10 k\u2126 load", "a[x]b", "[x][x] e\u0301[x]e\u0301"]:
        expected = theirs.encode(text)
        starts = [start for start, _ in expected.offsets]
        assert ours.encode_with_offsets(text) == (expected.ids, starts)
    assert ours.chunk("a[x]b", 2) == ["a[x]", "b"]


def test_a_prefix_space_is_not_added_where_a_long_file_is_cut(tmp_path):
    theirs = build("prefix space", tmp_path / "made.json")
    text = "中文，a1<tool>b。" * 300_000
    (tmp_path / "long.txt").write_text(text, "utf-8")
    store = tokmill.prepare(
        tmp_path / "long.txt", tmp_path / "out", encoding=tmp_path / "made.json", eot=None
    )
    unit = theirs.encode("b。中文，a1<tool>").ids
    first, last = theirs.encode("中文，a1<tool>").ids, theirs.encode("b。").ids
    assert store[:].tolist() == first + unit * 299_999 + last


def test_end_of_text_is_never_guessed(tmp_path):
    theirs = build("llama3", tmp_path / "tokenizer.json")
    with pytest.raises(ValueError, match="eot_token="):
        tokmill.prepare_from_iterator(["a"], tmp_path / "out", encoding=tmp_path)
    assert tokmill.load_encoding(tmp_path, eot_token="<mask>").eot_token == theirs.token_to_id(
        "<mask>"
    )
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": {"content": "<|im_end|>"}}')
    store = tokmill.prepare_from_iterator(["a"], tmp_path / "out", encoding=tmp_path)
    assert store[-1] == store.encoding.eot_token == theirs.token_to_id("<|im_end|>")


def test_a_document_with_a_missing_byte(tmp_path):
    ranks = {token: rank for token, rank in BYTES.items() if token != b"z"}
    options = {
        "encoding": tokmill.Encoding("", pat_str=".", mergeable_ranks=ranks, special_tokens={}),
        "eot": None,
    }
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n\n{"text": "z"}\n{"text": "b"}\n')
    with pytest.raises(ValueError, match=r"a\.jsonl, line 3: .*0x7a"):
        tokmill.prepare(tmp_path / "a.jsonl", tmp_path / "out", **options)
    with pytest.warns(UserWarning, match="skipped 1"):
        assert tokmill.prepare(tmp_path / "a.jsonl", tmp_path / "out", skip_bad=True, **options)[
            :
        ].tolist() == [97, 98]


@pytest.mark.parametrize(
    ("section", "change", "named"),
    [
        ("model", {"type": "WordLevel"}, "the WordLevel model"),
        ("model", {"type": "Unigram"}, "tokens with their scores"),
        ("model", {"dropout": 0.1}, "dropout"),
        ("model", {"merges": ["a nothing"]}, "'nothing' is missing"),
        ("normalizer", {"type": "Stemmer"}, "the Stemmer normalizer"),
        ("pre_tokenizer", {"type": "Syllables"}, "the Syllables pre-tokenizer"),
        ("decoder", {"type": "Poems"}, "no decoder 'Poems'"),
        ("normalizer", {"type": "Replace", "pattern": {"Regex": " +"}}, "'content' is missing"),
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "AAAA"}, "damaged"),
    ],
)
def test_refusals(tmp_path, section, change, named):
    path = tmp_path / "tokenizer.json"
    tokmill.train_from_iterator(["abab"], 258).save(path, "huggingface")
    content = json.loads(path.read_text("utf-8"))
    path.write_text(json.dumps(content | {section: (content[section] or {}) | change}))
    with pytest.raises(ValueError, match=rf"tokenizer\.json.*{named}"):
        tokmill.load_encoding(path)


def check_export(ours, path):
    ours.save(path, "huggingface")
    theirs = tokenizers.Tokenizer.from_file(str(path))
    specials = [text for text in ours._special_tokens if text != "<|reserved_200018|>"]
    for text in [real_text(), jumble(0, 5000), "a\n  ", "1234567 \n\n ", " x".join(specials)]:
        ids = ours.encode(text, allowed_special="all")
        assert (
            theirs.encode(text).ids
            == tokmill.load_encoding(path).encode(text, allowed_special="all")
            == ids
        )
        assert theirs.decode(ids, skip_special_tokens=False) == text


@pytest.mark.parametrize("name", ["r50k_base", "p50k_edit", "cl100k_base", "o200k_base"])
@pytest.mark.heavy
def test_exporting_builtins(name, tmp_path):
    check_export(both(name)[0], tmp_path / "out.json")


@pytest.mark.parametrize(
    ("token", "is_respelled"), [(b" \n", True), (b"\n ", False), (b"\r\t", False), (b"   ", False)]
)
def test_cl100k_takes_the_faster_spelling_only_where_ids_stay(token, is_respelled, tmp_path):
    ours = tokmill.Encoding(
        "", pat_str=known.CL100K, mergeable_ranks=BYTES | {token: 256}, special_tokens={}
    )
    ours.save(tmp_path / "out.json", format="huggingface")
    assert (json.dumps(known.LLAMA3) in (tmp_path / "out.json").read_text("utf-8")) == is_respelled
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "out.json"))
    for text in ("a \n ", "a\r\t", "a\n   "):
        assert theirs.encode(text).ids == ours.encode(text)


def test_two_specials_with_one_id(tmp_path):
    specials = {"<|endofprompt|>": 200018, "<|reserved_200018|>": 200018}
    ours = tokmill.Encoding(
        "", pat_str=known.O200K, mergeable_ranks=BYTES | {b"the": 256}, special_tokens=specials
    )
    check_export(ours, tmp_path / "out.json")
    twice_named = tokmill.load_encoding("gpt2", special_tokens={"<pad>": 50256})
    with pytest.raises(ValueError, match="'<pad>' shares the id 50256"):
        twice_named.save(tmp_path / "out.json", "huggingface")


@pytest.mark.parametrize(
    "pattern", ["r50k_base", "cl100k_base", r"(?:\p{N}){1,2}+|\pL+$|^\s|[a-z]+|[\s\S]"]
)
def test_exporting_trained_encodings(pattern, tmp_path):
    trained = tokmill.train_from_iterator(documents(), 700, pattern=pattern)
    check_export(trained, tmp_path / "out.json")
