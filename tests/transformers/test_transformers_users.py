"""Real users of a tokenizer, given a sped-up one. They run only with `-m heavy`."""

import pytest
import tokenizers
import tokmill

from tests.support.texts import documents

pytest.importorskip("transformers")

import transformers

from tests.support.chat_models import tiny_model

pytestmark = pytest.mark.heavy

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = [{"role": "user", "content": "Say 你好."}, {"role": "assistant", "content": "你好!"}]


@pytest.fixture
def load(huggingface_hub_allowed):
    return lambda: transformers.AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture
def forbid_the_backend(monkeypatch):
    """From the call on, here and in forked workers, only tokmill can encode."""
    return lambda: monkeypatch.setattr(tokenizers.Tokenizer, "encode_batch", None)


def test_datasets_map_in_two_processes_and_its_cache(load, forbid_the_backend, tmp_path):
    import datasets

    datasets.Dataset.from_dict({"text": documents()}).save_to_disk(tmp_path)
    expected = load()(documents(), truncation=True, max_length=200)["input_ids"]
    forbid_the_backend()

    def mapped(tokenizer):
        return datasets.load_from_disk(tmp_path).map(
            lambda rows: tokenizer(rows["text"], truncation=True, max_length=200),
            batched=True,
            num_proc=2,
        )

    tokenizer = tokmill.speed_up(load())
    first = mapped(tokenizer)
    assert list(first["input_ids"]) == expected
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache-*")}
    tokenizer(["used", "since then"], padding=True)
    for again in (tokenizer, tokmill.speed_up(load())):
        assert mapped(again).cache_files == first.cache_files
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache-*")} == written != {}


def test_a_pipeline_with_a_streamer(load, forbid_the_backend):
    def generate(tokenizer):
        streamer = transformers.TextIteratorStreamer(tokenizer, skip_prompt=True)
        pipeline = transformers.pipeline(
            "text-generation", tiny_model(len(tokenizer)), tokenizer=tokenizer
        )
        replies = pipeline(CHAT[:1], streamer=streamer, max_new_tokens=20, do_sample=False)
        return replies, list(streamer)

    expected = generate(load())
    forbid_the_backend()
    assert generate(tokmill.speed_up(load())) == expected
    assert "".join(expected[1])


def test_steps_of_the_sft_trainer(load, forbid_the_backend, tmp_path):
    import datasets
    import trl

    def losses(tokenizer):
        settings = {"max_steps": 3, "logging_steps": 1, "per_device_train_batch_size": 2}
        config = trl.SFTConfig(
            tmp_path, use_cpu=True, bf16=False, report_to=[], save_strategy="no", **settings
        )
        data = datasets.Dataset.from_dict({"messages": [CHAT, CHAT * 2] * 3})
        trainer = trl.SFTTrainer(
            tiny_model(len(tokenizer)), config, train_dataset=data, processing_class=tokenizer
        )
        trainer.train()
        return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]

    expected = losses(load())
    forbid_the_backend()
    assert losses(tokmill.speed_up(load())) == expected
    assert len(expected) == 3


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "google-t5/t5-small"])
def test_bert_and_t5_are_sped_up(name, huggingface_hub_allowed, forbid_the_backend):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = ["Héllo, wörld!", "Say 你好.  Twice, unquestionably.", ""]
    options = {"padding": True, "truncation": True, "max_length": 8}
    expected = dict(tokenizer(texts, **options))
    tokmill.speed_up(tokenizer)
    forbid_the_backend()
    assert dict(tokenizer(texts, **options)) == expected
