"""Llama 3 inside transformers, on two cores: as it comes, with fastokens' patch, and with ours."""

import os
from pathlib import Path

import corpora
import pytest

WAYS = ["tokmill", "fastokens", "as it comes"]
TURNS = 2
CALLS = {
    "documents": "`tok(documents)`, 3,000 of them",
    "line": "`tok(line)`, 50,000 times",
    "padded": "32 documents as padded tensors, cut to 1,024, 40 times",
    "batch_decode": "`batch_decode` of the 3,000",
}


@pytest.mark.parametrize("call", CALLS)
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
    ours, *theirs = (result["seconds"] for result in best.values())
    row = {way: result["seconds"] * 1e3 for way, result in best.items()}
    record(ours, "transformers", {"": CALLS[call]} | row | {"lead": min(theirs) / ours})
    assert best["tokmill"]["digest"] == best["as it comes"]["digest"]
