"""Whatever befalls a writer, a reader sees the old whole or the new whole."""

import errno
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import tokmill
from tokmill._store import export_commit, storage, tokmill_data
from tokmill._store.files import MappedFiles

from tests.support.needs import posix_only
from tests.support.processes import HANG, ROOT, run_python
from tests.support.stores import contents
from tests.support.texts import documents


@pytest.fixture
def corpus(tmp_path):
    for name, texts in {"a": documents()[:8], "b": documents()[8:20]}.items():
        lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
        (tmp_path / f"{name}.jsonl").write_text(lines)
    return tmp_path / "b.jsonl"


@posix_only
@pytest.mark.heavy
@pytest.mark.parametrize("mishap", ["kill", "full disk", "kill without flock"])
@pytest.mark.parametrize(
    "job", ["prepare", "overwrite", "append", "shards", "megatron", "one file"]
)
def test_a_mishap_at_every_step(corpus, job, mishap):
    command = [sys.executable, ROOT / "tests" / "programs" / "mishaps.py", job, mishap]
    steps = subprocess.check_output(command, cwd=corpus.parent)
    assert 5 < int(steps) < 999


def test_a_second_writer_is_refused(tmp_path):
    def texts():
        yield "first"
        for overwrite in (False, True):
            with pytest.raises(FileExistsError, match="another run is writing"):
                tokmill.prepare_from_iterator(["second"], tmp_path / "out", overwrite=overwrite)
        yield "last"

    store = tokmill.prepare_from_iterator(texts(), tmp_path / "out")
    assert store.encoding.decode(store[:]) == "first<|endoftext|>last<|endoftext|>"


def test_a_late_share_of_other_files(tmp_path):
    for name in "xy":
        (tmp_path / f"{name}.txt").write_text(name)
    tokmill.prepare(tmp_path / "x.txt", tmp_path / "out")
    assert len(tokmill.prepare(tmp_path / "x.txt", tmp_path / "out", part=(0, 1))) == 2
    with pytest.raises(FileExistsError, match="already holds a store"):
        tokmill.prepare(tmp_path / "y.txt", tmp_path / "out", part=(0, 1))


RACER = """
import sys, tokmill
for _ in range(10):
    try:
        store = tokmill.prepare(sys.argv[1], "out", overwrite=True, part_size=9000, validation=0.2)
    except FileExistsError as error:
        assert "another run" in str(error), error
    else:
        print(hash(tuple(store[:].tolist() + store.validation[:].tolist())))
"""


@pytest.mark.heavy
@pytest.mark.parametrize("names", ["bbbbbb", "ababab"])
def test_six_runs_overwrite_at_once(corpus, names):
    def race(names):
        commands = ([sys.executable, "-c", RACER, f"{name}.jsonl"] for name in names)
        racers = [subprocess.Popen(c, cwd=corpus.parent, stdout=subprocess.PIPE) for c in commands]
        found = {line for racer in racers for line in racer.communicate(timeout=HANG)[0].split()}
        assert [racer.returncode for racer in racers] == [0] * len(names)
        return found

    assert set() < race(names) <= race("a") | race("b")
    assert "unfinished" not in os.listdir(corpus.parent / "out")


def test_a_reader_that_a_commit_overtakes(tmp_path, monkeypatch):
    out = tokmill.prepare_from_iterator(["a", "b c d"], tmp_path / "out").path
    read, overtaken = MappedFiles._read_or_map, threading.Event()

    def overtake(files, file):
        if file.name.endswith(".idx") and not overtaken.is_set():  # the old ids have been read
            overtaken.set()
            tokmill.prepare_from_iterator(["e f g", "h"], out, overwrite=True)
        return read(files, file)

    monkeypatch.setattr(MappedFiles, "_read_or_map", overtake)
    store = tokmill.TokenStore(out)
    assert store.encoding.decode(store.document(0)) == "e f g<|endoftext|>"


def test_files_that_are_open_cannot_go_as_on_windows(corpus, tmp_path, monkeypatch):
    out = tokmill.prepare(tmp_path / "a.jsonl", tmp_path / "out").path
    (in_use,) = out.glob("*.bin")

    def unlink(path, missing_ok=False, unlink=Path.unlink):
        if path == in_use:
            raise PermissionError(errno.EACCES, "It is in use", str(path))
        unlink(path, missing_ok)

    with monkeypatch.context() as windows:
        windows.setattr(Path, "unlink", unlink)
        assert tokmill.prepare(corpus, out, overwrite=True).num_documents == 12
    assert in_use.exists()
    tokmill.prepare_from_iterator(["third"], out, append=True).verify()
    assert not in_use.exists()


@posix_only
def test_a_file_system_without_flock_or_flushing_folders(corpus, tmp_path):
    code = """
        import errno, fcntl, os, stat, tokmill
        def flock(*arguments):
            raise OSError(errno.ENOSYS, "Function not implemented")
        def fsync(file):
            if stat.S_ISDIR(os.fstat(file).st_mode):
                raise OSError(errno.EINVAL, "Invalid argument")
        fcntl.flock, os.fsync = flock, fsync
        def texts():
            yield "first"
            try:
                tokmill.prepare_from_iterator(["second"], "out")
            except FileExistsError as error:
                print(str(error)[:22])
        tokmill.prepare_from_iterator(texts(), "out")
        tokmill.prepare("b.jsonl", "out", overwrite=True).export("shards", "npy")
    """
    assert run_python(code, cwd=tmp_path) == "another run is writing"
    tokmill.prepare_from_iterator(["first"], tmp_path / "whole")
    whole = tokmill.prepare(corpus, tmp_path / "whole", overwrite=True)
    assert contents(tmp_path / "out") == contents(whole.path)
    assert os.listdir(tmp_path / "shards") == ["train_000000.npy"]


@pytest.mark.parametrize("names", [["../mine.txt"], ["{}/mine.txt"], [""], ["twice", "twice"]])
def test_a_list_of_moves_names_files_within_the_folder(tmp_path, names):
    (tmp_path / "mine.txt").write_text("mine")
    (incoming := tmp_path / "shards" / export_commit.INCOMING).mkdir(parents=True)
    moves = {"version": 1, "add": [], "remove": [name.format(tmp_path) for name in names]}
    (incoming / "moves.json").write_text(json.dumps(moves))
    with pytest.raises(ValueError, match=r"moves\.json is damaged"):
        tokmill.TokenStore(tmp_path / "shards")
    assert (tmp_path / "mine.txt").exists()


def stage_files(folder, names):
    folder.mkdir()
    for name in names:
        (folder / name).write_text(folder.name)
    return folder


def test_a_commit_finishes_the_one_that_was_cut_off(tmp_path):
    cut_off = stage_files(tmp_path / export_commit.INCOMING, ["a", "b"])
    (cut_off / "moves.json").write_text(json.dumps({"version": 1, "add": ["a", "b"], "remove": []}))
    export_commit.commit(stage_files(tmp_path / "next", ["a"]), tmp_path, ["a"], [])
    assert [export_commit.with_file(tmp_path, n, Path.read_text) for n in "ab"] == [
        "next",
        export_commit.INCOMING,
    ]


def test_a_file_is_found_though_a_commit_comes_between_two_looks(tmp_path):
    def read_and_be_overtaken(path):
        if path == tmp_path / "a":  # the old one has gone, and the new one waits
            stage_files(tmp_path / export_commit.INCOMING, ["a"])
        return path.read_text()

    assert export_commit.with_file(tmp_path, "a", read_and_be_overtaken) == export_commit.INCOMING


@posix_only
def test_all_is_flushed_before_the_manifest_is_written(corpus, tmp_path, monkeypatch):
    out, flushed, unflushed = tmp_path / "out", set(), []

    def replace(path, target, replace=Path.replace):
        if target.name == "manifest.json":
            needed = [path, out, out / "validation", *out.rglob("shard-*"), *out.glob("inputs-*")]
            unflushed.append([each.name for each in needed if each.stat().st_ino not in flushed])
        flushed.discard(target.parent.stat().st_ino)
        return replace(path, target)

    monkeypatch.setattr(os, "fsync", lambda file: flushed.add(os.fstat(file).st_ino))
    monkeypatch.setattr(Path, "replace", replace)
    tokmill.prepare(corpus, out, validation=0.3)
    assert unflushed == [[]]
    assert out.stat().st_ino in flushed


def test_document_ends_that_are_mapped_late_belong_to_the_same_store(tmp_path, monkeypatch):
    monkeypatch.setattr(tokmill_data, "_FEW_FILES", 0)
    out = tokmill.prepare_from_iterator(["a", "b c d"], tmp_path / "out").path
    store = tokmill.TokenStore(out)
    tokmill.prepare_from_iterator(["e f g", "h"], out, overwrite=True)
    with pytest.raises(ValueError, match="replaced since it was opened"):
        store.document(0)


def test_a_file_that_another_process_has_open(tmp_path, monkeypatch):
    """Windows refuses to replace one. Racing writers meet that with shards and receipts."""
    folder = storage.LocalStorage(tmp_path)
    folder.write("shard", b"same")
    with (tmp_path / "shard").open("rb") as held:
        folder.write("shard", b"same")
        monkeypatch.setattr(storage.time, "sleep", lambda _: held.close())
        folder.write("shard", b"other")
    assert (folder.list(), folder.read("shard")) == ({"shard": 5}, b"other")
