"""Stores that grow, and holding documents out by their content."""

import json
import pickle
import shutil

import pytest
import tokmill
from tokmill._corpus import blocks
from tokmill._prepare import splitting

from tests.support.frozen_recipes import FROZEN, huggingface
from tests.support.stores import all_documents, contents
from tests.support.texts import documents

pytestmark = pytest.mark.filterwarnings("ignore:left out")

OPTIONS = {"validation": 0.3, "part_size": 40_000}


@pytest.fixture
def write(tmp_path):
    def write(name, texts):
        path = tmp_path / "in" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        return path

    return write


def both_sides(store):
    return all_documents(store), all_documents(store.validation)


def test_what_is_there_stays_as_it_is(write, tmp_path, enc):
    out, first = tmp_path / "out", write("m.jsonl", documents()[:30])
    old = tokmill.prepare(first, out, append=True, **OPTIONS)
    shards = {path: path.stat().st_ino for path in out.rglob("shard-*")}
    saved = pickle.dumps(old)
    write("a.jsonl", documents()[30:])
    with pytest.warns(UserWarning, match=r"m\.jsonl \(already in the store\)"):
        new = tokmill.prepare(first.parent, out, append=True, **OPTIONS)
    new.verify()
    for before, after in zip(both_sides(old), both_sides(new), strict=True):
        assert after[: len(before)] == before != after
    everything = [[*ids, enc.eot_token] for ids in enc.encode_ordinary_batch(documents())]
    assert sorted(both_sides(new)[0] + both_sides(new)[1]) == sorted(everything)
    assert {path: path.stat().st_ino for path in shards} == shards
    assert all_documents(pickle.loads(saved)) == all_documents(old)


def test_no_file_goes_in_twice(write, tmp_path):
    out, texts = tmp_path / "out", ["a" * 9000 + str(number) for number in range(9)]
    first = write("a.jsonl", texts)
    before = contents(tokmill.prepare(first, out).path)
    first.touch()
    copy = shutil.copy(first, tmp_path / "copy.jsonl")
    assert contents(tokmill.prepare([first, copy], out, append=True).path) == before

    nearly = write("b.jsonl", [text.replace("a1", "a!") for text in texts])
    assert tokmill.prepare([nearly, nearly], out, append=True).num_documents == 18
    moved = first.rename(tmp_path / "moved.jsonl")
    assert tokmill.prepare(moved, out, append=True).num_documents == 18
    with pytest.raises(ValueError, match=r"a\.jsonl has changed since it went into"):
        tokmill.prepare(write("a.jsonl", [*texts, "more"]), out, append=True)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"encoding": "p50k_base"}, "another tokenizer"),
        ({"eot": None}, "another `eot`"),
        ({"validation": 0.1}, "another `validation`"),
        ({"seed": 1}, "another `seed`"),
        ({"field": "body"}, "another `field`"),
        ({"allowed_special": "all"}, "another `allowed_special`"),
        ({"chat_template": "plain"}, "holds texts, and these are conversations"),
        ({"max_tokens": 9}, "cannot go with `max_tokens`"),
        ({"overwrite": True}, "cannot go with `overwrite=True`"),
    ],
)
def test_other_options_are_refused(write, tmp_path, other, message):
    before = contents(tokmill.prepare(write("a.jsonl", ["a"]), tmp_path / "out").path)
    with pytest.raises(ValueError, match=message):
        tokmill.prepare(write("b.jsonl", ["b"]), tmp_path / "out", append=True, **other)
    assert contents(tmp_path / "out") == before


def test_shares_and_iterators_append_too(write, tmp_path):
    for name in ("one", "two"):
        tokmill.prepare_from_iterator(documents()[:9], tmp_path / name, validation=0.3)
    more = write("a.jsonl", documents())
    whole = tokmill.prepare(more, tmp_path / "one", append=True, **OPTIONS)
    shares = [
        tokmill.prepare(more, tmp_path / "two", append=True, part=(n, 2), **OPTIONS)
        for n in (1, 0, 1)
    ]
    assert shares[0] is None
    assert contents(shares[2].path) == contents(whole.path)
    grown = tokmill.prepare_from_iterator(["Hi"] * 9, whole.path, append=True, validation=0.3)
    assert sum(map(len, both_sides(grown))) == 9 + 60 + 9


def test_a_store_with_no_list_of_inputs_takes_only_files_that_are_said_to_be_new(write, tmp_path):
    out = shutil.copytree(FROZEN / "store-1-huggingface", tmp_path / "out")
    options = {"encoding": huggingface(), "allowed_special": "all", "append": True}
    before = all_documents(tokmill.TokenStore(out))
    for name in ("a.jsonl", "b.jsonl"):  # the list of later files says nothing of the first
        path = write(name, [name])
        with pytest.raises(ValueError, match=f"{name} may be in it already.*`assume_new=True`"):
            tokmill.prepare(path, out, **options)
        grown = tokmill.prepare(path.parent, out, assume_new=True, **options)
    grown.verify()
    assert all_documents(grown)[:-2] == before
    assert tokmill.prepare(path, out, **options).num_documents == len(before) + 2


@pytest.mark.parametrize("block_size", [1 << 20, 300])
def test_equal_documents_go_to_the_same_side(write, tmp_path, monkeypatch, block_size):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", block_size)
    monkeypatch.setattr(splitting, "CHECKED_TOKENS", 400)
    options = {"validation": 0.4, "validation_by": "content", "keep_newlines": True}
    tokmill.prepare(write("a.jsonl", documents() * 2), tmp_path / "out", part_size=9000, **options)
    for number, text in enumerate(documents()):
        (tmp_path / "in" / f"{number}.txt").write_bytes(text.encode())
    store = tokmill.prepare(tmp_path / "in", tmp_path / "out", append=True, **options)
    train, validation = ({*map(tuple, side)} for side in both_sides(store))
    assert not train & validation
    assert 12 < len(validation) < 36
    assert sum(map(len, both_sides(store))) == 180


def test_a_list_of_inputs_that_an_earlier_release_left_behind(write, tmp_path):
    """That release overwrites a store without knowing of the list."""
    out, first = tmp_path / "out", write("a.jsonl", ["first"])
    stale = (tokmill.prepare(first, out).path / "inputs.tokmill").read_bytes()
    tokmill.prepare(write("b.jsonl", ["second"]), out, overwrite=True)
    (out / "inputs.tokmill").write_bytes(stale)
    with pytest.raises(ValueError, match="has no list of its first files"):
        tokmill.prepare(first, out, append=True)
