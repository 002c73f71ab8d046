"""What origins, kept fields and filters cost, and stores in a bucket that is 30 ms away."""

import json
import os
import random
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import corpora
import pytest
import tokmill

from tests.support.s3 import KEY, SECRET, Proxy, options_for, s3_server

TURNS = 7
STEPS = {"keep": ["id", "url"], "filters": [["score", ">=", 0.05]]}


def attempt(function, **keywords):
    script = Path(__file__).with_name("store_worker.py")
    environment = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    command = [sys.executable, script, function, json.dumps(keywords, default=str)]
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def write_records(path, size, times):
    """Of these, the filter leaves out one in a hundred, so it saves next to no encoding."""
    text, rng = corpora.corpus("english").read_text("utf-8"), random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for at in [*range(0, len(text), size)] * times:
            record = {"id": f"<urn:uuid:{rng.getrandbits(128):032x}>", "text": text[at : at + size]}
            record |= {"url": f"https://example.com/{at}", "score": round(rng.uniform(0, 5), 4)}
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
    return path


@pytest.mark.tuning
@pytest.mark.parametrize(("size", "times"), [(4000, 1), (4000, 10), (400, 1)])
def test_records(record, tmp_path, size, times):
    job = {"files": write_records(tmp_path / "a.jsonl", size, times), "out": tmp_path / "out"}
    ways = {"steps": STEPS, "plain": {}}
    turns = [{w: attempt("prepare", **job, **how) for w, how in ways.items()} for _ in range(TURNS)]
    best = {way: min(turn[way]["seconds"] for turn in turns) for way in ways}
    files = [*job["out"].glob("*.record"), *job["out"].glob("*.files")]
    origins = sum(path.stat().st_size for path in files)
    row = {
        "": f"{job['files'].stat().st_size / 1e6:,.0f} MB, in texts of {size:,} characters",
        "plain, s": best["plain"],
        "with two fields and a filter, s": best["steps"],
        "bytes of an origin": origins / turns[0]["plain"]["documents"],
    }
    record(best["plain"], "kept fields and filters", row)


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """Yields the options for the server itself, and for the way through the delay."""
    with s3_server("minio", tmp_path_factory.mktemp("s3")) as port, Proxy(port, 0.03) as proxy:
        yield options_for(port), options_for(proxy.port)


def upload(folder, url, options):
    pytest.importorskip("s3fs").S3FileSystem(**options).put(f"{folder}/", url, recursive=True)


def test_batches_from_a_bucket(record, bucket, tmp_path):
    (direct, delayed), url = bucket, "s3://bucket/english"
    files = write_records(tmp_path / "a.jsonl", 4000, 10)
    attempt("prepare", files=files, out=url, storage_options=delayed)
    found = {"tokmill": attempt("tokmill_batches", url=url, storage_options=delayed)}
    if find_spec("litdata"):
        store = tokmill.prepare(files, tmp_path / "store")
        attempt("write_for_litdata", store=store.path, folder=tmp_path / "chunks")
        upload(tmp_path / "chunks", "s3://bucket/chunks", direct)
        options = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
        options |= {"endpoint_url": delayed["endpoint_url"], "region_name": "us-east-1"}
        where = {"url": "s3://bucket/chunks", "cache": tmp_path / "cache"}
        found["litdata"] = attempt("litdata_batches", **where, storage_options=options)
    rows = [
        {
            "": name,
            "million tokens a second": 32 * 2048 / result["seconds"] / 1e6,
            "first batch, s": result["first"],
            "peak MB": result["peak"] / 1e6,
        }
        for name, result in found.items()
    ]
    if "litdata" in found:
        rows[0]["lead"] = found["litdata"]["seconds"] / found["tokmill"]["seconds"]
    record(found["tokmill"]["seconds"], "buckets", *rows)


def test_opening_ten_thousand_shards(record, bucket, tmp_path):
    (direct, delayed), url = bucket, "s3://bucket/many"
    (tmp_path / "a.txt").write_text(("7 " * 4999 + "7\n") * 10_000)
    store = tokmill.prepare(tmp_path / "a.txt", tmp_path / "out", per_line=True, part_size=10_000)
    (tmp_path / "manifest").mkdir()  # which is all that opening reads
    os.link(store.path / "manifest.json", tmp_path / "manifest" / "manifest.json")
    upload(tmp_path / "manifest", url, direct)
    places = {"on a disk": {"path": store.path}}
    places["in the bucket"] = {"path": url, "storage_options": delayed}
    found = {
        name: min((attempt("open_store", **place) for _ in range(5)), key=lambda r: r["seconds"])
        for name, place in places.items()
    }
    rows = ({"": name, "s": r["seconds"], "peak MB": r["peak"] / 1e6} for name, r in found.items())
    record(found["on a disk"]["seconds"], "opening", *rows)
