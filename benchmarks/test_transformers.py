"""Llama 3 inside transformers, on two cores: as it comes, with fastokens' patch, and with ours."""

import os
from pathlib import Path

import corpora
import pytest

WAYS = ["tokmill", "fastokens", "as it comes"]
TURNS = 3


@pytest.mark.parametrize("call", ["documents", "line", "padded", "batch_decode"])
def test_call(record, beside_transformers, call):
    folder = Path(os.environ.get("TOKMILL_TEST_TOKENIZERS", ""), "llama3")
    if not folder.is_dir():
        pytest.skip("the folder that TOKMILL_TEST_TOKENIZERS names has no llama3")

    def attempt(way):
        corpus = corpora.corpus("english")
        return beside_transformers("transformers_worker.py", way, call, folder, corpus)

    results = {way: [] for way in WAYS}
    for turn in range(TURNS):
        for way in WAYS if turn == 0 else WAYS[:2]:
            results[way].append(attempt(way))
    best = {way: min(each, key=lambda result: result["seconds"]) for way, each in results.items()}
    record(best["tokmill"]["seconds"], table="transformers", call=call, results=best)
    assert best["tokmill"]["digest"] == best["as it comes"]["digest"]
