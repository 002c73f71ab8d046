"""Each way to encode a line, an Arrow column beside a list, and lines from free threads."""

import json
import os
import subprocess
import sys
from pathlib import Path

import corpora
import pytest

TURNS = 9
WORKER = Path(__file__).with_name("calls_worker.py")


def best_samples(command, ways):
    """Runs the command with each of the ways as its last argument. They take turns."""
    turns = [
        [json.loads(subprocess.check_output([*command, way])) for way in ways] for _ in range(TURNS)
    ]
    return [min(each, key=lambda sample: sample["seconds"]) for each in zip(*turns, strict=True)]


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
    record(samples[0]["seconds"], table="lines", times=times)


@pytest.mark.parametrize("rows", ["documents", "lines"])
@pytest.mark.parametrize("corpus", ["english", "multilingual"])
def test_arrow(record, corpus, rows):
    command = [sys.executable, WORKER, "column", "r50k_base", corpora.corpus(corpus), rows]
    arrow, listed = best_samples(command, ["arrow", "list"])
    details = {"case": f"{corpus}, {rows}", "list": listed["seconds"], "bytes": arrow["bytes"]}
    record(arrow["seconds"], table="arrow", **details)
    assert arrow["tokens"] == listed["tokens"]


@pytest.mark.parametrize("encoding", ["r50k_base", "o200k_base"])
def test_free_threads(record, encoding):
    """TOKMILL_FREE_THREADED_PYTHON names such a Python, with tokmill installed."""
    python = os.environ.get("TOKMILL_FREE_THREADED_PYTHON")
    if not python:
        pytest.skip("it needs TOKMILL_FREE_THREADED_PYTHON")
    command = [python, WORKER, "threads", encoding, corpora.corpus("english")]
    one, two = best_samples(command, ["1", "2"])
    details = {"case": encoding, "one": one["seconds"], "bytes": one["bytes"]}
    record(two["seconds"], table="free threads", **details)
    assert one["bytes"] == two["bytes"]
