"""Replays the fuzzers' seeds, as they are and damaged. tests/native does so for the core's."""

import random

import pytest

from tests.support import fuzz_seeds
from tests.support.fuzz_targets import Targets

pytestmark = pytest.mark.filterwarnings("ignore")


def damaged(data, rng):
    if rng.random() < 0.6 and (changed := fuzz_seeds.with_one_value_changed(data, rng)):
        return changed
    at = rng.randrange(len(data))
    return data[:at] + rng.randbytes(rng.randrange(2)) + data[at + rng.choice([0, 1, 1, 9999]) :]


@pytest.mark.parametrize("name", Targets.NAMES)
def test_seeds(name, tmp_path):
    if name == "loader_state":
        pytest.importorskip("torch")
    targets, rng = Targets(tmp_path), random.Random(name)
    seeds = getattr(fuzz_seeds, name)(targets)
    for data in [*seeds, *(damaged(rng.choice(seeds), rng) for _ in range(100))]:
        getattr(targets, name)(data)
