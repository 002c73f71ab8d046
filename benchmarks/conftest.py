"""Connects the harness of `tokmill bench` to pytest-benchmark."""

import functools
import json
import os
import subprocess
from pathlib import Path

import corpora
import huggingface_hub
import pytest
import tokmill
from tokmill._bench.race import Track


class ReportedClock:
    """Advances only by what is reported to it, since the timing happens in other processes."""

    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


OPEN_MODELS = ["deepseek-v4", "qwen35-split", "tekken", "kimi-k2", "llama3"]
OPEN_MODELS += ["gemma4", "llama2", "mistral-v03"]
HUB_MODELS = {"pythia": "EleutherAI/pythia-70m", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
RETRIEVAL_MODELS = {
    "bert-base-uncased": "google-bert/bert-base-uncased",
    "bert-base-multilingual-cased": "google-bert/bert-base-multilingual-cased",
    "t5-small": "google-t5/t5-small",
    "xlm-roberta-base": "FacebookAI/xlm-roberta-base",
}
CLOCK = ReportedClock()


def pytest_addoption(parser):
    parser.addoption("--against", metavar="COMMIT", help="the commit for test_against_commit.py")


def pytest_collection_modifyitems(items):
    for item in items:
        if "record" in item.fixturenames:
            item.add_marker(pytest.mark.benchmark(timer=CLOCK))


@pytest.fixture
def record(benchmark):
    """Files tokmill's time with pytest-benchmark, and with it some rows of a table for report.py.

    A row maps headings to cells, and its label has the heading "". Its "lead" is the fastest other
    tool's time over ours.
    """

    def file(seconds, table, *rows, **details):
        def advance():
            CLOCK.now += seconds

        benchmark.extra_info.update(table=table, rows=rows, **details)
        benchmark.pedantic(advance)

    return file


@pytest.fixture(scope="session")
def track(tmp_path_factory):
    @functools.cache
    def make(name, vocab_size=32768):
        source = name
        if name in OPEN_MODELS:
            source = str(Path(os.environ.get("TOKMILL_TEST_TOKENIZERS", ""), name))
            if not os.path.isdir(source):
                pytest.skip(f"the folder that TOKMILL_TEST_TOKENIZERS names has no {name}")
        if name in HUB_MODELS:
            source = f"hf:{HUB_MODELS[name]}"
        if name in RETRIEVAL_MODELS:  # as files, so that every peer gets the model's own
            source = huggingface_hub.hf_hub_download(RETRIEVAL_MODELS[name], "tokenizer.json")
        folder = tmp_path_factory.mktemp("track")
        if name == "superwords":
            source = str(folder / "superwords.tokmill")
            tokmill.train(corpora.corpus("english"), 50_000, superwords_from=40_000).save(source)
        return Track(tokmill.load_encoding(source), folder, vocab_size, source)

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
