"""Connects the harness of `tokmill bench` to pytest-benchmark."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import corpora
import huggingface_hub
import pytest
import tokmill
from tokmill._bench.race import Build, Track


class ReportedClock:
    """Advances only by what is reported to it, since the timing happens in other processes."""

    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


OPEN_MODELS = ["deepseek-v4", "qwen35-split", "tekken", "kimi-k2", "llama3"]
OPEN_MODELS += ["gemma4", "llama2", "mistral-v03"]
RETRIEVAL_MODELS = {
    "bert-base-uncased": "google-bert/bert-base-uncased",
    "bert-base-multilingual-cased": "google-bert/bert-base-multilingual-cased",
    "t5-small": "google-t5/t5-small",
    "xlm-roberta-base": "FacebookAI/xlm-roberta-base",
}
CLOCK = ReportedClock()


def pytest_addoption(parser):
    parser.addoption("--against", metavar="COMMIT", help="also race tokmill as it was then")


def pytest_collection_modifyitems(items):
    for item in items:
        if "record" in item.fixturenames:
            item.add_marker(pytest.mark.benchmark(timer=CLOCK))


@pytest.fixture
def record(benchmark):
    """Files tokmill's time with pytest-benchmark, and the details with it for report.py."""

    def file(seconds, **details):
        def advance():
            CLOCK.now += seconds

        benchmark.extra_info.update(details)
        benchmark.pedantic(advance)

    return file


@pytest.fixture(scope="session")
def earlier(pytestconfig):
    """The commit that `--against` names. It is built once, and kept beside the corpora."""
    if not (name := pytestconfig.getoption("against")):
        return None
    root = pytestconfig.rootpath
    find = ["git", "-C", root, "rev-parse", "--verify", "--short", f"{name}^{{commit}}"]
    commit = subprocess.check_output(find, text=True).strip()
    folder = corpora.FOLDER.absolute() / "builds" / commit
    if not (folder / "tokmill").is_dir():
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
        subprocess.run([*install, f"git+{root.as_uri()}@{commit}"], check=True)
    return Build(commit, folder)


@pytest.fixture(scope="session")
def track(tmp_path_factory, earlier):
    @functools.cache
    def make(name, vocab_size=32768):
        source = name
        if name in OPEN_MODELS:
            source = str(Path(os.environ.get("TOKMILL_TEST_TOKENIZERS", ""), name))
            if not os.path.isdir(source):
                pytest.skip(f"the folder that TOKMILL_TEST_TOKENIZERS names has no {name}")
        if name in RETRIEVAL_MODELS:  # as files, so that every peer gets the model's own
            source = huggingface_hub.hf_hub_download(RETRIEVAL_MODELS[name], "tokenizer.json")
        folder = tmp_path_factory.mktemp("track")
        if name == "superwords":
            source = str(folder / "superwords.tokmill")
            tokmill.train(corpora.corpus("english"), 50_000, superwords_from=40_000).save(source)
        return Track(tokmill.load_encoding(source), folder, vocab_size, source, earlier)

    return make


@pytest.fixture
def beside_transformers():
    """Runs a script of this folder, and returns the JSON that it prints last.

    transformers cannot share an environment with tokenizers 1.0, so TOKMILL_TRANSFORMERS_PYTHON
    names the Python of one that has tokmill, transformers, torch, trl, fastokens and bpe-continue.
    """
    python = os.environ.get("TOKMILL_TRANSFORMERS_PYTHON")
    if not python:
        pytest.skip("it needs TOKMILL_TRANSFORMERS_PYTHON")

    def run(script, *arguments):
        output = subprocess.check_output([python, Path(__file__).with_name(script), *arguments])
        return json.loads(output.splitlines()[-1])

    return run
