"""tokmill against one of its own commits, which `--against=COMMIT` names."""

import copy
import subprocess
import sys

import corpora
import pytest

pytestmark = pytest.mark.tuning

TURNS = 7
RACES = [
    *(("o200k_base", "batch", name, 1) for name in corpora.NAMES),
    *(("o200k_base", work, "english", 1) for work in ("lists", "line", "decode", "startup")),
    *((model, "batch", "english", 1) for model in ("r50k_base", "llama3", "gemma4")),
    ("o200k_base", "string", "english", 2),
    ("r50k_base", "train", "english", 2),
    ("r50k_base", "prepare", "english.jsonl", 2),
]


@pytest.fixture(scope="session")
def other_build(pytestconfig):
    """Returns the folder that holds the commit's package. It is built once, beside the corpora."""
    if not (name := pytestconfig.getoption("against")):
        pytest.skip("it needs --against=COMMIT")
    root = pytestconfig.rootpath
    find = ["git", "-C", root, "rev-parse", "--verify", "--short", f"{name}^{{commit}}"]
    commit = subprocess.check_output(find, text=True).strip()
    folder = corpora.FOLDER.absolute() / "builds" / commit
    if not (folder / "tokmill").is_dir():
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
        subprocess.run([*install, f"git+{root.as_uri()}@{commit}"], check=True)
    return folder


@pytest.mark.parametrize(("encoding", "work", "corpus", "threads"), RACES)
def test_race(record, other_build, track, encoding, work, corpus, threads):
    ours = track(encoding)
    theirs = copy.copy(ours)
    # The other build may not read the file version that this one saves.
    theirs.spec = ours.spec | {"saved": ours.spec["huggingface"]}

    def attempt(side, describe):
        with pytest.MonkeyPatch.context() as patch:
            if side is theirs:
                patch.setenv("PYTHONPATH", str(other_build))
            return side.attempt("tokmill", work, corpora.path_of(corpus), threads, describe)

    turns = [[attempt(side, turn == 0) for side in (ours, theirs)] for turn in range(TURNS)]
    now, then = (min(each["seconds"] for each in side) for side in zip(*turns, strict=True))
    row = {"": f"{encoding}, {work}, {corpus}", "now, s": now, "then, s": then, "lead": then / now}
    record(now, "against a commit", row)
    assert turns[0][0].get("digest") == turns[0][1].get("digest")
