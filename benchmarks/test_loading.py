"""One batch of B=32, T=1024, against the ways that people write by hand."""

import os
import time

import corpora
import numpy as np
import pytest
import tokmill

torch = pytest.importorskip("torch")
B, T = 32, 1024


def ways_to_sample(folder):
    data, rng = np.memmap(min(folder.glob("*.bin")), np.uint16, "r"), np.random.default_rng(0)
    windows = np.lib.stride_tricks.sliding_window_view(data, T + 1)

    def gather():
        rows = windows[rng.integers(len(windows), size=B)]
        return torch.from_numpy(rows[:, :-1].astype(np.int64)), torch.from_numpy(
            rows[:, 1:].astype(np.int64)
        )

    def row_by_row():
        starts = rng.integers(len(windows), size=B)
        x = torch.stack([torch.from_numpy(data[s : s + T].astype(np.int64)) for s in starts])
        return x, torch.stack(
            [torch.from_numpy(data[s + 1 : s + 1 + T].astype(np.int64)) for s in starts]
        )

    def only_fill():
        return torch.from_numpy(np.full((B, T), 1)), torch.from_numpy(np.full((B, T), 1))

    return {
        "tokmill": iter(tokmill.WindowLoader(folder, B, T)).__next__,
        "one numpy gather": gather,
        "a slice for each row": row_by_row,
        "merely filling two tensors": only_fill,
    }


def seconds_for_each(call, count):
    started = time.perf_counter()
    for _ in range(count):
        x, y = call()
    assert x.shape == y.shape == (B, T)
    return (time.perf_counter() - started) / count


def evict(path):
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torch.set_num_threads(1)
    return tokmill.prepare(corpora.corpus("code-large"), tmp_path_factory.mktemp("store")).path


def row_of(label, times):
    others = [times[way] for way in ("one numpy gather", "a slice for each row")]
    cells = {way: seconds * 1e6 for way, seconds in times.items()}
    return {"": label} | cells | {"lead": min(others) / times["tokmill"]}


def test_in_memory(record, folder):
    ways = ways_to_sample(folder)
    rounds = [{name: seconds_for_each(call, 500) for name, call in ways.items()} for _ in range(12)]
    best = {name: min(times[name] for times in rounds) for name in ways}
    record(best["tokmill"], "loading", row_of("warm page cache", best))


def test_cold_page_cache(record, folder):
    best = {}
    for name in list(ways_to_sample(folder))[:3] * 3:
        evict(min(folder.glob("*.bin")))  # which works only while nothing maps the file
        best[name] = min(best.get(name, 1e9), seconds_for_each(ways_to_sample(folder)[name], 10))
    record(best["tokmill"], "loading", row_of("cold page cache", best))
