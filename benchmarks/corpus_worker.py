"""One attempt of test_corpora.py, in a process of its own."""

import collections
import json
import os
import shutil
import sys
import time

import pyarrow.parquet  # noqa: F401  (so that it is not imported on the clock)
import tokmill
from tokmill import _native
from tokmill._bench.worker import _peak_memory
from tokmill._corpus import content_hash, sources
from tokmill._corpus.finding import find_inputs
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import PART_SIZE, plan_parts
from tokmill._corpus.stats import ReadStats
from tokmill._prepare import parts, writers

work, path, out, cores = sys.argv[1:]
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
shutil.rmtree(out, ignore_errors=True)
encoding, prepare = tokmill.get_encoding("r50k_base"), tokmill.prepare
spent = collections.defaultdict(list)  # CPU seconds


def clock(owner, name, label):
    function = getattr(owner, name)

    def clocked(*arguments):
        started = time.thread_time()
        try:
            return function(*arguments)
        finally:
            spent[label(arguments[0]) if callable(label) else label].append(
                time.thread_time() - started
            )

    setattr(owner, name, clocked)


class ClockedBlocks:
    def __init__(self, blocks):
        self.blocks = blocks

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.blocks)


def serial_shares():
    """All but the calls that are known to let go of the GIL counts as holding it."""
    for owner, name in [
        (_native.Engine, "encode_flat"),
        (_native, "extract_json_field"),
        (_native, "count_line_ends"),
        (writers._Draft, "write"),
        (content_hash.ContentHash, "update"),
        (ClockedBlocks, "__next__"),
        (os, "fsync"),
    ]:
        clock(owner, name, "free")
    blocks_in = sources.Source._blocks_in
    sources.Source._blocks_in = lambda *arguments: ClockedBlocks(blocks_in(*arguments))
    clock(parts._Part, "add", lambda part: ("chain", part._writer._part))
    started = time.process_time()
    prepare(path, out, encoding=encoding)
    total = time.process_time() - started
    chain = max(sum(times) for label, times in spent.items() if label != "free")
    return {"cpu": total, "gil": 1 - sum(spent["free"]) / total, "chain": chain / total}


def plan():
    options = ReadOptions()
    plan_parts(find_inputs(path, options, ReadStats())[0], options, PART_SIZE)


actions = {
    "prepare": lambda: prepare(path, out, encoding=encoding),
    "shares": serial_shares,
    "plan": plan,
}
time.sleep(0.3)  # for numpy's threads to stop spinning
started = time.perf_counter()
found = actions[work]()
result = {"seconds": time.perf_counter() - started, "peak_memory": _peak_memory()}
print(json.dumps(result | (found if work == "shares" else {})))
