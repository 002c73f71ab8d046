"""How `prepare` uses a second core, what it leaves to one, and its memory."""

import bz2
import gzip
import json
import subprocess
import sys
from pathlib import Path

import corpora
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

FILES, TURNS = 16, 3


@pytest.fixture
def attempt(tmp_path):
    def run(work, path, cores=2):
        script = Path(__file__).with_name("corpus_worker.py")
        command = [sys.executable, script, work, path, tmp_path / "out", str(cores)]
        return json.loads(subprocess.check_output(command))

    return run


def english():
    return corpora.json_lines("english", compressed=False).read_bytes()


@pytest.mark.parametrize("kind", ["jsonl.gz", "jsonl.bz2", "parquet"])
def test_a_second_core(record, attempt, tmp_path, kind):
    lines, folder = english().splitlines(keepends=True), tmp_path / "in"
    folder.mkdir()
    for number in range(FILES):
        some = lines[number * len(lines) // FILES : (number + 1) * len(lines) // FILES]
        path = folder / f"{number:02}.{kind}"
        if kind == "parquet":
            pq.write_table(pa.Table.from_pylist(list(map(json.loads, some))), path)
        else:
            path.write_bytes((gzip if kind == "jsonl.gz" else bz2).compress(b"".join(some), 6))
    turns = [[attempt("prepare", folder, n)["seconds"] for n in (1, 2)] for _ in range(TURNS)]
    one, two = map(min, zip(*turns, strict=True))
    record(two, "second core", {"": kind, "one core, s": one, "two cores, s": two})


@pytest.mark.tuning
def test_a_gigabyte(record, attempt, tmp_path):
    path = tmp_path / "in.jsonl"
    with path.open("wb") as file:
        file.writelines([english()] * 12)
    best = min((attempt("shares", path) for _ in range(3)), key=lambda result: result["seconds"])
    row = {"": "JSON Lines", "CPU s": best["cpu"], "holding the GIL, %": 100 * best["gil"]}
    record(best["seconds"], "serial shares", row | {"writing one shard, %": 100 * best["chain"]})


@pytest.mark.parametrize(
    "case", ["english", "ten times english", "records of 20 MB", "100,000 files"]
)
def test_memory(record, attempt, tmp_path, case):
    folder = tmp_path / "in"
    folder.mkdir()
    text = corpora.corpus("english").read_text("utf-8")
    if case == "100,000 files":
        for number in range(100_000):
            (folder / f"{number}.txt").write_text(text[number * 800 : number * 800 + 800], "utf-8")
    elif case == "records of 20 MB":
        records = (
            json.dumps({"text": text[at : at + 20_000_000]}) + "\n"
            for at in range(0, 60_000_000, 3_000_000)
        )
        with (folder / "a.jsonl").open("w") as file:
            file.writelines(records)
    else:
        with (folder / "a.jsonl").open("wb") as file:
            file.writelines([english()] * (1 if case == "english" else 10))
    result = attempt("prepare", folder)
    planning = attempt("plan", folder)["seconds"]
    row = {"": case, "planning, s": f"{planning:.2f}", "in all, s": result["seconds"]}
    record(result["seconds"], "shapes of input", row | {"peak MB": result["peak_memory"] / 1e6})
