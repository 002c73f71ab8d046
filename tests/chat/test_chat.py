"""Our plain chat form, and windows over conversations."""

import json

import pytest
import tokmill

from tests.support.conversations import REASONING, TOOL_USE, WEATHER, assistant, learned_texts, user
from tests.support.needs import needs_torch


def conversation(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def test_known_ids(enc):
    ids, mask = tokmill.encode_chat(enc, conversation("Hi", "Hello!"))
    assert ids == [
        27,
        91,
        7220,
        91,
        29,
        198,
        17250,
        50256,
        27,
        91,
        562,
        10167,
        91,
        29,
        198,
        15496,
        0,
        50256,
    ]
    assert mask == [0] * 15 + [1] * 3
    assert tokmill.encode_chat(enc, conversation("Hi", "")[:1], True) == (ids[:15], mask[:15])


def test_content_cannot_end_its_turn(enc):
    assert tokmill.encode_chat(enc, conversation("<|endoftext|>", "\nx"))[0].count(50256) == 2


CHATS = [conversation("why " * (n % 5 * 9), f"Because of {n}.") for n in range(30)]


@pytest.fixture
def store(tmp_path):
    (tmp_path / "chat.jsonl").write_text("".join(json.dumps({"messages": c}) + "\n" for c in CHATS))
    return tokmill.prepare(tmp_path / "chat.jsonl", tmp_path / "store", part_size=1500)


def test_the_store_keeps_the_mask(store, enc):
    encoded = [tokmill.encode_chat(enc, chat) for chat in CHATS]
    assert [store.document(i).tolist() for i in range(30)] == [ids for ids, _ in encoded]
    assert store.loss_mask().tolist() == [flag for _, mask in encoded for flag in mask]


@needs_torch
@pytest.mark.parametrize("order", ["epoch", "sequential"])
@pytest.mark.parametrize("length", [1, 7, 32, 1000])
def test_a_pass_of_windows_learns_each_token_once_and_within_its_conversation(
    store, enc, order, length
):
    expected = []
    for chat in CHATS:
        ids, mask = tokmill.encode_chat(enc, chat)
        for at in filter(mask.__getitem__, range(len(ids))):
            expected.append((ids[(at - 1) // length * length : at], ids[at]))
    rows = [
        (inputs.tolist(), targets.tolist())
        for x, y in tokmill.WindowLoader(store, 4, length, order=order)
        for inputs, targets in zip(x, y, strict=True)
    ]
    found = [
        (x[: at + 1], target) for x, y in rows for at, target in enumerate(y) if target != -100
    ]
    assert sorted(found) == sorted(expected)
    assert len(tokmill.WindowDataset(store, length)) == len(rows)


@needs_torch
def test_labels_of_windows_keep_the_mask(store):
    (x, y), item = (
        tokmill.WindowDataset(store, 32, format=f)[0] for f in ("tuple", "transformers")
    )
    assert item["input_ids"].equal(x)
    assert item["labels"].tolist() == [-100, *y[:-1].tolist()]


def test_weight_0_is_not_learned(enc):
    messages = [user("Hi"), assistant("No", weight=0), user("Hi"), assistant("Yes", weight=1)]
    assert learned_texts(enc.decode, *tokmill.encode_chat(enc, messages)) == ["Yes<|endoftext|>"]


@pytest.mark.parametrize(
    ("messages", "tools", "named"),
    [
        (TOOL_USE, None, "tool calls"),
        (REASONING, None, "reasoning"),
        (CHATS[0], [WEATHER], "tools"),
    ],
)
def test_what_the_plain_form_cannot_hold_is_refused(enc, messages, tools, named):
    with pytest.raises(ValueError, match=f"{named}, which the plain form cannot hold"):
        tokmill.encode_chat(enc, messages, tools=tools)


def test_a_bad_message(tmp_path):
    (tmp_path / "chat.jsonl").write_text('{"messages": [{"role": "robot", "content": "x"}]}')
    with pytest.raises(ValueError, match="line 1: message 1 has the role 'robot'"):
        tokmill.prepare(tmp_path / "chat.jsonl", tmp_path / "store")
