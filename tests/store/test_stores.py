"""Writing stores, surviving crashes, and noticing damage."""

import dataclasses
import errno
import itertools
import json
import os
import pickle
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokmill
from tokmill._corpus import blocks
from tokmill._prepare.writers import PartWriter
from tokmill._store.token_store import data_of

from tests.support.frozen_recipes import FROZEN
from tests.support.needs import posix_only
from tests.support.oracles import BYTES
from tests.support.processes import command, run_python
from tests.support.stores import all_documents, all_texts, contents, file_of
from tests.support.texts import documents

PARTS = {"part_size": 40_000, "validation": 0.2}


@pytest.fixture
def corpus(tmp_path):
    path = tmp_path / "corpus.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents()))
    return path


@pytest.mark.parametrize("eot", ["after", "before", None])
def test_layout(corpus, tmp_path, enc, eot):
    store = tokmill.prepare(corpus, tmp_path / "out", eot=eot, part_size=40_000)
    ids, offsets = enc.encode_batch_flat(documents(), eot=eot)
    shards = sorted(store.path.glob("*.bin"))
    assert len(shards) > 3
    assert b"".join(path.read_bytes() for path in shards) == ids.astype("<u2").tobytes()
    assert all_documents(store) == [part.tolist() for part in np.split(ids, offsets[1:-1])]
    for index in (
        slice(None),
        slice(5, -7),
        slice(None, None, -3),
        slice(9, 2),
        slice(3, 10**9, 1001),
        slice(None, 7, -20_000),
    ):
        assert np.array_equal(store[index], ids[index])
    assert (len(store), store[-1], store.encoding) == (len(ids), ids[-1], enc)
    assert np.array_equal(pickle.loads(pickle.dumps(store))[:], ids)
    with pytest.raises(IndexError):
        store[len(ids)]
    with pytest.raises(IndexError):
        store.document(60)


def test_a_custom_tokenizer_travels_with_the_store(tmp_path):
    wide = tokmill.Encoding(
        "r50k_base", pat_str=".", mergeable_ranks=BYTES, special_tokens={"<|endoftext|>": 70_000}
    )
    tokmill.prepare_from_iterator(iter(["ab", b"c"]), tmp_path / "out", encoding=wide)
    store = tokmill.TokenStore(shutil.move(tmp_path / "out", tmp_path / "moved"))
    assert (store.dtype, store[:].tolist()) == (np.uint32, [97, 98, 70_000, 99, 70_000])
    assert store.encoding.decode(store.document(0)) == "ab<|endoftext|>"


def test_validation_split(corpus, tmp_path):
    whole = all_documents(tokmill.prepare(corpus, tmp_path / "whole"))
    first, second = (
        tokmill.prepare(corpus, tmp_path / str(seed), seed=seed, **PARTS) for seed in (1, 2)
    )
    assert sorted(all_documents(first) + all_documents(first.validation)) == sorted(whole)
    assert 4 < first.validation.num_documents < 24
    assert all_documents(first.validation) != all_documents(second.validation)
    assert first.validation.validation is None


@pytest.mark.parametrize("limit", [1, 5000, 33_333, 10**9])
def test_max_tokens(corpus, tmp_path, limit):
    whole = tokmill.prepare(corpus, tmp_path / "whole", **PARTS)
    store = tokmill.prepare(corpus, tmp_path / "out", max_tokens=limit, **PARTS)
    store.verify()
    assert np.array_equal(store[:], whole[:limit])
    assert sum(map(len, all_documents(store))) == len(store)
    assert np.array_equal(store.validation[:], whole.validation[: len(store.validation)])


def test_max_tokens_ends_an_endless_iterator(tmp_path):
    assert (
        len(
            tokmill.prepare_from_iterator(
                itertools.repeat("a b c"), tmp_path / "out", max_tokens=10
            )
        )
        == 10
    )


@pytest.mark.parametrize("options", [PARTS, PARTS | {"max_tokens": 30_000}])
def test_the_bytes_do_not_depend_on_who_does_the_work(corpus, tmp_path, options):
    expected = contents(tokmill.prepare(corpus, tmp_path / "one", num_threads=1, **options).path)
    with ThreadPoolExecutor(4) as pool:
        assert (
            contents(tokmill.prepare(corpus, tmp_path / "pool", executor=pool, **options).path)
            == expected
        )
    results = [
        tokmill.prepare(corpus, tmp_path / "parts", part=(i, 3), **options) for i in (2, 0, 1, 1)
    ]
    assert results[0] is None
    assert contents(results[2].path) == contents(results[3].path) == expected


def test_racing_processes(corpus, tmp_path):
    expected = contents(tokmill.prepare(corpus, tmp_path / "one", part_size=10_000).path)
    arguments = ["prepare", corpus, "-o", tmp_path / "out", "--part-size", "10k", "--part"]
    racers = [subprocess.Popen(command(*arguments, f"{i % 3}/3")) for i in range(6)]
    assert [racer.wait() for racer in racers] == [0] * 6
    assert contents(tmp_path / "out") == expected


@pytest.fixture
def stopped(corpus, tmp_path, monkeypatch):
    """A store whose disk filled up in its third part. Returns the parts begun since."""
    begun, finish = [], PartWriter.finish

    def fail_once(writer, stats):
        begun.append(writer._part)
        if begun == [0, 1, 2]:
            raise OSError(errno.ENOSPC, "No space left on device")
        return finish(writer, stats)

    monkeypatch.setattr(PartWriter, "finish", fail_once)
    with pytest.raises(OSError, match="No space"):
        tokmill.prepare(corpus, tmp_path / "out", num_threads=1, **PARTS)
    return begun


def test_resuming_skips_the_finished_parts(corpus, tmp_path, stopped):
    with pytest.raises(ValueError, match="unfinished"):
        tokmill.TokenStore(tmp_path / "out")
    tokmill.prepare(corpus, tmp_path / "out", num_threads=1, **PARTS)
    assert stopped[3:5] == [2, 3]
    assert contents(tmp_path / "out") == contents(
        tokmill.prepare(corpus, tmp_path / "whole", **PARTS).path
    )


def test_changes_are_noticed(corpus, tmp_path, stopped):
    with pytest.raises(ValueError, match="the option `eot` has changed"):
        tokmill.prepare(corpus, tmp_path / "out", eot=None, **PARTS)
    corpus.write_text('{"text": "a"}\n')
    with pytest.raises(ValueError, match=r"corpus\.jsonl has changed.*`overwrite=True`"):
        tokmill.prepare(corpus, tmp_path / "out", **PARTS)
    assert len(tokmill.prepare(corpus, tmp_path / "out", overwrite=True)) == 2


@posix_only
def test_a_real_write_error(corpus, tmp_path):
    code = """
        import resource, signal, tokmill
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, -1))
        tokmill.prepare("corpus.jsonl", "out")
    """
    with pytest.raises(AssertionError, match="File too large"):
        run_python(code, cwd=tmp_path)
    assert not (tmp_path / "out" / "manifest.json").exists()
    assert contents(tokmill.prepare(corpus, tmp_path / "out").path) == contents(
        tokmill.prepare(corpus, tmp_path / "whole").path
    )


def test_what_is_replaced(corpus, tmp_path):
    old = tokmill.prepare(corpus, tmp_path / "out", **PARTS)
    before = old[:]
    with pytest.raises(FileExistsError, match="`overwrite=True`"):
        tokmill.prepare(corpus, tmp_path / "out", **PARTS)
    with pytest.raises(TypeError):
        tokmill.prepare_from_iterator([None], tmp_path / "out", overwrite=True)
    tokmill.TokenStore(tmp_path / "out").verify()
    (tmp_path / "out" / "notes.txt").write_text("mine")
    tokmill.prepare_from_iterator(["a"], tmp_path / "out", overwrite=True)
    left = [re.sub("-g2-[0-9a-f]+", "", name) for name in sorted(contents(tmp_path / "out"))]
    arrays = [f"shard-00000.{array}" for array in ("bin", "files", "idx", "record")]
    if os.name == "nt":  # where files that are open stay until a later writer comes
        left = [name for name in left if "-g1-" not in name and name != "validation"]
    assert left == ["manifest.json", "notes.txt", *arrays]
    assert np.array_equal(old[:], before)

    (tmp_path / "manifest.json").write_text('{"name": "another tool"}')
    for other in (tmp_path, corpus):
        with pytest.raises(FileExistsError, match="not a token store"):
            tokmill.prepare_from_iterator(["a"], other, overwrite=True)


def test_an_empty_corpus(tmp_path):
    with pytest.raises(ValueError, match="nothing to store"):
        tokmill.prepare_from_iterator([], tmp_path / "out")


@pytest.mark.parametrize(
    "name", ["shard-00001-*.bin", "shard-00002-*.idx", "validation/shard-00000-*.bin"]
)
def test_damaged_files(corpus, tmp_path, name):
    path = file_of(tokmill.prepare(corpus, tmp_path / "out", **PARTS), name)
    data = path.read_bytes()
    for damaged, message in [
        (data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (data[:-1], "should have"),
        (data + bytes(8), "should have"),
    ]:
        path.unlink()
        with pytest.raises(ValueError, match=f"{path.name} is missing"):
            tokmill.TokenStore(path.parent)
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"{path.name}.*{message}"):
            tokmill.TokenStore(tmp_path / "out").verify()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"version": 4', '"version": 99'),
        ('"shard-00000', '"../shard-00000'),
        ('"bin"', '"bin/../../x"'),
        ('"tokens": 2', '"tokens": 99999999999999999999'),
        ('"tokens": 2', '"tokens": -2'),
        ('"tokens": 2', '"tokens": "2"'),
        ('"uint16"', '"object"'),
        ('"shards"', '"shreds"'),
        ('"builtin": true', '"builtin": []'),
        ("{", "[" * 100_000),
    ],
    ids=lambda text: text[:30],
)
def test_hostile_manifests(tmp_path, old, new):
    path = tokmill.prepare_from_iterator(["a"], tmp_path / "out").path / "manifest.json"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=r"manifest\.json|shard-00000\.bin"):
        tokmill.TokenStore(tmp_path / "out")


@pytest.mark.parametrize("times", [0, 2])
def test_a_shard_that_is_left_out_or_listed_twice(corpus, tmp_path, times):
    path = tokmill.prepare(corpus, tmp_path / "out", **PARTS).path / "manifest.json"
    content = json.loads(path.read_bytes())
    last = content["shards"].pop()
    content["shards"] += [last] * times
    if times == 2:
        content |= {key: content[key] + last[key] for key in ("tokens", "documents")}
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match=r"do not add up|lists a shard twice"):
        tokmill.TokenStore(path.parent)


def test_another_tokenizer_file_in_a_store(tmp_path):
    own, other = (tokmill.train_from_iterator([text], 258) for text in ("aaa", "bbb"))
    store = tokmill.prepare_from_iterator(["a"], tmp_path / "out", encoding=own)
    other.save(file_of(store, "tokenizer-*"))
    with pytest.raises(ValueError, match="not the one that the manifest describes"):
        tokmill.TokenStore(store.path).encoding.encode("a")
    with pytest.raises(ValueError, match="checksum differs"):
        tokmill.TokenStore(store.path).verify()


def test_max_tokens_within_a_huge_document(tmp_path, monkeypatch, enc):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 100)
    (tmp_path / "a.txt").write_text("one two three " * 9000)
    store = tokmill.prepare(tmp_path / "a.txt", tmp_path / "out", max_tokens=50)
    store.verify()
    assert all_documents(store) == [enc.encode("one two three " * 20)[:50]]


def test_an_edited_manifest_fails_verification(tmp_path):
    path = tokmill.prepare_from_iterator(["a"], tmp_path / "out").path / "manifest.json"
    path.write_bytes(path.read_bytes().replace(b'"seed": 0', b'"seed": 1'))
    with pytest.raises(ValueError, match=r"manifest\.json is damaged or was edited"):
        tokmill.TokenStore(tmp_path / "out").verify()


@posix_only
@pytest.mark.heavy
def test_thousands_of_shards_need_few_open_files(tmp_path):
    (tmp_path / "lines.txt").write_text("a\n" * 2000)
    code = """
        import os, resource, tokmill
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        os.fsync = lambda file: None
        store = tokmill.prepare("lines.txt", "out", per_line=True, part_size=2, num_threads=2)
        print(len(os.listdir("out")), store[:].tolist() == [64, 50256] * 2000)
    """
    assert run_python(code, cwd=tmp_path) == "8003 True"


@pytest.mark.skipif(os.name == "nt", reason="Windows would write the whole of the sparse file")
def test_a_long_step_copies_only_what_it_returns(tmp_path):
    with open(tmp_path / "huge.bin", "wb") as file:  # sparse
        file.truncate(2**38)
    assert tokmill.TokenStore(tmp_path / "huge.bin", dtype="uint16")[:: 2**35].tolist() == [0] * 4


def test_parts_of_only_empty_documents(tmp_path):
    texts = ["first", *[""] * 100, "last"]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    store = tokmill.prepare(tmp_path / "a.jsonl", tmp_path / "out", eot=None, part_size=200)
    store.verify()
    assert list(map(store.encoding.decode, all_documents(store))) == texts
    report = tokmill.DocumentDataset(store, 2).report
    assert (report.skipped, report.tokens) == (100, 2)


def test_a_pickle_of_a_store_that_was_replaced(tmp_path):
    saved = pickle.dumps(tokmill.prepare_from_iterator(["old"], tmp_path / "out"))
    tokmill.prepare_from_iterator(["new"], tmp_path / "out", overwrite=True)
    with pytest.raises(ValueError, match="has been replaced since it was pickled"):
        pickle.loads(saved)


def test_an_open_store_keeps_its_validation_part(corpus, tmp_path):
    old = tokmill.prepare(corpus, tmp_path / "out", **PARTS)
    expected = tokmill.TokenStore(old.path / "validation")[:]
    tokmill.prepare(corpus, tmp_path / "out", seed=9, overwrite=True, **PARTS)
    assert np.array_equal(old.validation[:], expected)


def test_a_store_is_not_opened_with_another_tokenizer(tmp_path):
    store = tokmill.prepare_from_iterator(["a"], tmp_path / "out")
    assert len(tokmill.TokenStore(store.path, encoding="gpt2")) == 2
    with pytest.raises(ValueError, match="made with another tokenizer, r50k_base"):
        tokmill.TokenStore(store.path, encoding="p50k_base")


@pytest.mark.heavy
def test_more_shards_than_a_process_may_map(tmp_path):
    store = tokmill.prepare_from_iterator(["a"], tmp_path / "out")
    manifest = data_of(store).manifest
    (shard,) = manifest.splits["train"]
    shards = [dataclasses.replace(shard, name=f"shard-{number:05}") for number in range(33_000)]
    for each, kind in itertools.product(shards, ("bin", "idx")):
        os.link(store.path / f"{shard.name}.{kind}", store.path / f"{each.name}.{kind}")
    manifest = dataclasses.replace(manifest, splits={"train": shards})
    (store.path / "manifest.json").write_bytes(manifest.to_bytes())
    many, also = tokmill.TokenStore(store.path), tokmill.TokenStore(store.path)
    assert (many.num_documents, many.document(-1).tolist()) == (33_000, [64, 50256])
    tokmill.prepare_from_iterator(["b"], store.path, overwrite=True)
    with pytest.raises(ValueError):
        also.document(0)  # whose ends were not yet read


def test_a_store_that_is_overwritten_while_open(tmp_path):
    own = tokmill.train_from_iterator(["aaa"], 258)
    store = tokmill.prepare_from_iterator(["aa"], tmp_path / "out", encoding=own)
    tokmill.prepare_from_iterator(["b"], tmp_path / "out", overwrite=True)
    assert store.encoding.decode(store.document(0)) == "aa<|endoftext|>"
    assert store.origin(0) == (None, 1)
    with pytest.raises(ValueError, match="has been replaced since it was opened"):
        store.verify()


def test_equal_texts_are_held_out_together(tmp_path):
    texts = [f"Text number {number}." for number in range(500)] * 2
    store = tokmill.prepare_from_iterator(texts, tmp_path / "out", validation=0.1)
    assert 60 < store.validation.num_documents < 140
    assert not set(all_texts(store)) & set(all_texts(store.validation))


def test_the_begin_token(tmp_path):
    llama = tokmill.load_encoding(FROZEN / "inputs" / "chars.model")
    ids, end = llama.encode("low"), [llama.eot_token]

    def stored(items, encoding=llama, **options):
        options |= {"encoding": encoding, "allowed_special": "all", "overwrite": True}
        return all_documents(tokmill.prepare_from_iterator(items, tmp_path / "out", **options))

    begun = [llama.bos_token, *ids]
    for chosen in (None, True):
        assert stored(["low", ids, begun], add_special_tokens=chosen) == [begun + end] * 3
        assert stored(["<s>low"], add_special_tokens=chosen)[0].count(llama.bos_token) == 1
    assert stored(["low"], add_special_tokens=False) == [ids + end]
    grown = tokmill.prepare_from_iterator(
        ["low"], tmp_path / "out", encoding=llama, allowed_special="all", append=True
    )
    assert all_documents(grown) == [ids + end] * 2
    assert stored(["Hi"], "gpt2") == [[17250, 50256]]


def test_a_store_names_no_folder_above_what_it_was_given(corpus, tmp_path):
    private = tmp_path / "private"
    shutil.copytree(FROZEN / "inputs", private / "model", ignore=shutil.ignore_patterns("c*"))
    (private / "web" / "en").mkdir(parents=True)
    shutil.copy(corpus, private / "web" / "en")
    options = {"encoding": private / "model", "eot": None, "exclude": f"{private}/b.jsonl"}
    store = tokmill.prepare(private / "web", tmp_path / "out", **options)
    store.encoding.save(store.path / "saved.tokmill")
    assert store.origin(0).file == "web/en/corpus.jsonl"
    assert not [name for name, data in contents(store.path).items() if b"private" in data]


@pytest.mark.parametrize("how", [{}, {"overwrite": True}, {"append": True}])
def test_a_held_out_part_is_not_written_by_itself(corpus, tmp_path, how):
    before = contents(tokmill.prepare(corpus, tmp_path / "out", **PARTS).path)
    with pytest.raises(FileExistsError, match="held-out split of the store around it"):
        tokmill.prepare(corpus, tmp_path / "out" / "validation", **how)
    assert contents(tmp_path / "out") == before


def test_a_store_of_its_own_in_the_folder_validation(tmp_path):
    out = tokmill.prepare_from_iterator(["a"], tmp_path / "out").path
    before = contents(tokmill.prepare_from_iterator(["b"], out / "validation").path)
    tokmill.prepare_from_iterator(["c"], out, overwrite=True)
    with pytest.raises(FileExistsError, match="is a store of its own"):
        tokmill.prepare_from_iterator(["c"], out, overwrite=True, validation=0.1)
    assert contents(out / "validation") == before

    old = shutil.copytree(FROZEN / "store-1-chat", tmp_path / "old")
    shutil.copytree(FROZEN / "store-1-chat", old / "validation")
    with pytest.raises(FileExistsError, match="is a store of its own"):
        tokmill.prepare_from_iterator(["c"], old, overwrite=True)


def test_a_store_named_validation_beside_another_programs_manifest(tmp_path):
    (tmp_path / "manifest.json").write_text('{"audio": 1}\n{"audio": 2}\n')
    assert len(tokmill.prepare_from_iterator(["a"], tmp_path / "validation")) == 2
