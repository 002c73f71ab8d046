"""Exports with validation parts and loss masks, to folders and to buckets."""

import gzip
import itertools
import os
import tempfile
import uuid
from pathlib import Path

import numpy as np
import pytest
import tokmill
from tokmill._store.bucket import Bucket
from tokmill._store.other_tools import export, writing

from tests.support.needs import posix_only
from tests.support.stores import all_documents, contents
from tests.support.texts import documents

fsspec = pytest.importorskip("fsspec")

# The format, where to, and then what opens the training files and the held-out ones.
EXPORTS = [
    ("nanogpt", "train.bin", "train.bin", "val.bin"),
    ("nanogpt", "", "train.bin", "val.bin"),
    ("llmc", "web_train.bin", "web_train.bin", "web_val.bin"),
    ("llmc", "", "*train*", "*val*"),
    ("npy", "pretrain.npy", "pretrain.npy", "pretrain_val.npy"),
    ("npy", "", "train_*.npy", "val_*.npy"),
    ("megatron", "web.v1", "web.v1", "web.v1_val"),
    ("megatron", "", "train", "val"),
    ("hdf5", "a.h5", "a.h5", "a_val.h5"),
    ("hdf5", "", "train.h5", "val.h5"),
    ("olmo", "", "token_ids_part_*.npy", "val_token_ids_part_*.npy"),
]
each_export = pytest.mark.parametrize(("format", "name", "train", "val"), EXPORTS)


class Folder:
    """A place to export to, whose files can be copied as a user would download them."""

    def __init__(self, tmp_path):
        self.where, self._tmp_path = (tmp_path / "run[1]").as_posix(), tmp_path

    def files(self):
        return contents(Path(self.where))

    def copy(self):
        folder = Path(tempfile.mkdtemp(dir=self._tmp_path))
        for name, data in self.files().items():
            (folder / name).write_bytes(data)
        return folder


class Memory(Folder):
    """The same in fsspec's memory."""

    def __init__(self, tmp_path):
        self.where, self._tmp_path = f"memory://{uuid.uuid4().hex}/out", tmp_path

    def files(self):
        system = fsspec.filesystem("memory")
        return {path.rpartition("/")[2]: system.cat_file(path) for path in system.find(self.where)}


@pytest.fixture(params=[Folder, Memory])
def out(request, tmp_path):
    return request.param(tmp_path)


@pytest.fixture(autouse=True)
def small_shards(monkeypatch, tmp_path):
    monkeypatch.setattr(writing, "SHARD_TOKENS", 3000)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    folder = tmp_path_factory.mktemp("held") / "store"
    return tokmill.prepare_from_iterator(documents()[:12], folder, validation=0.4)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain") / "store"
    return tokmill.prepare_from_iterator(documents()[12:15], folder)


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    conversations = [
        [
            {"role": "user", "content": f"Count to {last}."},
            {"role": "assistant", "content": " ".join(map(str, range(last + 1)))},
        ]
        for last in range(150)
    ]
    folder = tmp_path_factory.mktemp("chat") / "store"
    return tokmill.prepare_from_iterator(
        conversations, folder, chat_template="plain", validation=0.3
    )


def ids_in(path, format):
    dtype = "uint16" if format in ("nanogpt", "olmo") else None
    return tokmill.TokenStore(path, dtype=dtype)[:].tolist()


@each_export
def test_the_held_out_part_is_written_beside(held, out, format, name, train, val):
    written = export(held._exported(), f"{out.where}/{name}", format, False, None)
    assert sorted(map(os.path.basename, written)) == sorted(out.files())
    copy = out.copy()
    assert ids_in(copy / train, format) == held[:].tolist()
    assert ids_in(copy / val, format) == held.validation[:].tolist()
    for both in (copy, copy / "*"):
        with pytest.raises(ValueError, match="both training and validation"):
            ids_in(both, format)


@each_export
def test_overwriting_leaves_nothing_stale(held, plain, out, format, name, train, val):
    held.export(f"{out.where}/{name}", format)
    before = out.files()
    with pytest.raises(FileExistsError, match="`overwrite=True`"):
        plain.export(f"{out.where}/{name}", format)
    assert out.files() == before
    with pytest.raises(FileExistsError, match="may hold documents that the new training files"):
        plain.export(f"{out.where}/{name}", format, overwrite=True)
    assert out.files() == before
    smaller = tokmill.prepare_from_iterator(documents()[12:18], "smaller", validation=0.4)
    smaller.export(f"{out.where}/{name}", format, overwrite=True)
    smaller.export(f"fresh/{name}", format)
    assert out.files() == contents(Path("fresh"))


@each_export
@pytest.mark.parametrize("step", [1, -1])
def test_the_two_parts_can_be_exported_in_turn(held, out, format, name, train, val, step):
    for store, to in [(held, name), (held.validation, name and val)][::step]:
        store.export(f"{out.where}/{to}", format)
    held.export(f"fresh/{name}", format)
    assert out.files() == contents(Path("fresh"))


def test_held_out_files_from_another_store(held, plain, out):
    plain.export(f"{out.where}/val.bin", "nanogpt")
    with pytest.raises(FileExistsError, match=r"val\.bin exists"):
        held.export(f"{out.where}/train.bin", "nanogpt")
    for _ in range(2):  # the second changes nothing, so `val.bin` is as good as it was
        held.validation.export(f"{out.where}/train.bin", "nanogpt", overwrite=True)
    assert out.files() == {"train.bin": held.validation[:].tobytes(), "val.bin": plain[:].tobytes()}


def test_a_folder_that_exists_needs_no_slash(plain, out):
    plain.export(f"{out.where}/a.npy", "npy")
    plain.export(out.where, "nanogpt")
    assert sorted(out.files()) == ["a.npy", "train.bin"]


def test_another_formats_index_goes_with_its_file(plain, held, out):
    plain.export(f"{out.where}/a", "megatron")
    held.validation.export(f"{out.where}/a.bin", "nanogpt", overwrite=True)
    assert list(out.files()) == ["a.bin"]


def test_another_programs_index_stays(plain, tmp_path):
    (tmp_path / "a.idx").write_text("mine")
    plain.export("a.bin", "nanogpt", overwrite=True)
    assert sorted(os.listdir()) == ["a.bin", "a.idx"]


@pytest.mark.parametrize("format", ["nanogpt", "llmc", "npy", "megatron", "hdf5"])
def test_a_format_without_a_loss_mask(chat, format):
    with pytest.raises(ValueError, match=r"loss mask.*`format='olmo'`"):
        chat.export("out/", format)
    assert os.listdir() == []


def test_a_chat_store_for_olmo(chat, out):
    chat.export(out.where, "olmo")
    copy = out.copy()
    for store, start in [(chat, ""), (chat.validation, "val_")]:
        opened = tokmill.TokenStore(copy / f"{start}token_ids_part_*.npy")
        assert all_documents(opened) == all_documents(store)
        assert np.array_equal(opened.loss_mask(), store.loss_mask())
    size = len(mask := np.fromfile(copy / "labels_mask_part_0000.npy", bool))
    assert np.array_equal(mask, chat.loss_mask(0, size))
    assert np.array_equal(np.fromfile(copy / "token_ids_part_0000.npy", "u2"), chat[:size])
    spans = gzip.decompress((copy / "token_ids_part_0000.csv.gz").read_bytes()).split()
    assert spans[0] == b"0,%d" % len(chat.document(0))
    assert spans[-1].endswith(b",%d" % size)
    plain = tokmill.prepare_from_iterator(documents()[12:18], "texts", validation=0.4)
    plain.export(out.where, "olmo", overwrite=True)
    opened = tokmill.TokenStore(out.copy() / "token_ids_*.npy", dtype="uint16")
    assert (all_documents(opened), opened.loss_mask()) == (all_documents(plain), None)


@each_export
@pytest.mark.heavy
@pytest.mark.parametrize("grows", [False, True])
def test_a_lost_connection_at_every_step(
    held, plain, tmp_path, monkeypatch, format, name, train, val, grows
):
    smaller = tokmill.prepare_from_iterator(documents()[12:18], "smaller", validation=0.4)
    old, new = (plain, held) if grows else (held, smaller)
    request = Bucket._request

    def seen(folder, pattern):
        try:
            return ids_in(folder / pattern, format)
        except FileNotFoundError:
            return None
        except ValueError as error:
            if "unfinished export" not in str(error):
                raise
            return "unfinished"

    def lose_at(step):
        steps = itertools.count()

        def failing(self, verb, file, send):
            if verb in ("write", "delete") and next(steps) >= step:
                raise ConnectionError
            return request(self, verb, file, send)

        return failing

    wholes = [(s[:].tolist(), s.validation and s.validation[:].tolist()) for s in (old, new)]
    new.export(f"fresh/{name}", format)
    for step in itertools.count():
        out = Memory(tmp_path)
        old.export(f"{out.where}/{name}", format)
        with monkeypatch.context() as patch:
            patch.setattr(Bucket, "_request", lose_at(step))
            try:
                new.export(f"{out.where}/{name}", format, overwrite=True)
                break
            except ConnectionError:
                copy = out.copy()
        found = seen(copy, train), seen(copy, val)
        assert any(
            all(part in (right, "unfinished") for part, right in zip(found, whole, strict=True))
            for whole in wholes
        ), step
        new.export(f"{out.where}/{name}", format, overwrite=True)
        assert out.files() == contents(Path("fresh"))
    assert step > 1


def test_an_unfinished_export_can_be_run_again(held, tmp_path, monkeypatch):
    out, put, drafts = Memory(tmp_path), Bucket.put, []

    def put_two(self, draft, file):
        assert not any(earlier.exists() for earlier in drafts)
        drafts.append(draft)
        if len(drafts) == 3:
            raise ConnectionError
        put(self, draft, file)

    monkeypatch.setattr(Bucket, "put", put_two)
    with pytest.raises(ConnectionError):
        held.export(out.where, "npy")
    with pytest.raises(ValueError, match="pickle"):
        np.load(out.copy() / "train_000000.npy")
    assert len(writing.PLACEHOLDER) % 2 == 1
    held.export(out.where, "npy")
    assert ids_in(out.copy() / "train_*", "npy") == held[:].tolist()


def test_an_id_that_does_not_fit_leaves_the_old_export(plain, tmp_path):
    out = Memory(tmp_path)
    plain.export(f"{out.where}/", "nanogpt")
    before = out.files()
    np.save("wide.npy", np.array([1, 70_000], "u4"))
    with pytest.raises(ValueError, match="70000 at position 1 does not fit"):
        tokmill.TokenStore("wide.npy").export(out.where, "nanogpt", overwrite=True)
    assert out.files() == before


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("memory://bucket/a.npy?token=secret", "query string"),
        ("memory://me:top/secret@bucket/a.npy", "`storage_options=`"),
        (Path("memory://bucket/a.npy"), "as a string"),
        ("zip://a.npy::memory://secret.zip", "archive"),
        ("unknown://me:secret@bucket/a.npy", "unknown"),
    ],
)
def test_urls_that_cannot_be_written(plain, url, message):
    with pytest.raises((ValueError, OSError), match=message) as raised:
        plain.export(url, "npy")
    assert "secret" not in str(raised.value)
    assert os.listdir() == []


def test_storage_options_reach_the_file_system(plain, tmp_path, monkeypatch):
    given, url_to_fs = [], fsspec.core.url_to_fs

    def watched(url, **options):
        given.append(options.pop("key"))
        return url_to_fs(url, **options)

    monkeypatch.setattr(fsspec.core, "url_to_fs", watched)
    plain.export(Memory(tmp_path).where, "npy", storage_options={"key": "mine"})
    assert set(given) == {"mine"}


def test_a_file_url_is_a_local_path(plain, tmp_path):
    plain.export(f"file://{tmp_path.as_posix()}/a.npy", "npy")
    assert os.listdir() == ["a.npy"]


@posix_only
def test_an_old_validation_file_is_not_left_beside_a_link(held, tmp_path):
    held.export(tmp_path / "data" / "train.bin", "nanogpt")
    (tmp_path / "data" / "train.bin").rename(tmp_path / "moved.bin")
    (tmp_path / "data" / "train.bin").symlink_to(tmp_path / "moved.bin")
    with pytest.raises(ValueError, match=r"old held-out tokens in .*val\.bin"):
        held.export(tmp_path / "data" / "train.bin", "nanogpt", overwrite=True)
