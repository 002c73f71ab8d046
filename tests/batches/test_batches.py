import json
import pickle
from itertools import chain, islice, repeat

import numpy as np
import pytest
import tokmill
from tokmill import Mixture, WindowDataset, WindowLoader

from tests.support.processes import run_python

pytest.importorskip("torch")

import torch
from torch.utils.data import DataLoader

ORDERS = ["random", "shuffled", "sequential"]


@pytest.fixture
def counting(tmp_path):
    """A store of 0 to 400 in uneven shards, so that a window's first id is its start."""
    for number, shard in enumerate(np.split(np.arange(401, dtype=np.uint16), [3, 3, 130, 131])):
        np.save(tmp_path / f"{number}.npy", shard)
    return tokmill.TokenStore(tmp_path)


def starts(batches, count=None):
    return [batch[0][:, 0].tolist() for batch in islice(batches, count)]


def test_too_few_tokens_for_a_window():
    with pytest.raises(ValueError, match="needs 5 tokens, and there are only 4"):
        WindowLoader([12, 5, 9, 7], 1, 4)


def test_a_validation_split_that_was_never_held_out(counting):
    with pytest.raises(ValueError, match="nothing was held out"):
        WindowLoader(counting.validation, 1, 4)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", ">u2"])
def test_tensors_equal_a_plain_gather(kernel, dtype):
    limits = np.iinfo(dtype)
    ids = np.random.default_rng(0).integers(limits.min, limits.max, 1000).astype(dtype)
    batches = list(WindowLoader(ids, 3, 37, order="sequential", stride=5, drop_last=False))
    windows = np.lib.stride_tricks.sliding_window_view(ids, 38)[::5].astype(np.int64)
    assert all(t.dtype == torch.int64 and t.is_contiguous() for batch in batches for t in batch)
    assert np.array_equal(torch.cat([x for x, _ in batches]), windows[:, :-1])
    assert np.array_equal(torch.cat([y for _, y in batches]), windows[:, 1:])


def test_random_starts_are_uniform_across_shards(counting):
    x, y = next(iter(WindowLoader(counting, 39_100, 10)))
    assert torch.equal(x, x[:, :1] + torch.arange(10))
    assert torch.equal(y, x + 1)
    seen = np.bincount(x[:, 0])
    assert len(seen) == 391
    assert ((seen - 100) ** 2 / 100).sum() < 391 + 4 * 28  # chi-squared, within four deviations


@pytest.mark.parametrize("windows", [1, 2, 3, 16, 17, 100])
def test_shuffled_gives_each_window_once_an_epoch(windows):
    loader = WindowLoader(np.arange(windows * 4 + 1), 7, 4, order="shuffled")
    epochs = np.array(starts(loader, windows)).reshape(7, windows)
    assert loader.num_windows == windows
    assert (np.sort(epochs) == np.arange(windows) * 4).all()
    assert windows < 16 or len(set(map(tuple, epochs))) == 7


def plain_sample(seed, sample, windows, order):
    """The definition in docs/batches.md, in plain Python."""

    def scramble(z):
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    def draw(key, index):
        return scramble((key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64)

    key = draw(scramble(seed), 0)
    if order == "random":
        return draw(key, sample) * windows >> 64
    (epoch, index), half = divmod(sample, windows), ((windows - 1).bit_length() + 1) // 2
    while True:
        left, right = divmod(index, 2**half)
        for turn in range(8):
            left, right = right, left ^ draw(draw(key, epoch), right * 8 + turn) % 2**half
        if (index := left << half | right) < windows:
            return index


@pytest.mark.parametrize("order", ORDERS[:2])
@pytest.mark.parametrize("windows", [97, 10**12])
def test_a_sample_is_a_pure_function_even_of_a_trillion_windows(order, windows):
    native = tokmill._native
    native_order = getattr(native.Order, order.upper())
    picker = native.RowPicker(
        [native.StoreRows(windows, 0, 0)], [], native_order, seed=5, batch_size=1
    )
    for sample in [*range(200), 10**12 + 3]:
        assert picker.pick(sample) == (0, plain_sample(5, sample, windows, order))


def test_each_iteration_in_sequential_order_is_a_whole_pass(counting):
    loader = WindowLoader(counting, 3, 50, order="sequential")
    whole = [[0, 50, 100], [150, 200, 250], [300, 350]]
    assert starts(loader) == starts(loader) == whole
    assert (
        len(loader),
        len(WindowLoader(counting, 3, 50, order="sequential", drop_last=True)),
    ) == (3, 2)
    assert starts(loader, 1) + starts(loader, 2) == whole[:1] + whole[:2]
    loader.load_state_dict(loader.state_dict())
    iter(loader)  # as Lightning does, to see whether it can
    assert starts(loader) + starts(loader) == whole[2:] + whole
    with pytest.raises(TypeError, match="endless"):
        len(WindowLoader(counting, 3, 50))


@pytest.mark.parametrize("windows", [1, 7, 9, 15, 16])
def test_ranks_take_equally_many_steps_and_every_window_once(windows):
    ranks = [
        WindowLoader(range(1, windows * 4 + 2), 2, 4, order="epoch", rank=rank, world_size=4)
        for rank in range(4)
    ]
    batches = [batch for step in zip(*ranks, strict=True) for batch in step]
    assert {len(rank) for rank in ranks} == {len(batches) // 4}
    assert {x.shape for x, _ in batches} == {(2, 4)}
    targets = torch.cat([y for _, y in batches]).ravel()
    assert sorted(targets[targets != -100].tolist()) == list(range(2, windows * 4 + 2))


def test_a_loader_finds_a_process_group_that_is_made_after_it(monkeypatch):
    loader, pickled = WindowLoader(range(999), 2, 4), pickle.dumps(WindowLoader(range(999), 2, 4))
    expected = starts(WindowLoader(range(999), 2, 4, rank=1, world_size=3), 4)
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 3}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    assert starts(loader, 2) == starts(pickle.loads(pickled), 2) == expected[:2]
    monkeypatch.undo()
    assert starts(pickle.loads(pickle.dumps(loader)), 2) == starts(loader, 2) == expected[2:]


def take(loader, count):
    """Goes on into the next pass, as a training loop does."""
    return starts(chain.from_iterable(repeat(loader)), count)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("stop", [0, 3, 10, 13])  # an epoch is ten batches
@pytest.mark.parametrize("world_size", [1, 4])
@pytest.mark.parametrize("mixed", [False, True])
def test_resuming_with_any_world_size(counting, order, stop, world_size, mixed):
    source = Mixture([counting, np.arange(1000, 1121)], [0.6, 0.4]) if mixed else counting
    unbroken = take(WindowLoader(source, 4, 10, order=order, seed=9), stop + 15)
    first = WindowLoader(source, 2, 10, order=order, seed=9, rank=1, world_size=2)
    assert take(first, stop) == [batch[2:] for batch in unbroken[:stop]]
    state, parts = json.loads(json.dumps(first.state_dict())), []
    for rank in range(world_size):
        resumed = WindowLoader(
            source, 4 // world_size, 10, order=order, seed=9, rank=rank, world_size=world_size
        )
        resumed.load_state_dict(state)
        parts.append(take(resumed, 15))
    assert np.hstack(parts).tolist() == unbroken[stop:]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"store": np.arange(1, 402)}, "store was"),
        ({"batch_size": 3}, "global batch size was 2 and is now 3"),
        ({"context_length": 5}, "context_length was 4"),
        ({"seed": 1}, "seed was 0"),
        ({"order": "shuffled"}, "order was 'random'"),
    ],
)
def test_another_loaders_state_is_refused(counting, change, named):
    settings = {"store": counting, "batch_size": 2, "context_length": 4}
    with pytest.raises(ValueError, match=named):
        WindowLoader(**settings | change).load_state_dict(WindowLoader(**settings).state_dict())


def test_each_pass_of_epoch_order_is_newly_shuffled(counting):
    loader = WindowLoader(counting, 7, 10, order="epoch", drop_last=False)
    passes = [np.concatenate(starts(loader)).tolist() for _ in range(3)]
    assert len(loader) == 6
    assert [sorted(each) for each in passes] == [list(range(0, 400, 10))] * 3
    assert len(set(map(tuple, passes))) == 3
    skipping = WindowLoader(counting, 7, 10, order="epoch", drop_last=False)
    skipping.set_epoch(2)
    assert np.concatenate(starts(skipping)).tolist() == passes[2]


def test_the_format_of_transformers(tmp_path):
    store = tokmill.prepare_from_iterator(["a b", "c", "d e f"], tmp_path / "store")
    ids, settings = store[:8].tolist(), {"format": "transformers"}
    item = WindowDataset(store, 8, **settings)[0]
    assert {name: row.tolist() for name, row in item.items()} == {"input_ids": ids, "labels": ids}
    batch = next(iter(WindowLoader(store, 1, 8, extras=["position_ids"], **settings)))
    assert batch["input_ids"].tolist() == [ids]
    assert batch["position_ids"].tolist() == [[0, 1, 2, 0, 1, 0, 1, 2]]
    assert batch["labels"].tolist() == [[-100, *ids[1:3], -100, ids[4], -100, *ids[6:]]]


def test_a_subclass_has_its_own_items_under_a_dataloader():
    class Reversed(WindowDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0].flip(0)

    assert next(iter(DataLoader(Reversed(range(9), 2), 2))).tolist() == [[1, 0], [3, 2]]


def test_pickles_hold_no_data(tmp_path):
    store = tokmill.prepare_from_iterator(["some words " * 50_000], tmp_path / "store")
    loader = WindowLoader(store, 2, 8)
    starts(loader, 3)
    assert len(pickle.dumps((loader, WindowDataset(store, 8)))) < 2000
    assert starts(pickle.loads(pickle.dumps(loader)), 9) == starts(loader, 9)


def test_a_loader_is_an_iterable_dataset_and_its_state_needs_no_torch():
    assert torch.utils.data.IterableDataset in WindowLoader.__mro__
    code = """
        import sys
        sys.modules["torch"] = None
        from tokmill import *
        print(WindowLoader(range(9), 1, 2).state_dict()["step"], len(WindowDataset(range(9), 2)))
    """
    assert run_python(code) == "0 4"


@pytest.mark.parametrize("device", ["cpu", "meta", "cuda"])
def test_device(counting, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    x, y = next(iter(WindowLoader(counting, 2, 4, device=device)))
    assert x.device.type == y.device.type == device
    assert device == "meta" or torch.equal(x.cpu(), next(iter(WindowLoader(counting, 2, 4)))[0])


@pytest.mark.parametrize("eot", ["after", "before"])
def test_extras(tmp_path, eot):
    (tmp_path / "a.txt").write_text("a b\nc\nd e f g h\ni\n")  # 3, 2, 6 and 2 tokens
    store = tokmill.prepare(
        tmp_path / "a.txt", tmp_path / "out", per_line=True, part_size=5, eot=eot
    )
    names = ("position_ids", "document_ids", "cu_seqlens")
    _, _, more = next(iter(WindowLoader(store, 2, 6, order="sequential", extras=names)))
    assert more["position_ids"].tolist() == [[0, 1, 2, 0, 1, 0], [0, 1, 2, 3, 4, 0]]
    assert more["document_ids"].tolist() == [[0, 0, 0, 1, 1, 2], [0, 0, 0, 0, 0, 1]]
    assert (more["cu_seqlens"].tolist(), more["cu_seqlens"].dtype) == (
        [0, 3, 5, 6, 11, 12],
        torch.int32,
    )


@pytest.mark.parametrize("stride", [None, 1, 3, 500])
def test_dataset(counting, stride):
    dataset, expected = WindowDataset(counting, 8, stride), range(0, 401 - 8, stride or 8)
    assert len(dataset) == len(expected)
    assert [(x.tolist(), y.tolist()) for x, y in dataset] == [
        ([*range(s, s + 8)], [*range(s + 1, s + 9)]) for s in expected
    ]
    assert dataset[-1][0][0] == expected[-1]


def test_dataset_from_text(enc):
    assert WindowDataset.from_text("a<|endoftext|>b", enc, 2)[0][1].tolist() == [50256, 65]
    assert WindowDataset.from_text("b a c", tokmill.WordTokenizer.from_text("a b c"), 2)[0][
        1
    ].tolist() == [0, 2]


@pytest.mark.parametrize(
    "wrong",
    [
        {"batch_size": 0},
        {"context_length": -1},
        {"stride": 0},
        {"order": "x"},
        {"rank": 2},
        {"world_size": 2},
        {"extras": ["x"]},
    ],
    ids=str,
)
def test_bad_arguments(counting, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        WindowLoader(**{"store": counting, "batch_size": 2, "context_length": 4} | wrong)


def test_embedding():
    embedding = tokmill.InputEmbedding(50257, 256, 4)
    vectors = embedding(torch.full((8, 4), 7))
    assert vectors.shape == (8, 4, 256)
    assert torch.equal(vectors[5, 2], embedding.token.weight[7] + embedding.position.weight[2])
    with pytest.raises(ValueError, match=r"5 tokens.*context_length is 4"):
        embedding(torch.zeros(1, 5, dtype=torch.int64))
