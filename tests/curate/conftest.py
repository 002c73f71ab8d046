import itertools

import pytest
import tokmill
from tokmill._curate import corpus, plan


@pytest.fixture
def small_parts(monkeypatch):
    """So that a small corpus has several parts, partitions and blocks."""
    monkeypatch.setattr(plan, "_PART_DOCUMENTS", (50, 10**6))
    monkeypatch.setattr(plan, "_USUAL_PARTS", 4)
    monkeypatch.setattr(plan, "_KEYS_PER_PARTITION", 4000)
    monkeypatch.setattr(corpus, "_BLOCK_TOKENS", 5000)
    monkeypatch.setattr(corpus, "_SMALL_GAP", 64)


@pytest.fixture
def folder(tmp_path):
    """Returns a new path each time."""
    numbers = itertools.count()
    return lambda: tmp_path / f"store{next(numbers)}"


@pytest.fixture
def stored(folder):
    return lambda records, **options: tokmill.prepare_from_iterator(records, folder(), **options)


@pytest.fixture
def curated(folder):
    return lambda stores, **options: tokmill.curate(stores, folder(), **options)
