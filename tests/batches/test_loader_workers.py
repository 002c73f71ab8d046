"""Loaders under DataLoader, whose workers advance only copies."""

import pickle
from itertools import islice

import pytest
from tokmill import WindowDataset, WindowLoader

pytest.importorskip("torch")

import torch
from torch.utils.data import DataLoader

each_lifetime = pytest.mark.parametrize("persistent", [False, True])


def ten_windows(order, **options):
    return WindowLoader(range(11), 1, 1, order=order, **options)


def with_workers(loader, persistent=False, kind=DataLoader, **options):
    return kind(loader, batch_size=None, num_workers=2, persistent_workers=persistent, **options)


def starts(batches, count=None):
    return [start for batch in islice(batches, count) for start in batch[0][:, 0].tolist()]


@pytest.mark.parametrize("context", ["fork", pytest.param("spawn", marks=pytest.mark.heavy)])
def test_workers_keep_the_order(context):
    if context not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform cannot {context}")
    loader, expected = ten_windows("shuffled"), starts(ten_windows("shuffled"), 12)
    assert starts(with_workers(loader, multiprocessing_context=context), 7) == expected[:7]
    loader.load_state_dict(loader.state_dict(batches_consumed=7))
    assert starts(loader, 5) == expected[7:]

    epochs = with_workers(ten_windows("epoch"), True, multiprocessing_context=context)
    assert starts(epochs) + starts(epochs) == starts(ten_windows("shuffled"), 20)


def test_a_dataset_and_a_short_last_batch():
    finite = WindowLoader(range(11), 3, 1, order="sequential", drop_last=False)
    assert starts(with_workers(finite)) == list(range(10))
    shuffled = DataLoader(WindowDataset(range(11), 1), 3, shuffle=True, num_workers=2)
    assert sorted(starts(shuffled)) == list(range(10))


@each_lifetime
def test_each_pass_is_a_new_one(persistent):
    loader = ten_windows("epoch")
    batches = with_workers(loader, persistent)
    assert [s for _ in range(3) for s in starts(batches)] == starts(ten_windows("shuffled"), 30)
    assert loader.state_dict(batches_consumed=30)["step"] == 30


@each_lifetime
def test_starting_again_is_refused_and_the_cure_works(persistent):
    loader, expected = ten_windows("shuffled"), starts(ten_windows("shuffled"), 12)
    batches, seen = with_workers(loader, persistent), []
    for _ in range(3):
        seen += starts(batches, 4)
        loader.load_state_dict(loader.state_dict(batches_consumed=4))
    assert seen == expected
    starts(batches, 4)
    again = iter(batches)
    with pytest.raises(RuntimeError, match=r"stopped midway.*batches_consumed"):
        next(again)
    again._shutdown_workers()  # the error holds it in a cycle, whose collection would wait 10 s
    with pytest.raises(RuntimeError, match="give `batches_consumed=`"):
        loader.state_dict()


@each_lifetime
def test_a_resumed_pass_is_followed_by_whole_ones(persistent):
    first, resumed = ten_windows("sequential"), ten_windows("sequential")
    starts(first, 7)
    resumed.load_state_dict(first.state_dict())
    batches = with_workers(resumed, persistent)
    assert [starts(batches) for _ in range(3)] == [[7, 8, 9], [*range(10)], [*range(10)]]


@each_lifetime
def test_each_iteration_in_sequential_order_is_a_whole_pass(persistent):
    batches = with_workers(ten_windows("sequential"), persistent)
    assert [starts(batches, count) for count in (2, 9, None)] == [[0, 1], [*range(9)], [*range(10)]]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_the_number_of_workers_may_change_from_pass_to_pass():
    loader = ten_windows("epoch")
    passes = [starts(DataLoader(loader, None, num_workers=count)) for count in (1, 3, 0, 2, 3)]
    assert [start for each in passes for start in each] == starts(ten_windows("shuffled"), 50)


@pytest.mark.parametrize("taken", [1, 9, 10])
def test_the_place_is_not_guessed_even_at_the_end_of_a_pass(taken):
    loader = ten_windows("epoch")
    starts(with_workers(loader), taken)
    for save in (loader.state_dict, lambda: pickle.dumps(loader)):
        with pytest.raises(RuntimeError, match="batches_consumed"):
            save()
    assert loader.state_dict(batches_consumed=taken)["step"] == taken
    loader.set_epoch(1)
    assert loader.state_dict()["step"] == 10


def test_batches_consumed_with_no_workers():
    loader = ten_windows("shuffled")
    starts(loader, 5)
    assert loader.state_dict(batches_consumed=5)["step"] == loader.state_dict()["step"] == 5


def test_cuda_in_a_forked_worker():
    if "fork" not in torch.multiprocessing.get_all_start_methods():
        pytest.skip("this platform cannot fork")
    batches = with_workers(ten_windows("random", device="cuda"), multiprocessing_context="fork")
    with pytest.raises(ValueError, match=r"cannot use CUDA.*pin_memory"):
        next(iter(batches))


@pytest.mark.heavy
@pytest.mark.parametrize("order", ["sequential", "epoch", "shuffled"])
@pytest.mark.parametrize("stop", [1, 8, 9, 13])
@pytest.mark.parametrize("workers", [0, 2])
def test_torchdata_resumes_exactly(order, stop, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def make():
        return StatefulDataLoader(ten_windows(order), batch_size=None, num_workers=workers)

    def endlessly(batches):
        while True:
            yield from batches

    first, resumed = make(), make()
    seen = starts(endlessly(first), stop)
    resumed.load_state_dict(first.state_dict())
    seen += starts(endlessly(resumed), 30 - stop)
    assert seen == starts(endlessly(ten_windows(order)), 30)
