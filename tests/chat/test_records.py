"""What a record says is used, or the record is refused, from whichever source it comes."""

import io
import json
import subprocess
import sys
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokmill
from click.testing import CliRunner
from tokmill._cli import main

from tests.support.conversations import (
    REASONING,
    SYSTEM,
    TOOL_USE,
    WEATHER,
    assistant,
    learned_texts,
    user,
)
from tests.support.marked_records import marked_records, refused_shapes

pytest.importorskip("transformers")

from tests.support.chat_models import AGENT, CHATML, both_tokenizers

END = "<|im_end|>"
HELLO = [user("Hi"), assistant("Hello")]
WITH_DOCUMENTS = "{{ documents | tojson if documents }}" + AGENT


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    both_tokenizers(folder, template=WITH_DOCUMENTS, eos=END)
    return folder


@pytest.fixture
def prepare(model, tmp_path):
    def call(source, **options):
        out = tmp_path / f"store-{len(list(tmp_path.glob('store-*')))}"
        is_file = isinstance(source, type(tmp_path))
        make = tokmill.prepare if is_file else tokmill.prepare_from_iterator
        return make(source, options.pop("out", out), encoding=model, **options)

    return call


def texts(store):
    return [store.encoding.decode(store.document(n)) for n in range(store.num_documents)]


def learned(store):
    return [
        text.removesuffix(END)
        for text in learned_texts(store.encoding.decode, store[:], store.loss_mask())
    ]


def as_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("seed", range(3))
def test_each_marker_is_stored_and_learned_as_asked(prepare, seed):
    marked = marked_records(seed)
    assert refused_shapes(prepare([each.record for each in marked.values()]), marked) == []


@pytest.mark.heavy
@pytest.mark.parametrize(
    "shapes", [None, ["openai tools"], ["a bad part", "turns"], ["sharegpt tools"]]
)
def test_every_source_gives_one_store(prepare, tmp_path, shapes):
    import datasets

    marked = [each for seed in (0, 1) for each in marked_records(seed).items()]
    records = [each.record for shape, each in marked if shapes is None or shape in shapes]
    records += [{"messages": [user("5"), assistant('{"a":  null}')]}] if shapes is None else []
    lines = as_lines(tmp_path / "chat.jsonl", records)
    data = datasets.Dataset.from_json(str(lines), cache_dir=str(tmp_path / "cache"))
    data.to_parquet(tmp_path / "chat.parquet")
    data.save_to_disk(tmp_path / "saved")
    expected = prepare(lines)
    for source in (data, data.to_iterable_dataset(), tmp_path / "chat.parquet", tmp_path / "saved"):
        store = prepare(source)
        assert (texts(store), learned(store)) == (texts(expected), learned(expected))


@pytest.mark.heavy
def test_values_that_differ_in_shape_come_through_datasets(prepare, tmp_path):
    import datasets

    def talk(value, result, answer):
        calls = [{"id": "a", "function": {"name": "f", "arguments": {"value": value}}}]
        messages = [
            user("Hi"),
            assistant("", tool_calls=calls),
            {"role": "tool", "content": result},
            assistant(answer),
        ]
        return {"messages": [{"tool_calls": None} | message for message in messages]}

    records = [
        talk(5, {"city": "Zürich", "path": "a/b"}, [{"text": "réponse"}]),
        talk("on", '{"a": 1}', '[{"type":"PER","text":"Bob"}]'),
        talk({"a": "é/"}, "Done", "Yes"),
    ]
    lines = as_lines(tmp_path / "chat.jsonl", records)
    data = datasets.Dataset.from_json(str(lines), cache_dir=str(tmp_path / "cache"))
    assert texts(prepare(data)) == texts(prepare(lines))


@pytest.mark.parametrize("result", [True, False, [], {}, 0])
def test_a_result_with_no_text_in_it_is_written(prepare, result):
    template = AGENT.replace("m.content | trim", "m.content if m.content is string")
    store = prepare(
        [[*TOOL_USE[:2], TOOL_USE[2] | {"content": result}, HELLO[1]]], chat_template=template
    )
    assert f"tool\n{json.dumps(result)}{END}" in texts(store)[0]


def test_arrows_json_type_at_any_depth(prepare, tmp_path, enc):
    def column(*values):
        return pa.array(map(json.dumps, values), pa.json_())

    contents = column('Grüß "dich"', [{"type": "text", "text": "Hello"}])
    messages = pa.StructArray.from_arrays([["user", "assistant"], contents], ["role", "content"])
    table = pa.table({"messages": pa.ListArray.from_arrays([0, 2], messages)})
    pq.write_table(table, tmp_path / "chat.parquet")
    expected = prepare([[user('Grüß "dich"'), assistant("Hello")]])
    assert texts(prepare(tmp_path / "chat.parquet")) == texts(expected)

    pq.write_table(pa.table({"text": column("é\n")}), tmp_path / "text.parquet")
    assert texts(prepare(tmp_path / "text.parquet")) == [f"é\n{END}"]
    assert enc.encode_batch_flat(column("é\n"))[0].tolist() == enc.encode("é\n")


def test_another_tools_arguments_are_not_learned_as_nulls(prepare):
    arguments = {"city": None, "amount": None}
    call = assistant(None, tool_calls=[{"name": "get_weather", "arguments": arguments}])
    store = prepare([{"messages": [user("Hi"), call], "tools": [WEATHER]}])
    assert learned(store) == ["<call>get_weather city=null</call>"]


def test_each_answer_is_learned_with_its_reasoning(prepare):
    store = prepare([REASONING])
    assert learned(store) == ["<think>A greeting.</think>Hello", "<think>Add them.</think>Four"]
    assert "greeting" not in texts(store)[1]
    assert learned(prepare([REASONING], learn="last")) == ["<think>Add them.</think>Four"]
    assert prepare([HELLO * 3]).num_documents == 1


def test_inline_reasoning_gets_the_templates_own_form(prepare):
    template = AGENT.replace("think>", "plan>")
    store = prepare(
        [[user("Hi"), assistant("<think>\nSo.\n</think>\n\nHello")]], chat_template=template
    )
    assert learned(store) == ["<plan>So.</plan>Hello"]


def test_an_answer_is_learned_after_the_tools_that_a_template_moves(prepare):
    template = CHATML.replace("<|im_start|>", "{{ tools if loop.revindex == 2 }}<|im_start|>", 1)
    store = prepare([{"messages": HELLO * 2, "tools": [WEATHER]}], chat_template=template)
    assert [text.rindex("Hello") > text.index("get_weather") for text in texts(store)] == [True] * 2
    assert learned(store) == ["Hello", "Hello"]


@pytest.mark.parametrize("by", ["position", "content"])
def test_a_records_documents_are_held_out_together(prepare, by):
    records = [[user(f"#{n}#"), *REASONING[1:]] for n in range(60)]
    store = prepare(records, validation=0.5, validation_by=by)
    sides = [[text.split("#")[1] for text in texts(side)] for side in (store, store.validation)]
    assert all(side and side[::2] == side[1::2] for side in sides)
    assert not {*sides[0]} & {*sides[1]}


@pytest.mark.parametrize("template", [None, "plain"])
@pytest.mark.parametrize(
    "flag",
    [
        *({key: False} for key in ("loss", "train", "training", "Train", "label")),
        *(
            {key: 0}
            for key in ("weight", "loss_weight", "loss_scale", "loss_mask", "step_loss_mask")
        ),
        {"masked": True},
        {"content": [{"type": "text", "text": "Bad", "weight": 0}]},
    ],
    ids=str,
)
def test_what_is_marked_as_bad_is_not_learned(prepare, flag, template):
    store = prepare([[user("Hi"), assistant("Bad") | flag, *HELLO]], chat_template=template)
    assert (learned(store), "Bad" in texts(store)[0]) == (["Hello"], True)


def test_a_prompt_whose_call_joins_its_turn_takes_nothing_from_the_completion(prepare):
    call = {"role": "tool_call", "content": '{"name": "look", "arguments": {}}'}
    result = {"role": "tool", "content": "Seen"}
    prompt = [user("Hi"), assistant("Wait"), call, result]
    store = prepare([{"prompt": prompt, "completion": [assistant("Done"), *HELLO]}])
    assert learned(store) == ["Done", "Hello"]
    store = prepare([{"prompt": prompt[:2], "completion": [call, result, assistant("Done")]}])
    called, done = learned(store)
    assert ("look" in called, "Wait" in called, done) == (True, False, "Done")


@pytest.mark.parametrize("template", [CHATML, "plain"])
def test_a_part_that_is_not_to_be_learned(enc, template):
    enc = enc.with_special_tokens(["<|im_start|>", END])
    parts = [{"text": "Good "}, {"text": "bad words ", "weight": 0}, {"text": "fine"}]
    ids, mask = tokmill.encode_chat(enc, [user("Hi"), assistant(parts)], chat_template=template)
    good, fine = learned_texts(enc.decode, ids, mask)
    assert (good, fine.partition("<")[0]) == ("Good", " fine")


def calls(*cities):
    return [{"id": city, "function": {"name": "f", "arguments": {"city": city}}} for city in cities]


def results(*cities):
    return [{"role": "tool", "tool_call_id": city, "content": f"{city} is wet"} for city in cities]


TWO_CALLS = [user("Hi"), assistant("Wait", tool_calls=calls("Oslo", "Rome"))]
SWIFTS_CALLS = [
    {"role": "tool_call", "content": json.dumps(call["function"])} for call in calls("Oslo", "Rome")
]

SAME_AS = [
    ([user("Hi"), {"role": role, "content": "Hello"}], HELLO)
    for role in ("gpt", "bot", "assistant ", "Assistant", "model")
] + [
    ([SYSTEM | {"role": "developer"}, *HELLO], [SYSTEM, *HELLO]),
    ({"system_prompt": "Be brief.", "messages": HELLO}, [SYSTEM, *HELLO]),
    ({"system": [{"type": "text", "text": "Be brief."}], "messages": HELLO}, [SYSTEM, *HELLO]),
    ({"system": "Be brief.", "messages": [SYSTEM, *HELLO]}, [SYSTEM, *HELLO]),
    ({"prompt": "Hi", "id": 3, "label": "maths", "images": [], "messages": HELLO}, HELLO),
    ([*TWO_CALLS, *results("Rome", "Oslo")], [*TWO_CALLS, *results("Oslo", "Rome")]),
    ([user("Hi"), assistant("Wait"), *SWIFTS_CALLS], TWO_CALLS),
    ([user("Hi"), assistant(None, refusal="Hello")], HELLO),
    ({"prompt": "2+2?", "reasoning": "Add them.", "completion": "Four"}, REASONING[2:]),
    ({"Instruction": "Hi", "Response": "Hello"}, HELLO),
    (
        {"instruction": "A", "context": "B", "Input": "C", "output": "D"},
        [user("A\n\nB\n\nC"), assistant("D")],
    ),
    (
        [
            user("2+2?"),
            assistant([{"type": "thinking", "thinking": "Add them."}, {"value": "Four"}]),
        ],
        REASONING[2:],
    ),
]


@pytest.mark.parametrize(("record", "messages"), SAME_AS)
def test_other_spellings(prepare, record, messages):
    ours, usual = prepare([record]), prepare([messages])
    assert (texts(ours), learned(ours)) == (texts(usual), learned(usual))


@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        ({"prompt": "Hi", "completion": "Bad", "label": False}, "preference"),
        ({"conversations": HELLO, "chosen": HELLO[1], "rejected": HELLO[1]}, "preference"),
        ({"prompt": "Hi", "chosen": "Good", "rejected": "Bad"}, "preference"),
        ({"messages": HELLO, "images": ["a.png"]}, "only text"),
        ({"messages": HELLO, "weight": 0.5}, "must be 0 or 1"),
        ({"messages": HELLO, "loss_mask": [0, 1]}, "must be 0 or 1"),
        ({"messages": HELLO, "context": "Unsaid"}, "'context' is not in the conversation"),
        ({"messages": [SYSTEM, *HELLO], "system": "Other"}, "differs from its system message"),
        ({"messages": HELLO, "enable_thinking": True}, "never reads 'enable_thinking'"),
        ({"messages": HELLO[:1]}, "no turn of the assistant's"),
        ([user("Hi") | {"train": True}, HELLO[1]], "only the assistant's"),
        ([user("Hi"), assistant("No", loss_scale=2)], "must be 0 or 1"),
        ([user("Hi"), assistant("No", loss=True, weight=0)], "disagree"),
        ([user("Hi"), assistant("No", refusal="I will not")], "would drop the 'refusal'"),
        ([{"role": "narrator", "content": "So"}, *HELLO], "does not name"),
        ([user("Hi"), assistant("", tool_calls=[{"name": "f", "arguments": "{"}])], "not JSON"),
    ],
)
def test_what_is_refused(prepare, tmp_path, record, complaint):
    record = {"messages": record} if isinstance(record, list) else record
    with pytest.raises(ValueError, match=f"line 1: .*{complaint}"):
        prepare(as_lines(tmp_path / "chat.jsonl", [record]), kind="chat")


def test_one_side_of_a_preference_is_refused_and_still_trains_a_tokenizer(prepare, tmp_path):
    path = as_lines(tmp_path / "chat.jsonl", [{"chosen": HELLO, "rejected": HELLO}])
    with pytest.raises(ValueError, match="preference"):
        prepare(path, field="chosen")
    assert tokmill.train(path, 258, field="chosen").n_vocab == 258


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_the_summary_lists_unused_keys_once(model, tmp_path, suffix):
    records = [{"id": n, "messages": [user("Hi") | {"lang": "en"}, HELLO[1]]} for n in range(3)]
    path = as_lines(tmp_path / f"chat{suffix}", records)
    if suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    arguments = ["prepare", path, "-o", tmp_path / "out", "-e", model, "--learn", "last"]
    printed = CliRunner().invoke(main, list(map(str, arguments))).stdout
    assert printed.endswith("\nKeys that went unused: id, lang.\n")


def test_conversations_on_standard_input(prepare, model, tmp_path, monkeypatch):
    path = as_lines(tmp_path / "chat.jsonl", [{"id": "." * 1000, "messages": HELLO}] * 5000)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    piped = tokmill.prepare("-", tmp_path / "piped", encoding=model, format="jsonl")
    assert piped.num_documents == 5000
    assert piped.document(-1).tolist() == prepare([HELLO])[:].tolist()


def test_a_store_has_one_time(prepare, tmp_path, monkeypatch):
    class Clock(datetime):
        day_of_month = 1

        @classmethod
        def now(cls):
            cls.day_of_month += 1
            return datetime(2030, 1, cls.day_of_month)

    monkeypatch.setattr("tokmill._prepare.plan.datetime", Clock)
    options = {"out": tmp_path / "out", "chat_template": "{{ strftime_now('%d %b') }}" + CHATML}
    path = as_lines(tmp_path / "chat.jsonl", [{"messages": HELLO}] * 9)
    for part in range(2):
        prepare(path, part=(part, 2), part_size=200, **options)
    store = prepare([HELLO], out=tmp_path / "out", append=True)
    assert {text[:6] for text in texts(store)} == {"02 Jan"}
    assert (
        json.loads((store.path / "manifest.json").read_text())["chat_time"] == "2030-01-02T00:00:00"
    )


def test_appending_takes_the_stores_own_settings(prepare, tmp_path):
    prepare([HELLO * 2], out=tmp_path / "out", chat_template="plain", learn="last")
    store = prepare([HELLO * 2], out=tmp_path / "out", append=True)
    assert (len({*texts(store)}), learned(store)) == (1, ["Hello"] * 2)
    with pytest.raises(ValueError, match="another `learn`"):
        prepare([HELLO], out=tmp_path / "out", append=True, learn="all")


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_does_not_wait_for_a_slow_template(model, tmp_path):
    """Each thread has taken on an hour of work."""
    as_lines(tmp_path / "chat.jsonl", [{"messages": HELLO}] * 200_000)
    slow = "{% for i in range(99999) %}{% endfor %}" + CHATML
    code = f"""
import os, signal, threading, tokmill
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
threading.Timer(2, os.kill, [os.getpid(), signal.SIGINT]).start()
tokmill.prepare("chat.jsonl", "out", encoding={str(model)!r}, chat_template={slow!r}, num_threads=2)
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, timeout=300
    )
    assert done.stderr.endswith(b"KeyboardInterrupt\n")


def test_a_conversation_after_pairs_does_not_get_plain_markers_unasked(prepare):
    items = [([1, 2], [0, 1]), HELLO]
    with pytest.raises(ValueError, match=r"follows .* pairs"):
        prepare(items)
    assert texts(prepare(items, chat_template="model"))[1] == texts(prepare([HELLO]))[0]
