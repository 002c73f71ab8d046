"""What the form of a call costs: its keywords, its size, its container and its threads."""

import json
import os
import subprocess
import sys
import timeit
from pathlib import Path

import corpora
import pytest
import tiktoken
import tokmill

TURNS = 9
WORKER = Path(__file__).with_name("calls_worker.py")


@pytest.fixture(autouse=True)
def quiet_numpy(monkeypatch):
    """Its idle threads would spin on a core."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


def best_samples(command, ways):
    """Runs the command with each of the ways as its last argument. They take turns."""
    turns = [
        [json.loads(subprocess.check_output([*command, way])) for way in ways] for _ in range(TURNS)
    ]
    return [min(each, key=lambda sample: sample["seconds"]) for each in zip(*turns, strict=True)]


@pytest.mark.tuning
def test_ways_to_encode_a_line(record):
    ways = [
        "encode(line)",
        "encode(line, allowed_special='all')",
        "encode(line, allowed_special=eot)",
        "encode(line, disallowed_special=())",
        "encode(line, add_special_tokens=True)",
        "count(line, allowed_special='all')",
        "encode_to_numpy(line)",
        "encode_batch(lines)",
        "encode_padded(lines)",
    ]
    command = [sys.executable, WORKER, "lines", "cl100k_base", corpora.corpus("english")]
    samples = best_samples(command, ways)
    times = {way: each["seconds"] / each["lines"] for way, each in zip(ways, samples, strict=True)}
    rows = ({"": f"`{way}`", "µs a line": time * 1e6} for way, time in times.items())
    record(samples[0]["seconds"], "ways to encode a line", *rows)


TIKTOKEN_CALLS = [
    *("encode(text)", "encode_ordinary(text)", "encode_to_numpy(text)"),
    *("encode_batch(texts)", "encode_ordinary_batch(texts)", "encode_with_unstable(text)"),
    *("decode(ids)", "decode_bytes(ids)", "decode_tokens_bytes(ids)", "decode_with_offsets(ids)"),
    *("decode_batch(rows)", "decode_bytes_batch(rows)"),
]
TIKTOKEN_CALLS_OF_ONE_TOKEN = [
    *("encode_single_token(text)", "decode_single_token_bytes(ids[0])", "is_special_token(ids[0])"),
    "token_byte_values()",
]


@pytest.mark.parametrize("call", TIKTOKEN_CALLS + TIKTOKEN_CALLS_OF_ONE_TOKEN)
def test_call_beside_tiktoken(record, call):
    ours, theirs = (module.get_encoding("cl100k_base") for module in (tokmill, tiktoken))
    english = corpora.corpus("english").read_text("utf-8")[-(10**6) :].rstrip()
    sizes = {"a token": "hello", "a line": english[-80:], "8 KB": english[-8192:], "1 MB": english}
    ratios = {}
    for size, text in list(sizes.items())[: None if call in TIKTOKEN_CALLS else 1]:
        ids = theirs.encode(text)
        names = {"text": text, "ids": ids, "texts": [text] * 8, "rows": [ids] * 8}
        timers = [timeit.Timer(f"enc.{call}", globals=names | {"enc": e}) for e in (ours, theirs)]
        timers[0].timeit(1)
        number = max(1, int(0.01 / min(timers[1].repeat(2, 1))))
        turns = [[timer.timeit(number) for timer in timers] for _ in range(5)]
        our_time, their_time = map(min, zip(*turns, strict=True))
        ratios[size] = their_time / our_time
    record(our_time / number, "tiktoken's calls", {"": f"`{call}`"} | ratios)


def seconds_together(commands):
    """Returns the longest time of processes that start their work at one moment."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    processes = [subprocess.Popen(command, **pipes) for command in commands]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    return max(json.loads(process.communicate()[0])["seconds"] for process in processes)


@pytest.mark.tuning
@pytest.mark.parametrize("form", ["documents", "one string"])
def test_threads_beside_processes(record, form):
    arguments = ["cl100k_base", corpora.corpus("english"), form]
    command = [sys.executable, WORKER, "share", *arguments]
    teams = [[[*command, "all"]], [[*command, "0"], [*command, "1"]]]
    turns = [[seconds_together(team) for team in teams] for _ in range(TURNS)]
    threads, processes = map(min, zip(*turns, strict=True))
    command = [sys.executable, WORKER, "large", *arguments]
    serial = min(json.loads(subprocess.check_output(command))["serial"] for _ in range(3))
    row = {"": form, "threads, s": threads, "processes, s": processes, "serial, %": 100 * serial}
    record(threads, "threads beside processes", row)


@pytest.mark.tuning
@pytest.mark.parametrize("rows", ["documents", "lines"])
@pytest.mark.parametrize("corpus", ["english", "multilingual"])
def test_arrow(record, corpus, rows):
    command = [sys.executable, WORKER, "column", "r50k_base", corpora.corpus(corpus), rows]
    arrow, listed = best_samples(command, ["arrow", "list"])
    row = {"": f"{corpus}, {rows}", "Arrow, s": arrow["seconds"], "list, s": listed["seconds"]}
    record(arrow["seconds"], "an Arrow column", row)
    assert arrow["tokens"] == listed["tokens"]


@pytest.mark.tuning
@pytest.mark.parametrize("encoding", ["r50k_base", "o200k_base"])
def test_free_threads(record, encoding):
    """TOKMILL_FREE_THREADED_PYTHON names such a Python, with tokmill installed."""
    python = os.environ.get("TOKMILL_FREE_THREADED_PYTHON")
    if not python:
        pytest.skip("it needs TOKMILL_FREE_THREADED_PYTHON")
    command = [python, WORKER, "threads", encoding, corpora.corpus("english")]
    one, two = best_samples(command, ["1", "2"])
    row = {"": encoding, "1 thread, s": one["seconds"], "2 threads, s": two["seconds"]}
    record(two["seconds"], "free-threaded Python", row)
    assert one["bytes"] == two["bytes"]
