"""What we load gives tokenizers' ids or is refused, and so does what we export."""

import os
import pickle
import random

import pytest
import tokenizers
import tokmill
from tokenizers import AddedToken, normalizers
from tokenizers import pre_tokenizers as pre

from tests.support import small_models
from tests.support.oracles import assert_cuts_change_nothing, assert_same_tokens, load
from tests.support.random_pipelines import random_text, random_tokenizer_json
from tests.support.texts import MARK

# Each seed tries 100 tokenizers. For a longer search, raise this through the environment.
SEEDS = range(int(os.environ.get("TOKMILL_TEST_SEEDS", "20")))


def ids_of(theirs, texts):
    return [encoded.ids for encoded in theirs.encode_batch(texts)]


def check(ours, theirs, rng, folder):
    """Returns whether it could be exported."""
    texts = [random_text(rng) for _ in range(60)]
    expected = ids_of(theirs, texts)
    ours.save(folder / "saved")
    for encoding in (ours, pickle.loads(pickle.dumps(tokmill.load_encoding(folder / "saved")))):
        assert_same_tokens(encoding, theirs, texts)
    assert_cuts_change_nothing(ours, "".join(texts[:12]))

    added = theirs.get_added_tokens_decoder().keys()  # which tokenizers may decode oddly
    rows = [ids for ids in expected if added.isdisjoint(ids)]
    assert ours.decode_batch(rows) == theirs.decode_batch(rows)
    try:
        ours.save(folder / "exported.json", "huggingface")
    except ValueError:
        return False
    assert ids_of(tokenizers.Tokenizer.from_file(str(folder / "exported.json")), texts) == expected
    return True


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "seed", [*SEEDS[:3], *(pytest.param(seed, marks=pytest.mark.heavy) for seed in SEEDS[3:])]
)
def test_random_pipelines(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    exported = 0
    for number in range(100 * seed, 100 * seed + 100):
        theirs = tokenizers.Tokenizer.from_str(random_tokenizer_json(number))
        try:
            ours = load(theirs, tmp_path)
        except ValueError:
            continue
        print("tokenizer", number)  # pytest shows the last on a failure
        exported += check(ours, theirs, random.Random(number), tmp_path)
    assert exported > 70


@pytest.mark.parametrize("style", ["llama", "gemma"])
def test_a_token_strips_no_space_that_has_become_a_mark(style, tmp_path):
    theirs = small_models.from_tokenizers(style)
    theirs.add_tokens([AddedToken("<sep>", lstrip=True, rstrip=True)])
    ours, texts = load(theirs, tmp_path), ["one <sep> two", "one\n <sep>\n two"]
    assert ours.encode_batch(texts, add_special_tokens=True) == ids_of(theirs, texts)


@pytest.mark.parametrize(
    ("normalizer", "splits", "text"),
    [
        (normalizers.Replace("\r\n", "\n"), [], "\r\na"),
        (normalizers.Prepend(MARK), [pre.Digits()], "7a"),
        (normalizers.NFC(), [pre.Split(tokenizers.Regex("."), "isolated")], "\u0958\u0301a"),
        (normalizers.NFC(), [pre.Split(tokenizers.Regex("."), "isolated")], "\u212b\u0323\u0302"),
    ],
)
def test_a_first_prefix_goes_by_where_a_piece_came_from(normalizer, splits, text, tmp_path):
    theirs = small_models.from_tokenizers("mistral")
    theirs.normalizer = normalizer
    theirs.pre_tokenizer = pre.Sequence([*splits, pre.Metaspace(MARK, "first", split=False)])
    ours, expected = load(theirs, tmp_path), theirs.encode(text, add_special_tokens=False)
    assert ours.encode_with_offsets(text) == (expected.ids, [at for at, _ in expected.offsets])


def test_no_cut_within_a_token_that_starts_in_a_prefix(tmp_path):
    theirs = small_models.from_tokenizers("first, split")
    theirs.normalizer, theirs.pre_tokenizer = normalizers.Prepend("77"), pre.Digits(True)
    theirs.decoder = None
    theirs.add_tokens([AddedToken("q", normalized=True), AddedToken("|", normalized=False)])
    assert assert_cuts_change_nothing(load(theirs, tmp_path), "|7q and 12345 more" * 9) > 0


def test_two_tokens_that_normalize_alike_are_refused(tmp_path):
    theirs = small_models.from_tokenizers("always")
    theirs.add_tokens(["é!", "e\u0301!"])
    with pytest.raises(ValueError, match="one text once they are normalized"):
        load(theirs, tmp_path)
