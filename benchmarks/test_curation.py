"""`tokmill curate` from store to store, beside `prepare`, gaoya, datatrove and dolma.

The peers are raced if TOKMILL_CURATION_PYTHON names a Python that has them.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import corpora
import numpy as np
import pytest
import tokmill

from tests.support.curation import edited, similar_pairs

TEXT_SIZE, COPIES, ITEMS, ATTEMPTS = 4000, 12, 100_000, 3
PEER_SIZES = {"gaoya": 100 << 20, "dolma": 20 << 20, "datatrove": 4 << 20}  # their time is linear
LETTERS = "abcdefghijklmnopqrstuvwxyz"


def ciphered(text, seed):
    """Returns other words of the same lengths and frequencies."""
    shuffled = "".join(random.Random(seed).sample(LETTERS, 26))
    return text.translate(str.maketrans(LETTERS + LETTERS.upper(), shuffled + shuffled.upper()))


def texts_of_crawl():
    """About a gigabyte of English, in which a twentieth are copies and a twentieth near copies.

    Each further pass over the corpus reorders the words within every line, so no 5-gram repeats.
    """
    corpus, generator, recent = corpora.corpus("english").read_text("utf-8"), random.Random(0), []
    for copy in range(COPIES):
        for at in range(0, len(corpus), TEXT_SIZE):
            text, chance = corpus[at : at + TEXT_SIZE], generator.random()
            if recent and chance < 0.1:
                text = generator.choice(recent)
                text = text if chance < 0.05 else f"{text[:2000]} {at} changed {text[2030:]}"
            elif copy:
                lines = (line.split(" ") for line in text.split("\n"))
                text = "\n".join(" ".join(generator.sample(line, len(line))) for line in lines)
            recent.append(text)
            yield text


@pytest.fixture(scope="module")
def crawl():
    """It is built once, and kept beside the corpora."""
    folder = corpora.FOLDER / "crawl"
    if not (folder / "items.jsonl").exists():
        folder.mkdir(exist_ok=True)
        texts = list(texts_of_crawl())
        with (folder / "texts.jsonl").open("w", encoding="utf-8") as file:
            for number, text in enumerate(texts):
                file.write(json.dumps({"id": str(number), "text": text}, ensure_ascii=False) + "\n")
        # Items of about 50 words. One in a hundred is from the crawl.
        items = [text[1000:1300] for text in random.Random(0).sample(texts, ITEMS)]
        items = [item if n % 100 == 0 else ciphered(item, n % 7) for n, item in enumerate(items)]
        (folder / "items.jsonl").write_text("".join(json.dumps({"q": it}) + "\n" for it in items))
    tokmill.prepare(folder / "texts.jsonl", folder / "store", overwrite=True)
    return folder


def run_command(cores, *arguments):
    """Returns the seconds and the peak memory of the whole command, on so many cores."""
    out = Path(arguments[arguments.index("-o") + 1])
    shutil.rmtree(out, ignore_errors=True)
    os.sync()
    command = ["taskset", "-c", f"0-{cores - 1}", sys.executable, "-c", MEASURED, *arguments]
    started = time.perf_counter()
    peak = subprocess.check_output(list(map(str, command))).splitlines()[-1]
    return time.perf_counter() - started, int(peak) * 1024


MEASURED = """
import re, tokmill._cli
tokmill._cli.main(standalone_mode=False)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def run_peer(name, crawl, folder):
    """Returns what the worker prints, such as its bytes of text a second, on one core."""
    if not (python := os.environ.get("TOKMILL_CURATION_PYTHON")):
        pytest.skip("it needs TOKMILL_CURATION_PYTHON")
    script, size = Path(__file__).with_name("curation_worker.py"), PEER_SIZES.get(name, -1)
    command = ["taskset", "-c", "0", python, script, name, crawl, str(size), folder]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


WORKS = {
    "exact duplicates": [],
    "near duplicates": ["--duplicates", "near"],
    "contamination": ["--duplicates", "keep", "--decontaminate", "{}/items.jsonl"],
    "shuffling": ["--duplicates", "keep", "--shuffle"],
}
PEERS = {"near duplicates": ["gaoya", "datatrove"], "contamination": ["dolma"]}


@pytest.mark.parametrize("work", WORKS)
def test_curate(record, crawl, tmp_path, work):
    with (crawl / "texts.jsonl").open("rb") as file:
        size = sum(len(json.loads(line)["text"].encode()) for line in file)
    out = ["-o", tmp_path / "out"]
    curate = ["curate", crawl / "store", *out, *(each.format(crawl) for each in WORKS[work])]
    ways = {"one core": (1, *curate), "two cores": (2, *curate)}
    if work == "exact duplicates":
        ways = {"prepare": (1, "prepare", crawl / "texts.jsonl", *out), **ways}
    turns = [{way: run_command(*how) for way, how in ways.items()} for _ in range(ATTEMPTS)]
    speeds = {way: size / min(turn[way][0] for turn in turns) for way in ways}
    speeds |= {peer: run_peer(peer, crawl, tmp_path) for peer in PEERS.get(work, ())}
    row = {"": work} | {way: speed / 1e6 for way, speed in speeds.items()}
    row["peak MB"] = turns[0]["one core"][1] / 1e6
    if work in PEERS:
        row["lead"] = speeds["one core"] / max(speeds[peer] for peer in PEERS[work])
    record(size / speeds["one core"], "curation", row)
    assert bool(tokmill.TokenStore(tmp_path / "out").removed) == (work != "shuffling")


def test_quality(record, tmp_path):
    """Both tools, against the exact similarity of every two of 4,000 texts."""
    corpus, generator = corpora.corpus("english").read_text("utf-8"), random.Random(0)
    texts = [corpus[at : at + 2000] for at in generator.sample(range(0, len(corpus), 2000), 2500)]
    for text in texts[:1500]:
        words = text.split()
        texts.append(" ".join(edited(generator, words, int(len(words) * generator.random() / 16))))
    lines = (json.dumps({"id": str(number), "text": text}) for number, text in enumerate(texts))
    (tmp_path / "texts.jsonl").write_text("\n".join(lines))
    store = tokmill.prepare(tmp_path / "texts.jsonl", tmp_path / "store")
    removed = {
        "tokmill": {
            each.document for each in tokmill.curate(store, tmp_path / "out", "near").removed
        },
        "datatrove": set(range(len(texts)))
        - set(run_peer("kept_by_datatrove", tmp_path, tmp_path)),
    }
    similar = similar_pairs(texts, 0.6)
    close = [pair for pair, similarity in similar.items() if similarity > 0.9]
    has_a_match = {document for pair in similar for document in pair}

    def count_found(gone):
        return sum(not gone.isdisjoint(pair) for pair in close)

    rows = [
        {
            "": name,
            "removed": len(gone),
            "pairs above 0.9 found": f"{count_found(gone)} of {len(close)}",
            "removed with no match above 0.6": len(gone - has_a_match),
        }
        for name, gone in removed.items()
    ]
    record(1, "near duplicates", *rows)


@pytest.mark.parametrize("equal", [0, 1_000_000])
def test_ten_million_documents(record, words, tmp_path, equal):
    count, generator = 10_000_000, np.random.default_rng(0)

    def texts():
        for _ in range(count // 10_000):
            rows = words[generator.integers(len(words), size=(10_000, 40))].tolist()
            for number, row in enumerate(rows):
                yield (
                    "The same old page again" if number < 10_000 * equal // count else "".join(row)
                )

    tokmill.prepare_from_iterator(texts(), tmp_path / "store")
    options = ["-o", tmp_path / "out", "--duplicates", "near", "--shuffle"]
    seconds, peak = run_command(1, "curate", tmp_path / "store", *options)
    assert len(tokmill.TokenStore(tmp_path / "out").removed) == max(equal - 1, 0)
    record(
        seconds,
        "much curation",
        {"": f"{equal:,} equal documents", "s": seconds, "peak MB": peak / 1e6},
    )


@pytest.fixture(scope="module")
def words():
    tokens = map(tokmill.get_encoding("r50k_base").decode, ([n] for n in range(20_000)))
    return np.array([t for t in tokens if t[0] == " " and t[1:].isalpha() and t.isascii()], object)
