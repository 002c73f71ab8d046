"""Mixtures of stores, and states that outlive a change of them."""

import json
import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import tokmill
from tokmill import Mixture, WindowLoader

pytest.importorskip("torch")


A, B, C = (np.arange(base, base + 101) for base in (0, 1000, 2000))  # of ten windows each


def starts(loader, count):
    return np.array([x[:, 0].tolist() for x, _ in islice(loader, count)])


def test_shares_and_epochs():
    mixture = Mixture([A, B + 2000, B, C], [7, 0, 2, 1])
    drawn = starts(WindowLoader(mixture, 1, 10, order="shuffled"), 1000).ravel()
    assert Counter(drawn // 1000) == pytest.approx({0: 700, 1: 200, 2: 100}, abs=1)
    assert sorted(drawn[drawn >= 2000][:10]) == list(range(2000, 2100, 10))


def test_many_small_stores_are_in_every_batch():
    mixture = Mixture([A] * 300 + [B], [0.1 / 300] * 300 + [0.9])
    from_small_ones = (starts(WindowLoader(mixture, 64, 10), 1000) < 1000).sum(axis=1)
    assert set(from_small_ones) == {6, 7}


def test_every_rank_sees_every_store():
    for rank in range(8):
        loader = WindowLoader(Mixture([A, B], [0.75, 0.25]), 2, 10, rank=rank, world_size=8)
        assert (starts(loader, 1000) >= 1000).mean() == pytest.approx(0.25, abs=0.04)


def test_what_cannot_be_mixed(tmp_path):
    stores = [
        tokmill.prepare_from_iterator(["a"], tmp_path / e, encoding=e)
        for e in ("gpt2", "r50k_base", "p50k_base")
    ]
    Mixture(stores[:2])
    with pytest.raises(ValueError, match="different tokenizers"):
        Mixture(stores)
    for weights in ([1], [1, -1], [0, 0], [1, float("nan")]):
        with pytest.raises(ValueError, match="weights"):
            Mixture(stores[:2], weights)


def through_json(loader):
    return json.loads(json.dumps(loader.state_dict()))


@pytest.mark.parametrize("first_is_mixed", [False, True])
def test_each_store_keeps_its_place_when_the_mixture_changes(first_is_mixed):
    stages = [
        (Mixture([A, B], [1, 1]) if first_is_mixed else A, 4, 3),
        (Mixture([C, B, A], [1, 5, 2]), 3, 7),
        (Mixture([C, A], [1, 1]), 5, 2),
        (Mixture([B, A], [3, 1]), 2, 9),
    ]
    seen, state = Counter(), None
    for source, batch_size, steps in stages:
        loader = WindowLoader(source, batch_size, 10, order="shuffled")
        if state is not None:
            with pytest.raises(ValueError, match="`strict=False` goes on"):
                loader.load_state_dict(state)
            loader.load_state_dict(state, strict=False)
        for batch in starts(loader, steps):
            seen.update(batch)
            for store in (A, B, C):  # no window comes again before the others of its store
                assert np.ptp([seen[start] for start in store[:-1:10]]) <= 1
        state = through_json(loader)
    assert state["step"] == 21
    resumed, copy = (
        WindowLoader(source, 2, 10, order="shuffled"),
        pickle.loads(pickle.dumps(loader)),
    )
    resumed.load_state_dict(state)
    assert starts(resumed, 9).tolist() == starts(copy, 9).tolist() == starts(loader, 9).tolist()


@pytest.mark.parametrize("order", ["sequential", "epoch"])
def test_a_pass_is_finished_at_another_batch_size(order):
    first = WindowLoader(A, 3, 10, order=order)
    seen = starts(first, 2).ravel().tolist()
    second = WindowLoader(A, 2, 10, order=order)
    second.load_state_dict(through_json(first), strict=False)
    assert sorted(seen + starts(second, None).ravel().tolist()) == list(range(0, 100, 10))
    assert sorted(starts(second, None).ravel()) == list(range(0, 100, 10))


def test_what_may_never_change():
    state = WindowLoader(A, 2, 10).state_dict()
    with pytest.raises(ValueError, match=r"seed was 0 and is now 1$"):
        WindowLoader(A, 2, 10, seed=1).load_state_dict(state, strict=False)
    with pytest.warns(UserWarning, match="knows none of these stores"):
        WindowLoader(B, 2, 10).load_state_dict(state, strict=False)


def test_a_new_store_gets_random_numbers_of_its_own():
    loader = WindowLoader(Mixture([A, B], [1, 1]), 1, 10, order="shuffled")
    loader.load_state_dict(WindowLoader(A, 1, 10, order="shuffled").state_dict(), strict=False)
    drawn = starts(loader, 40).ravel()
    assert drawn[drawn < 1000].tolist() != (drawn[drawn >= 1000] - 1000).tolist()


@pytest.mark.parametrize("damage", [{"origin": 1}, {"version": 1}])
def test_places_that_cannot_be(damage):
    loader = WindowLoader(Mixture([A, B], [1, 1]), 1, 10)
    with pytest.raises(ValueError, match="damaged"):
        loader.load_state_dict(loader.state_dict() | damage)


def test_a_place_is_judged_by_the_true_size_of_its_store():
    loader = WindowLoader(Mixture([A, B], [1, 1]), 1, 10, order="sequential")
    state = loader.state_dict()
    state["places"][0] |= {"rows": 999, "taken": 998}
    with pytest.raises(ValueError, match="within their stores"):
        loader.load_state_dict(state)


def test_a_dict_gives_the_weights(tmp_path):
    stores = [tokmill.prepare_from_iterator(["a b c"], tmp_path / name) for name in "ab"]
    assert Mixture({stores[0]: 0.2, tmp_path / "b": 0.8}).weights == (0.2, 0.8)
    with pytest.raises(TypeError, match="either"):
        Mixture({stores[0]: 1}, [1])


@pytest.mark.parametrize("seed", range(5))
def test_weights_that_change_at_every_step_are_kept_to(seed):
    rng, due, seen, state = np.random.default_rng(seed), np.zeros(3), [], None
    for _ in range(100):
        weights = np.array([0.9, 0.08, 0.02]) * rng.uniform(0.5, 2 + 9 * seed, 3)
        loader = WindowLoader(Mixture([A, B, C], weights), 8, 10)
        loader.load_state_dict(state or loader.state_dict(), strict=False)
        seen.append(starts(loader, 1)[0] // 1000)
        due, state = due + 8 * weights / weights.sum(), through_json(loader)
    assert np.bincount(np.ravel(seen)) == pytest.approx(due, abs=2)
    assert len({at for batch in seen for at in np.flatnonzero(batch)}) == 8  # so on every rank


def rows_of(loader, count):
    """Returns the documents, or the windows' first ids, that are not of the other store."""
    found = []
    for batch in islice(loader, count):
        ids = batch["input_ids"][0].tolist()
        found += ids[:1] if isinstance(loader, WindowLoader) else dict.fromkeys(ids)
    return [number for number in found if number < 1000]


@pytest.mark.parametrize("kind", ["windows", "pad", "best_fit"])
def test_a_store_that_grows_keeps_its_place(tmp_path, kind):
    def add(folder, numbers):
        pairs = [([n] * (2 + n % 5), [1] * (2 + n % 5)) for n in numbers]
        return tokmill.prepare_from_iterator(pairs, tmp_path / folder, append=True)

    def make(store):
        mixture = Mixture({store: 1, other: 1})
        if kind == "windows":
            return WindowLoader(mixture, 1, 8, order="shuffled", format="transformers")
        return tokmill.DocumentLoader(mixture, 1, 8, packing=kind, pad_id=1000)

    other, seen, state = add("other", [1000]), [], None
    for numbers, steps in [(range(40), 14), (range(40, 50), 8), (range(50, 60), 6), ([], 400)]:
        loader = make(add("store", numbers) if numbers else tmp_path / "store")
        loader.load_state_dict(state or loader.state_dict(), strict=not numbers)
        seen, state = seen + rows_of(loader, steps), through_json(loader)
    assert sorted(seen[:60]) == sorted(seen[60:120]) == list(range(60))


def test_a_longer_context_goes_on_from_the_same_token():
    first = WindowLoader(Mixture([A, B]), 2, 10, order="sequential")
    starts(first, 7)
    longer = WindowLoader(Mixture([A, B]), 1, 20, order="sequential")
    longer.load_state_dict(through_json(first), strict=False)
    assert starts(longer, None).ravel().tolist() == [1040, 1060, 1080]

    first, longer = (WindowLoader(A, 1, length, order="shuffled") for length in (10, 20))
    starts(first, 16)
    longer.load_state_dict(through_json(first), strict=False)
    assert (
        starts(longer, 7).tolist()
        == starts(WindowLoader(A, 1, 20, order="shuffled"), 15)[8:].tolist()
    )
