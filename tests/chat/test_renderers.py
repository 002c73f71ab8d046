"""Rollouts against `renderers`, which writes each family's format by hand, with no template.

Where the two differ, the model's own template decides. They run only with `-m heavy`.
"""

import functools
import importlib.util
import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest
import tokmill

from tests.support.conversations import SYSTEM, WEATHER, user
from tests.support.oracles import both, model_folder
from tests.support.rollouts import conversation_of, steps_of

renderers = pytest.importorskip("renderers")
transformers = pytest.importorskip("transformers")
TRL = importlib.util.find_spec("trl")

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(TRL is None, reason="it needs trl's templates")]


class Vocabulary(NamedTuple):
    """A family's own, or a stand-in that is given the family's markers."""

    base: str
    bos: str | None
    eos: str
    markers: str = ""  # that the base lacks


TAGS = "<think> </think> <tool_call> </tool_call> <tool_response> </tool_response>"
CHATML = f"{TAGS} <|vision_start|> <|vision_end|> <|image_pad|> <|video_pad|> <image>"
GLM = f"{TAGS} <arg_key> </arg_key> <arg_value> </arg_value> [gMASK] <sop>"
GLM += " <|system|> <|user|> <|assistant|> <|observation|>"
INKLING = "<|message_system|> <|message_user|> <|message_model|> <|message_tool|> <|end_message|>"
INKLING += " <|content_text|> <|content_thinking|> <|content_xml|> <|content_image|>"
INKLING += " <|content_invoke_tool_json|> <|content_invoke_tool_text|> <|content_audio_input|>"
INKLING += " <|content_model_end_sampling|> <|audio_end|> <|unused_200053|> <|unused_200054|>"
LAGUNA = "<think> </think> <tool_call> </tool_call> <assistant> </assistant> 〈|EOS|〉"
VOCABULARIES = {
    "qwen3": Vocabulary("qwen2", None, "<|im_end|>", CHATML),
    "qwen3.5": Vocabulary("qwen35-split", None, "<|im_end|>", CHATML),
    "glm": Vocabulary("qwen2", None, "<|endoftext|>", GLM),
    "inkling": Vocabulary("qwen2", None, "<|endoftext|>", INKLING),
    "laguna": Vocabulary("qwen2", "〈|EOS|〉", "〈|EOS|〉", LAGUNA),
    "llama": Vocabulary("llama3", "<|begin_of_text|>", "<|eot_id|>", "<|eom_id|>"),
    "gemma": Vocabulary("gemma4", "<bos>", "<eos>"),
    "deepseek": Vocabulary("deepseek-v4", "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"),
    "harmony": Vocabulary("o200k_harmony", "<|startoftext|>", "<|return|>"),
}


class Family(NamedTuple):
    """The name of trl's template, and what the family's models sample around some words."""

    template: str
    vocabulary: str
    answer: str = "{}<|im_end|>"
    call: str = "<tool_call>{}</tool_call><|im_end|>"


OF_GLM = ("glm", "{}<|user|>", "<tool_call>{}</tool_call><|observation|>")
OF_LAGUNA = ("laguna", "{}</assistant>", "<tool_call>{}</tool_call></assistant>")
OF_DEEPSEEK = (
    "deepseek",
    "{}<｜end▁of▁sentence｜>",
    "<｜tool▁calls▁begin｜>{}<｜tool▁calls▁end｜><｜end▁of▁sentence｜>",
)
FAMILIES = {
    "qwen3": Family("qwen3", "qwen3"),
    "qwen3-vl": Family("qwen3_vl", "qwen3"),
    "qwen3.5": Family("qwen3_5_think", "qwen3.5"),
    "qwen3.6": Family("qwen3_6", "qwen3.5"),
    "qwen3.8": Family("qwen3_8", "qwen3.5"),
    "nemotron-3": Family("nemotron_3_nano", "qwen3"),
    "nemotron-3-ultra": Family("nemotron_3_ultra", "qwen3"),
    "nemotron-3.5": Family("nemotron_3_5_lightning", "qwen3"),
    "glm-4.5": Family("glm4moe", "glm", *("\n<think>Hm.</think>" + each for each in OF_GLM[1:])),
    "glm-5": Family("glm5", *OF_GLM),
    "glm-5.1": Family("glm5_1", *OF_GLM),
    "glm-5.3": Family("glm5_3", *OF_GLM),
    "laguna-xs.2": Family("laguna", *OF_LAGUNA),
    "laguna-m.1": Family("laguna_v2", *OF_LAGUNA),
    "laguna-xs-2.1": Family("laguna_v3", *OF_LAGUNA),
    "laguna-s-2.1": Family("laguna_v4", *OF_LAGUNA),
    "deepseek-v3": Family("deepseekv3_v3", *OF_DEEPSEEK),
    "deepseek-r1": Family("deepseekv3", *OF_DEEPSEEK),
    "llama-3": Family("llama3_2", "llama", "{}<|eot_id|>", "{}<|eot_id|>"),
    "gemma4": Family(
        "gemma4_v5", "gemma", "{}<turn|>", "<|tool_call>call:{}{{}}<tool_call|><|tool_response>"
    ),
    "inkling": Family(
        "inkling",
        "inkling",
        "<|content_text|>{}<|end_message|><|content_model_end_sampling|>",
        "<|content_invoke_tool_json|>{}<|end_message|><|content_model_end_sampling|>",
    ),
    "gpt-oss": Family(
        "gptoss",
        "harmony",
        "<|channel|>final<|message|>{}<|return|>",
        " to=functions.{}<|channel|>commentary<|message|>{{}}<|call|>",
    ),
}

PROMPTS = {
    "a question": ([user("Weather?")], None),
    "a system message": ([SYSTEM, user("Weather?")], None),
    "tools": ([SYSTEM, user("Weather?")], [WEATHER]),
}
# In the letters of `conversation_of`.
TURNS = {"questions": "uuu", "results": "ttt", "two results": "pp", "both": "tutu", "cut off": "uu"}

# These templates cannot write the case, so tokmill refuses it. renderers makes a form up.
REFUSED = {("deepseek-v3", "tools"), ("deepseek-r1", "tools"), ("gpt-oss", "two results")}


class Difference(NamedTuple):
    """In these cases renderers writes the pattern `theirs` where the template has `ours`."""

    families: str | tuple[str, ...]  # how their names begin
    cases: tuple[str, ...]
    theirs: str
    ours: str


RESULTS = ("results", "two results", "both")
OLD_LAGUNA = ("laguna-xs.2", "laguna-m.1")
DIFFERENCES = [
    # It closes a turn that was cut off with one stop id, and tokmill as the template does.
    Difference("glm", ("cut off",), r"^<\|endoftext\|>", ""),
    Difference("inkling", ("cut off",), "^", "<|end_message|>"),
    Difference(OLD_LAGUNA, ("cut off",), "^", "\n"),
    # It leaves out the line break after a turn that the model closed.
    Difference(OLD_LAGUNA, ("questions", *RESULTS), "^", "\n"),
    # The text is the same, but it encodes the parts of a system turn apart.
    Difference("laguna-xs.2", (*PROMPTS,), "", ""),
    Difference("laguna-m.1", ("a system message", "tools"), "", ""),
    # It opens every run of results, where these templates open only a conversation's first.
    Difference("deepseek", RESULTS, r"<｜tool▁outputs▁begin｜>(?!\S+Rain call000)", ""),
    # It leaves out the line break before each result but that first.
    Difference("deepseek-v3", RESULTS, "(?<!outputs▁begin｜>)(?=<｜tool▁output▁begin)", "\n"),
    # It opens the reasoning after a result too.
    Difference("deepseek-r1", RESULTS, "(?<=outputs▁end｜>)<think>\n", ""),
    # It makes the model begin with its reasoning.
    Difference("gpt-oss", (*PROMPTS, *TURNS), r"<\|channel\|>analysis<\|message\|>$", ""),
    # It follows openai-harmony, which adds no blank line to the instructions and quotes no result.
    Difference("gpt-oss", ("a system message",), r"Be brief\.", "Be brief.\n\n"),
    Difference("gpt-oss", RESULTS, r"Rain call\d+", r'"\g<0>"'),
]


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    """Returns a function that loads one, by us and by transformers."""

    @functools.cache
    def load(name):
        base, bos, eos, markers = VOCABULARIES[name]
        folder = tmp_path_factory.mktemp("model")
        if name == "harmony":
            both(base)[0].save_pretrained(folder)
        source = folder if name == "harmony" else model_folder(base)
        theirs = transformers.PreTrainedTokenizerFast(tokenizer_file=str(source / "tokenizer.json"))
        theirs.add_tokens([each for each in markers.split() if "|" in each], special_tokens=True)
        theirs.add_tokens([each for each in markers.split() if "|" not in each])
        theirs.bos_token, theirs.eos_token = bos, eos
        theirs.save_pretrained(folder)
        return tokmill.load_encoding(folder), theirs

    return load


class Model:
    """One family, in the hands of tokmill, of renderers and of transformers."""

    def __init__(self, name, enc, tokenizer):
        self.name, self.family, self.enc, self.tokenizer = name, FAMILIES[name], enc, tokenizer
        path = Path(TRL.origin).parent / "chat_templates" / f"{self.family.template}.jinja"
        self.template = path.read_text("utf-8")
        self.variables = {"date_string": "26 Jul 2024"} if name == "llama-3" else {}
        # By default it gives up at a question where the template would drop earlier reasoning.
        config = type(renderers.config_from_name(name))(thinking_retention="all")
        self.renderer = renderers.create_renderer(tokenizer, config)

    def rollout(self, messages, tools):
        return tokmill.Rollout(self.enc, messages, tools, self.template, self.variables)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def by_the_template(self, messages, tools):
        if self.name.startswith("deepseek"):
            messages = list(map(with_arguments_as_text, messages))
        if self.name == "llama-3":  # which writes any number of results, but only one call
            messages = list(map(with_one_call, messages))
        options = {"add_generation_prompt": True, "return_dict": False, **self.variables}
        return self.tokenizer.apply_chat_template(
            messages, tools, chat_template=self.template, **options
        )

    def sample(self, prompt, is_call, is_cut_off):
        """Its words come letter by letter, as encoding never gives them."""
        before, after = (self.family.call if is_call else self.family.answer).format("@").split("@")
        if self.tokenizer.decode(prompt[-2:]).rstrip().endswith("<think>"):
            before = f"Hm.</think>{before}"
        words = "get_weather" if is_call else "Drizzle"
        letters = [token for letter in words for token in self.encode(letter)]
        assert letters != self.encode(words)
        return self.encode(before) + letters + ([] if is_cut_off else self.encode(after))

    def compare(self, case, ours, theirs):
        """Returns whether the ids are equal. If not, the texts differ only as listed."""
        text = self.tokenizer.decode(theirs)
        for each in self.differences(case):
            text = re.sub(each.theirs, each.ours, text)
        assert self.tokenizer.decode(ours) == text
        return ours == theirs

    def differences(self, case):
        return [d for d in DIFFERENCES if self.name.startswith(d.families) and case in d.cases]


def with_one_call(message):
    calls = message.get("tool_calls")
    return message | {"tool_calls": calls[:1]} if calls else message


def with_arguments_as_text(message):
    calls = [
        call | {"function": function | {"arguments": json.dumps(function["arguments"])}}
        for call in message.get("tool_calls", ())
        for function in [call["function"]]
    ]
    return message | {"tool_calls": calls} if calls else message


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, vocabulary, tmp_path_factory):
    name = request.param
    with pytest.MonkeyPatch.context() as patch:
        if name == "gpt-oss":  # or openai-harmony would download its vocabulary
            folder = tmp_path_factory.mktemp("ranks")
            both("o200k_base")[0].save(folder / "o200k_base.tiktoken", "tiktoken")
            patch.setenv("TIKTOKEN_ENCODINGS_BASE", str(folder))
        return Model(name, *vocabulary(FAMILIES[name].vocabulary))


def test_the_stop_ids_are_theirs_but_for_those_that_no_template_writes(model):
    ours = model.rollout(*PROMPTS["a question"]).stop_ids
    theirs = model.renderer.get_stop_token_ids()
    assert ours[0] == model.encode(model.family.answer)[-1]
    assert model.encode(model.family.call)[-1] in ours
    assert {*ours} <= {*theirs}
    only_theirs = model.tokenizer.convert_ids_to_tokens([i for i in theirs if i not in ours])
    if model.name == "llama-3":
        assert only_theirs == ["<|end_of_text|>"]
    else:
        assert only_theirs == ["<|endoftext|>"] * model.family.vocabulary.startswith("qwen")


@pytest.mark.parametrize("case", PROMPTS)
def test_the_first_prompt_is_theirs(model, case):
    messages, tools = PROMPTS[case]
    if (model.name, case) in REFUSED:
        assert "get_weather" not in model.tokenizer.decode(model.by_the_template(messages, tools))
        with pytest.raises(ValueError, match="would drop the list of tools"):
            model.rollout(messages, tools)
        return
    ours = model.rollout(messages, tools).ids
    assert ours == model.by_the_template(messages, tools)
    theirs = model.renderer.render_ids(messages, tools=tools, add_generation_prompt=True)
    assert model.compare(case, ours, theirs) != bool(model.differences(case))


@pytest.mark.parametrize("case", TURNS)
def test_each_next_turn_is_theirs(model, case):
    messages = conversation_of(TURNS[case])
    tools = None if (model.name, "tools") in REFUSED else [WEATHER]
    rollout, mask, are_equal = model.rollout(messages[:1], tools), [], []
    for answer, end in steps_of(messages):
        prompt, replies = rollout.ids, messages[answer + 1 : end]
        sampled = model.sample(prompt, "tool_calls" in messages[answer], case == "cut off")
        rollout.add_sampled(sampled)
        if (model.name, case) in REFUSED:
            with pytest.raises(ValueError, match="would drop the tool call"):
                rollout.add_messages(replies)
            return
        rollout.add_messages(replies)

        settled = prompt + sampled
        ours = rollout.ids[len(settled) :]
        mask += [0] * (len(prompt) - len(mask)) + [1] * len(sampled) + [0] * len(ours)
        assert (rollout.ids, rollout.mask) == (settled + ours, mask)
        whole = model.by_the_template(messages[:end], tools)
        assert model.enc.decode(whole).endswith(model.enc.decode(ours))
        # It goes on from our ids, so that a difference does not reach later turns.
        theirs = model.renderer.bridge_to_next_turn(prompt, sampled, replies, tools=tools).token_ids
        assert theirs[: len(settled)] == settled
        are_equal.append(model.compare(case, ours, theirs[len(settled) :]))
    assert all(are_equal) != bool(model.differences(case))
