"""Other tools' token files, in and out."""

import gzip
import os
import pickle
import struct
import sys

import h5py
import numpy as np
import pytest
import tokmill
from tokmill._store.other_tools import hdf5, opening, writing

from tests.support.needs import needs_torch
from tests.support.oracles import BYTES
from tests.support.processes import run_python
from tests.support.texts import documents

NAMES = {"nanogpt": "a.bin", "llmc": "a.bin", "npy": "a.npy", "megatron": "a", "hdf5": "a.h5"}


@pytest.fixture
def store(tmp_path):
    return tokmill.prepare_from_iterator(documents()[:5], tmp_path / "store")


@pytest.fixture
def wide(tmp_path):
    def prepare(eot):
        specials = {"<|endoftext|>": eot}
        encoding = tokmill.Encoding(
            "wide", pat_str=".", mergeable_ranks=BYTES, special_tokens=specials
        )
        return tokmill.prepare_from_iterator(["ab", "c"], tmp_path / str(eot), encoding=encoding)

    return prepare


@needs_torch
@pytest.mark.parametrize("format", NAMES)
def test_round_trip(store, tmp_path, format):
    path = tmp_path / NAMES[format]
    store.export(path, format)
    opened = tokmill.TokenStore(path, dtype="uint16" if format == "nanogpt" else None)
    assert np.array_equal(pickle.loads(pickle.dumps(opened))[:], store[:])
    x, _ = next(iter(tokmill.WindowLoader(opened, 2, 8, order="sequential")))
    assert x.flatten().tolist() == store[:16].tolist()
    with pytest.raises(FileExistsError, match="`overwrite=True`"):
        store.export(path, format)
    store.export(path, format, overwrite=True)


def test_what_other_tools_see(store, wide, tmp_path):
    for format, name in [
        ("nanogpt", "n.bin"),
        ("llmc", "l.bin"),
        ("npy", "a.npy"),
        ("hdf5", "a.h5"),
    ]:
        store.export(tmp_path / name, format)
    ids = store[:]
    assert (tmp_path / "n.bin").read_bytes() == ids.tobytes()
    assert (tmp_path / "l.bin").read_bytes() == struct.pack(
        "<256i", 20240520, 1, len(ids), *[0] * 253
    ) + ids.tobytes()
    assert np.array_equal(np.load(tmp_path / "a.npy"), ids)
    with h5py.File(tmp_path / "a.h5") as file:
        assert (file["tokens"].dtype, file["tokens"].maxshape) == (np.int32, (None,))
        assert np.array_equal(file["tokens"][:], ids)
    wide(70_000).export(tmp_path / "w.bin", "llmc")
    assert np.fromfile(tmp_path / "w.bin", "<i4")[[0, 1, 2, -1]].tolist() == [
        20240801,
        7,
        5,
        70_000,
    ]


@pytest.mark.parametrize("format", ["npy", "llmc"])
def test_shards(store, tmp_path, monkeypatch, format):
    for size in (300, 1000):  # the second export has fewer shards
        monkeypatch.setattr(writing, "SHARD_TOKENS", size)
        store.export(tmp_path / "shards", format, overwrite=True)
        assert np.array_equal(tokmill.TokenStore(tmp_path / "shards")[:], store[:])
    np.save(tmp_path / "shards" / "val_0.npy", store[:9])
    with pytest.raises(ValueError, match="both training and validation"):
        tokmill.TokenStore(tmp_path / "shards")
    assert len(tokmill.TokenStore(tmp_path / "shards" / "*train*")) == len(store)


@pytest.mark.parametrize(
    ("format", "eot"), [("nanogpt", 70_000), ("megatron", 2**31), ("hdf5", 2**31)]
)
def test_an_id_that_does_not_fit(wide, tmp_path, format, eot):
    with pytest.raises(ValueError, match=f"the id {eot} at position 2 does not fit"):
        wide(eot).export(tmp_path / "out" / NAMES[format], format)
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("chunks", [None, (1024,)])
def test_hdf5_with_gaps_between_chunks(tmp_path, chunks):
    ids = np.arange(5000, dtype=np.int32)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        tokens = file.create_dataset("tokens", ids.shape, "i4", chunks=chunks)
        for start in reversed(range(0, 5000, 1024)):
            tokens[start : start + 1024] = ids[start : start + 1024]
            file.flush()
            file[f"other{start}"] = np.ones(999, "u1")
    assert np.array_equal(tokmill.TokenStore(tmp_path / "a.hdf5")[:], ids)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": np.arange(9), "compression": "gzip"}, "compressed"),
        ({"shape": (9,), "dtype": "i4"}, "never written"),
        ({"data": np.ones(9)}, "not little-endian integers"),
        ({"data": np.ones((3, 3), "i4")}, "one-dimensional"),
    ],
)
def test_hdf5_that_cannot_be_mapped(tmp_path, options, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("tokens", **options)
    with pytest.raises(ValueError, match=message):
        tokmill.TokenStore(tmp_path / "a.h5")


@pytest.mark.parametrize("name", ["l.bin", "a.npy", "a.h5", "m.bin", "m.idx"])
def test_files_cut_short(store, tmp_path, name):
    store.export(
        tmp_path / name,
        {"l": "llmc", "m": "megatron"}.get(name[0]) or ("npy" if "npy" in name else "hdf5"),
    )
    data = (tmp_path / name).read_bytes()
    for size in (len(data) - 2, 20):
        (tmp_path / name).write_bytes(data[:size])
        with pytest.raises(ValueError, match=name[:2]):
            tokmill.TokenStore(tmp_path / name)


def test_documents_of_a_bare_file(store, tmp_path):
    store.export(tmp_path / "train.bin", "nanogpt")
    with pytest.raises(ValueError, match="dtype="):
        tokmill.TokenStore(tmp_path / "train.bin")
    with pytest.raises(ValueError, match="does not record its documents"):
        tokmill.TokenStore(tmp_path / "train.bin", dtype="uint16").document(0)
    opened = tokmill.TokenStore(
        tmp_path / "train.bin", dtype="uint16", encoding="gpt2", eot="after"
    )
    assert opened.num_documents == 5
    assert np.array_equal(opened.document(3), store.document(3))


@needs_torch
@pytest.mark.skipif(os.name == "nt", reason="Windows would write the whole of the sparse file")
def test_offsets_past_four_billion(tmp_path):
    with open(tmp_path / "huge.bin", "wb") as file:  # sparse
        file.seek(2 * (2**32 + 5))
        file.write(np.array([7, 8, 9], "<u2").tobytes())
    store = tokmill.TokenStore(tmp_path / "huge.bin", dtype="uint16")
    x, y = tokmill.WindowDataset(store, 2, stride=1)[2**32 + 5]
    assert (len(store), x.tolist(), y.tolist()) == (2**32 + 8, [7, 8], [8, 9])


def test_validation_is_exported_under_its_own_name(tmp_path):
    store = tokmill.prepare_from_iterator(documents(), tmp_path / "store", validation=0.3)
    for each in (store, store.validation):
        each.export(tmp_path, "nanogpt", overwrite=True)
    assert (tmp_path / "train.bin").read_bytes() == store[:].tobytes()
    assert (tmp_path / "val.bin").read_bytes() == store.validation[:].tobytes()


def test_folders_and_globs_mean_what_they_do_in_prepare(tmp_path):
    for number, name in enumerate(["a.npy", "b/interval.npy", "b/z/constraint.npy"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, np.array([number], np.uint16))
    (tmp_path / "._a.npy").write_bytes(b"\0\5\x16\7")
    (tmp_path / "manifest.json").write_text('{"made by": "another tool"}')
    for path in (tmp_path, tmp_path / "**" / "*.npy"):
        assert tokmill.TokenStore(path, dtype="uint16")[:].tolist() == [0, 1, 2]
    for name in ("train.bin", "test.bin"):
        (tmp_path / name).write_bytes(b"ab")
    with pytest.raises(ValueError, match="both test and training files; name one"):
        tokmill.TokenStore(tmp_path, dtype="uint16")


def test_a_megatron_index_whose_documents_stop_early(store, tmp_path):
    store.export(tmp_path / "m", "megatron")
    index = (tmp_path / "m.idx").read_bytes()
    (tmp_path / "m.idx").write_bytes(index[:26] + struct.pack("<Q", 5) + index[34:-8])
    with pytest.raises(ValueError, match="do not cover its 5 sequences"):
        tokmill.TokenStore(tmp_path / "m")


def test_a_bare_file_of_another_type(store, wide, tmp_path):
    for written, given, sign in [
        ("u4", "uint16", "zero.*uint32"),
        ("i8", "uint32", "zero.*uint64"),
        ("u2", "uint32", "lacks.*uint16"),
    ]:
        store[:100].astype(written).tofile(path := tmp_path / f"{written}.bin")
        with pytest.raises(ValueError, match=sign):
            tokmill.TokenStore(path, dtype=given, encoding="gpt2")
        assert len(tokmill.TokenStore(path, dtype=written, encoding="gpt2")) == 100
    with pytest.raises(ValueError, match="for wide it is usually uint32"):
        tokmill.TokenStore(path, encoding=wide(70_000).encoding)


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_the_files_of_dolma_and_datatrove(store, tmp_path, dtype):
    for name in ("part-0.npy", "00000.ds"):
        store[:].astype(dtype).tofile(tmp_path / name)
    assert np.array_equal(tokmill.TokenStore(tmp_path / "part-0.npy", dtype=dtype)[:], store[:])
    lengths = [len(store.document(index)) for index in range(5)]
    np.cumsum(lengths, dtype="<u8").tofile(tmp_path / "00000.ds.index")
    opened = tokmill.TokenStore(tmp_path / "00000.ds")
    assert (opened.dtype, opened.document(3).tolist()) == (dtype, store.document(3).tolist())


@pytest.mark.parametrize("chunks", [None, (1024,)])
def test_hdf5_with_a_user_block(tmp_path, chunks):
    ids, path = np.arange(5000, dtype=np.int32), tmp_path / "a.h5"
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("tokens", data=ids, chunks=chunks)
    assert np.array_equal(tokmill.TokenStore(path)[:], ids)
    with h5py.File(path) as file:
        data = np.fromfile(path, np.uint8)
        if hdf5._missing_base(file, file["tokens"], data) == 0:
            data = np.pad(data, (512, 0))  # so that the chunks lie as h5py 3.10 counts them
        assert hdf5._missing_base(file, file["tokens"], data) == (512 if chunks else 0)


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX limits")
@pytest.mark.parametrize("room", [0, 1000, 50_000])
def test_hdf5_on_a_full_disk(tmp_path, room):
    tokmill.prepare_from_iterator(documents(), tmp_path / "store")
    code = f"""
        import os, resource, signal, tokmill
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, -1))
        try:
            tokmill.TokenStore("store").export("a.h5", "hdf5")
        except OSError as error:
            print(error.strerror, os.listdir())
    """
    assert run_python(code, cwd=tmp_path) == "File too large ['store']"


def save_ids(path, ids, dtype="u2"):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.array(ids, dtype))


def ids_in(path, **options):
    store = tokmill.TokenStore(path, **options)
    assert pickle.loads(pickle.dumps(store))[:].tolist() == store[:].tolist()
    return store[:].tolist()


@pytest.mark.parametrize("folder", ["run[1]", "run[!2]", "run[0-9]"])
def test_only_what_was_typed_is_a_pattern(tmp_path, monkeypatch, folder):
    for name, ids in [(folder, [1, 2]), ("run1", [8, 9])]:
        save_ids(tmp_path / name / "train_0.npy", ids)
        save_ids(tmp_path / name / ".cache" / "part" / "0.npy", ids)
        tokmill.TokenStore(tmp_path / name).export(tmp_path / name / ".cache" / "m", "megatron")
    save_ids(tmp_path / "run1" / "only_there.npy", [7])
    monkeypatch.chdir(tmp_path / folder)
    for name in ["train_*.npy", "train_[0].npy", ".", ".cache/m", ".cache/p*", f"../{folder}/t*"]:
        assert ids_in(name) == [1, 2], name
    assert ids_in("../run[01]/train_0.npy") == [8, 9]
    with pytest.raises(FileNotFoundError, match="only_there"):
        tokmill.TokenStore("only_there.npy")
    pickled = pickle.dumps(tokmill.TokenStore("train_*.npy"))
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickled)[:].tolist() == ids_in(f"{folder}/*.npy") == [1, 2]


@pytest.mark.parametrize("dtype", [None, "uint16"])
def test_our_own_stores_are_not_bare_files(tmp_path, dtype):
    one, two = tmp_path / "all" / "one", tmp_path / "all" / "two"
    for folder in (one, two):
        store = tokmill.prepare_from_iterator(documents()[:9], folder, validation=0.5)
    for path in [
        [one, two],
        [one / "validation", two / "validation"],
        tmp_path,
        tmp_path / "all" / "o*",
        tmp_path / "**" / "*.bin",
        tmp_path / "all" / "*" / "validation",
        sorted(one.glob("*.bin")),
    ]:
        with pytest.raises(ValueError, match=r"one.* is a tokmill store.*`tokmill\.Mixture`"):
            tokmill.TokenStore(path, dtype=dtype)
    store.export(two / "tokens.npy", "npy")
    assert ids_in(two / "tokens.npy") == store[:].tolist()


@pytest.mark.parametrize(
    "shard",
    [
        "shard-00000-g1-0123abcd.bin",
        "validation/shard-00000-g1-0123abcd.bin",
        "unfinished/c97bcd6335995380/train/shard-00000.bin",
    ],
)
def test_an_unfinished_store_is_not_bare_files(tmp_path, shard):
    (tmp_path / "out" / "unfinished").mkdir(parents=True)
    (tmp_path / "out" / shard).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "out" / shard).write_bytes(b"abcd")
    for path in (tmp_path, tmp_path / "out", tmp_path / "**" / "*.bin", tmp_path / "out" / shard):
        with pytest.raises(ValueError, match="unfinished"):
            tokmill.TokenStore(path, dtype="uint16")


@pytest.mark.parametrize("format", NAMES)
def test_an_id_past_the_vocabulary(tmp_path, format):
    random = np.random.default_rng(0)
    ids = random.integers(0, 50257, 100_000)
    ids[place := random.integers(len(ids))] = 50257
    save_ids(tmp_path / "source.npy", ids)
    tokmill.TokenStore(tmp_path / "source.npy").export(tmp_path / NAMES[format], format)
    dtype = "uint16" if format == "nanogpt" else None
    with pytest.raises(ValueError, match=f"the id 50257 at position {place}.*`encoding=`"):
        tokmill.TokenStore(tmp_path / NAMES[format], dtype=dtype, encoding="gpt2")
    assert ids_in(tmp_path / NAMES[format], dtype=dtype) == ids.tolist()


@pytest.mark.parametrize("place", [0, -1])
def test_large_files_are_sampled(tmp_path, monkeypatch, place):
    sample, read = opening._sample, []

    def counted(*arguments):
        for start, ids in sample(*arguments):
            read.append(len(ids))
            yield start, ids

    monkeypatch.setattr(opening, "SAMPLED_TOKENS", 1000)
    monkeypatch.setattr(opening, "_sample", counted)
    ids = np.random.default_rng(0).integers(0, 50257, 2_000_001, dtype="i4")
    ids.tofile(tmp_path / "wide.bin")
    with pytest.raises(ValueError, match="uint32"):
        tokmill.TokenStore(tmp_path / "wide.bin", dtype="uint16", encoding="gpt2")
    assert sum(read) < len(ids) / 4
    ids[place] = -100
    for number, shard in enumerate([[1, 2], ids]):
        save_ids(tmp_path / f"{number}.npy", shard, "i4")
    with pytest.raises(ValueError, match=r"1\.npy.*the id -100"):
        tokmill.TokenStore(tmp_path / "*.npy", encoding="gpt2")


def test_a_short_text_is_not_taken_for_wide_ids(tmp_path):
    np.array([17250, 0, 47843, 0], "u2").tofile(tmp_path / "a.bin")
    assert len(ids_in(tmp_path / "a.bin", dtype="uint16", encoding="gpt2")) == 4


IDS, MASK, ENDS = [5, 6, 7, 50256, 8, 9, 50256], [0, 0, 1, 1, 0, 1, 1], [4, 7]


def write_olmo(folder, part, dtype="u4", index=True):
    np.array(IDS, dtype).tofile(folder / f"token_ids_part_{part:04}.npy")
    np.array(MASK, bool).tofile(folder / f"labels_mask_part_{part:04}.npy")
    if index:
        (folder / f"token_ids_part_{part:04}.csv.gz").write_bytes(gzip.compress(b"0,4\n4,7\n"))


def write_datatrove(folder, part, dtype="u4", size=7):
    np.array(IDS[:size], dtype).tofile(folder / f"{part:05}.ds")
    np.array(MASK[:size], bool).tofile(folder / f"{part:05}.ds.loss")
    np.array([end for end in ENDS if end <= size], "u8").tofile(folder / f"{part:05}.ds.index")


def learned_by_a_loader(store):
    windows = tokmill.WindowDataset(store, 3)
    return [int(id) for index in range(len(windows)) for id in windows[index][1] if id != -100]


@needs_torch
@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
@pytest.mark.parametrize("write", [write_olmo, write_datatrove])
def test_a_loss_mask_beside_the_ids(tmp_path, write, dtype):
    for part in range(2):
        write(tmp_path, part, dtype)
    for path in (tmp_path, tmp_path / "*", sorted(tmp_path.iterdir())):
        for given in (None, dtype):
            store = pickle.loads(pickle.dumps(tokmill.TokenStore(path, dtype=given)))
            assert (store[:].tolist(), store.loss_mask().tolist()) == (IDS * 2, MASK * 2)
    assert store.document(3).tolist() == IDS[4:]
    assert learned_by_a_loader(store) == [7, 50256, 9, 50256] * 2


@needs_torch
def test_olmos_first_names_with_headers_and_no_index(tmp_path):
    save_ids(tmp_path / "input_ids.npy", IDS)
    save_ids(tmp_path / "label_mask.npy", MASK, bool)
    with pytest.raises(ValueError, match="`encoding=` and `eot=`"):
        learned_by_a_loader(tokmill.TokenStore(tmp_path))
    store = tokmill.TokenStore(tmp_path, encoding="gpt2", eot="after")
    assert learned_by_a_loader(store) == [7, 50256, 9, 50256]


def test_masks_that_do_not_fit_their_ids(tmp_path):
    for part in range(2):
        write_olmo(tmp_path, part)
    mask = tmp_path / "labels_mask_part_0001.npy"
    for path in (mask, tmp_path / "labels*"):
        with pytest.raises(ValueError, match="is a loss mask"):
            tokmill.TokenStore(path, dtype="uint8")
    with pytest.raises(ValueError, match="14 uint16 ids, and its loss mask"):
        tokmill.TokenStore(tmp_path, dtype="uint16")
    for content, message in [(bytes(6), "cut short"), (b"\2" * 7, "only 0 and 1")]:
        other = tmp_path / message
        other.mkdir()
        write_olmo(other, 1)
        (other / mask.name).write_bytes(content)
        with pytest.raises(ValueError, match=message):
            tokmill.TokenStore(other)
    np.array(IDS, "u4").tofile(tmp_path / "token_ids_part_0002.npy")
    with pytest.raises(ValueError, match=r"0002\.npy has none"):
        tokmill.TokenStore(tmp_path / "*.npy", dtype="uint32")


@pytest.mark.parametrize("text", [b"0,4\n", b"0,4\n5,7\n", b"0,9\n9,7\n", b"0\n", b"a,b\n", None])
def test_a_damaged_olmo_index(tmp_path, text):
    write_olmo(tmp_path, 0)
    (tmp_path / "token_ids_part_0000.csv.gz").write_bytes(gzip.compress(text) if text else b"no")
    with pytest.raises(ValueError, match=r"csv\.gz.*restore it"):
        tokmill.TokenStore(tmp_path).document(0)


@pytest.mark.parametrize("empty", range(3))
def test_datatrove_with_an_empty_shard(tmp_path, empty):
    for part in range(3):
        write_datatrove(tmp_path, part, size=0 if part == empty else 7)
    store = tokmill.TokenStore(tmp_path, encoding="gpt2")
    assert (store.dtype, store[:].tolist(), store.num_documents) == ("uint32", IDS * 2, 4)
    assert ids_in(tmp_path / f"{empty:05}.ds", dtype="uint32") == []


def test_megatron_with_its_index_cache(store, tmp_path):
    folder, key = tmp_path / "data", "0123456789abcdef" * 2
    store.export(folder / "m", "megatron")
    for name in [
        f"m/cache/GPTDataset_indices/{key}-GPTDataset-train-document_index.npy",
        f"m/cache/GPTDataset_indices/{key}-GPTDataset-valid-shuffle_index.npy",
        f"{key}-BlendedDataset-train-dataset_sample_index.npy",
        f"index-cache/{key}_doc_idx.npy",
        "m_test_indexmap_100ns_2048sl_1234s_sample_idx.npy",
    ]:
        save_ids(folder / name, [1, 2, 3], "i4")
    for path in (folder, folder / "m", folder / "m*", [folder / "m.bin", folder / "m.idx"]):
        assert ids_in(path) == store[:].tolist()
