"""Fine-tuning records as they come, into stores."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokmill
from click.testing import CliRunner
from tokmill._cli import main

from tests.support.conversations import SYSTEM, TOOL_USE, WEATHER, assistant, learned_texts, user

pytest.importorskip("transformers")

from tests.support.chat_models import AGENT, CHATML, both_tokenizers

END = "<|im_end|>"
TALK = [SYSTEM, user("Translate.\n\nHaus"), assistant("House")]
SHAPES = {
    "messages": {"messages": TALK},
    "parts": {
        "messages": [m | {"content": [{"type": "text", "text": m["content"]}]} for m in TALK]
    },
    "sharegpt": {
        "conversations": [
            {"from": speaker, "value": m["content"]}
            for speaker, m in zip(["system", "human", "GPT"], TALK, strict=True)
        ]
    },
    "completion": {"system": "Be brief.", "prompt": "Translate.\n\nHaus", "completion": "House"},
    "completion of messages": {"prompt": TALK[:2], "completion": TALK[2:]},
    "alpaca": {
        "system": "Be brief.",
        "instruction": "Translate.",
        "input": "Haus",
        "output": "House",
    },
    "messages as text": {"messages": json.dumps(TALK)},
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    both_tokenizers(folder, template=AGENT, eos=END)
    return folder


@pytest.fixture(scope="module")
def ours(model):
    return tokmill.load_encoding(model)


def write(path, records):
    if path.suffix == ".parquet":
        names = dict.fromkeys(key for record in records for key in record)
        pq.write_table(pa.table({name: [r.get(name) for r in records] for name in names}), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1), "utf-8-sig", newline="\r\n")
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def contents(store):
    return store[:].tolist(), store.loss_mask().tolist()


def encoded(ours, *conversations, template="model"):
    each = [tokmill.encode_chat(ours, m, False, template, tools) for m, tools in conversations]
    return [i for ids, _ in each for i in ids], [flag for _, mask in each for flag in mask]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".parquet"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_in_every_format(ours, tmp_path, shape, suffix):
    path = write(tmp_path / f"chat{suffix}", [SHAPES[shape] | {"id": 7}] * 2)
    store = tokmill.prepare(path, tmp_path / "store", encoding=ours, chat_template="model")
    assert contents(store) == encoded(ours, (TALK, None), (TALK, None))
    assert (store.num_documents, store.chat_template) == (2, AGENT)
    detected = tokmill.prepare(path, tmp_path / "detected", encoding=ours)
    assert (contents(detected), detected.chat_template) == (contents(store), AGENT)


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_tools_and_calls(ours, tmp_path, suffix):
    """A table gives every call the arguments of all of them, as nulls."""
    other = [
        user("Sum"),
        assistant("", tool_calls=[{"function": {"name": "f", "arguments": {"n": 12}}}]),
    ]
    records = [{"messages": TOOL_USE, "tools": [WEATHER]}, {"messages": other}]
    path = write(tmp_path / f"chat{suffix}", records)
    store = tokmill.prepare(path, tmp_path / "store", encoding=ours, chat_template="model")
    assert contents(store) == encoded(ours, (TOOL_USE, [WEATHER]), (other, None))
    assert f"<call>f n=12</call>{END}" in learned_texts(ours.decode, *contents(store))


def test_only_the_completion_is_learned(ours, tmp_path):
    record = {"prompt": [user("a"), assistant("b"), user("c")], "completion": [assistant("d")]}
    store = tokmill.prepare_from_iterator([record], tmp_path, encoding=ours, chat_template="model")
    assert learned_texts(ours.decode, *contents(store)) == [f"d{END}"]


@pytest.mark.parametrize(("suffix", "place"), [(".jsonl", "line 2"), (".parquet", "row 2")])
@pytest.mark.parametrize(
    ("messages", "complaint"),
    [(TOOL_USE, "the chat template would drop"), ([user("Hi")], "it has no turn of the assistant")],
)
def test_a_rejected_record_is_named(ours, tmp_path, suffix, place, messages, complaint):
    path = write(tmp_path / f"chat{suffix}", [{"messages": m} for m in (TALK, messages, TALK)])
    options = {"encoding": ours, "chat_template": CHATML}
    with pytest.raises(ValueError, match=f"chat{suffix}.*{place}: {complaint}"):
        tokmill.prepare(path, tmp_path / "refused", **options)
    with pytest.warns(UserWarning, match=place):
        store = tokmill.prepare(path, tmp_path / "store", skip_bad=True, **options)
    assert contents(store) == encoded(ours, (TALK, None), (TALK, None), template=CHATML)


def test_an_iterator_of_lists_records_and_pairs(ours, tmp_path):
    ids, mask = encoded(ours, (TALK, None))
    items = [TALK, SHAPES["alpaca"], (ids, mask), (np.array(ids), np.array(mask, bool))]
    store = tokmill.prepare_from_iterator(items, tmp_path, encoding=ours, chat_template="model")
    assert (contents(store), store.num_documents) == ((ids * 4, mask * 4), 4)
    store.verify()


@pytest.mark.parametrize(
    ("pair", "complaint"),
    [
        (([1, 2], [1]), "one length"),
        (([1, 2], [0, 0]), "mask is empty"),
        (([1, 2], [-100, 2]), "only 0 and 1"),
        (([1, 70_000], [0, 1]), "whole numbers from 0 to 50256"),
        ("a text", "expected an object"),
    ],
)
def test_a_bad_pair(tmp_path, pair, complaint):
    with pytest.raises(ValueError, match=f"conversation 1: .*{complaint}"):
        tokmill.prepare_from_iterator([([1, 2], [0, 1]), pair], tmp_path)


def test_the_bytes_do_not_depend_on_how_the_work_is_shared(ours, tmp_path):
    talks = [[user(f"{n}?" * n), assistant(f"{n}{END}")] for n in range(200)]
    path = write(tmp_path / "chat.jsonl", [{"messages": talk} for talk in talks])
    options = {"encoding": ours, "chat_template": "model", "part_size": 20_000}
    with ThreadPoolExecutor(3) as executor:
        shared = tokmill.prepare(path, tmp_path / "shared", executor=executor, **options)
    alone = tokmill.prepare(path, tmp_path / "alone", num_threads=1, **options)
    assert contents(shared) == contents(alone) == encoded(ours, *((t, None) for t in talks))
    assert pickle.loads(pickle.dumps(alone)).chat_template == AGENT


def test_the_commands(ours, model, tmp_path):
    def run(*arguments, **env):
        result = CliRunner(env=env).invoke(main, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
        return result.stdout

    talk = [user("Hi \x1b[2J"), assistant("[red]Hello")]
    path, store = write(tmp_path / "chat.jsonl", [{"messages": talk}]), tmp_path / "store"
    for template in ("plain", "model"):
        ids, mask = encoded(ours, (talk, None), template=template)
        options = ["-e", model, "--chat-template", template]
        assert json.loads(run("encode", path, "--json", *options)) == ids
        assert run("count", path, *options).split()[0] == str(len(ids))
    assert run("count", path).split()[0] == str(
        len(tokmill.encode_chat(tokmill.get_encoding("gpt2"), talk)[0])
    )
    run("prepare", path, "-o", store, *options)
    assert json.loads(run("inspect", store, "--json"))["chat_template"] == AGENT
    shown = run("sample", store)
    assert f"{sum(mask)} of {len(ids)} tokens are learned" in shown
    assert f"<|im_start|>assistant\n[[[red]Hello{END}]]" in shown
    assert "\x1b" not in shown
    assert f"assistant\n\x1b[1;32m[red]Hello{END}\x1b[0m" in run("sample", store, FORCE_COLOR="1")


def test_a_conversation_is_held_out_with_its_continuations(tmp_path):
    talks = [[user(f"Q{n}"), assistant("A"), user("So?"), assistant("B")] for n in range(100)]
    records = [{"messages": t[:size], "id": n} for n, t in enumerate(talks) for size in (2, 4)]
    store = tokmill.prepare_from_iterator(records, tmp_path / "a", validation=0.3, keep="id")
    held_out = set(store.validation.column("id"))
    assert len(held_out) > 15
    assert held_out.isdisjoint(store.column("id"))

    alike = [[*talks[0][:2], *talk] for talk in talks * 5]
    with pytest.raises(ValueError, match='validation_by="position"'):
        tokmill.prepare_from_iterator(alike, tmp_path / "b", validation=0.1)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"text": "A title", "messages": TALK}, "say which they are"),
        ({"instruction": "Answer.", "question": "2+2?", "output": "4"}, "'question'"),
        ({"prompt": "<|endoftext|>Hi", "completion": "Hello"}, "starts with a special token"),
    ],
)
def test_a_record_whose_content_would_be_misread(tmp_path, record, cause):
    with pytest.raises(ValueError, match=cause):
        tokmill.prepare_from_iterator([record], tmp_path / "out")
