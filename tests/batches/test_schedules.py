"""Mixtures whose weights change with the step, and `progress`."""

import json
import pickle
import random
from itertools import islice

import numpy as np
import pytest
import tokmill

pytest.importorskip("torch")

SIZE = 1000  # store k holds the ids from k * SIZE on, so a window says where it is from
ANNEALING = [{0: 0.9, 40: 0.5}, {0: 0.1, 40: 0.5}]


def loader_of(weights, between="step", batch_size=4, order="shuffled", **options):
    stores = [range(k * SIZE, (k + 1) * SIZE) for k in range(len(weights))]
    mixture = tokmill.Mixture(dict(zip(stores, weights, strict=True)), between=between)
    return tokmill.WindowLoader(mixture, batch_size, 1, order=order, **options)


def starts_of(loader, steps):
    return np.array([x[:, 0].numpy() for x, _ in islice(loader, steps)])


def counts_of(starts, stores):
    return np.array([np.bincount(step // SIZE, minlength=stores) for step in starts])


def shares_of(weights, between, steps):
    """Returns each store's share at each step."""
    columns = []
    for points in weights:
        at, values = np.array(sorted(points.items())).T
        held = values[np.searchsorted(at, np.arange(steps), "right") - 1]
        columns.append(np.interp(np.arange(steps), at, values) if between == "linear" else held)
    return np.array(columns).T / np.sum(columns, axis=0)[:, None]


@pytest.mark.parametrize("batch_size", [1, 2, 7, 64])
@pytest.mark.parametrize("between", ["step", "linear"])
@pytest.mark.parametrize("seed", range(4))
def test_each_count_stays_near_what_is_owed(seed, between, batch_size):
    generator, stores = random.Random(seed), 2 + 2 * seed
    weights = [
        {
            step: generator.choice([0.01, 0.3, 1, 5])
            for step in [0, *generator.sample(range(500), 3)]
        }
        for _ in range(stores)
    ]
    counts = counts_of(starts_of(loader_of(weights, between, batch_size), 600), stores)
    owed = batch_size * shares_of(weights, between, 600).cumsum(axis=0)
    assert np.abs(counts.cumsum(axis=0) - owed).max() <= 1.001


def test_a_store_gives_nothing_while_its_weight_is_0_and_then_goes_on():
    starts = starts_of(loader_of([1, {0: 1, 30: 0, 50: 3}, 0, {0: 0, 60: 1}], batch_size=7), 200)
    counts = counts_of(starts, 4)
    assert counts[30:50, 1].sum() == counts[:, 2].sum() == counts[:60, 3].sum() == 0
    assert counts[60:].sum(axis=0) / 196 == pytest.approx([1, 3, 0, 1], abs=0.01)
    assert len(set(starts.ravel())) == starts.size  # none has finished its epoch


@pytest.mark.parametrize("between", ["step", "linear"])
@pytest.mark.parametrize("step", [0, 25, 40, 513])
def test_it_resumes_exactly_at_a_new_world_size(between, step):
    loader = loader_of(ANNEALING, between, batch_size=6)
    starts_of(loader, step)
    state, copy = json.loads(json.dumps(loader.state_dict())), pickle.loads(pickle.dumps(loader))
    ranks = [loader_of(ANNEALING, between, 2, rank=rank, world_size=3) for rank in range(3)]
    for each in ranks:
        each.load_state_dict(state)
    expected = starts_of(loader, 30)
    assert (np.hstack([starts_of(each, 30) for each in ranks]) == expected).all()
    assert (starts_of(copy, 30) == expected).all()


def test_workers_give_the_same_batches():
    from torch.utils.data import DataLoader

    workers = DataLoader(loader_of(ANNEALING, "linear"), batch_size=None, num_workers=2)
    assert (starts_of(workers, 50) == starts_of(loader_of(ANNEALING, "linear"), 50)).all()


def test_a_late_step():
    weights = [{0: 9, 10**6: 1}, {0: 1, 500_000: 4}, {0: 0.5}]
    loader = loader_of(weights, "linear", batch_size=8)
    loader.load_state_dict(loader.state_dict() | {"step": 10**6})
    owed = 8 * shares_of(weights, "linear", 10**6).sum(axis=0)
    assert [each.samples for each in loader.progress()] == pytest.approx(owed, abs=1.1)
    assert counts_of(starts_of(loader, 11), 3).sum(axis=0) == pytest.approx([16, 64, 8], abs=1)


def test_annealing_may_be_decided_on_during_a_run():
    loader, annealing = loader_of([0.9, 0.1]), loader_of(ANNEALING, batch_size=2)
    early = starts_of(loader, 30)
    with pytest.raises(ValueError, match="schedule was None"):
        annealing.load_state_dict(loader.state_dict())
    annealing.load_state_dict(loader.state_dict(), strict=False)
    late = starts_of(annealing, 30)
    assert counts_of(late[:10], 2).sum(axis=0) == pytest.approx([18, 2], abs=1)
    assert counts_of(late[10:], 2).sum(axis=0) == pytest.approx([20, 20], abs=1)
    loader.load_state_dict(annealing.state_dict(), strict=False)
    seen = [*early.ravel(), *late.ravel(), *starts_of(loader, 30).ravel()]
    assert len(set(seen)) == len(seen)


@pytest.mark.parametrize(
    ("weights", "options", "cause"),
    [
        ([{10: 1}, 1], {}, "must begin at step 0"),
        ([{0: 1, 5: 0}, {0: 1, 4: 0}], {}, "above 0 at step 5"),
        ([{0: 1, 5: -1}, 1], {}, "not negative"),
        ([{0: 1, 10**12: 2}, 1], {}, "not by tokens"),
        ([{0: 1, 0.5: 2}, 1], {}, "whole steps"),
        (ANNEALING, {"between": "cosine"}, "`between` must be"),
        (ANNEALING, {"order": "sequential"}, "takes no notice of weights"),
    ],
)
def test_what_is_refused(weights, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        loader_of(weights, **options)


def test_progress_counts_what_was_taken(tmp_path):
    big, small = (
        tokmill.prepare_from_iterator([[k] * 9] * count, tmp_path / str(k))
        for k, count in enumerate([100, 10])
    )
    mixture = tokmill.Mixture({big: {0: 3, 10: 1}, small: 1})
    for loader in (
        tokmill.DocumentLoader(mixture, 4, 16),
        tokmill.WindowLoader(mixture, 2, 10, rank=1, world_size=2),
    ):
        list(islice(loader, 20))
        stores, samples, tokens, epochs = zip(*loader.progress(), strict=True)
        assert (stores, samples, tokens) == ((big, small), (50, 30), (500, 300))
        assert epochs == pytest.approx([0.5, 3], rel=0.12)

    sequential = tokmill.DocumentLoader(small, 4, 16, order="sequential")
    assert [len(list(sequential)) for _ in range(2)] == [3, 3]
    assert sequential.progress() == [(small, 20, 200, 2.0)]


@pytest.mark.parametrize("stop", range(4, 40, 4))
def test_a_store_that_is_still_owed_gives_nothing_once_its_weight_is_0(stop):
    weights = [1] * 6 + [{0: 0.1, stop: 0}] * 8
    counts = counts_of(starts_of(loader_of(weights, batch_size=1), 60), 14)
    assert not counts[stop:, 6:].any()
