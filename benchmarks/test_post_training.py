"""Preference pairs against trl's DPOTrainer, and rollouts against rendering it all again."""

import json

import corpora
import pytest

PAIRS, TURN_SIZE = 20_000, 500
TEMPLATES = ["qwen2_5", "qwen3"]


def contents(count):
    text = corpora.corpus("english").read_text("utf-8")
    text = text.replace("<filename>", "<file name>")  # a special token, which only we keep as text
    return (text[at : at + TURN_SIZE] for at in range(0, len(text), len(text) // count))


@pytest.fixture(scope="module")
def pairs_file(tmp_path_factory):
    """Half of the prompts are one question, and half have an exchange before it."""
    path, texts = tmp_path_factory.mktemp("pairs") / "pairs.jsonl", contents(4 * PAIRS)
    with path.open("w", encoding="utf-8") as file:
        for number in range(PAIRS):
            roles = ["user", "assistant", "user"][: 1 + 2 * (number % 2)]
            record = {"prompt": [{"role": role, "content": next(texts)} for role in roles]}
            for side in ("chosen", "rejected"):
                record[side] = [{"role": "assistant", "content": next(texts)}]
            file.write(json.dumps(record) + "\n")
    return path


@pytest.mark.parametrize("template", TEMPLATES)
def test_pairs(record, beside_transformers, pairs_file, tmp_path, template):
    def attempt(way):
        arguments = ["pairs", way, template, pairs_file, tmp_path / "store"]
        return beside_transformers("post_training_worker.py", *arguments)

    first, theirs, second = attempt("tokmill"), attempt("trl"), attempt("tokmill")
    ours = min(first["seconds"], second["seconds"])
    row = {"": template, "tokmill": ours, "trl": theirs["seconds"]}
    record(ours, "pairs", row | {"lead": theirs["seconds"] / ours})
    assert first["digest"] == theirs["digest"]


@pytest.mark.parametrize("template", TEMPLATES)
def test_rollout(record, beside_transformers, tmp_path, template):
    file = tmp_path / "texts.json"
    file.write_text(json.dumps(list(contents(300))))
    results = beside_transformers("post_training_worker.py", "rollout", template, file)
    ours, theirs = results["tokmill"]["128"], results["transformers"]["128"]
    row = {"": template, "tokmill, turn 8": results["tokmill"]["8"] * 1e6}
    row |= {"tokmill, turn 128": ours * 1e6, "transformers, turn 128": theirs * 1e6}
    record(ours, "rollouts", row | {"lead": theirs / ours})
