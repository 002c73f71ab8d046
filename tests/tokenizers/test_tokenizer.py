"""Our Tokenizer's files, errors, parts and threads, and how it stands in for tokenizers' own."""

import asyncio
import copy
import gc
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokenizers
import tokmill
from tokenizers import normalizers, pre_tokenizers
from tokmill.tokenizers import AddedToken, Encoding, Tokenizer

from tests.support import small_models
from tests.support.encodings import described, outcome
from tests.support.processes import ROOT, run_python
from tests.support.texts import documents


@pytest.fixture
def theirs():
    return small_models.from_tokenizers("llama")


@pytest.fixture
def ours(theirs):
    return Tokenizer.from_str(theirs.to_str())


@pytest.fixture
def path(theirs, tmp_path):
    theirs.save(str(tmp_path / "tokenizer.json"))
    return tmp_path / "tokenizer.json"


@pytest.fixture(autouse=True)
def restore_the_stream(monkeypatch):
    monkeypatch.setattr(tokenizers.decoders, "DecodeStream", tokenizers.decoders.DecodeStream)


def test_it_saves_the_bytes_that_tokenizers_does(ours, theirs, path, tmp_path):
    Tokenizer.from_file(path).save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == path.read_bytes()
    assert Tokenizer.from_buffer(path.read_bytes()).to_str() == theirs.to_str() == ours.to_str()


def test_it_needs_no_tokenizers(theirs, path):
    code = f"""
import pickle, sys
sys.modules["tokenizers"] = None
from tokmill.tokenizers import AddedToken, DecodeStream, Tokenizer
tokenizer = pickle.loads(pickle.dumps(Tokenizer.from_file({str(path)!r})))
tokenizer.add_tokens([AddedToken("zz")])
tokenizer.enable_truncation(50)
ids, stream = tokenizer.encode("the zz").ids, DecodeStream()
print([ids, "".join(stream.step(tokenizer, token) or "" for token in ids)])
"""
    theirs.add_tokens(["zz"])
    ids = theirs.encode("the zz").ids
    assert run_python(code).strip() == str([ids, theirs.decode(ids, False)])


@pytest.mark.parametrize(
    "call",
    [
        lambda it: it.encode(None),
        lambda it: it.encode("\ud800"),
        lambda it: it.encode(["a"]),
        lambda it: it.encode("a", is_pretokenized=True),
        lambda it: it.encode(["a", 1], is_pretokenized=True),
        lambda it: it.encode_batch("ab"),
        lambda it: it.encode_batch([("a", "b", "c")]),
        lambda it: it.encode_batch(iter("ab")),
        lambda it: it.decode([-1]),
        lambda it: it.decode([2**32]),
        lambda it: it.decode([1.0]),
        lambda it: it.decode("ab"),
        lambda it: it.id_to_token(-1),
        lambda it: it.token_to_id(1),
        lambda it: it.add_tokens("ab"),
        lambda it: it.add_tokens([1]),
        lambda it: it.enable_truncation(-1),
        lambda it: it.enable_truncation(5, strategy="any"),
        lambda it: it.enable_truncation(5, stride=9),
        lambda it: it.enable_padding(direction="up"),
        lambda it: it.enable_padding(pad_id=-1),
        lambda it: it.enable_truncation(2, strategy="only_second") or it.encode("a b c d"),
        lambda it: it.encode("a").token_to_word(-1),
        lambda it: it.encode("a").truncate(1, direction="up"),
        lambda it: it.post_process("a"),
        lambda it: setattr(it, "normalizer", "lower"),
        lambda it: it.from_buffer(b"{"),
    ],
)
def test_a_bad_call_raises_the_same_type(ours, theirs, call):
    assert outcome(call, ours)[0] is outcome(call, theirs)[0]


def test_arrays_are_taken_where_lists_are(ours, theirs):
    words, ids = np.array(["the", "a b"], object), theirs.encode("the a").ids
    assert ours.encode(words, None, True).ids == theirs.encode(words, None, True).ids
    assert ours.encode_batch(words)[1].ids == theirs.encode("a b").ids
    assert ours.decode(np.array(ids)) == theirs.decode(ids)
    assert ours.encode("the a").token_to_chars(np.int64(1)) == theirs.encode("the a").offsets[1]


def test_the_calls_for_asyncio(ours, theirs):
    async def round_trip(tokenizer):
        rows = [await tokenizer.async_encode("a"), *await tokenizer.async_encode_batch(["b"])]
        rows += await tokenizer.async_encode_batch_fast(["c"], add_special_tokens=False)
        return await tokenizer.async_decode_batch([row.ids for row in rows], False)

    assert asyncio.run(round_trip(ours)) == asyncio.run(round_trip(theirs))


def test_an_encoding_outlives_its_tokenizer_and_its_words(theirs):
    words = ["the", "parser"]
    expected = described(theirs.encode(words, is_pretokenized=True))
    encoding = Tokenizer.from_str(theirs.to_str()).encode(words, is_pretokenized=True)
    words.clear()
    gc.collect()
    assert described(encoding) == expected
    with pytest.raises(TypeError, match="expected an Encoding"):
        Encoding.__new__(Encoding).ids  # noqa: B018


def test_long_documents_are_cut_short_and_still_overflow(ours, theirs):
    for each in (ours, theirs):
        each.enable_truncation(300, stride=20)
        each.enable_padding()
    texts = documents()[:6]
    expected = list(map(described, theirs.encode_batch(texts)))
    assert list(map(described, ours.encode_batch(texts))) == expected


def test_an_added_token_is_as_tokenizers_has_it():
    for options in ({}, {"special": True}, {"special": True, "normalized": True, "lstrip": True}):
        ours, theirs = AddedToken("a", **options), tokenizers.AddedToken("a", **options)
        assert (repr(ours), str(ours), ours) == (repr(theirs), "a", theirs)
        assert {pickle.loads(pickle.dumps(ours))} == {ours}


def test_adding_words_does_not_compile_the_model_again(ours, monkeypatch):
    monkeypatch.setattr(tokmill._native.Engine, "of_bpe", None)
    for word in ("zzq", "qqz"):
        ours.add_tokens([word])
        assert ours.encode(word).ids[-1] == ours.get_vocab_size() - 1


def test_a_copy_goes_its_own_way(ours):
    for other in (copy.copy(ours), copy.deepcopy(ours)):
        other.add_tokens(["zz"])
        other.enable_truncation(3)
    assert (ours.token_to_id("zz"), ours.truncation) == (None, None)


def test_a_change_to_a_part_is_followed(ours, theirs):
    for each in (ours, theirs):
        each.pre_tokenizer = held = pre_tokenizers.Digits()
        each.encode("a")
        held.individual_digits = True
        each.normalizer[0].prepend = "e"
        each.normalizer = each.normalizer  # which normalizes the added tokens anew
    assert described(ours.encode("the 123")) == described(theirs.encode("the 123"))
    assert json.loads(ours.to_str()) == json.loads(theirs.to_str())
    assert ours.model.token_to_id("a") == theirs.token_to_id("a")


def test_it_is_built_from_a_model():
    ours = Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "a": 1, "##b": 2}))
    ours.pre_tokenizer = pre_tokenizers.Whitespace()
    assert ours.encode("ab c").tokens == ["a", "##b", "[UNK]"]


class Shouting:
    def normalize(self, text):
        text.uppercase()


def test_training_and_python_parts_are_refused_by_name(ours):
    with pytest.raises(ValueError, match="trainers"):
        ours.train_from_iterator(["a"])
    with pytest.raises(ValueError, match="normalizer that is written in Python"):
        ours.normalizer = normalizers.Normalizer.custom(Shouting())


def test_threads_encode_while_one_adds_tokens(ours, theirs):
    texts = [text[:3000] for text in documents()[:20]]
    expected = list(map(described, theirs.encode_batch(texts)))
    shared = ours.encode_batch(texts)

    def work(number):
        ours.add_tokens([f"<new {number}>"])
        rows = shared[number % 20], ours.encode(texts[number % 20])
        return all(described(row) == expected[number % 20] for row in rows)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(120)))
    assert ours.get_vocab_size() == theirs.get_vocab_size() + 120


def test_speed_up_gives_one_that_passes_for_the_original(theirs):
    ours = tokmill.speed_up(theirs)
    assert isinstance(ours, Tokenizer)
    assert isinstance(ours, tokenizers.Tokenizer)
    assert isinstance(ours.encode("a"), Encoding)
    assert type(ours.get_added_tokens_decoder()[0]) is tokenizers.AddedToken
    for other in (ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)), theirs):
        stream = tokenizers.decoders.DecodeStream([1], skip_special_tokens=True)
        assert "".join(stream.step(other, i) or "" for i in other.encode("the a").ids) == "the a"


@pytest.mark.parametrize(
    "change",
    [
        lambda it: setattr(it, "normalizer", normalizers.Normalizer.custom(Shouting())),
        lambda it: setattr(it, "normalizer", normalizers.Replace(tokenizers.Regex(r"(e)\1"), "")),
        lambda it: setattr(it.model, "dropout", 1.0),
        lambda it: it.train_from_iterator(["see the"] * 3),
    ],
)
def test_the_original_takes_over_what_we_refuse(theirs, change):
    ours = tokmill.speed_up(theirs)
    with pytest.warns(UserWarning, match="no longer runs on tokmill") as warned:  # noqa: PT031
        for each in (ours, theirs):
            each.enable_truncation(9)
            change(each)
        found = [described(ours.encode("see the")) for _ in range(2)]
    assert (len(warned), found) == (1, [described(theirs.encode("see the"))] * 2)
    assert ours.truncation == theirs.truncation


def test_the_patch_applies_to_loading(path, tmp_path):
    tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a")).save(str(tmp_path / "other"))
    code = f"""
import warnings, tokenizers, tokmill
from tokenizers import Tokenizer
tokmill.patch_tokenizers()
tokmill.patch_tokenizers()
warnings.simplefilter("error")
Tokenizer.from_str(Tokenizer(tokenizers.models.BPE()).to_str())
warnings.simplefilter("default")
ours = Tokenizer.from_file({str(path)!r})
print(type(Tokenizer.from_str(ours.to_str()).encode("a")).__module__)
with warnings.catch_warnings(record=True) as warned:
    print(type(Tokenizer.from_file({str(tmp_path / "other")!r})).__module__, warned[0].message)
"""
    first, second = run_python(code).splitlines()
    assert first == "tokmill.tokenizers"
    assert second.startswith("tokenizers this Tokenizer is left as it is")
    assert "WordLevel" in second


def test_frozen_pickles():
    """They are of version 1. Never remake the file."""
    frozen = pickle.loads((ROOT / "tests" / "frozen" / "tokenizers-1.pickle").read_bytes())
    for tokenizer in (frozen["tokenizer"], frozen["stand-in"]):
        assert described(tokenizer.encode(*frozen["texts"])) == frozen["described"]
    assert described(frozen["encoding"]) == frozen["described"]
    assert frozen["token"] == AddedToken("zz", lstrip=True)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_pickle_protocol(ours, protocol):
    tokenizer, encoding = pickle.loads(pickle.dumps((ours, ours.encode("the a")), protocol))
    assert described(encoding) == described(tokenizer.encode("the a"))


def test_an_old_files_model_is_saved_with_its_settings():
    old = json.dumps({"model": {"vocab": {"a": 0}, "merges": []}})
    assert Tokenizer.from_str(old).to_str() == tokenizers.Tokenizer.from_str(old).to_str()


def test_spans_are_trimmed_any_number_of_times(ours):
    ours.post_processor = tokenizers.processors.ByteLevel()
    encoding = ours.encode("the a")
    expected = encoding.offsets
    for _ in range(100_000):
        encoding = ours.post_process(encoding)
    assert encoding.offsets == expected


@pytest.mark.parametrize(
    "use",
    [
        copy.deepcopy,
        lambda it: pickle.loads(pickle.dumps(it)),
        lambda it: it.enable_padding() or it,
    ],
)
def test_any_call_hands_over_after_a_part_has_changed(theirs, use):
    ours = tokmill.speed_up(theirs)
    ours.model.dropout = theirs.model.dropout = 1.0
    with pytest.warns(UserWarning, match="dropout"):
        used = use(ours)
    assert used.encode("the a").ids == theirs.encode("the a").ids


def test_a_callers_mistake_does_not_hand_over(theirs):
    ours = tokmill.speed_up(theirs)
    for mistake in (lambda: ours.token_to_id("\ud800"), lambda: ours.enable_padding("up")):
        with pytest.raises(ValueError):
            mistake()
    ours.__setstate__(theirs.__getstate__())
    assert isinstance(ours.encode("a"), Encoding)


@pytest.mark.parametrize("special", [False, True])
def test_a_normalizer_that_is_changed_under_an_added_token(special):
    letters = tokenizers.models.BPE({letter: i for i, letter in enumerate("abAB")}, [])
    theirs = tokenizers.Tokenizer(letters)
    theirs.normalizer = normalizers.BertNormalizer(lowercase=True)
    theirs.add_tokens([tokenizers.AddedToken("AB", normalized=True, special=special)])
    ours = Tokenizer.from_str(theirs.to_str())
    for each in (ours, theirs):
        each.normalizer.lowercase = False
    with pytest.raises(RuntimeError, match="assign it again"):
        ours.encode("AB")
    with pytest.raises(ValueError, match="assign it again"):
        tokmill.load_encoding(theirs)
    with pytest.warns(UserWarning, match="assign it again"):
        assert tokmill.speed_up(theirs) is theirs
    for each in (ours, theirs):
        each.normalizer = each.normalizer
    assert ours.encode("ABab").ids == theirs.encode("ABab").ids == [4, 0, 1]


def test_a_token_that_was_special_once_is_skipped_after_falling_back(theirs):
    stand_in = tokmill.speed_up(copy.copy(theirs))
    for each in (stand_in, theirs):
        each.add_special_tokens(["zzz"])
        each.add_tokens([tokenizers.AddedToken("zzz", normalized=False)])
    ids = [theirs.token_to_id("zzz")]
    assert stand_in.to_original().decode(ids) == theirs.decode(ids) == ""
