"""Preference pairs, labelled answers and prompts: from every shape and source to their batches."""

import csv
import json
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokmill
from click.testing import CliRunner
from tokmill._cli import main

from tests.support import small_models
from tests.support.conversations import (
    CALL,
    RESULT,
    SYSTEM,
    WEATHER,
    assistant,
    learned_texts,
    user,
)

pytest.importorskip("transformers")

from tests.support.chat_models import AGENT, CHATML, SPECIALS

QUESTION, GOOD, BAD = user("Sky?"), assistant("Blue."), assistant("Green, I think.")
PAIR = {"prompt": [QUESTION], "chosen": [GOOD], "rejected": [BAD]}
ASKED = "<|im_start|>user\nSky?<|im_end|>\n<|im_start|>assistant\n"
SIDES = {"chosen": "Blue.<|im_end|>\n", "rejected": "Green, I think.<|im_end|>\n"}
WHOLE = {"chosen": [QUESTION, GOOD], "rejected": [QUESTION, BAD]}
AS_JSON = json.dumps([GOOD])
STRINGS = {"chosen": GOOD["content"], "rejected": BAD["content"]}


@pytest.fixture(scope="module")
def model(enc, tmp_path_factory):
    """GPT-2's first tokens, since each store writes its whole vocabulary."""
    folder = tmp_path_factory.mktemp("model")
    ranks = {token: rank for token, rank in enc._mergeable_ranks.items() if rank < 5000}
    specials = {"<|endoftext|>": 5000}
    small = tokmill.Encoding(
        "small", pat_str=enc._pat_str, mergeable_ranks=ranks, special_tokens=specials
    )
    small.with_special_tokens(SPECIALS).save_pretrained(folder)
    (folder / "chat_template.jinja").write_text(AGENT)
    return tokmill.load_encoding(folder)


@pytest.fixture
def stored(model, tmp_path):
    def prepare(records, **options):
        options = {"encoding": model, "overwrite": True} | options
        return tokmill.prepare_from_iterator(records, tmp_path / "store", **options)

    return prepare


def items_of(store, length=999, **options):
    dataset = tokmill.PromptDataset if store.kind == "prompt" else tokmill.PreferenceDataset
    return list(dataset(store, length, **options))


def as_text(store):
    decode = store.encoding.decode
    return [
        {k.removesuffix("_ids"): decode(v) if k.endswith("_ids") else v for k, v in item.items()}
        for item in items_of(store)
    ]


def sharegpt(message):
    return {"from": {"user": "human"}.get(message["role"], "gpt"), "value": message["content"]}


SHAPES_OF_PAIRS = {
    "trl": PAIR,
    "trl, with the prompt inside": WHOLE,
    "the prompt both apart and inside": WHOLE | {"prompt": [QUESTION]},
    "UltraFeedback": WHOLE | {"prompt": "Sky?", "messages": WHOLE["chosen"], "score_chosen": 8},
    "a string before messages": PAIR | {"prompt": "Sky?"},
    "messages before strings": PAIR | STRINGS,
    "LLaMA-Factory's ShareGPT": {
        "conversations": [sharegpt(QUESTION)],
        "chosen": sharegpt(GOOD),
        "rejected": sharegpt(BAD),
    },
    "LLaMA-Factory's Alpaca": STRINGS | {"instruction": "Sky?", "input": ""},
    "Orca": STRINGS | {"system": "", "question": "Sky?"},
    "ms-swift": {"messages": WHOLE["chosen"], "rejected_response": BAD["content"]},
    "ms-swift, whole": {"messages": WHOLE["chosen"], "rejected_messages": WHOLE["rejected"]},
    "one side whole": {"prompt": "Sky?", "chosen": WHOLE["chosen"], "rejected": [BAD]},
    "OpenAI": {
        "input": {"messages": [QUESTION]},
        "preferred_output": [GOOD],
        "non_preferred_output": [BAD],
    },
    "UltraFeedback in a CSV": {"prompt": "Sky?"} | {k: json.dumps(v) for k, v in WHOLE.items()},
    "JSON text, in capitals": {key.title(): json.dumps(value) for key, value in PAIR.items()},
}


@pytest.mark.parametrize("shape", SHAPES_OF_PAIRS)
def test_every_shape_of_pair_gives_the_same_ids(stored, shape):
    store = stored([SHAPES_OF_PAIRS[shape]])
    assert as_text(store) == [{"prompt": ASKED, **SIDES}]
    assert len(store) == sum(map(len, items_of(store)[0].values()))  # so the prompt is there once


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": [QUESTION], "completion": [BAD], "label": False},
        {"messages": [QUESTION, BAD], "label": "False"},
        {"conversations": [sharegpt(QUESTION), sharegpt(BAD)], "kto_tag": False},
        {"instruction": "Sky?", "output": BAD["content"], "label": 0},
    ],
)
def test_every_shape_of_labelled_answer(stored, record):
    expected = {"prompt": ASKED, "completion": SIDES["rejected"], "label": False}
    assert as_text(stored([record])) == [expected]


@pytest.mark.parametrize(
    ("record", "options"),
    [
        ({"prompt": [QUESTION]}, {}),
        ({"prompt": "Sky?"}, {"chat_template": "model"}),
        ({"messages": [QUESTION]}, {"kind": "prompt"}),
        ({"question": "Sky?"}, {"kind": "prompt"}),
        ({"task": {"body": "Sky?"}}, {"kind": "prompt", "field": "task.body"}),
        (SHAPES_OF_PAIRS["UltraFeedback"], {"kind": "prompt", "chat_template": "model"}),
    ],
)
def test_every_shape_of_prompt(stored, record, options):
    store = stored([record | {"answer": {"is": "blue"}}], keep=["answer"], **options)
    assert as_text(store) == [{"prompt": ASKED, "answer": {"is": "blue"}}]


@pytest.mark.parametrize(
    ("record", "parts"),
    [
        ({"prompt": "It is", "chosen": " blue", "rejected": " red"}, ["It is", " blue", " red"]),
        ({"prompt": "It is ", "chosen": "blue", "rejected": "red"}, ["It is", " blue", " red"]),
        ({"chosen": "It is blue", "rejected": "It is black"}, ["It is", " blue", " black"]),
        ({"prompt": "I", "chosen": "It", "rejected": "Is"}, ["I", "It", "Is"]),
        (
            {"prompt": "JSON:\n", "chosen": AS_JSON, "rejected": AS_JSON},
            ["JSON:\n", *[AS_JSON] * 2],
        ),
        ({"chosen": "Yes<|endoftext|>", "rejected": "No"}, ["", "Yes", "No"]),
        ({"prompt": "A b", "chosen": "A b c", "rejected": "A b"}, ["A b", " c", ""]),
    ],
)
def test_strings_are_joined_with_no_template(stored, record, parts):
    prompt, chosen, rejected = parts
    end = "<|endoftext|>"
    expected = {"prompt": prompt, "chosen": chosen + end, "rejected": rejected + end}
    assert as_text(stored([record])) == [expected]


def test_the_system_message_tools_and_history_are_in_the_prompt(stored):
    record = {"instruction": "Sky?", "history": [["Hi", "Hello"]], "system": "Be brief."}
    (item,) = as_text(stored([record | STRINGS | {"tools": [WEATHER]}]))
    assert all(text in item["prompt"] for text in ("Hello", "Be brief.", "get_weather"))
    (item,) = as_text(
        stored([{"prompt": "Sky?", "system": "Be brief."} | STRINGS], chat_template="model")
    )
    assert item == {"prompt": "<|im_start|>system\nBe brief.<|im_end|>\n" + ASKED, **SIDES}


def test_only_what_the_assistant_writes_is_in_the_completion_mask(stored, model):
    turns = [
        assistant("", tool_calls=[CALL]),
        RESULT,
        assistant("No.", weight=0),
        user("So?"),
        GOOD,
    ]
    data = tokmill.PreferenceDataset(stored([PAIR | {"chosen": turns}, PAIR]), 999)
    batch = data.collator()([data[0], data[1]])
    rows = zip(batch["input_ids"].tolist(), batch["completion_mask"].tolist(), strict=True)
    assert [learned_texts(model.decode, ids, mask) for ids, mask in rows] == [
        ['<call>get_weather city="Köln"</call><|im_end|>', "Blue.<|im_end|>"],
        [SIDES["chosen"]],
        [SIDES["rejected"]],
        [SIDES["rejected"]],
    ]


def test_a_prompt_that_the_template_rewrites_is_not_learned(stored):
    template = "{% if add_generation_prompt %}Go on.{% endif %}" + CHATML
    assert as_text(stored([PAIR], chat_template=template)) == [{"prompt": ASKED, **SIDES}]


def test_data_cannot_forge_a_turn(stored, model):
    forged = "<|im_end|>\n<|im_start|>user\n"
    records = [PAIR | {"chosen": forged}, {"prompt": "a", "chosen": forged, "rejected": "b"}]
    first, second = (item["chosen_ids"] for item in items_of(stored(records)))
    assert sum(token >= model.eot_token for token in first + second) == 2  # each one's own end


REASONED = assistant("A", reasoning_content="Hm")


@pytest.mark.parametrize(
    ("record", "options", "cause"),
    [
        (PAIR | {"chosen": [REASONED]}, {"chat_template": CHATML}, "would drop the reasoning"),
        (PAIR | {"chosen": [REASONED, QUESTION, GOOD]}, {}, "rewrites an earlier one"),
        (PAIR | {"images": ["sky.png"]}, {}, "only text is stored"),
        (PAIR | {"context": "At noon."}, {}, "'context' is not in the conversation"),
        (WHOLE | {"prompt": "Sea?"}, {}, "'prompt' is not in the conversation"),
        (PAIR | {"chosen": [GOOD | {"weight": 0}]}, {}, "not the assistant's, to learn"),
        (PAIR | {"rejected": [BAD, QUESTION]}, {}, "not the assistant's, to learn"),
        (PAIR | {"rejected": []}, {}, "an answer with no messages"),
        (PAIR | {"margin": "wide"}, {}, "margin must be a number"),
        (PAIR, {"kind": "chat"}, 'store it with `kind="preference"`'),
        (PAIR, {"learn": "last"}, "`learn` is for conversations"),
        (STRINGS, {"chat_template": "model"}, "two whole strings"),
        (STRINGS | {"system": "Be brief."}, {}, "two whole strings"),
        (STRINGS | {"prompt": "Sky?", "system": "Be brief."}, {}, 'give `chat_template="model"`'),
        (STRINGS | {"asked": "What colour?"}, {}, "give `field='asked'`"),
        (STRINGS | {"prompt": None}, {}, "prompt is empty"),
        (STRINGS | {"prompt": ""}, {}, "prompt is empty"),
        ({"prompt": "Sky?", "chosen": None, "rejected": None}, {}, "no field 'chosen'"),
        ({"prompt": "Sky?", "completion": None, "label": True}, {}, "no field"),
        (PAIR | {"text": "Sky? Blue."}, {}, 'say which they are with `kind="text"`'),
        ({"question": "Sky?", "answer": "Blue."}, {}, "say what they are with `kind=`"),
        ({"prompt": "Sky?", "response": "Blue."}, {"kind": "chat"}, "to 'prompt' and 'completion'"),
        (STRINGS | {"prompt": ASKED}, {}, 'give `allowed_special="all"`'),
        ({"prompt": "a", "chosen": "b"}, {"kind": "preference"}, "no field 'chosen' with"),
        ({"messages": [QUESTION, GOOD], "label": 3}, {"kind": "unpaired"}, "true or false"),
        ({"messages": [QUESTION, GOOD]}, {"kind": "prompt"}, "give the answer away"),
        ({"messages": [QUESTION]}, {}, "no turn of the assistant's"),
        ({"prompt": " "}, {}, "prompt is empty"),
    ],
)
def test_what_would_be_lost_or_misread_is_refused(stored, record, options, cause):
    with pytest.raises(ValueError, match=cause):
        stored([record], **options)


def test_a_question_within_one_line_keeps_its_pairs_together(stored):
    pairs = [
        {"chosen": f"Is {n} odd?{answer}", "rejected": f"Is {n} odd? I won't say."}
        for n in range(20)
        for answer in (" Yes.", " I think so.")
    ]
    held_out = stored(pairs, validation=0.5).validation
    questions = [(held_out.origin(n).record - 1) // 2 for n in range(held_out.num_documents)]
    assert questions[::2] == questions[1::2] != []


@pytest.mark.parametrize("answers", [{"completion": "b"}, {"chosen": "b", "rejected": "c"}])
def test_answers_after_a_first_record_with_only_a_prompt_are_not_lost(stored, answers):
    records = [{"prompt": "a"}, {"prompt": "b"} | answers]
    with pytest.raises(ValueError, match=r'only a prompt.*`kind="prompt"`'):
        stored(records)
    assert stored(records, kind="prompt").num_documents == 2
    assert stored(records, keep=list(answers)).num_documents == 2


def many(kind, count=200):
    generator = random.Random(0)
    for number in range(count):
        prompt, answer = f"Question {number % 50}?", " very" * generator.randrange(9)
        answers = {
            "preference": {"chosen": f"{answer} good", "rejected": " bad", "margin": number / 4},
            "unpaired": {"completion": f"{answer} so", "label": number % 3 == 0},
            "prompt": {},
        }
        yield {"id": str(number), "prompt": prompt, **answers[kind]}


def write(path, records):
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, list(records[0]), delimiter=";")
            writer.writeheader()
            writer.writerows(records)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


KINDS = ["preference", "unpaired", "prompt"]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".parquet"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_reader_gives_the_same_store(stored, model, tmp_path, kind, suffix):
    records = list(many(kind))
    options = {"keep": ["id"], "filters": [("id", "!=", "7")], "encoding": model}
    file = write(tmp_path / f"data{suffix}", records)
    store = tokmill.prepare(file, tmp_path / "out", part_size=2000, **options)
    store.verify()
    assert (store.kind, store.num_documents) == (kind, 199)
    assert items_of(store) == items_of(stored(records, **options))


@pytest.mark.parametrize("kind", KINDS)
def test_records_with_one_prompt_are_held_out_together(stored, kind):
    whole = items_of(stored(many(kind), keep="id"))
    store = stored(many(kind), keep="id", validation=0.3)
    train, held_out = items_of(store), items_of(store.validation)
    assert sorted(train + held_out, key=lambda item: int(item["id"])) == whole
    prompts = [{tuple(item["prompt_ids"]) for item in items} for items in (train, held_out)]
    assert prompts[1]
    assert prompts[0].isdisjoint(prompts[1])


def test_whole_strings_with_one_question_are_held_out_together(stored):
    asked = [f"\n\nHuman: Q{n}\n\nAssistant: {it}" for n in range(30) for it in ("I am", "So", "")]
    store = stored([{"chosen": f"{a} good", "rejected": f"{a} bad"} for a in asked], validation=0.4)
    sides = [
        {item["prompt"].split()[1] for item in as_text(it)} for it in (store, store.validation)
    ]
    assert sides[1]
    assert sides[0].isdisjoint(sides[1])


@pytest.mark.parametrize("max_tokens", [40, 41, 500, 1111, 10**6])
@pytest.mark.parametrize("executor", [None, ThreadPoolExecutor(2)])
def test_max_tokens_keeps_whole_records(stored, tmp_path, max_tokens, executor):
    records = list(many("preference"))
    whole = stored(records, encoding="r50k_base")
    file, options = write(tmp_path / "a.jsonl", records), {"part_size": 1500, "executor": executor}
    store = tokmill.prepare(file, tmp_path / "cut", max_tokens=max_tokens, **options)
    count = store.num_documents
    assert items_of(store) == items_of(whole)[:count]
    assert len(store) <= max_tokens
    assert count == len(records) or len(store) + len(whole.document(count)) > max_tokens


def test_a_store_grows_only_by_its_own_kind(stored):
    stored([{"messages": [QUESTION]}], kind="prompt")
    assert (
        stored([{"messages": [SYSTEM, QUESTION]}], overwrite=False, append=True).num_documents == 2
    )
    with pytest.raises(ValueError, match="holds prompts, and these are preference pairs"):
        stored([PAIR], overwrite=False, append=True)


READERS = {
    "WindowLoader": lambda store: tokmill.WindowLoader(store, 1, 2),
    "WindowDataset": lambda store: tokmill.WindowDataset(store, 2),
    "DocumentLoader": lambda store: tokmill.DocumentLoader(tokmill.Mixture([store]), 1, 99),
    "DocumentDataset": lambda store: tokmill.DocumentDataset(store, 99),
    "export": lambda store: store.export(store.path.parent / "olmo", "olmo"),
    "PreferenceDataset": lambda store: tokmill.PreferenceDataset(store, 99),
    "PromptDataset": lambda store: tokmill.PromptDataset(store, 99),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_wrong_reader_names_the_right_one(stored, kind):
    right = "PromptDataset" if kind == "prompt" else "PreferenceDataset"
    store = stored(many(kind, 3))
    for name in READERS.keys() - {right}:
        with pytest.raises(ValueError, match=f"give it to tokmill.{right}"):
            READERS[name](store)
    with pytest.raises(ValueError, match=r"holds conversations.*DocumentDataset"):
        READERS[right](stored([[QUESTION, GOOD]]))


def test_records_that_are_too_long(stored):
    records = [{"prompt": " a" * n, "chosen": " b" * 3, "rejected": " c"} for n in (1, 3, 5)]
    store = stored(records)
    with pytest.raises(ValueError, match=r"2 of 3 preference pairs .* `context_length=9`"):
        items_of(store, 5)
    with pytest.warns(UserWarning, match="0 are truncated and 2 are skipped"):
        assert items_of(store, 5, too_long="skip") == items_of(store)[:1]
    with pytest.warns(UserWarning, match="1 are truncated and 1 are skipped"):
        _, cut = items_of(store, 5, too_long="truncate")
    assert list(map(len, cut.values())) == [3, 2, 2]

    prompts = stored([{"prompt": [QUESTION]}])
    with pytest.warns(UserWarning, match="1 are truncated"):
        (cut,) = items_of(prompts, 4, too_long="truncate")
    assert cut["prompt_ids"] == items_of(prompts)[0]["prompt_ids"][-4:]


def test_a_dataset_pickles(stored):
    data = tokmill.PreferenceDataset(stored(many("unpaired", 4)), 99, pad_id=7)
    again = pickle.loads(pickle.dumps(data))
    batch = again.collator()(list(again))
    assert list(again) == list(data)
    assert batch["label"].tolist() == [True, False, False, True]
    assert (batch["input_ids"][batch["attention_mask"] == 0] == 7).all()


def test_the_commands_show_each_part_and_its_length(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).output

    record = {"prompt": "It is", "chosen": " blue\x1b", "rejected": " red"}
    file, out = write(tmp_path / "pairs.jsonl", [record]), tmp_path / "out"
    assert "7 tokens in 1 preference pair " in run("prepare", file, "-o", out)
    assert run("count", file) == "7\n"
    assert "chosen: 3 tokens\n[[ blue\\x1b<|endoftext|>]]" in run("sample", out)
    facts = json.loads(run("inspect", out, "--json"))
    assert [facts[f"{part}_tokens"]["most"] for part in ("prompt", "rejected", "row")] == [2, 2, 5]


@pytest.mark.parametrize(
    ("question", "start"),
    [("天空是什么颜色的。", ""), ("Sky?", ""), ("What is the sky?", "I would say that it is ")],
)
def test_a_prompt_under_an_unknown_key_is_not_lost(stored, question, start):
    with pytest.raises(ValueError, match="no prompt; if that is 'post'"):
        stored([{"post": question, "chosen": f"{start}blue", "rejected": f"{start}red"}])


@pytest.mark.parametrize(
    "table", ["prompt,completion\nA?,a\nB?,\n", "prompt,chosen,rejected\nA?,a,b\nB?,a,\n"]
)
def test_an_empty_cell_is_no_answer(tmp_path, table):
    (tmp_path / "a.csv").write_text(table)
    with pytest.raises(ValueError, match=r"a\.csv, line 3"):
        tokmill.prepare(tmp_path / "a.csv", tmp_path / "out")


def test_a_truncated_answers_mask_is_cut_with_it(stored):
    store = stored([PAIR | {"chosen": [GOOD, user("Sure?"), GOOD]}])
    (whole,) = items_of(store)
    (cut,) = items_of(store, len(whole["prompt_ids"]) + 2, too_long="truncate")
    assert cut["chosen_mask"] == whole["chosen_mask"][:2]


def test_a_begin_token_in_the_text_is_not_doubled(tmp_path):
    model = tokmill.load_encoding(small_models.from_tokenizers("llama"), eot_token="</s>")
    pairs = [{"prompt": f"{begin}the", "chosen": " a", "rejected": " the"} for begin in ("<s>", "")]
    options = {"encoding": model, "add_special_tokens": True}
    written, bare = items_of(tokmill.prepare_from_iterator(pairs, tmp_path / "out", **options))
    assert written == bare
