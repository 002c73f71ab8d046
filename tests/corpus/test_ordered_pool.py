"""Any number of threads gives the results and the errors of one."""

import gzip
import json
import random
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokmill
from click.testing import CliRunner
from tokmill import _native
from tokmill._cli import main
from tokmill._corpus import blocks, executor, ordered_pool, reading

from tests.support.processes import HANG, run_python
from tests.support.stores import contents
from tests.support.texts import documents


class Numbers(ordered_pool.Output):
    """A raw_block is a number. The last digit of one can make it fail somewhere, or be enough."""

    def __init__(self, lanes, log):
        self.lanes, self.taken, self.state, self.log = lanes, [], "new", log

    def open(self):
        self.state = "open"
        return map(self.read, self.lanes)

    def read(self, lane):
        for number in lane:
            yield self.unless(number, 1)

    def unless(self, number, digit):
        time.sleep(number % 7 / 50_000)
        if number % 1000 == digit:
            raise ValueError(number)
        return number

    def work(self, number, thread):
        self.log.append(thread)
        return self.unless(number, 2)

    def size_of(self, number):
        return number

    def add(self, number):
        self.taken.append(self.unless(number, 3))
        return number % 1000 > 9

    def finish(self):
        self.state = "finished"

    def close(self):
        self.state += " and closed"


def plainly(job):
    finished = []
    for lanes in job:
        taken = []
        for number in (number for lane in lanes for number in lane):
            if number % 1000 in (1, 2, 3):
                return finished, number
            taken.append(number)
            if number % 1000 <= 9:
                break
        finished.append(taken)
        if sum(taken) % 31 == 1:
            break
    return finished, None


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_generated_jobs(threads, monkeypatch):
    monkeypatch.setattr(ordered_pool, "WAITING_BYTES", 10**6)
    for seed in range(60):
        rng = random.Random(seed)
        sizes = [
            [rng.randrange(12) for _ in range(rng.randrange(5))] for _ in range(rng.randrange(9))
        ]
        job = [[rng.sample(range(10**6), size) for size in lanes] for lanes in sizes]
        used, finished, failure = [], [], None
        outputs = [Numbers(lanes, used) for lanes in job]

        def wants_more(output, finished=finished):
            finished.append(output.taken)
            return sum(output.taken) % 31 != 1

        try:
            ordered_pool.run(outputs, threads, wants_more)
        except ValueError as error:
            (failure,) = error.args
        assert (finished, failure) == plainly(job)
        assert {each.state for each in outputs} <= {"new", "open and closed", "finished and closed"}
        assert set(used) <= set(range(threads))


def test_lanes_are_read_at_once_and_little_waits(monkeypatch):
    monkeypatch.setattr(ordered_pool, "WAITING_BYTES", 1000)
    second_has_begun, read_ahead = threading.Event(), []

    class Stalled(Numbers):
        def read(self, lane):
            if lane is self.lanes[0]:
                assert second_has_begun.wait(HANG)
                time.sleep(0.05)
                read_ahead.append(len(self.log))
            for number in lane:
                second_has_begun.set()
                yield number

    output = Stalled([[500], [100] * 1000], [])
    ordered_pool.run([output], threads=2)
    assert len(output.taken) == 1001
    assert read_ahead[0] <= 20


@pytest.fixture
def mixed(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 5000)
    monkeypatch.setattr(reading, "_STREAM_SIZE", 20_000)
    folder, texts = tmp_path / "mixed", documents()
    folder.mkdir()
    for number in range(0, 60, 10):
        some = texts[number : number + 10]
        lines = "".join(json.dumps({"text": text}) + "\n" for text in some).encode()
        (folder / f"{number}.jsonl").write_bytes(lines + b"bad\n")
        (folder / f"{number}-b.jsonl.gz").write_bytes(gzip.compress(lines))
        (folder / f"{number}.txt").write_text("".join(some), "utf-8")
        pq.write_table(pa.table({"text": some}), folder / f"{number}-c.parquet", row_group_size=2)
    return folder


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"validation": 0.3, "part_size": 150_000, "max_tokens": 200_000},
        {"validation": 0.3, "validation_by": "content", "part_size": 30_000, "max_tokens": 99_000},
    ],
)
def test_the_bytes_of_a_store(mixed, tmp_path, monkeypatch, options):
    monkeypatch.setattr(_native, "thread_count", lambda wanted: wanted)
    stores = [
        tokmill.prepare(
            mixed, tmp_path / str(threads), num_threads=threads, skip_bad=True, **options
        )
        for threads in (1, 2, 9)
    ]
    stores[0].verify()
    assert contents(stores[0].path) == contents(stores[1].path) == contents(stores[2].path)
    with pytest.raises(ValueError, match=r"mixed.0\.jsonl, line 11"):
        tokmill.prepare(mixed, tmp_path / "failed", num_threads=9, **options)


@pytest.mark.filterwarnings("ignore:skipped")
def test_train_and_count_read_the_same(mixed, tmp_path, enc):
    store = tokmill.prepare(mixed, tmp_path / "out", eot=None, skip_bad=True)
    texts = [enc.decode(store.document(index)) for index in range(store.num_documents)]
    expected = tokmill.train_from_iterator(texts, 400)._mergeable_ranks
    assert tokmill.train(mixed, 400, skip_bad=True)._mergeable_ranks == expected
    counted = CliRunner().invoke(main, ["count", str(mixed), "--skip-bad", "--json"])
    assert json.loads(counted.stdout)["tokens"] == len(store)


def test_an_executor_that_cannot_cancel_is_waited_for(monkeypatch):
    monkeypatch.setattr(Future, "cancel", lambda self: True)  # as Dask's says of a running task
    begun, ended = [], []

    def call():
        begun.append(1)
        time.sleep(0.01)
        ended.append(1)

    with ThreadPoolExecutor(2) as pool:
        with executor.results_from(pool, [call] * 1000) as results:
            next(results)
        assert len(begun) == len(ended) == 6


PEAK = """
    import re, tokmill
    store = tokmill.prepare({!r}, "out", num_threads=2)
    print(store.num_documents, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["captions.jsonl.gz", "repeated.parquet"])
def test_memory_does_not_follow_the_input(tmp_path, name):
    if name.endswith("parquet"):
        column = pa.DictionaryArray.from_arrays([0] * 4000, ["the words " * 25_000])
        pq.write_table(pa.table({"text": column}), tmp_path / name, store_schema=False)
    else:
        line = json.dumps({"image": "A" * 3_000_000, "text": "A caption."}) + "\n"
        (tmp_path / name).write_bytes(gzip.compress(line.encode()) * 500)
    count, peak_kilobytes = map(int, run_python(PEAK.format(name), cwd=tmp_path).split())
    assert count in (500, 4000)
    assert peak_kilobytes < 400_000
