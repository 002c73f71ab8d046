"""Worst cases, and how time and memory grow with the input."""

import base64
import random
import subprocess
import sys

import corpora
import pytest

_random = random.Random(0)
WORST_CASES = {
    "one letter": lambda size: "a" * size,
    "spaces": lambda size: " " * size,
    "digits": lambda size: "".join(_random.choices("0123456789", k=size)),
    "random letters": lambda size: "".join(_random.choices("abcdefghijklmnopqrstuvwxyz", k=size)),
    "random Han": lambda size: "".join(
        map(chr, _random.choices(range(0x4E00, 0xA000), k=size // 3))
    ),
    "base64": lambda size: base64.b64encode(_random.randbytes(size * 3 // 4)).decode(),
}


@pytest.mark.parametrize("case", WORST_CASES)
def test_worst_case(record, track, tmp_path, case):
    def attempt(contestant, size, describe=False):
        return track("o200k_base").attempt(contestant, "string", tmp_path / str(size), 1, describe)

    for size in (10**6, 10**7):
        (tmp_path / str(size)).write_text(WORST_CASES[case](size), "utf-8")
    # The sizes take turns, so that a slow spell of the machine falls on both.
    turns = [[attempt("tokmill", size)["seconds"] for size in (10**6, 10**7)] for _ in range(3)]
    small, large = map(min, zip(*turns, strict=True))
    ours = attempt("tokmill", 10**7, describe=True)
    try:
        theirs = attempt("tiktoken", 10**7, describe=True)
    except ChildProcessError:  # its regex engine overflows
        theirs = {"seconds": "fails", "digest": ours["digest"]}
    row = {"": case, "tokmill, 1 MB": small, "tokmill, 10 MB": large}
    record(large, "worst cases", row | {"tiktoken, 10 MB": theirs["seconds"]})
    assert ours["digest"] == theirs["digest"]


@pytest.mark.parametrize("vocab_size", [32768, 200_000])
def test_training_on_a_gigabyte(record, track, vocab_size):
    path = corpora.corpus("code-large")
    found = track("r50k_base", vocab_size).attempt("tokmill", "train", path, 2, describe=False)
    row = {"s": found["seconds"], "peak MB": found["peak_memory"] / 1e6}
    record(found["seconds"], "much training", {"": f"{vocab_size:,} tokens, code-large"} | row)


MEMORY = """
import resource, sys, time
def private():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
{setup}
before, started = private(), time.perf_counter()
{work}
print(time.perf_counter() - started, private() - before)
"""
_WORDS = """
import numpy as np, tokmill
enc, rng = tokmill.get_encoding("r50k_base"), np.random.default_rng(0)
def feed(megabytes):
    for _ in range(megabytes):
        letters = rng.integers(97, 123, 10**6, dtype=np.uint8)
        letters[::10] = 32
        enc.count_batch([letters.tobytes()], num_threads=1)
"""
_BATCHES = """
import itertools, numpy as np, tokmill
batches = iter(tokmill.WindowLoader(np.ones(10**7, np.uint16), 32, 1024))
next(batches)
"""
GROWTH_OF_MEMORY = {
    "import, load r50k_base and encode a sentence": (
        "",
        "import tokmill; tokmill.get_encoding('r50k_base').encode('One.')",
    ),
    "encode 3 million distinct words on one thread": (_WORDS, "feed(30)"),
    "encode 15 million distinct words on one thread": (_WORDS, "feed(150)"),
    "draw 100,000 batches": (_BATCHES, "all(itertools.islice(batches, 100_000))"),
}


@pytest.mark.parametrize("case", GROWTH_OF_MEMORY)
def test_memory(record, case):
    setup, work = GROWTH_OF_MEMORY[case]
    output = subprocess.check_output([sys.executable, "-c", MEMORY.format(setup=setup, work=work)])
    seconds, growth = map(float, output.split())
    record(seconds, "memory", {"": case, "growth of the process, MB": f"{growth / 1e6:.1f}"})
