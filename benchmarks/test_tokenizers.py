"""tokenizers' class, and transformers' other calls, on two cores: as they come, and on tokmill."""

import os
from pathlib import Path

import corpora
import pytest

CALLS = {
    "documents": "`Tokenizer.encode_batch` of 2,000 documents, then `.ids`",
    "lines": "`Tokenizer.encode` of 50,000 lines, with `.ids` and `.offsets`",
    "stride": "1,000 pairs with stride, offsets and `sequence_ids`",
    "words": "50,000 lines split into words, with `word_ids`",
    "sglang_step": "495 of SGLang's steps, for 64 requests",
    "adding_words": "`tokenize` and `add_tokens`, for 1,000 words",
}


@pytest.fixture(params=["llama3", "bert-base-uncased"])
def model(request):
    """Its name, and where it is."""
    if request.param != "llama3":
        return request.param, f"google-bert/{request.param}"
    folder = Path(os.environ.get("TOKMILL_TEST_TOKENIZERS", ""), "llama3")
    if not folder.is_dir():
        pytest.skip("the folder that TOKMILL_TEST_TOKENIZERS names has no llama3")
    return request.param, folder


@pytest.fixture
def attempt(beside_transformers, model):
    arguments = (model[1], corpora.corpus("english"))
    return lambda way, call: beside_transformers("tokenizers_worker.py", way, call, *arguments)


@pytest.mark.parametrize("call", CALLS)
def test_call(record, attempt, model, call):
    ours, theirs = (attempt(way, call) for way in ("tokmill", "as it comes"))
    row = {"tokmill": ours["seconds"] * 1e3, "the original": theirs["seconds"] * 1e3}
    row["lead"] = theirs["seconds"] / ours["seconds"]
    record(ours["seconds"], "tokenizers", {"": f"{model[0]}: {CALLS[call]}"} | row)
    assert ours["digest"] == theirs["digest"]


def test_sweep(record, attempt, model):
    ratios = attempt("as it comes", "sweep")
    slowest = max(ratios, key=ratios.get)
    row = {"": f"{model[0]}: the worst of {len(ratios)} calls, {slowest}"}
    record(ratios[slowest], "tokenizers", row | {"lead": 1 / ratios[slowest]})
