"""tokmill against the installed peers. Each test also checks our ids over the whole corpus."""

import corpora
import pytest
from tokmill._bench.race import race

OPENAI = ["r50k_base", "cl100k_base", "o200k_base"]
BPE_CORPORA = {
    "r50k_base": ["english", "code"],
    "cl100k_base": ["english", "chinese", "go"],
    "o200k_base": ["english", "code", "chinese", "multilingual", "book", "go"],
    "llama3": ["english", "code"],
    "deepseek-v4": ["english", "chinese"],
    "qwen35-split": ["english"],
    "tekken": ["english", "code"],
    "kimi-k2": ["english", "code"],
    "pythia": ["english"],
    "smollm2": ["english"],
    "gemma4": ["english", "chinese"],
    "llama2": ["english"],
    "mistral-v03": ["chinese"],
    "superwords": ["book"],
}
WORD_MODEL_CORPORA = {
    "bert-base-uncased": ["english"],
    "bert-base-multilingual-cased": ["multilingual", "chinese"],
    "t5-small": ["english"],
    "xlm-roberta-base": ["english", "chinese"],
}
OTHER_CALLS = {
    "a batch, on two cores": ("o200k_base", "batch", 2),
    "one string of 83 MB, on two cores": ("o200k_base", "string", 2),
    "a list of ids for each document": ("o200k_base", "lists", 1),
    "decoding those lists": ("o200k_base", "decode", 1),
    "BERT: 32 documents, cut to 128 ids and padded": ("bert-base-uncased", "padded", 1),
}


def megabytes_a_second(result):
    return result.bytes / result.seconds / 1e6


def with_peak(time, result):
    return f"{time} ({result.peak_memory / 1e6:.0f})"


@pytest.fixture
def run(record, track):
    def run_race(table, label, cell_of, encoding, work, corpus="english", threads=1):
        outcome = race(track(encoding), work, corpora.path_of(corpus), threads, repeat=3)
        (ours,) = (result for result in outcome.results if result.name == "tokmill")
        right = [result for result in outcome.results if result.same_ids is not False]
        row = {"": label} | {result.name: "other ids" for result in outcome.results}
        row |= {result.name: cell_of(result) for result in right}
        row |= dict.fromkeys(outcome.failures, "fails")
        row["lead"] = min(result.ratio for result in right if result is not ours)
        record(ours.seconds, table, row, versions={r.name: r.version for r in outcome.results})
        if work == "padded":  # tokenizers does not enter, so the two check each other
            assert right == outcome.results
        elif work not in ("startup", "train", "prepare"):
            assert ours.same_ids
            assert outcome.reference != "tokmill"

    return run_race


def pairs_of(corpora_by_model):
    return [(model, name) for model, names in corpora_by_model.items() for name in names]


@pytest.mark.parametrize(("model", "corpus"), pairs_of(BPE_CORPORA))
def test_bpe(run, model, corpus):
    run("bpe", f"{model}, {corpus}", megabytes_a_second, model, "batch", corpus)


@pytest.mark.parametrize(("model", "corpus"), pairs_of(WORD_MODEL_CORPORA))
def test_wordpiece_and_unigram(run, model, corpus):
    run("word models", f"{model}, {corpus}", megabytes_a_second, model, "batch", corpus)


@pytest.mark.parametrize("model", OPENAI)
def test_one_line(run, model):
    run("lines", model, lambda result: result.seconds / result.calls * 1e6, model, "line")


@pytest.mark.parametrize("call", OTHER_CALLS)
def test_other_calls(run, call):
    model, work, threads = OTHER_CALLS[call]
    run("other calls", call, megabytes_a_second, model, work, threads=threads)


@pytest.mark.parametrize(
    "model", [*OPENAI, "llama3", "gemma4", "bert-base-uncased", "t5-small", "xlm-roberta-base"]
)
def test_start_up(run, model):
    run("start-up", model, lambda r: with_peak(f"{r.seconds * 1e3:,.0f}", r), model, "startup")


@pytest.mark.parametrize(
    ("work", "corpus"),
    [
        *(("train", name) for name in ("english", "code", "chinese")),
        *(("prepare", name) for name in ("english.jsonl", "english.jsonl.zst")),
    ],
)
def test_training_and_preparing(run, work, corpus):
    run(work, corpus, lambda r: with_peak(f"{r.seconds:.2f}", r), "r50k_base", work, corpus, 2)


@pytest.mark.parametrize(
    ("encoding", "corpus"),
    [
        *((name, "english") for name in ("r50k_base", "o200k_base", "gemma4", "bert-base-uncased")),
        ("xlm-roberta-base", "chinese"),
    ],
)
def test_spans(record, track, encoding, corpus):
    def attempt(work, describe):
        return track(encoding).attempt("tokmill", work, corpora.corpus(corpus), 1, describe)

    turns = [[attempt(work, turn == 0) for work in ("batch", "spans")] for turn in range(3)]
    plain, spanned = (min(each["seconds"] for each in way) for way in zip(*turns, strict=True))
    megabytes = turns[0][0]["bytes"] / 1e6
    row = {"ids alone": megabytes / plain, "with spans and word ids": megabytes / spanned}
    record(spanned, "spans", {"": f"{encoding}, {corpus}"} | row)
    assert turns[0][0]["digest"] == turns[0][1]["digest"]
