"""Llama 3 inside transformers, on two cores: as it comes, with fastokens' patch, and with ours.

transformers cannot share an environment with tokenizers 1.0, so TOKMILL_TRANSFORMERS_PYTHON names
the Python of one that has tokmill, transformers, torch and fastokens.
"""

import json
import os
import subprocess
from pathlib import Path

import corpora
import pytest

WAYS = ["tokmill", "fastokens", "as it comes"]
TURNS = 3


@pytest.mark.parametrize("call", ["documents", "line", "padded", "batch_decode"])
def test_call(record, call):
    python = os.environ.get("TOKMILL_TRANSFORMERS_PYTHON")
    folder = Path(os.environ.get("TOKMILL_TEST_TOKENIZERS", ""), "llama3")
    if not python or not folder.is_dir():
        pytest.skip("it needs TOKMILL_TRANSFORMERS_PYTHON, and llama3 in TOKMILL_TEST_TOKENIZERS")

    def attempt(way):
        script = Path(__file__).with_name("transformers_worker.py")
        output = subprocess.check_output(
            [python, script, way, call, folder, corpora.corpus("english")]
        )
        return json.loads(output.splitlines()[-1])

    results = {way: [] for way in WAYS}
    for turn in range(TURNS):
        for way in WAYS if turn == 0 else WAYS[:2]:
            results[way].append(attempt(way))
    best = {way: min(each, key=lambda result: result["seconds"]) for way, each in results.items()}
    record(best["tokmill"]["seconds"], table="transformers", call=call, results=best)
    assert best["tokmill"]["digest"] == best["as it comes"]["digest"]
