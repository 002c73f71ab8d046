"""tokmill against the installed peers. Each test also checks our ids over the whole corpus."""

from dataclasses import asdict

import corpora
import pytest
from tokmill._bench.race import race

ENCODINGS = ["r50k_base", "cl100k_base", "o200k_base"]
ENCODING_WORK = [
    *(("batch", name, 1) for name in corpora.NAMES),
    ("batch", "english", 2),
    ("string", "english", 2),
    *((work, "english", 1) for work in ("lists", "line", "decode", "startup")),
]
OPEN_MODELS = [
    "deepseek-v4",
    "qwen35-split",
    "tekken",
    "kimi-k2",
    "gemma4",
    "llama2",
    "mistral-v03",
]
RACES = [
    *((model, "batch", name, 1) for model in OPEN_MODELS for name in corpora.NAMES[:3]),
    *((encoding, *work) for encoding in ENCODINGS for work in ENCODING_WORK),
    *((model, "startup", "english", 1) for model in ("llama3", "deepseek-v4", "gemma4")),
    *(("llama3", "batch", name, 1) for name in corpora.NAMES[:2]),
    *((model, "batch", name, 1) for model in [*ENCODINGS, "llama3"] for name in corpora.HELD_OUT),
    *(("superwords", "batch", name, 1) for name in ("english", "book")),
    ("hf:EleutherAI/pythia-70m", "batch", "english", 1),
    ("hf:HuggingFaceTB/SmolLM2-135M-Instruct", "batch", "english", 1),
    *(("bert-base-uncased", work, "english", 1) for work in ("batch", "padded", "startup")),
    *(("bert-base-multilingual-cased", "batch", name, 1) for name in ("multilingual", "chinese")),
    *(("t5-small", work, "english", 1) for work in ("batch", "startup")),
    *(("xlm-roberta-base", "batch", name, 1) for name in ("english", "multilingual", "chinese")),
    ("xlm-roberta-base", "startup", "english", 1),
    *(("r50k_base", "train", name, 2) for name in ("english", "code", "chinese")),
    *(("r50k_base", "prepare", f"english{suffix}", 2) for suffix in (".jsonl", ".jsonl.zst")),
]


@pytest.mark.parametrize(("encoding", "work", "corpus", "threads"), RACES)
def test_race(record, track, encoding, work, corpus, threads):
    name, _, suffix = corpus.partition(".")
    path = corpora.json_lines(name, suffix.endswith("zst")) if suffix else corpora.corpus(name)
    outcome = race(track(encoding), work, path, threads, repeat=3)
    (ours,) = (result for result in outcome.results if result.name == "tokmill")
    record(ours.seconds, table="races", encoding=encoding, corpus=corpus, **asdict(outcome))
    if work == "padded":  # tokenizers does not enter, so the two check each other
        assert all(result.same_ids for result in outcome.results)
    elif work not in ("startup", "train", "prepare"):
        assert ours.same_ids
        assert outcome.reference != "tokmill"


@pytest.mark.parametrize(
    ("encoding", "corpus"),
    [
        *((name, "english") for name in ("r50k_base", "o200k_base", "qwen35-split", "gemma4")),
        *((name, "english") for name in ("llama2", "bert-base-uncased", "t5-small")),
        *(
            (name, "chinese")
            for name in ("o200k_base", "bert-base-multilingual-cased", "xlm-roberta-base")
        ),
    ],
)
def test_spans(record, track, encoding, corpus):
    attempts = {"batch": [], "spans": []}
    for _ in range(3):
        for work, found in attempts.items():
            found.append(
                track(encoding).attempt("tokmill", work, corpora.corpus(corpus), 1, not found)
            )
    plain, spanned = (found[0] for found in attempts.values())
    assert plain["digest"] == spanned["digest"]
    best = {work: min(each["seconds"] for each in found) for work, found in attempts.items()}
    record(
        best["spans"], table="spans", encoding=encoding, corpus=corpus, bytes=plain["bytes"], **best
    )
