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
@pytest.mark.parametrize("encoding", ["r50k_base", "cl100k_base", "o200k_base"])
def test_worst_case(record, track, tmp_path, encoding, case):
    def attempt(contestant, size, describe=False):
        return track(encoding).attempt(contestant, "string", tmp_path / str(size), 1, describe)

    for size in (10**6, 10**7):
        (tmp_path / str(size)).write_text(WORST_CASES[case](size), "utf-8")
    # The sizes take turns, so that a slow spell of the machine falls on both.
    turns = [[attempt("tokmill", size)["seconds"] for size in (10**6, 10**7)] for _ in range(3)]
    small, large = map(min, zip(*turns, strict=True))
    ours = attempt("tokmill", 10**7, describe=True)
    try:
        theirs = attempt("tiktoken", 10**7, describe=True)
    except ChildProcessError:  # its regex engine overflows
        theirs = {"seconds": None, "digest": ours["digest"]}
    record(
        large, table="worst", encoding=encoding, case=case, small=small, tiktoken=theirs["seconds"]
    )
    assert ours["digest"] == theirs["digest"]


@pytest.mark.parametrize(
    ("work", "corpus", "vocab_size"),
    [
        ("train", "code", 32768),
        ("train", "code-large", 32768),
        ("train", "code-large", 200_000),
        ("prepare", "code", 0),
        ("prepare", "code-large", 0),
    ],
)
def test_growth(record, track, work, corpus, vocab_size):
    path = corpora.json_lines(corpus, False) if work == "prepare" else corpora.corpus(corpus)
    found = track("r50k_base", vocab_size).attempt("tokmill", work, path, 2, describe=False)
    label = f"train {vocab_size:,} tokens" if vocab_size else work
    record(found.pop("seconds"), table="growth", work=label, **found)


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
    record(seconds, table="memory", case=case, growth=growth)
