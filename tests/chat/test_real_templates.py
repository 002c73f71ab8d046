"""The chat templates of real models, as trl ships them. They run only with `-m heavy`."""

import functools
import importlib.util
import re
from pathlib import Path

import pytest
import tokmill

from tests.support.cached_renderings import share_from_the_cache
from tests.support.conversations import (
    PLAIN_TALK,
    REASONING,
    SYSTEM,
    TOOL_USE,
    WEATHER,
    learned_texts,
)
from tests.support.marked_records import marked_records, refused_shapes
from tests.support.rollouts import conversation_of, replay

pytest.importorskip("transformers")

from tests.support.chat_models import both_tokenizers

pytestmark = pytest.mark.heavy

TRL = importlib.util.find_spec("trl")
FILES = sorted(Path(TRL.origin).parent.glob("chat_templates/*.jinja")) if TRL else []
SOURCES = {path.stem: path.read_text("utf-8") for path in FILES}
MARKED = [name for name, text in SOURCES.items() if re.search(r"{%-? *generation", text)]
STOCK = [name for name in SOURCES if name not in MARKED]

CASES = {name: (messages, None) for name, messages in PLAIN_TALK.items()}
CASES |= {"reasoning": (REASONING[2:], None), "tool use": (TOOL_USE, [WEATHER])}
# A case may be refused only if transformers' rendering lacks one of these.
DROPPED = {
    "a system message": [SYSTEM["content"]],
    "reasoning": ["Add them"],
    "tool use": ["Zürich", "Köln", "Drizzle"],
}

# Given strings, these write none of the content in transformers, or fail.
NEED_PARTS = re.compile("(idefics[23]|llava_next|smolvlm)(_training)?")
TAG = r"<[\w|｜▁/:]+>|\[/?[A-Z_]{4,}\]"
EMPTY_REASONING = r"\s*(?:<think>)?\s*(?:</think>)?\s*"
CHOICE_OF_CHANNEL = r"(?:<\|channel\|>final| to=user)<\|message\|>|<\|content_text\|>"


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    """One token for each byte, so that the masks are compared character by character."""
    tags = re.findall(TAG, "".join(SOURCES.values()))
    return both_tokenizers(tmp_path_factory.mktemp("model"), sorted(set(tags)))


def reference(theirs, name, messages, tools, **options):
    """Returns None where the template itself rejects the conversation."""
    if NEED_PARTS.fullmatch(name):
        messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
    try:
        return theirs.apply_chat_template(
            messages, tools, chat_template=SOURCES[name], return_dict=True, **options
        )
    except Exception:
        return None


def accepted(tokenizers, name):
    """Yields each case that is not refused, once its ids have been compared."""
    ours, theirs = tokenizers
    for case, (messages, tools) in CASES.items():
        expected = reference(theirs, name, messages, tools)
        try:
            ids, mask = tokmill.encode_chat(ours, messages, False, SOURCES[name], tools)
        except ValueError as error:
            refusal = str(error)
        else:
            assert expected is None or ids == expected["input_ids"], case
            if expected is not None:
                yield case, ids, mask
            continue
        if expected is not None:
            assert "would drop" in refusal, case
            text = ours.decode(expected["input_ids"])
            if name in MARKED and case == "reasoning":  # whose blocks may leave it unlearned
                marked = reference(theirs, name, messages, tools, return_assistant_tokens_mask=True)
                text = str(
                    learned_texts(ours.decode, marked["input_ids"], marked["assistant_masks"])
                )
            assert not all(word in text for word in DROPPED[case]), case


def test_trl_has_its_templates():
    assert len(STOCK) > 80
    assert len(MARKED) > 80


@pytest.mark.parametrize("name", MARKED)
def test_generation_blocks_give_the_mask_of_transformers(tokenizers, name):
    for case, _, mask in (found := list(accepted(tokenizers, name))):
        expected = reference(tokenizers[1], name, *CASES[case], return_assistant_tokens_mask=True)
        assert mask == expected["assistant_masks"], case
    assert len(found) >= len(PLAIN_TALK) - 1  # some take no system message


@pytest.mark.parametrize("name", STOCK)
def test_each_answer_and_its_end_are_learned_and_nothing_else(tokenizers, name):
    for case, ids, mask in (found := list(accepted(tokenizers, name))):
        learned = learned_texts(tokenizers[0].decode, ids, mask)
        answers = [m for m in CASES[case][0] if m["role"] == "assistant"]
        assert len(learned) == len(answers), case
        for text, answer in zip(learned, answers, strict=True):
            ending = f"(?:{TAG})" * (2 if name in ("cohere2", "inkling") else 1)
            if name.startswith("glm") and answer is CASES[case][0][-1]:
                ending = ""  # it has no token for the end, and hands over with the next role's
            assert re.fullmatch(shape_of(answer, text) + ending, text), (case, text)
    assert len(found) >= len(PLAIN_TALK) - 1


def shape_of(answer, text):
    if "tool_calls" in answer:
        assert not re.search("Weather|Drizzle|assistant", text)
        return "(?s).*get_weather.*K(?:ö|.u00f6)ln.*"
    opening = f"(?:{EMPTY_REASONING}|{CHOICE_OF_CHANNEL})"
    if answer.get("reasoning_content", "\0") in text:
        opening = rf"(?s).{{0,30}}{answer['reasoning_content']}.{{1,70}}"
    return rf"{opening}\s*{re.escape(answer['content'].strip())}\s*"


@pytest.mark.parametrize("name", [name for name in STOCK if f"{name}_training" in SOURCES])
def test_the_mask_is_that_of_the_training_twin(tokenizers, name):
    """A twin also learns the line break after a turn, and counts an empty reasoning its way."""
    ours, theirs = tokenizers
    of_twin = functools.partial(reference, theirs, f"{name}_training")

    def essentials(ids, mask):
        texts = learned_texts(ours.decode, ids, mask)
        texts = [re.sub(r"(?<=<\|end\|>)\n?</s>", "", text) for text in texts]  # Phi's last token
        return [re.sub(f"^{EMPTY_REASONING}", "", text).rstrip() for text in texts]

    for case, ids, mask in accepted(tokenizers, name):
        twin = of_twin(*CASES[case], return_assistant_tokens_mask=True)
        if twin is not None and twin["input_ids"] == ids:  # many twins write other text
            expected = essentials(ids, twin["assistant_masks"])
            if case != "reasoning" or "Add them" in expected[0]:  # a twin may need its switch on
                assert essentials(ids, mask) == expected, case


# With tools, by the starts of the templates' names. The others of each family never read `tools`.
HOLD_TOOLS = "qwen2_5 qwen3 llama3_1 llama3_2 mistral_large mistral_medium gemma4 deepseekv4 gptoss"
ORDINARY = ["openai tools", "older openai tools", "sharegpt tools", "alpaca tools", "nested tools"]


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("name", SOURCES)
def test_each_marker_is_stored_and_learned_as_asked_or_its_record_refused(
    tokenizers, name, tmp_path
):
    marked = marked_records(seed=name)
    records = [each.record for each in marked.values()]
    options = {"encoding": tokenizers[0], "chat_template": SOURCES[name], "skip_bad": True}
    refused = refused_shapes(tokmill.prepare_from_iterator(records, tmp_path, **options), marked)
    assert not {"turns", "no calls", "a bad answer", "completion", "alpaca"} & {*refused}
    if name.startswith(tuple(HOLD_TOOLS.split())) and re.search(r"\btools\b", SOURCES[name]):
        assert not {*ORDINARY} & {*refused}
    if "calls with no tools" in refused:  # so transformers cannot write them either
        written = reference(tokenizers[1], name, TOOL_USE, None)
        text = "" if written is None else tokenizers[0].decode(written["input_ids"])
        assert not ("Köln" in text and "Drizzle" in text and "get_weather" in text)


@pytest.mark.parametrize("name", SOURCES)
def test_a_rollout_is_extended_exactly(tokenizers, name, record_property):
    """It may refuse only a conversation that `encode_chat` refuses too."""
    cases = {
        "turns": (conversation_of("uuu"), None),
        "a system message": ([SYSTEM, *conversation_of("uu")], None),
        "tools": (conversation_of("ttutu"), [WEATHER]),
        "parallel calls": (conversation_of("pup"), [WEATHER]),
    }
    for case, (messages, tools) in cases.items():
        try:
            tokmill.encode_chat(tokenizers[0], messages, True, SOURCES[name], tools)
        except ValueError:
            assert case != "turns"
            continue
        is_equal = replay(tokenizers[0], messages, SOURCES[name], tools)
        record_property(case, "equal" if is_equal else "extended")


@pytest.mark.parametrize("name", SOURCES)
def test_cached_renderings_are_the_templates_own(tokenizers, name, monkeypatch, record_property):
    share = share_from_the_cache(tokenizers[0], SOURCES[name], monkeypatch, count=40)
    record_property("cached", "yes" if share else name)
    assert share or not name.startswith(("qwen2_5", "qwen3_coder", "gemma3", "phi"))
