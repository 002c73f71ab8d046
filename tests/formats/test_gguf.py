"""Tokenizers from the headers of GGUF files."""

import io
import os
import pickle
import random
import struct
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise, product
from pathlib import Path

import pytest
import tokmill
from tokmill import _native
from tokmill._formats.gguf import header
from tokmill._formats.gguf.splits import REFUSED, SPLITS
from tokmill._tokenizer.pipeline import compile_pipeline
from tokmill.core import definition_of

from tests.support import examples
from tests.support.gguf_files import (
    BYTE,
    CONTROL,
    NORMAL,
    UNUSED,
    USER_DEFINED,
    bert,
    byte_level,
    gemma4,
    scored,
    t5,
    to_bytes,
)
from tests.support.needs import posix_only
from tests.support.processes import ROOT, run_python

TEXT = "It's the  1234567 camelCase,\r\n\n\tZürich 中文。 👍 "
LETTERS = {"▁": -1.0, "a": -1.0, "b": -1.0}


@pytest.fixture
def load(tmp_path):
    def load(model, **arguments):
        (tmp_path / "x.gguf").write_bytes(to_bytes(model) if isinstance(model, dict) else model)
        return tokmill.load_encoding(tmp_path / "x.gguf", **arguments)

    return load


@pytest.fixture
def names_in(load):
    """Returns a function from a model and a text to the names of the text's tokens."""

    def names_in(model, text, **arguments):
        ids = load(model).encode(text, allowed_special="all", **arguments)
        return [model["tokens"][token_id] for token_id in ids]

    return names_in


# llama.cpp's own vocabularies.

WITH_EXPECTED_IDS = [
    *("bert-bge", "command-r", "deepseek-coder", "deepseek-llm", "falcon", "gemma-4", "gpt-2"),
    *("llama-bpe", "llama-spm", "mpt", "phi-3", "qwen2", "qwen35", "refact", "starcoder"),
]


def real_file(name):
    if not (folder := os.environ.get("TOKMILL_TEST_GGUF")):
        pytest.skip("it needs llama.cpp's vocabularies: point TOKMILL_TEST_GGUF at its models/")
    return Path(folder, f"ggml-vocab-{name}.gguf")


@pytest.mark.heavy
@pytest.mark.parametrize("name", WITH_EXPECTED_IDS)
def test_llama_cpps_expected_ids(name):
    path = real_file(name)
    enc = tokmill.load_encoding(path)
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    if not texts[-1]:
        del texts[-1]
    lines = Path(f"{path}.out").read_text().splitlines()
    assert len(texts) >= 46
    for text, line in zip(texts, lines, strict=True):
        ids = enc.encode_ordinary(text)
        assert ids == list(map(int, line.split())), text
        assert name == "bert-bge" or enc.decode(ids) == text


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "pattern"),
    [("aquila", "gpt2"), ("gpt-neox", "gpt2"), ("baichuan", None), ("nomic-bert-moe", None)],
)
def test_llama_cpps_other_vocabularies(name, pattern):
    enc = tokmill.load_encoding(real_file(name), pattern=pattern)
    assert enc.decode(enc.encode("Hello, wide world")) == "Hello, wide world"


# The header.


@pytest.mark.parametrize(("order", "version"), [("<", 2), ("<", 3), (">", 3)])
def test_each_layout(load, order, version):
    others = {"general.tags": ["a"], "general.sizes": [1.5], "general.blob": bytearray(3)}
    enc = load(to_bytes(others | byte_level(), order, version))
    assert enc.encode("the the") == [257, 258]
    assert (enc.name, enc.bos_token, enc.eot_token, enc.n_vocab) == ("x", 259, 260, 261)


@posix_only
def test_the_weights_are_not_read(tmp_path):
    with open(tmp_path / "x.gguf", "wb") as file:
        file.write(to_bytes(byte_level()))
        file.truncate(40 << 30)  # a hole, which takes no room
    assert tokmill.load_encoding(tmp_path / "x.gguf").encode("the") == [257]


@pytest.mark.parametrize("block_size", [1, 7, 8, 9, 100])
def test_the_size_of_a_block_changes_nothing(block_size, monkeypatch):
    monkeypatch.setattr(header, "_BLOCK_SIZE", block_size)
    model = byte_level()
    data = to_bytes(model)
    stream = io.BytesIO(data + bytes(999))
    names = header.read_header(stream, len(data) + 999).strings(header.TOKENS)
    assert [name.decode() for name in names] == model["tokens"]
    assert stream.tell() <= len(data) + block_size


def test_a_file_that_is_cut_anywhere(load):
    data = to_bytes(byte_level(alphabet=b"the ") | {"chat_template": "{{ 1 }}"})
    for size in range(4, len(data)):
        with pytest.raises(ValueError, match=r"x.gguf: at byte \d+ .*cut short.*fetch or make it"):
            load(data[:size])


def string(data):
    return struct.pack("<Q", len(data)) + data


ONE_KEY = b"GGUF" + struct.pack("<IQQ", 3, 0, 1)


@pytest.mark.parametrize("count", [2**30, 2**40, 2**64 - 1])
@pytest.mark.parametrize(
    "before",
    [
        ONE_KEY[:-8],
        ONE_KEY,
        ONE_KEY + string(b"k") + struct.pack("<I", 8),
        ONE_KEY + string(b"k") + struct.pack("<II", 9, 0),
        ONE_KEY + string(b"k") + struct.pack("<II", 9, 8),
        ONE_KEY + string(b"k") + struct.pack("<IIQ", 9, 8, 2) + string(b"a"),
    ],
    ids=["keys", "key", "string", "numbers", "strings", "string in an array"],
)
def test_a_huge_count_is_refused_before_it_is_read(before, count):
    stream = io.BytesIO(before + struct.pack("<Q", count) + bytes(3 << 20))
    with pytest.raises(ValueError, match=f"at byte {len(before) + 8} .*{count:,}"):
        header.read_header(stream, 40 << 30)
    assert stream.tell() <= 1 << 20


def test_the_whole_header_has_a_limit(load, monkeypatch):
    monkeypatch.setattr(header, "MAX_HEADER_SIZE", 1 << 20)
    with pytest.raises(ValueError, match="over the limit of 1 MiB"):
        load({f"general.{number}": "a" * 500_000 for number in range(3)})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (to_bytes({}, version=1), "version 1.*convert the model again"),
        (to_bytes({}, version=4), "version 4.*upgrade tokmill"),
        (ONE_KEY + string(b"k") + struct.pack("<IQ", 13, 0), "in 'k', .*unknown type 13"),
        (ONE_KEY + string(b"k") + struct.pack("<IIQ", 9, 9, 0), "holds arrays"),
        (to_bytes({"a": 1, "b": 1}).replace(b"ggml.b", b"ggml.a"), "comes twice"),
        ({"general.name": "projector"}, "holds no tokenizer"),
        ({"model": "rwkv"}, "does not reproduce the GGUF tokenizer model 'rwkv'"),
        ({"model": 1}, "model should be a string"),
        (byte_level() | {"tokens": None}, "tokens is missing"),
        (byte_level() | {"tokens": []}, "tokens is empty"),
        (byte_level() | {"tokens": [1]}, "tokens should be an array of strings"),
        (byte_level() | {"tokens": ["a", "a"]}, "has 'a' twice"),
        (byte_level() | {"tokens": ["a", b"\xff"]}, "token 1 .* not UTF-8"),
        (byte_level() | {"token_type": [1]}, "has 1 items for 261 tokens"),
        (byte_level() | {"token_type": [1.0]}, "token_type is not an array of the right type"),
        (byte_level() | {"merges": None}, "merges is missing"),
        (byte_level() | {"merges": ["t h", "the"]}, "merge 2 .* two tokens"),
        (byte_level() | {"merges": ["x y"]}, "xy.* is missing"),
        (byte_level() | {"add_bos_token": 1}, "should be true or false"),
        (byte_level() | {"chat_template": b"\xff"}, "chat_template is not UTF-8"),
        (byte_level() | {"metaspace.prepend_scheme": "first"}, "prepend_scheme 'first'"),
        (byte_level(more={"<0x00>": BYTE}) | {"pre": "new"}, "over characters whose split"),
        (gemma4("▁", []) | {"bos_token_id": 9999}, "needs .*bos_token_id"),
        (gemma4(["▁", "\n", "\n\n"], []), "2 line breaks"),
        (gemma4(["▁"], ["<0x00> ▁"]), "merges that use byte tokens"),
        (scored({"a": 0.0}), "no token for '▁'"),
        (scored({"▁": 0.0, "<0x00": 0.0}), "a byte token whose name"),
        (scored({"▁": float("nan")}), "not a number"),
        (scored(LETTERS, {"  ": USER_DEFINED}) | {"general.name": "Phi3"}, "rstrip"),
        *((byte_level() | {"pre": name}, f"does not reproduce .*'{name}'") for name in REFUSED),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(load, model, message):
    with pytest.raises(ValueError, match=f"x.gguf: .*{message}"):
        load(model)


# Splits.


@pytest.mark.parametrize("name", [None, "next-year"])
def test_an_unknown_split_needs_a_pattern(load, name):
    model = byte_level(["1 2"]) | {"pre": name}
    with pytest.raises(ValueError, match=f"x.gguf: .*{name or 'has no'}.*give `pattern=`"):
        load(model)
    assert load(model, pattern="llama3").encode("12") == [256]
    assert load(model, pattern=r"[\s\S]").encode("12") == [49, 50]


def test_a_supplied_name_says_all_that_the_headers_would(load):
    model = byte_level(["a b"], more={"abc": NORMAL})
    named = load(model | {"pre": "llama-bpe"}).encode("abc", add_special_tokens=True)
    assert len(named) == 2
    for pattern in ("llama-bpe", "Llama-3.1"):
        supplied = load(model | {"pre": None}, pattern=pattern)
        assert supplied.encode("abc", add_special_tokens=True) == named


def test_a_known_split_takes_no_pattern(load):
    with pytest.raises(ValueError, match="pattern of its own"):
        load(byte_level(), pattern="llama3")


@pytest.mark.parametrize("name", {split: name for name, split in SPLITS.items()}.values())
def test_each_split_keeps_all_text(load, name):
    model = gemma4("▁", []) if SPLITS[name].over_chars else byte_level()
    enc = load(model | {"model": "gpt2", "pre": name})
    assert enc.decode(enc.encode(TEXT)) == TEXT


@pytest.mark.parametrize(
    ("name", "pieces"),
    [
        ("falcon", ["a", " 1"]),
        ("falcon", ["123", "45", "+=", "b"]),
        ("afmoe", ["a", " ", "1", "234", "中文"]),
        ("superbpe", ["of the ", "1", "234", "567"]),
        ("tekken-num3", ["a", "12", "345"]),
        ("tiny_aya", ["a", " ", "12", "345"]),
        ("seed-coder", ["a", ".", "\n"]),
        ("k2-horizon", ["a\u200cb", " c"]),
        ("jais-2", ["a", " " * 8, " " * 2, " b"]),
        ("exaone-moe", ["of the day", ".\n", "\n"]),
        ("spark2_5", ["a", ".", "\n", "\n", "1", "2"]),
        ("flint", ["camel", "Case's", "+\n"]),
        ("gpt-4o", ["да", "Нет"]),
        ("bloom", ["it's", "...", " so"]),
        ("deepseek-llm", ["a", "  ", "\n", "中", "\u2003", "文"]),
    ],
)
def test_pieces(name, pieces):
    nothing = _native.AddedTokens(_native.AddedTokenSet([]))
    found = compile_pipeline([], SPLITS[name].pre_tokenizers).pieces("".join(pieces), nothing)
    assert found == [piece.encode() for piece in pieces]


def test_what_a_splits_name_implies(names_in):
    model = byte_level(more={"ab": NORMAL})
    llama3 = model | {"pre": "llama-bpe"}
    assert names_in(model, "ab", add_special_tokens=True) == ["a", "b"]
    assert names_in(llama3, "ab", add_special_tokens=True) == ["<|begin|>", "ab"]
    turned_round = llama3 | {"add_bos_token": False, "add_eos_token": True}
    assert names_in(turned_round, "ab", add_special_tokens=True) == ["ab", "<|stop|>"]


# Tokens.


def test_token_types(load):
    more = {"<tool>": USER_DEFINED, "[PAD]1": UNUSED, "<|im_end|>": NORMAL, "<|start|>": CONTROL}
    enc = load(byte_level(more=more | {"": NORMAL}))
    assert enc.special_tokens_set == {"<|begin|>", "<|stop|>", "<|im_end|>", "<|start|>"}
    assert enc.encode_ordinary("<tool>[PAD]1") == [261, *b"[PAD]1"]
    assert enc.decode([261, 262, 263, 265]) == "<tool>[PAD]1<|im_end|>[EMPTY_265]"


def test_names_that_make_a_token_special(load):
    infill = byte_level(more={"<PRE>": NORMAL, "</s>": NORMAL})
    assert {"<PRE>", "</s>"} <= load(infill).special_tokens_set
    assert "<PRE>" not in load(infill | {"prefix_token_id": 259}).special_tokens_set
    html = byte_level(more={"</s>": NORMAL, "<|tool_response>": USER_DEFINED})
    assert load(html).special_tokens_set == {"<|begin|>", "<|stop|>", "<|tool_response>"}


@pytest.mark.parametrize("split", ["gpt-2", "llama-bpe"])
def test_an_added_token_decodes_to_its_text(load, split):
    enc = load(byte_level(more={"ü": USER_DEFINED, "café": USER_DEFINED}) | {"pre": split})
    assert enc.encode("ücafé") == [0xFC, 261]
    assert enc.decode([0xFC, 261]) == "ücafé"


def test_the_first_place_of_a_merge_counts(names_in):
    assert names_in(byte_level(["a b", "b c", "a b"]), "abc") == ["ab", "c"]


def test_tokens_that_take_white_space(names_in):
    phi3 = scored(LETTERS, {"<|user|>": CONTROL}) | {"general.name": "Phi-3 mini"}
    assert names_in(phi3, "<|user|>\n a<s> b") == ["<|user|>", "▁", "a", "<s>", "▁", "▁", "b"]
    jina = byte_level(more={"<mask>": CONTROL}) | {"pre": "jina-v2-de"}
    assert names_in(jina, "a <mask> ") == ["a", "<mask>", "Ġ"]


def test_roles_and_chat_templates(load, tmp_path):
    template = "{% for m in messages %}{{ bos_token + m.content + eos_token }}{% endfor %}"
    templates = {"chat_template": template, "chat_template.rag": "r", "chat_templates": ["rag"]}
    enc = load(byte_level() | templates | {"padding_token_id": 260, "unknown_token_id": 5})
    enc.save(tmp_path / "saved")
    for each in (enc, tokmill.load_encoding(tmp_path / "saved"), pickle.loads(pickle.dumps(enc))):
        metadata = definition_of(each).metadata
        assert dict(metadata.chat_templates) == {"default": template, "rag": "r"}
        assert dict(metadata.roles) == {"bos_token": "<|begin|>", "pad_token": "<|stop|>"}
    talk = [{"role": "user", "content": "the"}, {"role": "assistant", "content": "a"}]
    assert list(tokmill.encode_chat(enc, talk)[0]) == [259, 257, 260, 259, 97, 260]


# Models.


def merged(text, rank_of):
    """BPE, the plain way. `rank_of` gives None for two symbols that do not merge."""
    symbols = list(text)
    while True:
        ranks = [(rank_of(*pair), at) for at, pair in enumerate(pairwise(symbols))]
        if not (ranks := [(rank, at) for rank, at in ranks if rank is not None]):
            return symbols
        _, at = min(ranks)
        symbols[at : at + 2] = [symbols[at] + symbols[at + 1]]


@pytest.mark.parametrize("seed", range(20))
def test_merging_by_scores(load, seed):
    """Scores tie, a letter may have no token, and tokens of any type are merged into."""
    rng = random.Random(seed)
    names = ["".join(letters) for size in (1, 2, 3) for letters in product("▁abé", repeat=size)]
    scores = {name: rng.choice([0.0, -0.0, -1.0, -2.0]) for name in ["▁", *rng.sample(names, 30)]}
    model = scored(scores, {name: rng.choice([UNUSED, CONTROL]) for name in list(scores)[-4:]})
    enc = load(model | {"add_space_prefix": seed % 2 == 0})
    for _ in range(50):
        text = "".join(rng.choices(" ▁abé", k=rng.randint(1, 12)))
        marked = ("" if seed % 2 else "▁") + text.replace(" ", "▁")
        expected = []
        for symbol in merged(marked, lambda a, b: -scores[a + b] if a + b in scores else None):
            expected += [symbol] if symbol in scores else [f"<0x{b:02X}>" for b in symbol.encode()]
        assert [model["tokens"][i] for i in enc.encode_ordinary(text)] == expected


def test_a_space_follows_every_added_token(names_in):
    model = scored(LETTERS, {"<tool>": USER_DEFINED})
    found = names_in(model, "a<tool>b</s>", add_special_tokens=True)
    assert found == ["<s>", "▁", "a", "<tool>", "▁", "b", "</s>"]


def test_gemma4(names_in):
    model = gemma4("▁a\n", ["a \n", "\n \n", "▁ a"]) | {"add_bos_token": False}
    found = names_in(model, "a\n\n\n aé", add_special_tokens=True)
    assert found == ["<bos>", "a", "\n\n", "\n", "▁a", "<0xC3>", "<0xA9>"]


def test_wordpiece(load, names_in):
    model = bert(["▁un", "able", "▁a", "a", "▁!", "▁中"])
    found = names_in(model, "Ünable! able中", add_special_tokens=True)
    assert found == ["[CLS]", "▁un", "able", "▁!", "[UNK]", "▁中", "[SEP]"]
    assert names_in(model, "a" * 200) == ["▁a", *["a"] * 199]
    assert names_in(model | {"normalizer.lowercase": False}, "Un ün") == ["[UNK]", "[UNK]"]
    assert load(model).decode([3, 4, 5, 7]) == "unable a!"
    with pytest.raises(ValueError, match="may start any word"):
        load(bert(["▁"]))


def test_unigram(load, names_in):
    model = t5(LETTERS | {"▁a": -3.0, "ab": -1.5}, {"<tool>": USER_DEFINED})
    assert names_in(model, "ab xy", add_special_tokens=True) == ["▁", "ab", "▁", "<unk>", "</s>"]
    assert names_in(model, "a<tool>b") == ["▁", "a", "<tool>", "▁", "b"]
    assert names_in(model | {"remove_extra_whitespaces": True}, " a  b ") == ["▁", "a", "▁", "b"]
    enc = load(model)
    assert enc.decode(enc.encode("ab a")) == "ab a"
    assert 2 not in enc.encode_ordinary("</s>")


# Where a file is.


def test_a_folder(tmp_path):
    (tmp_path / "m-00001-of-00002.gguf").write_bytes(to_bytes(byte_level()))
    for name in ("m-00002-of-00002.gguf", "mmproj-m.gguf"):
        (tmp_path / name).write_bytes(to_bytes({}))
    assert tokmill.load_encoding(tmp_path).encode("the") == [257]
    (tmp_path / "other.gguf").touch()
    with pytest.raises(ValueError, match="name the file"):
        tokmill.load_encoding(tmp_path)


def test_other_formats_do_not_import_this_one(tmp_path):
    tokmill.get_encoding("gpt2").save(tmp_path / "saved")
    code = f"import sys, tokmill; tokmill.load_encoding({str(tmp_path / 'saved')!r})\n"
    assert run_python(code + "print([m for m in sys.modules if 'gguf' in m])").strip() == "[]"


def test_the_manuals_example(in_empty_folder):
    template = "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}"
    Path("model.gguf").write_bytes(to_bytes(byte_level() | {"chat_template": template}))
    Path("old.gguf").write_bytes(to_bytes(byte_level() | {"pre": None}))
    variables = examples.run_python_blocks(ROOT / "docs" / "gguf.md")
    assert variables["enc"].decode(variables["ids"]) == "Hello, world"


def test_the_manual_lists_every_split():
    page = (ROOT / "docs" / "gguf.md").read_text("utf-8")
    assert not [name for name in [*SPLITS, *REFUSED] if f"`{name}`" not in page]


class StandInHub(BaseHTTPRequestHandler):
    """Has one file of 40 GiB, and like the hub sends its readers to another host for it."""

    def do_HEAD(self):
        if self.path == "/o/m/resolve/main/q4/x.gguf":
            self.send_response(302)
            self.send_header("Location", f"http://localhost:{self.server.server_port}/file")
            self.send_header("X-Linked-Size", str(40 << 30))
            self.send_header("X-Linked-Etag", "1" * 64)
        else:
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_GET(self):
        self.server.tokens.append(self.headers["Authorization"])
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(40 << 30))
        self.end_headers()
        with suppress(OSError):  # the reader hangs up
            self.wfile.write(to_bytes(byte_level()) + bytes(2 << 20))

    def log_message(self, *_):
        pass


def test_the_hub(tmp_path, monkeypatch):
    def load(address):
        code = f"import tokmill\ntry: print(tokmill.load_encoding({address!r}).encode('the'))\n"
        return run_python(code + "except OSError as error: print(error)").strip()

    with ThreadingHTTPServer(("127.0.0.1", 0), StandInHub) as server:
        server.tokens, server.status = [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_TOKEN", "made-up")
        assert load("hf:o/m/q4/x.gguf") == "[257]"
        assert server.tokens == [None]
        assert load("hf:o/m/y.gguf") == "hf:o/m has no y.gguf"
        assert "name the .gguf file" in load("hf:o/m")
        server.status = 503
        assert "could not be fetched" in load("hf:o/m/q4/x.gguf")

        cache = tmp_path / "hub" / "models--o--m"
        (cache / "snapshots" / ("1" * 40) / "q4").mkdir(parents=True)
        (cache / "snapshots" / ("1" * 40) / "q4" / "x.gguf").write_bytes(to_bytes(byte_level()))
        (cache / "refs").mkdir(exist_ok=True)
        (cache / "refs" / "main").write_text("1" * 40)
        assert load("hf:o/m/q4/x.gguf") == "[257]"
        server.shutdown()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert load("hf:o/m/q4/x.gguf") == "[257]"
