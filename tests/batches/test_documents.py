"""Rows of whole documents: packing, filling, passes and resuming."""

import json
import pickle
from itertools import islice, pairwise

import numpy as np
import pytest
import tokmill
from hypothesis import given
from hypothesis import strategies as st
from tokmill import DocumentDataset, DocumentLoader, _native

pytest.importorskip("torch")

import torch
from torch.utils.data import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*are truncated")
each_packing = pytest.mark.parametrize("packing", ["best_fit", "pad"])
PAD = 50256


def store_of(lengths, folder, prompt=1):
    """Document n holds only the id n, and all but its prompt is learned."""
    pairs = [([n] * size, [i >= prompt for i in range(size)]) for n, size in enumerate(lengths)]
    return tokmill.prepare_from_iterator(pairs, folder)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    lengths = np.random.default_rng(0).integers(2, 17, 53)
    return store_of(lengths, tmp_path_factory.mktemp("store"))


def documents_in(batches):
    rows = [row for batch in batches for row in batch["input_ids"].reshape(-1, 16).tolist()]
    return [n for row in rows for n in dict.fromkeys(row) if n != PAD]


def as_lists(item):
    return {name: tensor.tolist() for name, tensor in item.items()}


def plain_best_fit(lengths, capacity):
    rows = []
    for length in sorted(lengths, reverse=True):
        fitting = [i for i, used in enumerate(rows) if used + length <= capacity]
        if fitting:
            rows[max(fitting, key=rows.__getitem__)] += length
        else:
            rows.append(length)
    return rows


@given(st.sampled_from([1, 7, 64, 65, 4095, 4096, 9000]), st.data())
def test_packing_equals_a_plain_best_fit(capacity, data):
    lengths = data.draw(st.lists(st.integers(1, capacity), min_size=1, max_size=60))
    ends = np.cumsum(lengths)
    packing = _native.Packing([(ends[-1], ends)], None, capacity, _native.TooLong.SKIP, True)
    tokens = _native.TokenStream([np.arange(ends[-1], dtype=np.uint32)], 4, False)
    filling = _native.RowWriter(_native.Form.PACKED, capacity, -1)
    ids, _, _ = _native.Rows.of_packing(tokens, None, packing).read(range(len(packing)), filling)
    assert sorted((ids >= 0).sum(axis=1)) == sorted(plain_best_fit(lengths, capacity))
    assert np.array_equal(np.sort(ids[ids >= 0]), np.arange(ends[-1]))


def test_the_items(tmp_path):
    small = store_of([3, 5, 3], tmp_path, prompt=2)
    assert as_lists(DocumentDataset(small, 9, pad_id=9, packing="best_fit")[1]) == {
        "input_ids": [1, 1, 1, 1, 1, 2, 2, 2, 9],
        "labels": [-100, -100, 1, 1, 1, -100, -100, 2, -100],
        "position_ids": [0, 1, 2, 3, 4, 0, 1, 2, 0],
    }
    assert as_lists(DocumentDataset(small, 5, packing="pad")[-1]) == {
        "input_ids": [2, 2, 2, PAD, PAD],
        "labels": [-100, -100, 2, -100, -100],
        "attention_mask": [1, 1, 1, 0, 0],
    }


@pytest.mark.parametrize(
    ("too_long", "expected"),
    [
        ("truncate", {"truncated": 1, "split": 0, "skipped": 1, "rows": 2, "tokens": 7}),
        ("split", {"truncated": 0, "split": 2, "skipped": 0, "rows": 5, "tokens": 15}),
        ("skip", {"truncated": 0, "split": 0, "skipped": 2, "rows": 1, "tokens": 3}),
    ],
)
def test_what_is_too_long_is_reported(tmp_path, too_long, expected, recwarn):
    masks = [[0, 1, 1], [0] + [1] * 9, [0] * 5 + [1]]
    small = tokmill.prepare_from_iterator([(list(range(len(m))), m) for m in masks], tmp_path)
    report = DocumentDataset(small, 4, packing="pad", too_long=too_long).report
    assert expected.items() <= vars(report).items()
    assert (report.documents, report.tokens_left_out) == (3, 19 - report.tokens)
    assert report.padding == pytest.approx(1 - report.tokens / (4 * report.rows))
    assert len(recwarn) == (too_long != "split")
    assert DocumentLoader(small, 1, 4, packing="pad", too_long=too_long).report == report


def test_a_documents_first_token_is_never_learned(tmp_path):
    pairs = [([1, 2], [1, 1]), ([3, 4], [1, 0]), ([5, 6], [1, 1])]
    (row,) = DocumentDataset(tokmill.prepare_from_iterator(pairs, tmp_path), 4, packing="best_fit")
    assert row["labels"].tolist() == [-100, 2, -100, 6]


def test_a_document_cannot_end_in_the_next_shard(tmp_path):
    (tmp_path / "a.txt").write_text("a b\nc d\n")
    path = tokmill.prepare(tmp_path / "a.txt", tmp_path / "store", per_line=True, part_size=4).path
    (ends,) = path.glob("shard-00000-*.idx")
    ends.unlink()
    np.array([4], "<i8").tofile(ends)
    with pytest.raises(ValueError, match="damaged"):
        DocumentDataset(path, 9)


def test_documents_of_text_across_shards(tmp_path):
    lines = [" a" * n for n in range(1, 15)]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    text = tokmill.prepare(tmp_path / "a.txt", tmp_path / "store", per_line=True, part_size=30)
    found = []
    for item in DocumentDataset(text, 16, pad_id=0, packing="best_fit"):
        edges = [*(item["position_ids"] == 0).nonzero().ravel().tolist(), 16]
        found += [item["input_ids"][a:b].tolist() for a, b in pairwise(edges)]
    assert sorted(ids for ids in found if ids[0]) == sorted(
        text.document(n).tolist() for n in range(14)
    )


@each_packing
def test_each_document_comes_once_in_a_pass(store, packing):
    dataset = DocumentDataset(store, 16, packing=packing)
    assert sorted(documents_in(DataLoader(dataset, 4, shuffle=True))) == list(range(53))
    loader = DocumentLoader(store, 4, 16, packing=packing)
    passes = [documents_in(loader) for _ in range(2)]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(53))
    assert passes[0] != passes[1]
    under_workers = DataLoader(DocumentLoader(store, 4, 16, packing=packing), None, num_workers=2)
    assert [documents_in(under_workers) for _ in range(2)] == passes


@each_packing
@pytest.mark.parametrize("stop", [0, 2, 4])
@pytest.mark.parametrize("world_size", [1, 3, 6])
def test_resuming_at_another_world_size(store, packing, stop, world_size):
    def make(rank, ranks):
        return DocumentLoader(store, 6 // ranks, 16, packing=packing, rank=rank, world_size=ranks)

    whole, first = make(0, 1), make(1, 2)
    unbroken = [documents_in([batch]) for _ in range(2) for batch in whole]
    list(islice(first, stop))
    ranks = [make(rank, world_size) for rank in range(world_size)]
    for loader in ranks:
        loader.load_state_dict(json.loads(json.dumps(first.state_dict())))
    ranks = pickle.loads(pickle.dumps(ranks))
    steps = [batches for _ in range(2) for batches in zip(*ranks, strict=True)]
    assert list(map(documents_in, steps)) == unbroken[stop:]
    if world_size > 1:
        assert {len(batch["labels"]) for batches in steps for batch in batches} == {6 // world_size}


def test_a_mixture_of_documents(store, tmp_path):
    other = tokmill.prepare_from_iterator(["hello world"], tmp_path)
    loader = DocumentLoader(tokmill.Mixture([store, other], [3, 1]), 8, 16, packing="pad")
    assert (next(iter(loader))["input_ids"][:, 0] == 31373).sum() == 2


def test_by_default_a_text_is_split_and_a_conversation_refused(store, tmp_path):
    text = tokmill.prepare_from_iterator([" a" * 1000], tmp_path)
    rows = [row["input_ids"][row["attention_mask"] == 1] for row in DocumentDataset(text, 128)]
    assert torch.cat(rows).tolist() == text[:].tolist()
    over = sum(len(store.document(n)) > 12 for n in range(53))
    with pytest.raises(
        ValueError, match=f"{over} of 53 conversations.*context_length=16.*too_long"
    ):
        DocumentLoader(store, 1, 12)


def test_bad_arguments(store):
    for wrong in (
        {"packing": "x"},
        {"too_long": "x"},
        {"context_length": 2**24 + 1},
        {"pad_id": -1},
    ):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            DocumentDataset(store, **{"context_length": 16} | wrong)
    with pytest.raises(ValueError, match="no document gives anything to learn within 1 tokens"):
        DocumentDataset(store, 1, too_long="truncate")
    with pytest.raises(TypeError, match="TokenStore or its path"):
        DocumentLoader([1, 2, 3], 1, 2)
    with pytest.raises(ValueError, match="packing was"):
        DocumentLoader(store, 1, 16).load_state_dict(
            DocumentLoader(store, 1, 16, packing="best_fit").state_dict()
        )
