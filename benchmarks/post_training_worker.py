"""One attempt of test_post_training.py, in a process of its own."""

import hashlib
import json
import statistics
import sys
import warnings
from pathlib import Path

import datasets
import tokmill
import transformers
import trl
from fine_tuning_worker import MODEL, template_named, timed

TIMED_TURNS, REPEATS = (8, 128), 21
TOOL = {
    "type": "function",
    "function": {
        "name": "search",
        "description": "Searches the web.",
        "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
    },
}


def their_tokenizer(template):
    """AutoTokenizer 5 leaves out the file's split of digits, and so has other ids."""
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(MODEL)
    tokenizer.chat_template = template_named(template) or tokenizer.chat_template
    return tokenizer


def pairs(way, template, file, out):
    """Ours is timed from the file to the store. trl is given the records already in memory."""
    if way == "tokmill":
        options = {"encoding": tokmill.load_encoding(f"hf:{MODEL}"), "overwrite": True}
        options["chat_template"] = template_named(template)
        seconds, store = timed(lambda: tokmill.prepare(file, out, **options))
        items = tokmill.PreferenceDataset(store, 10**6)
    else:
        records = list(map(json.loads, Path(file).read_bytes().splitlines()))
        data, tokenizer = datasets.Dataset.from_list(records), their_tokenizer(template)
        config = trl.DPOConfig(out, max_length=None, use_cpu=True, bf16=False, report_to="none")
        trainer = object.__new__(trl.DPOTrainer)  # with no model, which is not being timed
        trainer._tokenizer = tokenizer
        seconds, items = timed(lambda: trainer._prepare_dataset(data, tokenizer, config, "train"))
    digest = hashlib.sha256()
    for item in items:
        digest.update(repr([item["prompt_ids"], item["chosen_ids"], item["rejected_ids"]]).encode())
    return {"seconds": seconds, "digest": digest.hexdigest()}


def rollout(template, file):
    """Returns each side's median seconds for adding a tool's result, by turn."""
    texts, tokenizer = iter(json.loads(Path(file).read_text())), their_tokenizer(template)
    enc, messages = tokmill.load_encoding(f"hf:{MODEL}"), [{"role": "user", "content": next(texts)}]
    ours = tokmill.Rollout(enc, messages, [TOOL], tokenizer.chat_template)
    results = {"tokmill": {}, "transformers": {}}

    def whole():
        return tokenizer.apply_chat_template(messages, [TOOL], add_generation_prompt=True)

    for turn in range(1, max(TIMED_TURNS) + 1):
        function = {"name": "search", "arguments": {"query": next(texts)[:100]}}
        calls, result = [{"type": "function", "function": function}], next(texts)
        messages.append({"role": "assistant", "content": "", "tool_calls": calls})
        messages.append({"role": "tool", "content": result})
        ours.add_sampled([*enc.encode_ordinary(json.dumps(function)), ours.stop_ids[0]])
        before = len(ours)
        if turn in TIMED_TURNS:
            copies = [ours.copy() for _ in range(REPEATS)]
            seconds = [timed(lambda it=it: it.add_messages(messages[-1:]))[0] for it in copies]
            results["tokmill"][turn] = statistics.median(seconds)
            results["transformers"][turn] = statistics.median(timed(whole)[0] for _ in copies)
        ours.add_messages(messages[-1:])
    added = ours.ids[before:]
    assert whole()["input_ids"][-len(added) :] == added
    return results


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    datasets.disable_progress_bars()
    work = {"pairs": pairs, "rollout": rollout}[sys.argv[1]]
    print("\n" + json.dumps(work(*sys.argv[2:])))
