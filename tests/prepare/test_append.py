"""Stores that grow, and holding documents out by their content."""

import gzip
import json
import lzma
import os
import pickle
import shutil
from collections import Counter

import pytest
import tokmill
from tokmill._corpus import blocks, content_hash
from tokmill._corpus.sources import Source
from tokmill._prepare import writers

from tests.support.corpus_files import as_bytes, lines, parquet, tar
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
    as_it_was = pickle.loads(saved)
    assert (both_sides(as_it_was), as_it_was.records) == (both_sides(old), old.records)
    old.verify()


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
    monkeypatch.setattr(writers, "CHECKED_TOKENS", 400)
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
    """The first release overwrites a store without knowing of the list."""
    out = shutil.copytree(FROZEN / "store-1-huggingface", tmp_path / "out")
    shutil.copy(FROZEN / "70226f5" / "stores" / "bytes" / "inputs.tokmill", out)
    options = {"encoding": huggingface(), "allowed_special": "all", "append": True}
    with pytest.raises(ValueError, match="has no list of its first files"):
        tokmill.prepare(write("a.jsonl", ["first"]), out, **options)


LONG = [f"{number:04} " + "word " * 400 for number in range(90)]


def test_an_edit_that_keeps_the_size_is_named(write, tmp_path):
    path = write("a.jsonl", LONG)
    tokmill.prepare(path, tmp_path / "out", part_size=50_000)
    path.write_bytes(path.read_bytes().replace(b"0020 word", b"0020 bird"))
    os.utime(path, (1, 1))
    with pytest.raises(ValueError, match=r"a\.jsonl has changed since"):
        tokmill.prepare(path, tmp_path / "out", append=True)


@pytest.mark.parametrize("part_size", [1000, 7777, 10**9])
@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, bytes])
def test_a_file_is_known_by_its_content(write, tmp_path, monkeypatch, part_size, compress):
    monkeypatch.setattr(content_hash, "HASHED_BLOCK", 4096)
    path = write("a.jsonl", LONG[:20])
    before = contents(tokmill.prepare(path, tmp_path / "out", part_size=part_size).path)
    (tmp_path / "other name").write_bytes(compress(path.read_bytes()))
    tokmill.prepare(tmp_path / "other name", tmp_path / "out", append=True)
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("form", [lines, parquet])
@pytest.mark.parametrize("texts", [LONG, ["a", "b", "c"]], ids=["long", "short"])
def test_a_file_that_grew_in_a_folder_that_moved(tmp_path, form, texts):
    (tmp_path / "old").mkdir()
    name = "a.jsonl" if form is lines else "a.parquet"
    (tmp_path / "old" / name).write_bytes(as_bytes(form(*texts)))
    tokmill.prepare(tmp_path / "old", tmp_path / "out")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    (moved / name).write_bytes(as_bytes(form(*texts, "more")))
    with pytest.raises(ValueError, match=f"seems to be old/{name}, which has changed"):
        tokmill.prepare(moved, tmp_path / "out", append=True)


def test_files_that_look_alike_are_each_read_a_few_times(write, tmp_path, monkeypatch):
    def alike(number):
        return write(f"{number:03}.jsonl", [*LONG[:9], f"{number:03}", *LONG[9:40]])

    tokmill.prepare(list(map(alike, range(20))), tmp_path / "out")
    reads, read = Counter(), Source._blocks
    monkeypatch.setattr(Source, "_blocks", lambda it: reads.update([it.name]) or read(it))
    store = tokmill.prepare(list(map(alike, range(20, 40))), tmp_path / "out", append=True)
    assert store.num_documents == 40 * 41
    assert max(reads.values()) <= 4
    reads.clear()
    assert len(tokmill.prepare(tmp_path / "in", tmp_path / "out", append=True)) == len(store)
    assert len(reads) <= 1  # the first record tells texts from conversations


def test_appending_takes_the_stores_fields_and_filters(tmp_path):
    records = [{"text": "a", "id": number} for number in range(4)]
    options = {"keep": "id", "filters": [("id", "!=", 1)]}
    tokmill.prepare_from_iterator(records[:1], tmp_path / "out", **options)
    grown = tokmill.prepare_from_iterator(records[1:], tmp_path / "out", append=True)
    assert (list(grown.column("id")), grown.records.filtered) == ([0, 2, 3], 1)
    with pytest.raises(ValueError, match="another `filters`"):
        tokmill.prepare_from_iterator(records, grown.path, append=True, filters=[("id", ">", 1)])


FIRST = {"train-00000-of-00001.jsonl": lines(*LONG[:30])}
AS_AN_ARCHIVE = {"all.tar": tar({"a.txt": "a", "b.txt": "b"})}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (FIRST, {"train-00000-of-00002.jsonl": lines(*LONG[:20])}),
        (FIRST, {"renamed.jsonl": lines(*LONG[:20])}),
        (FIRST, {"moved/converted.parquet": parquet(*LONG[:30])}),
        (FIRST, {"moved/train-00000-of-00001.jsonl": lines("edited", *LONG[1:30])}),
        ({"a.json": json.dumps([*"ab"])}, {"moved/a.json": json.dumps([*"abc"])}),
        (AS_AN_ARCHIVE, {"unpacked/a.txt": "a", "unpacked/b.txt": "b"}),
        (AS_AN_ARCHIVE, {"later/more.tar": tar({"a.txt": "a", "b.txt": "b", "c.txt": "c"})}),
    ],
    ids=range(7),
)
def test_a_stored_file_in_another_form_is_named(tmp_path, before, after):
    def only(files):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        for name, data in files.items():
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).write_bytes(as_bytes(data))
        return tmp_path / "in"

    store = tokmill.prepare(only(before), tmp_path / "out")
    with pytest.raises(ValueError, match=f"seems to be in/{next(iter(before))}"):
        tokmill.prepare(only(after), store.path, append=True)
    assert len(tokmill.prepare(only(after), store.path, append=True, assume_new=True)) > len(store)


def test_a_transform_sees_each_record_of_an_append_once(write, tmp_path):
    def remembering(record):
        seen.append(record["text"])
        return record["text"]

    seen = []
    for name in "ab":
        path = write(f"{name}.jsonl", [f"{name}{number}" for number in range(3)])
        tokmill.prepare(path, tmp_path / "out", append=True, transform=remembering)
    assert seen == ["a0", "a1", "a2", "b0", "b1", "b2"]
    (tmp_path / "c.parquet").write_bytes(parquet(*seen[:3]))
    with pytest.raises(ValueError, match=r"seems to be a\.jsonl"):
        tokmill.prepare(
            tmp_path / "c.parquet", tmp_path / "out", append=True, transform=remembering
        )


def test_an_old_store_loses_its_tokenizers_path_when_it_grows(tmp_path):
    out = shutil.copytree(FROZEN / "store-1-huggingface", tmp_path / "out")
    for file in (out / "manifest.json", out / "tokenizer.tokmill"):
        file.write_bytes(file.read_bytes().replace(b'"name": "tokenizer"', b'"name": "/private/t"'))
    options = {"encoding": huggingface(), "allowed_special": "all", "append": True}
    grown = tokmill.prepare_from_iterator(["a"], out, **options)
    grown.verify()
    assert grown.encoding.name == "t"
    assert "private" not in str(contents(out))
