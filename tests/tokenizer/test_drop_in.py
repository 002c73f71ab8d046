"""Being tiktoken: its names, its behaviour, and the inputs that break it or its imitators."""

import copy
import importlib
import inspect
import json
import pickle
import random
from importlib.util import find_spec

import numpy as np
import pytest
import tiktoken
import tokmill
from hypothesis import given, settings
from hypothesis import strategies as st
from tokmill._patterns.known import R50K

from tests.support.oracles import BYTES, both, build_both, model_folder
from tests.support.processes import run_python
from tests.support.texts import real_text, tricky

EOT = "<|endoftext|>"


def assert_same_signature(ours, theirs):
    def described(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    shared = [p for p in described(ours) if p[0] in inspect.signature(theirs).parameters]
    assert shared == described(theirs), theirs
    for name, kind, default in described(ours):
        is_optional_keyword = (
            kind == inspect.Parameter.KEYWORD_ONLY and default is not inspect.Parameter.empty
        )
        assert (name, kind, default) in shared or is_optional_keyword


@pytest.mark.parametrize("suffix", ["", ".core", ".load", ".model", ".registry"])
def test_public_names_and_signatures(suffix):
    ours, theirs = (importlib.import_module(name + suffix) for name in ("tokmill", "tiktoken"))
    for name, value in vars(theirs).items():
        is_defined_there = getattr(value, "__module__", "").startswith("tiktoken")
        if not name.startswith("_") and (
            is_defined_there or (name.isupper() and name != "TYPE_CHECKING")
        ):
            assert hasattr(ours, name)
            if callable(value):
                assert_same_signature(getattr(ours, name), value)


def test_encoding_methods_and_attributes(enc):
    _, theirs = both("r50k_base")
    for name in set(dir(theirs)) - set(dir(object)) - {"_core_bpe", "__weakref__"}:
        assert hasattr(enc, name)
        if inspect.ismethod(getattr(theirs, name)):
            assert_same_signature(getattr(enc, name), getattr(theirs, name))


def test_models():
    assert list(tokmill.model.MODEL_TO_ENCODING.items()) == list(
        tiktoken.model.MODEL_TO_ENCODING.items()
    )
    for prefix in tiktoken.model.MODEL_PREFIX_TO_ENCODING:
        assert tokmill.encoding_name_for_model(prefix + "x") == tiktoken.encoding_name_for_model(
            prefix + "x"
        )
    assert tokmill.encoding_for_model("gpt2") is tokmill.get_encoding("gpt2")
    assert tokmill.list_encoding_names() == tiktoken.list_encoding_names()
    with pytest.raises(KeyError, match="nonsense"):
        tokmill.encoding_for_model("nonsense")
    with pytest.raises(ValueError, match=r"Unknown encoding r51k.*r50k_base"):
        tokmill.get_encoding("r51k")


def outcome(call):
    try:
        result = call()
    except Exception as error:
        return type(error)
    return (result.dtype, result.tolist()) if isinstance(result, np.ndarray) else result


CALLS = [
    f"encode({EOT!r})",
    f"encode('a' * 300_000 + {EOT!r})",
    f"encode('a{EOT}b', disallowed_special=())",
    f"encode('a{EOT}b', disallowed_special=None)",
    f"encode('a{EOT}b', allowed_special={{'other'}})",
    f"encode('a{EOT}b', allowed_special='all', disallowed_special=[{EOT!r}])",
    f"encode('a{EOT}', allowed_special={EOT!r})",
    "encode('a cat', disallowed_special={'cat'})",
    "encode('a cat', disallowed_special={''})",
    "encode(b'a')",
    "encode(None)",
    "encode_ordinary(3)",
    f"encode_batch(['a', {EOT!r}])",
    "encode_batch(['a', 'b'], disallowed_special=['b'])",
    "encode_batch(['a'], num_threads=0)",
    "encode_ordinary_batch(iter(['a', '']))",
    "encode_ordinary_batch('ab')",
    f"encode_to_numpy('a {EOT}', allowed_special='all')",
    f"encode_to_numpy({EOT!r})",
    f"encode_single_token({EOT!r})",
    "encode_single_token(b'hello')",
    "encode_single_token('hello world')",
    "encode_single_token('')",
    "_encode_single_piece('helloqqqq')",
    "_encode_only_native_bpe('hello  world')",
    "decode([])",
    "decode((31373, True))",
    "decode(range(5))",
    "decode([41840])",
    "decode([41840], 'ignore')",
    "decode([41840], errors='strict')",
    "decode([41840], errors=None)",
    "decode([50257])",
    "decode([-1])",
    "decode([2**32])",
    "decode([2**80])",
    "decode([1.0])",
    "decode('12')",
    "decode(12)",
    "decode({1})",
    "decode(iter([1]))",
    "decode([[1]])",
    "decode_bytes([41840, 0])",
    "decode_single_token_bytes(50256)",
    "decode_single_token_bytes(50257)",
    "decode_tokens_bytes([41840, 235])",
    "decode_with_offsets([64, 41840, 235, 64])",
    "decode_with_offsets([41840])",
    "decode_batch([[64], [41840]], errors='ignore')",
    "decode_bytes_batch([[64], []])",
    "is_special_token(50256)",
    "is_special_token('a')",
    "token_byte_values()",
    "special_tokens_set",
    "max_token_value",
    "__repr__()",
]


@pytest.mark.parametrize("call", CALLS)
def test_same_result_or_exception(call):
    ours, theirs = (outcome(lambda e=e: eval("e." + call, {"e": e})) for e in both("r50k_base"))
    assert ours == theirs


@pytest.mark.parametrize("name", ["r50k_base", "cl100k_base"])
@settings(max_examples=25)
@given(
    start=tricky,
    end=st.sampled_from([" fanta", "\n \t", "中", " 12", EOT, "'", "hello\u3000\u3000"]),
)
def test_encode_with_unstable(name, start, end):
    ours, theirs = (
        e.encode_with_unstable(start[:6] + "1" + end, allowed_special="all") for e in both(name)
    )
    assert (ours[0], sorted(ours[1])) == (theirs[0], sorted(theirs[1]))


def test_huge_runs(enc):
    assert enc.encode(" " * 1_000_000 + "x") == [220] * 999_999 + [2124]
    assert enc.encode("a" * 1_000_000) == [24794] * 250_000


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("a\ud800b", [64, 4210, 65]),
        ("\ud83d\udc4d", [41840, 235]),
        ("\U0001f44d\ud83d\udc4d", [41840, 235] * 2),
        ("\u088f's", [156, 95, 237, 6, 82]),
        ("\n\n", [628]),
        ("\n\nx", [198, 198, 87]),
    ],
    ids=ascii,
)
def test_every_method_that_takes_text(enc, text, ids):
    assert (
        enc.encode(text) == enc.encode_ordinary(text) == enc.encode_to_numpy(text).tolist() == ids
    )
    assert enc.encode_batch([text]) == enc.encode_ordinary_batch([text]) == [ids]
    assert enc.encode_batch_flat([text])[0].tolist() == enc.encode_with_offsets(text)[0] == ids
    assert enc.count(text) == len(ids)
    assert enc.truncate(text, 9) == enc.chunk(text, 9)[0] == text
    stable, _ = enc.encode_with_unstable(text)
    assert stable == ids[: len(stable)]


def test_invalid_bytes(enc):
    assert enc.encode_bytes(b"a\xffb") == enc.encode_bytes(bytearray(b"a\xffb")) == [64, 187, 65]
    assert enc.decode_bytes([64, 187, 65]) == b"a\xffb"


@pytest.mark.parametrize(("name", "token"), [("r50k_base", 50257), ("cl100k_base", 100256)])
def test_unknown_id_is_named(name, token):
    with pytest.raises(KeyError, match=str(token)):
        both(name)[0].decode([64] * 5000 + [token])


def test_decoding_arrays(enc):
    ids = [31373, 995]
    arrays = [np.array(ids, dtype) for dtype in ("u2", "i4", "u4", "i8", "u8", ">i4")]
    for tokens in [*arrays, np.array([31373, 0, 995])[::2], list(arrays[0])]:
        assert enc.decode(tokens) == "hello world"
    padded = [31373, -100, 50300, 2**40, 995]
    for tokens in (padded, np.array(padded)):
        assert enc.decode(tokens, skip_unknown=True) == "hello world"
    for tokens in (np.array([ids]), np.array([1.5])):
        with pytest.raises(TypeError):
            enc.decode(tokens)


def test_decoding_tensors(enc):
    tensor, ids = pytest.importorskip("torch").tensor, [31373, 995]
    assert enc.decode(tensor(ids)) == "hello world"
    assert enc.decode(tensor([31373, -100, 50300, 2**40, 995]), skip_unknown=True) == "hello world"
    assert enc.decode_batch(tensor([ids, ids])) == ["hello world"] * 2
    with pytest.raises(TypeError):
        enc.decode(tensor([ids]))


@pytest.mark.parametrize("first_id", [256, 10**9])
def test_decoding_tokens_of_every_length(first_id):
    tokens = {first_id + size: bytes(range(65, 65 + size)) for size in range(2, 40)}
    ranks = {bytes([byte]): byte for byte in range(256)} | {b: i for i, b in tokens.items()}
    ours = tokmill.Encoding("", pat_str=".", mergeable_ranks=ranks, special_tokens={})
    ids = [*tokens, *reversed(tokens)] * 100
    assert ours.decode_bytes(ids) == b"".join(map(tokens.get, ids))


def test_a_list_that_changes_while_it_is_decoded(enc):
    class Shrinking:
        def __index__(self):
            tokens.clear()
            return 64

    tokens = [Shrinking(), *range(1000, 9000)]
    assert enc.decode(tokens) == "a"


def make(ranks=BYTES, specials=None, **more):
    return tokmill.Encoding(
        "made", pat_str=R50K, mergeable_ranks=ranks, special_tokens=specials or {}, **more
    )


def test_a_missing_byte():
    ranks = {b"a": 0, b"bz": 1, b"b": 2}
    with pytest.raises(ValueError, match=r"0x7a \('z'\)"):
        make(ranks).encode("az")
    assert make(ranks).encode("abz") == build_both(R50K, ranks)[1].encode("abz") == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"ranks": {b"a": 1, b"b": 1}}, ValueError),
        ({"ranks": {}}, ValueError),
        ({"ranks": {b"a": -1}}, OverflowError),
        ({"ranks": {b"a": 2**32}}, OverflowError),
        ({"ranks": {"a": 1}}, TypeError),
        ({"ranks": {b"a" * (2**24 + 1): 1}}, ValueError),
        ({"specials": {"": 300}}, ValueError),
        ({"specials": {"x" * 1025: 300}}, ValueError),
        ({"specials": {b"x": 300}}, TypeError),
        ({"explicit_n_vocab": 257}, AssertionError),
    ],
)
def test_bad_definitions(arguments, error):
    with pytest.raises(error):
        make(**arguments)


def test_an_empty_token_as_whisper_has():
    assert make(BYTES | {b"": 256}).decode([97, 256, 98]) == "ab"


@pytest.mark.parametrize("specials", [{"<a>": 300, "<a>b": 301}, {"<a>b": 301, "<a>": 300}])
def test_overlapping_specials(specials):
    made = make(specials=specials | {"b<": 302})
    assert made.encode("<a>b<a>", allowed_special="all") == [301, 300]
    assert made.encode("<a>b", allowed_special={"<a>"}, disallowed_special=()) == [300, 98]


def test_a_special_token_of_one_byte_beside_a_longer_one():
    made = make(specials={"|": 300, "<a>": 301})
    assert made.encode("b|b<a>|", allowed_special="all") == [98, 300, 98, 301, 300]


def test_pickling_and_copying(enc):
    assert len(pickle.dumps(enc)) < 200
    for original in (enc, make(specials={"<s>": 256})):
        for twin in (
            pickle.loads(pickle.dumps(original)),
            copy.copy(original),
            copy.deepcopy(original),
        ):
            assert twin.name == original.name
            assert twin.encode("hi <s>", allowed_special="all") == original.encode(
                "hi <s>", allowed_special="all"
            )


def test_subclassing():
    class Shouting(tokmill.Encoding):
        def encode(self, text, **options):
            return super().encode(text.upper(), **options)

    shouting = Shouting("loud", pat_str=R50K, mergeable_ranks=BYTES, special_tokens={})
    assert shouting.encode_batch(["a"]) == [shouting.encode("a")] == [[65]]


def test_results_are_the_callers_to_change(enc):
    enc.encode("hello").append(1)
    enc.token_byte_values().clear()
    assert enc.encode("hello") == [31373]
    assert len(enc.token_byte_values()) == 50256


def test_plugins(tmp_path):
    (tmp_path / "tiktoken_ext").mkdir()
    (tmp_path / "tiktoken_ext" / "mine.py").write_text(
        "ENCODING_CONSTRUCTORS = {'mine': lambda: dict(name='mine', pat_str='.', "
        "mergeable_ranks={b'a': 7}, special_tokens={})}"
    )
    code = """
        import tokmill
        print(tokmill.get_encoding("mine").encode("aa"), tokmill.list_encoding_names()[-1])
    """
    assert run_python(code, cwd=tmp_path) == "[7, 7] mine"


@pytest.mark.skipif(not find_spec("langchain_text_splitters"), reason="it needs LangChain")
def test_patching_serves_langchain_and_old_pickles(tmp_path):
    theirs = [both("r50k_base")[1], build_both(R50K, BYTES)[1]]
    (tmp_path / "old.pickle").write_bytes(pickle.dumps(theirs))
    code = """
        import importlib.util, pickle, sys, tokmill
        tokmill.patch_tiktoken()
        import tiktoken.load
        from langchain_text_splitters import TokenTextSplitter
        assert importlib.util.find_spec("tiktoken") and tiktoken.load is tokmill.load
        old = pickle.load(open("old.pickle", "rb"))
        assert all(type(encoding) is tokmill.Encoding for encoding in old)
        print([encoding.encode("a") for encoding in old])
        print(TokenTextSplitter(chunk_size=2, chunk_overlap=0).split_text("one two three"))
        assert "tiktoken._tiktoken" not in sys.modules
    """
    assert run_python(code, cwd=tmp_path) == "[[64], [97]]\n['one two', ' three']"


def test_the_patched_class_has_tiktokens_name_but_its_pickles_do_not(tmp_path):
    code = """
        import copy, pickle, tokmill
        tokmill.patch_tiktoken()
        enc = tokmill.get_encoding("gpt2")
        pickle.dump([enc, copy.deepcopy(enc.with_special_tokens(["<a>"]))], open("pickle", "wb"))
        print(type(enc))
    """
    assert run_python(code, cwd=tmp_path) == "<class 'tiktoken.core.Encoding'>"
    assert b"tokmill._patching.tiktoken" in (tmp_path / "pickle").read_bytes()
    found = pickle.loads((tmp_path / "pickle").read_bytes())
    assert [(type(each), each.n_vocab - 50257) for each in found] == [
        (tokmill.Encoding, 0),
        (tokmill.Encoding, 1),
    ]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("deepseek-v4", "not special|no single pattern"),
        ("qwen2", "normalizes"),
        ("llama2", "normalizes"),
    ],
)
def test_no_pattern_is_given_that_would_make_other_ids(model, reason):
    with pytest.raises(AttributeError, match=f"({reason}).*tokenizer.json"):
        _ = tokmill.load_encoding(model_folder(model))._pat_str


@pytest.mark.parametrize("model", ["llama3", "tekken", "kimi-k2"])
def test_a_pattern_that_is_given_describes_the_tokenizer(model):
    ours = tokmill.load_encoding(model_folder(model))
    _, theirs = build_both(ours._pat_str, ours._mergeable_ranks, ours._special_tokens)
    assert theirs.encode(real_text()) == ours.encode(real_text())


@pytest.mark.parametrize("change", ["merges reversed", "a gap", "a chain"])
def test_what_else_tiktoken_cannot_be_told(change, tmp_path):
    tokmill.train_from_iterator([real_text()], 400, pattern="llama3").save(
        tmp_path / "tokenizer.json"
    )
    assert hasattr(tokmill.load_encoding(tmp_path), "_pat_str")
    content = json.loads((tmp_path / "tokenizer.json").read_bytes())
    steps = content["pre_tokenizer"]["pretokenizers"]
    if change == "merges reversed":
        content["model"]["merges"].reverse()
    elif change == "a gap":
        steps[0]["pattern"]["Regex"] = r"\w+"
    else:
        steps.insert(0, {"type": "Digits", "individual_digits": True})
    (tmp_path / "tokenizer.json").write_text(json.dumps(content))
    assert not hasattr(tokmill.load_encoding(tmp_path), "_pat_str")


def test_encoding_imports_nothing_heavy():
    code = """
        import sys, tokmill
        tokmill.get_encoding("gpt2").encode("hi")
        heavy = {"numpy", "regex", "click", "rich", "platformdirs", "torch", "dataclasses"}
        print(sorted(heavy & set(sys.modules)))
    """
    assert run_python(code) == "[]"


def test_kernel_variable():
    code = "import tokmill; print(tokmill._native.kernel())"
    assert run_python(code, env={"TOKMILL_KERNEL": "portable"}) == "portable"
    with pytest.raises(AssertionError, match="no kernel 'sse9'"):
        run_python(code, env={"TOKMILL_KERNEL": "sse9"})


def test_the_module_load_is_an_attribute():
    assert run_python("import tokmill as tiktoken; print(tiktoken.load.__name__)") == "tokmill.load"


@pytest.mark.parametrize("looked_up", [False, True])
def test_the_patch_keeps_what_was_added_to_tiktoken(looked_up):
    code = f"""
import tiktoken, tokmill
from tiktoken_ext import openai_public
def tiny():
    ranks = {{b"a": 7}}
    return dict(name="r50k_base", pat_str=".", mergeable_ranks=ranks, special_tokens={{}})
tiktoken.model.MODEL_TO_ENCODING["mine"] = "tiny"
tiktoken.model.MODEL_PREFIX_TO_ENCODING["my-"] = "r50k_base"
openai_public.ENCODING_CONSTRUCTORS.update(tiny=tiny, r50k_base=tiny)
if {looked_up}:
    tiktoken.list_encoding_names()
tokmill.patch_tiktoken()
tokmill.patch_tiktoken()
found = [tiktoken.encoding_for_model(name) for name in ("mine", "my-2", "gpt2")]
print([each.encode("a") for each in found], type(found[0]) is tokmill.Encoding)
"""
    assert run_python(code) == "[[7], [7], [64]] True"


def test_many_choices_of_special_tokens_in_rotation():
    specials = {f"<{'|' * (n % 3)}{n}>": 300 + n for n in range(200)}
    ours, theirs = build_both(r"[\s\S]", BYTES, specials)
    rng = random.Random(0)
    for _ in range(300):
        allowed, text = set(rng.sample(list(specials), 3)), "".join(rng.sample(list(specials), 50))
        options = {"allowed_special": allowed, "disallowed_special": ()}
        assert ours.encode(text, **options) == theirs.encode(text, **options)
        assert ours.encode("".join(allowed), allowed_special=allowed) == [
            specials[t] for t in allowed
        ]
        with pytest.raises(ValueError, match="disallowed"):
            ours.encode(text, allowed_special=allowed)
