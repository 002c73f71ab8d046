"""A real cluster of two worker processes, on loopback."""

import json
import os
import sys
from pathlib import Path

import pytest
import tokmill

from tests.support.corpus_files import lines
from tests.support.processes import run_python
from tests.support.s3 import options_for, s3_server
from tests.support.stores import all_texts, contents
from tests.support.texts import SAMPLES, documents

# Every process of the cluster runs this first. Dask's get_ip finds the machine's address by
# connecting a socket toward a public one, so it is replaced before anything can call it.
SITE_CUSTOMIZE = """
import os, re, sys

def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        with open(os.environ["CONNECTIONS"], "a") as log:
            print(arguments[1][0], file=log)
        assert arguments[1][0] == "127.0.0.1"
    # The worker that first does part 2 dies when half of its files are in place.
    if event == "os.rename" and re.search(r"shard-00002-.*idx$", str(arguments[1])):
        if not os.path.exists("killed"):
            open("killed", "x").close()
            os.kill(os.getpid(), 9)

sys.addaudithook(audit)
import distributed.utils
assert callable(distributed.utils._get_ip)
distributed.utils._get_ip = lambda *arguments, **options: "127.0.0.1"
"""

RUN = """
    import subprocess, sys, distributed, tokmill
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        common = [sys.executable, "-m", "tokmill"]
        shared = ["corpus.jsonl", "--dask", cluster.scheduler_address]
        for line in ["train --vocab-size 400 -o mine", "prepare -e mine -o out --part-size 30k"]:
            subprocess.run([*common, *line.split(), *shared], check=True)
        for name, options in [("extended", "--base mine"), ("superwords", "--superwords-from 400")]:
            line = f"train other.txt --vocab-size 500 -o {name} --weights 1,2 {options}"
            subprocess.run([*common, *line.split(), "--whole-characters", *shared], check=True)
"""


@pytest.fixture
def on_a_cluster(tmp_path):
    """Runs a script whose processes all start with SITE_CUSTOMIZE."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    log = tmp_path / "connections"
    paths = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    env = {"PYTHONPATH": paths, "CONNECTIONS": str(log), "AWS_EC2_METADATA_DISABLED": "true"}
    yield lambda script: run_python(script, cwd=tmp_path, env=env)
    assert set(log.read_text().split()) == {"127.0.0.1"}


@pytest.mark.skipif(sys.platform == "win32", reason="kills with a POSIX signal")
@pytest.mark.heavy
def test_training_and_preparing_with_a_worker_killed(tmp_path, on_a_cluster):
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents()))
    (tmp_path / "other.txt").write_text("\n".join(SAMPLES), "utf-8")
    on_a_cluster(RUN)

    alone = tokmill.prepare(
        corpus, tmp_path / "alone", encoding=tokmill.train(corpus, 400), part_size=30_000
    )
    assert contents(tmp_path / "out") == contents(alone.path)
    inputs, shared = [tmp_path / "other.txt", corpus], {"weights": [1, 2], "whole_characters": True}
    ways = {"extended": {"base": tmp_path / "mine"}, "superwords": {"superwords_from": 400}}
    for name, options in ways.items():
        expected = tokmill.train(inputs, 500, **shared, **options)._mergeable_ranks
        assert tokmill.load_encoding(tmp_path / name)._mergeable_ranks == expected
    assert Path(tmp_path / "killed").exists()


IN_A_BUCKET = """
    import json, os, pathlib, tempfile, distributed, tokmill

    def move_away():
        os.chdir(tempfile.mkdtemp(dir="."))
        tempfile.tempdir = os.getcwd()
        return tempfile.tempdir

    options, ending = json.loads(pathlib.Path("options.json").read_text()), "!"
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster, distributed.Client(cluster) as client:
        folders = client.run(move_away).values()
        for name, how in [("a", {}), ("b", {"append": True})]:
            tokmill.prepare(
                f"s3://bucket/{name}.jsonl", "s3://bucket/store", storage_options=options,
                executor=client.get_executor(), part_size=30_000, keep="text",
                transform=lambda record: record["text"] + ending, **how,
            )
        print(sum(len(os.listdir(folder)) for folder in folders))
"""


@pytest.mark.heavy
def test_workers_that_share_only_a_bucket(tmp_path, on_a_cluster, only_loopback):
    s3fs = pytest.importorskip("s3fs")
    with s3_server("minio", tmp_path / "s3") as port:
        options, texts = options_for(port), documents()
        inputs = {"bucket/a.jsonl": lines(*texts[:30]), "bucket/b.jsonl": lines(*texts[30:])}
        s3fs.S3FileSystem(**options).pipe({path: text.encode() for path, text in inputs.items()})
        (tmp_path / "options.json").write_text(json.dumps(options))
        assert on_a_cluster(IN_A_BUCKET) == "0"  # files that the workers left behind
        store = tokmill.TokenStore("s3://bucket/store", storage_options=options)
        store.verify()
        assert all_texts(store) == [f"{text}!" for text in texts]
        assert (list(store.column("text")), store.origin(-1)) == (texts, ("b.jsonl", 30))
