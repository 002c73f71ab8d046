"""The local cache of a bucket's blocks."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest
import tokmill
from tokmill._store import remote
from tokmill._store.bucket import Bucket

from tests.support.needs import posix_only
from tests.support.processes import HANG

fsspec = pytest.importorskip("fsspec")

IDS = np.random.default_rng(0).integers(0, 50_000, 500_000)


@pytest.fixture
def url(tmp_path):
    url = f"memory://{tmp_path.name}"
    tokmill.prepare_from_iterator(np.split(IDS, 10), url, eot=None)
    return url


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_what_was_fetched_is_not_fetched_again(url, tmp_path, monkeypatch):
    assert np.array_equal(tokmill.TokenStore(url, cache=tmp_path)[:], IDS)
    store = tokmill.TokenStore(url, cache=tmp_path)
    monkeypatch.delattr(Bucket, "_request")
    assert np.array_equal(store[99:400_000], IDS[99:400_000])


@pytest.mark.parametrize("size", [0, 140_000, 600_000])
def test_the_bound_holds(url, tmp_path, size):
    tokmill.TokenStore(url, cache=tmp_path)[:200_000]
    store, rng = tokmill.TokenStore(url, cache=tmp_path, cache_size=size), random.Random(0)
    for start in [len(IDS) - 1, *(rng.randrange(len(IDS)) for _ in range(50))]:
        assert np.array_equal(store[start : start + 70_000], IDS[start : start + 70_000])
        assert size_of(tmp_path) <= size


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + b"\xff"])
def test_a_damaged_block_is_fetched_again(url, tmp_path, damage):
    tokmill.TokenStore(url, cache=tmp_path)[:]
    for path in tmp_path.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert np.array_equal(tokmill.TokenStore(url, cache=tmp_path)[:], IDS)


def test_an_overwritten_store_finds_nothing_stale(url, tmp_path):
    tokmill.TokenStore(url, cache=tmp_path)[:]
    tokmill.prepare_from_iterator([IDS[::-1]], url, eot=None, overwrite=True)
    assert np.array_equal(tokmill.TokenStore(url, cache=tmp_path)[:], IDS[::-1])


def test_a_file_that_was_damaged_in_the_bucket_is_forgotten(url, tmp_path):
    system = fsspec.filesystem("memory")
    (path,) = system.glob(f"{url}/*.bin")
    right = system.cat_file(path)
    system.pipe_file(path, right[::-1])
    store = tokmill.TokenStore(url, cache=tmp_path)
    assert not np.array_equal(store[:], IDS)
    with pytest.raises(ValueError, match="checksum differs; restore it"):
        store.verify()
    system.pipe_file(path, right)
    assert np.array_equal(store[:], IDS)


SHARER = """
import itertools, pathlib, random, sys
from tokmill._store import remote
blocks = remote.BlockCache(pathlib.Path(sys.argv[1]), 4 * remote.BLOCK_SIZE)
rng, hits = random.Random(sys.argv[2]), itertools.count()
while True:
    number = rng.randrange(6)
    right = bytes([number]) * (remote.BLOCK_SIZE - number)
    if (found := blocks.get("file", number)) is None:
        blocks.put("file", number, right)
    elif found != right:
        sys.exit(1)
    elif next(hits) == 1000:
        print(flush=True)
"""


@posix_only
@pytest.mark.heavy
def test_processes_share_it_and_are_killed(tmp_path):
    for turn in range(3):
        commands = ([sys.executable, "-c", SHARER, tmp_path, f"{turn}{n}"] for n in range(3))
        sharers = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
        try:
            assert [sharer.stdout.readline() for sharer in sharers] == [os.linesep.encode()] * 3
        finally:
            for sharer in sharers:
                sharer.kill()
        assert [sharer.wait(HANG) for sharer in sharers] == [-9] * 3
        assert size_of(tmp_path) <= 4 * remote.BLOCK_SIZE
