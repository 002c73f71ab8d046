"""Extending a vocabulary, and training superwords. Plain training is among the races."""

import json
import subprocess
import sys
from pathlib import Path

import corpora
import pytest
import tokmill
from tokmill._bench.worker import documents

PLAIN = {"vocab_size": 50_000}
SUPERWORDS = PLAIN | {"superwords_from": 40_000}


def attempt(corpus, out, options):
    worker = Path(__file__).with_name("training_worker.py")
    command = [sys.executable, worker, "tokmill", corpus, out, json.dumps(options)]
    return json.loads(subprocess.check_output(command))


def best(samples):
    return min(samples, key=lambda sample: sample["seconds"])


def cost_of(result):
    return f"{result['seconds']:.2f} ({result['peak_memory'] / 1e6:.0f})"


def count_tokens(tokenizer_file, texts):
    return sum(tokmill.load_encoding(tokenizer_file).count_batch(texts))


def test_extending(record, beside_transformers, tmp_path):
    base, corpus = tmp_path / "gpt2.json", corpora.corpus("chinese")
    tokmill.get_encoding("gpt2").save(base, "huggingface")
    options = json.dumps({"base": str(base), "vocab_size": 50_257 + 8000})
    ways = ["tokmill", "bpe-continue"]
    turns = [
        [beside_transformers("training_worker.py", w, corpus, tmp_path / w, options) for w in ways]
        for _ in range(2)
    ]
    results = dict(zip(ways, map(best, zip(*turns, strict=True)), strict=True))
    texts = list(documents(corpus))
    for way in ways:
        results[way]["tokens"] = count_tokens(tmp_path / way, texts)
    rows = [{"": w, "s (peak MB)": cost_of(r), "tokens": r["tokens"]} for w, r in results.items()]
    rows[0]["lead"] = results["bpe-continue"]["seconds"] / results["tokmill"]["seconds"]
    record(results["tokmill"]["seconds"], "extending", *rows)
    assert results["tokmill"]["tokens"] < 0.6 * count_tokens(base, texts)


def test_superwords(record, tmp_path):
    """Every tenth document is kept back, to measure on."""
    texts, corpus = list(documents(corpora.corpus("english"))), tmp_path / "seen.txt"
    corpus.write_text("".join(text for i, text in enumerate(texts) if i % 10), "utf-8")
    ways = {"plain": PLAIN, "superwords": SUPERWORDS}
    turns = [[attempt(corpus, tmp_path / way, ways[way]) for way in ways] for _ in range(3)]
    results = dict(zip(ways, map(best, zip(*turns, strict=True)), strict=True))
    unseen = {"the other tenth": texts[::10], "book": list(documents(corpora.corpus("book")))}
    for way in ways:
        results[way] |= {name: count_tokens(tmp_path / way, unseen[name]) for name in unseen}
    rows = [
        {"": way, "s (peak MB)": cost_of(result)}
        | {f"tokens of {name}": f"{result[name] / results['plain'][name]:.0%}" for name in unseen}
        for way, result in results.items()
    ]
    record(results["superwords"]["seconds"], "superwords", *rows)
    assert results["superwords"]["book"] < results["plain"]["book"]


@pytest.mark.parametrize("corpus", ["code-large", "english-shuffled"])
def test_superwords_on_a_gigabyte(record, tmp_path, corpus):
    path = corpora.corpus(corpus)
    found = attempt(path, tmp_path / "out", SUPERWORDS)
    row = {"s": found["seconds"], "peak MB": found["peak_memory"] / 1e6}
    record(found["seconds"], "much training", {"": f"50,000 with superwords, {corpus}"} | row)
    assert tokmill.load_encoding(tmp_path / "out").n_vocab == 50_000
