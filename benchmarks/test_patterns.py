"""The general engine beside our own kernels, a second core, added tokens, and compiling."""

import json
import subprocess
import sys

import corpora
import pytest
import tokmill
from tokmill._bench.race import Track
from tokmill._patterns.known import NAMED

TURNS = 3

# No kernel knows these. Both run on cl100k_base's ranks.
UNKNOWN_PATTERNS = {
    "words with apostrophes": (
        r"[^\r\n\p{L}\p{N}]?\p{L}+(?:['’](?=\p{L}{2})\p{L}+)?|\p{N}{1,4}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    "digits in thousands": (r" ?\p{L}+\b|\d{1,3}(?=(?:\d{3})*\b)| ?[^\s\p{L}\d]+|\s+(?!\S)|\s+|\w"),
}


@pytest.fixture(scope="module")
def unknown(tmp_path_factory):
    ranks = tokmill.get_encoding("cl100k_base")._mergeable_ranks
    return {
        name: Track(
            tokmill.Encoding(name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={}),
            tmp_path_factory.mktemp("track"),
        )
        for name, pattern in UNKNOWN_PATTERNS.items()
    }


def best_times(*runs):
    """Each run is (track, work, path, threads). They take turns."""
    turns = [
        [track.attempt("tokmill", *rest, describe=False)["seconds"] for track, *rest in runs]
        for _ in range(TURNS)
    ]
    return list(map(min, zip(*turns, strict=True)))


@pytest.mark.parametrize("corpus", ["english", "chinese"])
@pytest.mark.parametrize("name", UNKNOWN_PATTERNS)
def test_general_engine(record, track, unknown, name, corpus):
    work = ("batch", corpora.corpus(corpus), 1)
    general, kernel = best_times((unknown[name], *work), (track("cl100k_base"), *work))
    size = work[1].stat().st_size
    row = {"the general engine": size / general / 1e6, "cl100k_base's kernel": size / kernel / 1e6}
    record(general, "patterns", {"": f"{name}, {corpus}"} | row)
    ours, theirs = (unknown[name].attempt(who, *work, True) for who in ("tokmill", "tiktoken"))
    assert ours["digest"] == theirs["digest"]


@pytest.mark.tuning
@pytest.mark.parametrize("work", ["batch", "string"])
@pytest.mark.parametrize(
    "name", ["deepseek-v4", "qwen35-split", "kimi-k2", "words with apostrophes"]
)
def test_second_core(record, track, unknown, name, work):
    chosen, path = unknown.get(name) or track(name), corpora.corpus("english")
    one, two = best_times((chosen, work, path, 1), (chosen, work, path, 2))
    record(two, "cores", {"": f"{name}, {work}", "one core, s": one, "two cores, s": two})


@pytest.fixture(scope="module")
def gemma_with_added_tokens(track, tmp_path_factory):
    with open(track("gemma4").spec["own_file"], "rb") as file:
        content = json.load(file)
    runs = [
        char * size for char in "\n\t\u2581" for size in range(1, 32) if char * size != "\u2581"
    ]
    unused = [name for name in content["model"]["vocab"] if name.startswith("<unused")]
    assert len(unused) > 6000
    content["added_tokens"] += [
        {"content": text, "special": False, "normalized": False} for text in runs + unused
    ]
    path = tmp_path_factory.mktemp("gemma") / "added.json"
    path.write_text(json.dumps(content))
    return Track(tokmill.load_encoding(path), path.parent)


@pytest.mark.tuning
@pytest.mark.parametrize("corpus", ["english", "code", "chinese"])
def test_added_tokens(record, track, gemma_with_added_tokens, corpus):
    work = ("batch", corpora.corpus(corpus), 1)
    added, without = best_times((gemma_with_added_tokens, *work), (track("gemma4"), *work))
    record(added, "Gemma's added tokens", {"": corpus, "without, s": without, "with, s": added})


@pytest.mark.tuning
@pytest.mark.parametrize("char", ["a", " ", "7"])
def test_long_run(record, unknown, tmp_path, char):
    paths = [tmp_path / "small", tmp_path / "large"]
    for path, size in zip(paths, (10**6, 10**7), strict=True):
        path.write_text(char * size)
    small, large = best_times(*((unknown["digits in thousands"], "string", p, 1) for p in paths))
    record(large, "runs of a character", {"": repr(char), "1 MB, s": small, "10 MB, s": large})


COMPILE = """
import json, sys, time, tokmill
from tokmill._tokenizer.pipeline import compile_pipeline
from tokmill._tokenizer.stages.pre_tokenizers import Split
splits = [Split(pattern=pattern) for pattern in sys.argv[1:]]
started = time.perf_counter()
compile_pipeline([], splits)
print(time.perf_counter() - started)
"""


@pytest.mark.tuning
@pytest.mark.parametrize("name", ["llama3", "qwen3.5", "deepseek", "tekken", "kimi"])
def test_compiling(record, name):
    def seconds(template):
        patterns = [template % pattern for pattern in NAMED[name].patterns()]
        command = [sys.executable, "-c", COMPILE, *patterns]
        return min(float(subprocess.check_output(command)) for _ in range(TURNS))

    forms = {"as published": "%s", "in a group": "(?:%s)", "with one more choice": "@@|%s"}
    times = {f"{form}, ms": seconds(template) * 1e3 for form, template in forms.items()}
    record(times["as published, ms"] / 1e3, "compiling", {"": name} | times)
