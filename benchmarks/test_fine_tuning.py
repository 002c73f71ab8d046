"""Chat templates against transformers, and packing against trl, on two cores."""

import json
import subprocess
import sys

import corpora
import numpy as np
import pytest
import tokmill

CONVERSATIONS, TURNS, TURN_SIZE = 5000, 6, 500
ATTEMPTS = 3


def best_of(attempt, ways):
    results = [{way: attempt(way) for way in ways} for _ in range(ATTEMPTS)]
    return {way: min((r[way] for r in results), key=lambda r: r["seconds"]) for way in ways}


@pytest.fixture(scope="module")
def chat_file(tmp_path_factory):
    text = corpora.corpus("english").read_text("utf-8")
    text = text.replace("<filename>", "<file name>")  # a special token, which only we keep as text
    step = len(text) // (CONVERSATIONS * TURNS)
    contents = (text[at : at + TURN_SIZE] for at in range(0, len(text), step))
    path = tmp_path_factory.mktemp("chat") / "chat.jsonl"
    with path.open("w", encoding="utf-8") as file:
        for _ in range(CONVERSATIONS):
            roles = ["user", "assistant"] * (TURNS // 2)
            messages = [{"role": role, "content": next(contents)} for role in roles]
            file.write(json.dumps({"messages": messages}) + "\n")
    return path


@pytest.mark.parametrize("template", ["own", "qwen3"])
def test_prepare(record, beside_transformers, chat_file, tmp_path, template):
    def attempt(way):
        arguments = ["prepare", way, template, chat_file, tmp_path / "store"]
        return beside_transformers("fine_tuning_worker.py", *arguments)

    best = best_of(attempt, ["tokmill", "in batches"])
    best["one at a time"] = attempt("one at a time")
    ours, *theirs = (result["seconds"] for result in best.values())
    row = {way: result["seconds"] / CONVERSATIONS * 1e6 for way, result in best.items()}
    label = "SmolLM2's own" if template == "own" else template
    record(ours, "conversations", {"": label} | row | {"lead": min(theirs) / ours})
    assert best["tokmill"]["digest"] == attempt("reference")["digest"]


def store_of(folder, count, median):
    """Log-normal lengths, as conversations have."""
    sizes = np.random.default_rng(0).lognormal(np.log(median), 0.8, count).astype(int) + 2
    return tokmill.prepare_from_iterator((" a" * size for size in sizes), folder).path


def test_packing(record, beside_transformers, tmp_path):
    folder = store_of(tmp_path, 100_000, median=400)
    best = best_of(
        lambda way: beside_transformers("fine_tuning_worker.py", "pack", way, folder),
        ["tokmill", "trl"],
    )
    row = {"": "100,000 documents"}
    for way, result in best.items():
        padding = 1 - result["tokens"] / (result["rows"] * 2048)
        row[way] = f"{result['seconds']:.3f} s, {padding:.2%} padding"
    row["lead"] = best["trl"]["seconds"] / best["tokmill"]["seconds"]
    record(best["tokmill"]["seconds"], "packing", row)
    assert best["tokmill"]["tokens"] == best["trl"]["tokens"]
    assert best["tokmill"]["rows"] <= best["trl"]["rows"]


PACK_ALONE = """
import re, sys, time, tokmill
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
store, make = tokmill.TokenStore(sys.argv[1]), tokmill.DocumentDataset
before, started = peak(), time.perf_counter()
make(store, 2048, packing="best_fit")
print(time.perf_counter() - started, peak() - before)
"""


def test_packing_ten_million(record, tmp_path):
    count = 10_000_000
    command = [sys.executable, "-c", PACK_ALONE, store_of(tmp_path, count, median=50)]
    seconds, growth = map(float, subprocess.check_output(command).split())
    cell = f"{seconds:.2f} s, {growth / 1e6:.0f} MB"
    record(seconds, "packing", {"": "10 million documents", "tokmill": cell})
