"""Sped-up tokenizers against the same ones left alone. CI runs this on transformers 4 and 5."""

import copy
import json
import pickle
import random
from operator import methodcaller

import numpy as np
import pytest
import tokenizers
import tokmill
from tokenizers import AddedToken, normalizers
from tokenizers import pre_tokenizers as pre

from tests.support import small_models
from tests.support.oracles import model_folder
from tests.support.processes import run_python
from tests.support.texts import documents, odd_text

pytest.importorskip("transformers")

import torch
from tokmill._transformers import backend as watching
from transformers import AutoTokenizer, BatchEncoding, PreTrainedTokenizerFast

from tests.support.sped_up import byte_level, described, make, outcome, random_call, twins


@pytest.fixture(autouse=True)
def compile_after_each_change(monkeypatch):
    monkeypatch.setattr(watching, "WORTH_COMPILING", 0)


@pytest.fixture
def backend_calls(monkeypatch):
    """Lists the calls that a sped-up tokenizer leaves to its backend."""
    calls = []

    def counting(original):
        return lambda self, *args, **kwargs: calls.append(self) or original(self, *args, **kwargs)

    for name in ("encode_batch", "decode"):
        monkeypatch.setattr(
            tokenizers.Tokenizer, name, counting(getattr(tokenizers.Tokenizer, name))
        )
    return lambda tokenizer: sum(id(call) == id(vars(tokenizer)["_tokenizer"]) for call in calls)


def check_differentially(ours, theirs, backend_calls, rounds):
    rng, answered, left_to_backend = random.Random(0), 0, 0
    for _ in range(rounds):
        texts, options = random_call(rng)
        for name in ("truncation_side", "padding_side"):
            side = rng.choice(["left", "right"])
            setattr(ours, name, side)
            setattr(theirs, name, side)
        in_full = rng.random() < 0.2

        def call(tokenizer, texts=texts, options=options, in_full=in_full):
            return described(tokenizer(*texts, **options), in_full)

        expected, before = outcome(call, theirs), backend_calls(ours)
        assert outcome(call, ours) == expected, (texts, options)
        if isinstance(expected, list):
            answered += 1
            left_to_backend += backend_calls(ours) > before
    assert answered > rounds / 2
    assert left_to_backend < answered / 3

    every_id = list(range(len(theirs) + 2))
    for _ in range(rounds // 4):
        ids = theirs.encode(odd_text(rng.random(), 6))
        rows = [ids, rng.choices(every_id[:300] + every_id[-300:], k=4), []]
        square = [rng.choices(ids or [0], k=3) for _ in range(2)]
        options = {
            name: rng.random() < 0.5
            for name in ("skip_special_tokens", "clean_up_tokenization_spaces")
        }
        for batch in (rows, np.array(square), torch.tensor(square), square[0]):
            assert ours.batch_decode(batch, **options) == theirs.batch_decode(batch, **options)
            assert ours.decode(batch[0], **options) == theirs.decode(batch[0], **options)
        assert outcome(methodcaller("decode", rows), ours) == outcome(
            methodcaller("decode", rows), theirs
        )


STYLES = ["plain", "nfc", "roberta", "bert", "reversed", "llama", "llama, normalized specials"]
STYLES += ["mistral", "gemma", "fused unknown", "some bytes", "digits first", "replacements"]


@pytest.mark.parametrize(
    "style", [*STYLES[:6], *(pytest.param(each, marks=pytest.mark.heavy) for each in STYLES[6:])]
)
@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
def test_every_result_is_the_same(style, backend_calls):
    check_differentially(*twins(make(style)), backend_calls, rounds=400)


OPEN = ["llama3", "qwen2", "deepseek-v4", "tekken", "kimi-k2", "llama2", "mistral-v03", "gemma4"]
ON_THE_HUB = [
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]


@pytest.mark.heavy
@pytest.mark.parametrize("name", OPEN + ON_THE_HUB)
@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
def test_every_family(name, backend_calls, huggingface_hub_allowed):
    theirs = AutoTokenizer.from_pretrained(name if "/" in name else model_folder(name))
    theirs.pad_token = theirs.pad_token or theirs.eos_token
    theirs.model_max_length = 64  # which "max_length" pads to
    check_differentially(*twins(theirs), backend_calls, rounds=300)


def test_the_usual_calls_never_reach_the_backend(backend_calls):
    ours, theirs = twins(make("llama"))
    texts = documents()[:3]
    options = {
        "padding": True,
        "truncation": True,
        "max_length": 64,
        "return_offsets_mapping": True,
    }
    before = backend_calls(ours)
    batch = ours(texts, texts, return_overflowing_tokens=True, return_tensors="pt", **options)
    assert ours.batch_decode(batch["input_ids"]) == theirs.batch_decode(batch["input_ids"])
    assert ours.decode(ours.encode("a c")) == ours.decode(ours("a c").input_ids) == "<s> a c"
    assert batch.sequence_ids(1)[:2] == [None, 0]
    assert ours(["a", "b c"], is_split_into_words=True).word_ids()[-1] == 1
    assert ours.tokenize("a") == theirs.tokenize("a")
    assert ours.batch_decode([[1]], spaces_between_special_tokens=True) == ["<s>"]
    assert backend_calls(ours) == before
    assert outcome(lambda it: it("a b c", truncation="only_second", max_length=2), ours)[1]
    assert backend_calls(ours) > before


def test_a_tokenizer_that_keeps_changing_is_compiled_once_it_rests(backend_calls, monkeypatch):
    monkeypatch.setattr(watching, "WORTH_COMPILING", 0.1)
    ours, theirs = twins(make())
    compiled, compile_backend = [], watching.compile_backend
    monkeypatch.setattr(
        watching, "compile_backend", lambda it: compiled.append(it) or compile_backend(it)
    )
    for word in documents()[0].split()[:60]:
        assert ours.tokenize(word) == theirs.tokenize(word)
        assert ours.add_tokens([word]) == theirs.add_tokens([word])
    assert not compiled
    assert ours(documents()[:9]) == theirs(documents()[:9])
    before = backend_calls(ours)
    assert ours("a") == theirs("a")
    assert (len(compiled), backend_calls(ours)) == (1, before)


@pytest.mark.parametrize("text", ["\ud83d", ["a", None], [], 5, [["a"]], b"a", ["é\udc00"]])
def test_bad_input_gets_the_same_error(text):
    ours, theirs = twins(make())
    for call in (
        lambda tok: tok(text),
        lambda tok: tok.decode([-1]),
        lambda tok: tok.decode([1.5]),
    ):
        assert outcome(call, ours) == outcome(call, theirs)


def test_a_special_token_that_a_whole_piece_spells():
    ours, theirs = twins(make("whole pieces"))
    expected = theirs("<tool><s>", split_special_tokens=True, add_special_tokens=False)
    assert ours("<tool><s>", split_special_tokens=True, add_special_tokens=False) == expected
    assert expected.input_ids[-1] == theirs.bos_token_id


def test_a_special_token_that_is_text_hides_the_added_token_within_it(backend_calls):
    theirs = make()
    theirs.add_tokens([AddedToken("d|", normalized=False)])
    ours, _ = twins(theirs)
    expected, before = theirs("<|end|> d|", split_special_tokens=True), backend_calls(ours)
    assert ours("<|end|> d|", split_special_tokens=True) == expected
    assert backend_calls(ours) == before


def test_chat_templates():
    ours, theirs = twins(make("mistral"))
    chat = [{"role": "user", "content": "Hi <tool>"}, {"role": "assistant", "content": "the 😀"}]
    options = {"return_dict": True, "return_assistant_tokens_mask": True, "padding": True}
    expected = theirs.apply_chat_template([chat, chat[:1]], **options)
    assert ours.apply_chat_template([chat, chat[:1]], **options) == expected
    assert 1 in expected["assistant_masks"][0]


CHANGES = [
    lambda tok: tok.add_tokens(["parser"]),
    lambda tok: tok.add_special_tokens({"pad_token": "[PAD]"}),
    lambda tok: setattr(tok, "add_bos_token", True),
    lambda tok: setattr(tok, "add_eos_token", True),
    lambda tok: tok.add_tokens([AddedToken("parser", lstrip=True)]),
    lambda tok: setattr(tok.backend_tokenizer.pre_tokenizer, "add_prefix_space", True),
    lambda tok: tok.backend_tokenizer.add_tokens(["he"]),
    lambda tok: setattr(tok, "split_special_tokens", True),
    lambda tok: setattr(tok, "model_input_names", ["input_ids"]),
    lambda tok: setattr(
        tok.backend_tokenizer, "post_processor", byte_level("roberta").post_processor
    ),
    lambda tok: setattr(tok, "_tokenizer", small_models.from_tokenizers("llama")),
]


def test_later_changes_are_followed(backend_calls):
    ours, theirs = twins(make())
    text = "the  parser<s>[PAD]"
    early, expected = ours(text), theirs(text)
    for change in CHANGES:
        change(ours)
        change(theirs)
        assert ours(text) == theirs(text)
        before = backend_calls(ours)
        if ours.pad_token_id is not None:
            assert ours([text, ""], padding=True) == theirs([text, ""], padding=True)
        assert backend_calls(ours) == before
    assert early.tokens() == expected.tokens()


def test_a_change_through_a_backend_that_someone_holds():
    ours, theirs = twins(make())
    held = ours.backend_tokenizer
    ours("the")
    for backend in (held, theirs.backend_tokenizer):
        backend.add_tokens(["h"])
    del held
    assert ours("the") == theirs("the")

    other = copy.copy(ours)
    other._tokenizer = small_models.from_tokenizers("llama")
    assert other.encode("the") == make("llama").encode("the")
    assert ours("the") == theirs("the")


def reordered_model(backend):
    model = json.loads(backend.to_str())["model"]
    vocab = model["vocab"] | {"a": model["vocab"]["b"], "b": model["vocab"]["a"]}
    return tokenizers.models.BPE(vocab, list(map(tuple, model["merges"])))


def in_a_sequence(backend):
    backend.pre_tokenizer = pre.Sequence([pre.Digits(), backend.pre_tokenizer])
    return backend.pre_tokenizer


def assigned_normalizer(backend):
    backend.normalizer = normalizer = normalizers.Prepend("a")
    return normalizer


@pytest.mark.parametrize(
    ("fetch", "change"),
    [
        (lambda it: it, lambda it: setattr(it, "model", reordered_model(it))),
        (lambda it: it, lambda it: it.__setstate__(byte_level("roberta").__getstate__())),
        (lambda it: it.pre_tokenizer, lambda it: setattr(it, "add_prefix_space", True)),
        (lambda it: it.model, lambda it: setattr(it, "end_of_word_suffix", "e")),
        (in_a_sequence, lambda it: it.__setitem__(0, pre.Split("h", "isolated"))),
        (lambda it: in_a_sequence(it)[1], lambda it: setattr(it, "add_prefix_space", True)),
        (assigned_normalizer, lambda it: setattr(it, "prepend", "b")),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no longer runs")
def test_a_change_through_a_part_that_was_fetched_earlier(fetch, change):
    ours, theirs = twins(make())
    parts = [fetch(tokenizer.backend_tokenizer) for tokenizer in (ours, theirs)]
    before = [ours("a b the 12") for _ in range(2)][-1]
    for part in parts:
        change(part)
    assert ours("a b the 12") == theirs("a b the 12") != before


def test_a_change_to_what_we_cannot_run():
    ours, theirs = twins(make())
    for tokenizer in (ours, theirs):
        tokenizer.backend_tokenizer.normalizer = normalizers.Replace(tokenizers.Regex(r"(e)\1"), "")
    with pytest.warns(UserWarning, match="no longer runs on tokmill.*refers back") as warned:
        results = [ours("The") for _ in range(3)]
    assert (len(warned), results) == (1, [theirs("The")] * 3)


def test_copies_pickles_and_files(backend_calls, tmp_path):
    ours, theirs = twins(make("llama"))
    assert type(ours) is type(theirs)
    pickled = pickle.dumps(ours)
    assert b"tokmill._transformers.hooks" in pickled
    assert b"HookedFollower" in pickled
    batch = ours(["a", "a b"], padding=True, truncation=True, max_length=9)
    outcome(lambda it: it("a b c", truncation="only_second", max_length=2, padding=True), ours)
    assert pickle.loads(pickle.dumps(batch)).word_ids(1) == [None, 0, None]
    assert pickle.dumps(ours) == pickled

    for other in (copy.deepcopy(ours), pickle.loads(pickled)):
        other.add_tokens(["zz"])
        assert other.encode("zz")[-1] == len(ours)
        before = backend_calls(other)
        assert (other("a") == theirs("a"), backend_calls(other)) == (True, before)
    assert ours("zz") == theirs("zz")

    for name, tokenizer in (("ours", ours), ("theirs", theirs)):
        tokenizer.save_pretrained(tmp_path / name)
    for path in (tmp_path / "theirs").iterdir():
        assert (tmp_path / "ours" / path.name).read_bytes() == path.read_bytes()


def test_a_new_process_is_fast_and_the_patch_applies_to_loading(tmp_path):
    ours, theirs = twins(make("llama"))
    (tmp_path / "pickle").write_bytes(pickle.dumps(ours))
    theirs.save_pretrained(tmp_path)
    code = f"""
import pathlib, pickle, tokenizers, transformers
folder = pathlib.Path({str(tmp_path)!r})
found = [pickle.loads((folder / "pickle").read_bytes())]
import tokmill
tokmill.patch_transformers()
tokmill.patch_transformers()
found.append(transformers.AutoTokenizer.from_pretrained(folder))
tokenizers.Tokenizer.encode_batch = None
print([tokenizer(["a b"]).input_ids[0] for tokenizer in found])
"""
    assert json.loads(run_python(code)) == [theirs.encode("a b")] * 2


def test_a_subclass_keeps_its_overrides():
    class Shouting(PreTrainedTokenizerFast):
        def _encode_plus(self, text, *args, **kwargs):
            return super()._encode_plus(text.upper(), *args, **kwargs)

        def _decode(self, *args, **kwargs):
            return super()._decode(*args, **kwargs) + "!"

    tokenizer = tokmill.speed_up(Shouting(tokenizer_object=byte_level("plain")))
    assert tokenizer.batch_decode([tokenizer("a").input_ids, tokenizer.encode("b")]) == ["A!", "B!"]


def test_a_method_patched_on_one_tokenizer_still_runs():
    tokenizer = tokmill.speed_up(PreTrainedTokenizerFast(tokenizer_object=byte_level("plain")))
    encode_plus, decode = tokenizer._encode_plus, tokenizer._decode
    tokenizer._encode_plus = lambda text, **options: encode_plus(text.upper(), **options)
    tokenizer._decode = lambda *args, **options: decode(*args, **options) + "!"
    assert tokenizer.batch_decode([tokenizer("a").input_ids, tokenizer.encode("b")]) == ["A!", "B!"]


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (tokenizers.models.WordLevel({"[UNK]": 0}, unk_token="[UNK]"), "WordLevel"),
        (tokenizers.models.BPE({"a": 0}, [], dropout=0.5), "dropout"),
    ],
)
def test_what_we_cannot_run_is_left_as_it_is(model, named):
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(model))
    pickled = pickle.dumps(tokenizer)
    with pytest.warns(UserWarning, match=f"left as it is.*{named}") as warned:
        assert tokmill.speed_up(tokenizer).encode("a") == [0]
    assert (len(warned), pickle.dumps(tokenizer)) == (1, pickled)
    with pytest.raises(TypeError, match="not str"):
        tokmill.speed_up("gpt2")


def test_word_ids_describe_the_row_that_tokmill_gave(backend_calls):
    ours = tokmill.speed_up(make("bert"))
    words = ["Unbelievably", " tokenized", " words", "!"]
    sizes = [len(ours.encode(word, add_special_tokens=False)) for word in words]
    of_each_token = [number for number, size in enumerate(sizes) for _ in range(size)]
    width = sum(sizes[:2]) + 2
    before = backend_calls(ours)
    batch = ours(["".join(words), words[3]], padding=True, truncation=True, max_length=width)
    assert backend_calls(ours) == before
    # They are worked out only now, and still go by the call's own vocabulary.
    ours.add_tokens(["believ"])
    ours("Another call", truncation=True, max_length=3)
    assert batch.word_ids(0) == [None, *of_each_token[: width - 2], None]
    assert batch.word_ids(1) == [None, 0] + [None] * (width - 2)
    assert [row.ids for row in batch.encodings] == batch["input_ids"]


def add_a_special_token_again(tokenizer):
    tokenizer.add_tokens(["</s>"])


def change_the_normalizer_under_an_added_token(tokenizer):
    tokenizer.backend_tokenizer.normalizer = normalizers.Sequence([normalizers.NFC()])
    tokenizer.add_tokens(["foo"])
    tokenizer.backend_tokenizer.normalizer[0] = normalizers.Replace("o", "0")


def add_a_normalized_token_again(tokenizer):
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("o", "0")
    tokenizer.add_tokens(["foo"])
    tokenizer.add_tokens([AddedToken("foo", normalized=False)])


@pytest.mark.filterwarnings("ignore:.*no longer runs on tokmill")
@pytest.mark.parametrize(
    "change",
    [
        add_a_special_token_again,
        change_the_normalizer_under_an_added_token,
        add_a_normalized_token_again,
    ],
)
def test_a_state_that_the_backends_description_hides(change):
    ours, theirs = twins(make("plain"))
    change(ours)
    change(theirs)
    for split in (False, True):
        options = {"text": "a foo</s>", "split_special_tokens": split}
        assert ours.encode(**options) == theirs.encode(**options)
        ids = theirs.encode(**options)
        assert ours.decode(ids) == theirs.decode(ids)


def test_a_character_with_no_token_in_what_is_cut_off():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, []))
    backend.pre_tokenizer = pre.Whitespace()
    ours, theirs = twins(PreTrainedTokenizerFast(tokenizer_object=backend))
    options = {"text": "a " * 5000 + "z", "truncation": True, "max_length": 2}
    assert ours(**options).word_ids() == theirs(**options).word_ids()


def test_a_batch_is_made_from_one_of_our_encodings():
    encoding = twins(make())[0]("a b").encodings[0]
    assert BatchEncoding({"input_ids": encoding.ids}, encoding).tokens() == encoding.tokens


def test_a_stand_in_as_the_backend(monkeypatch):
    monkeypatch.setattr(tokenizers.decoders, "DecodeStream", tokenizers.decoders.DecodeStream)
    ours, _ = twins(make())
    ours._tokenizer = tokmill.speed_up(byte_level("plain"))
    ours("a")
    ours.add_tokens(["xyz"])
    assert ours.encode("xyz") == [len(ours) - 1]


def test_a_list_that_holds_itself():
    ours, theirs = twins(make())
    endless = []
    endless.append(endless)
    assert outcome(lambda it: it(endless), ours) == outcome(lambda it: it(endless), theirs)
