"""Pairs, labelled answers and prompts, against trl's trainers and transformers' `generate`."""

import random

import pytest
import tokmill

from tests.support.conversations import SYSTEM, assistant, user

pytest.importorskip("torch")
pytest.importorskip("transformers")

import torch

from tests.support.chat_models import CHATML, tiny_model

WORDS = ["the", " sky", "\n", " is", "blue", " ", "世界", "é", ".", "\n\n", "42", "'s"]
SHAPES = ["strings", "whole strings", "messages", "whole messages"]


@pytest.fixture(scope="module")
def tokenizers(enc, tmp_path_factory):
    """Real merges, so that tokens span the end of a prompt; and a begin token."""
    import transformers

    folder = tmp_path_factory.mktemp("model")
    enc.with_special_tokens(["<|im_start|>", "<|im_end|>", "<s>"]).save_pretrained(folder)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(folder, bos_token="<s>")
    theirs.chat_template, theirs.pad_token, theirs.add_bos_token = CHATML, theirs.eos_token, True
    theirs.save_pretrained(folder)
    return tokmill.load_encoding(folder), theirs


def pairs_of(shape, count=40):
    generator = random.Random(shape)

    def text():
        return "".join(generator.choices(WORDS, k=generator.randrange(1, 7)))

    for _ in range(count):
        prompt, chosen, rejected = f"Q{text()}", text(), text()
        if "messages" in shape:
            prompt = [SYSTEM, user(text()), assistant(text()), user(prompt)]
            chosen, rejected = [assistant(chosen)], [assistant(rejected)]
        if "whole" in shape:
            yield {"chosen": prompt + chosen, "rejected": prompt + rejected}
        else:
            yield {"prompt": prompt, "chosen": chosen, "rejected": rejected}


@pytest.fixture
def trainer_of(tokenizers, tmp_path):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")

    def make(name, data, model=None, **options):
        config = getattr(trl, f"{name}Config")(
            str(tmp_path / "run"), max_length=None, use_cpu=True, bf16=False, report_to="none"
        )
        return getattr(trl, f"{name}Trainer")(
            model=model or tiny_model(len(tokenizers[1])),
            args=config,
            train_dataset=datasets.Dataset.from_list(data) if isinstance(data, list) else data,
            processing_class=tokenizers[1],
            **options,
        )

    return make


def dataset_of(records, tokenizers, folder):
    store = tokmill.prepare_from_iterator(records, folder / "store", encoding=tokenizers[0])
    return tokmill.PreferenceDataset(store, 999)


def log_probabilities(model, batch):
    logits = model(batch["input_ids"], attention_mask=batch["attention_mask"]).logits[:, :-1]
    each = logits.log_softmax(-1).gather(-1, batch["input_ids"][:, 1:, None])[..., 0]
    return (each * batch["completion_mask"][:, 1:]).sum(-1)


@pytest.mark.heavy
@pytest.mark.parametrize("shape", SHAPES)
def test_the_ids_and_the_loss_are_those_of_dpo(tokenizers, trainer_of, tmp_path, shape):
    records, reference = list(pairs_of(shape)), tiny_model(len(tokenizers[1]))
    reference.lm_head.weight.data *= 0.5
    trainer = trainer_of("DPO", records, ref_model=reference)
    ours, theirs = dataset_of(records, tokenizers, tmp_path), trainer.train_dataset
    assert list(ours) == theirs.select_columns(list(ours[0])).to_list()

    batch, expected = ours.collator()(list(ours)[:6]), trainer.data_collator(theirs.to_list()[:6])
    assert batch.keys() == expected.keys()
    assert all(batch[key].equal(expected[key]) for key in batch)
    gains = log_probabilities(trainer.model, batch) - log_probabilities(reference, batch)
    chosen, rejected = gains.chunk(2)
    loss = -torch.nn.functional.logsigmoid(trainer.args.beta * (chosen - rejected)).mean()
    assert loss.item() == pytest.approx(trainer.compute_loss(trainer.model, expected).item(), 1e-4)
    assert (chosen - rejected).abs().max() > 1  # with equal models, any batch has the same loss


@pytest.mark.heavy
@pytest.mark.parametrize("shape", ["strings", "messages"])
def test_the_ids_are_those_of_kto(tokenizers, trainer_of, tmp_path, shape):
    records = [
        {"prompt": pair["prompt"], "completion": pair[side], "label": side == "chosen"}
        for pair in pairs_of(shape)
        for side in ("chosen", "rejected")
    ]
    trainer = trainer_of("KTO", records, ref_model=tiny_model(len(tokenizers[1])))
    ours = dataset_of(records, tokenizers, tmp_path)
    theirs = trainer.train_dataset.select_columns(list(ours[0])).to_list()  # which it has shuffled
    assert sorted(map(repr, ours)) == sorted(map(repr, theirs))
    batch, expected = ours.collator()(theirs[:6]), trainer.data_collator(theirs[:6])
    assert batch.keys() == expected.keys()
    assert all(batch[key].equal(expected[key]) for key in batch)


@pytest.mark.heavy
@pytest.mark.parametrize("shape", SHAPES)
def test_the_reward_trainer_takes_the_dataset_as_it_is(tokenizers, trainer_of, tmp_path, shape):
    import transformers

    config = tiny_model(len(tokenizers[1])).config
    config.num_labels = 1
    model = transformers.LlamaForSequenceClassification(config)
    records = [pair | {"margin": n / 2} for n, pair in enumerate(pairs_of(shape, 8))]
    ours = dataset_of(records, tokenizers, tmp_path).to_huggingface()
    theirs = trainer_of("Reward", records, model).train_dataset
    assert (
        ours.to_list() == theirs.select_columns(["chosen_ids", "rejected_ids", "margin"]).to_list()
    )
    assert trainer_of("Reward", ours, model).train().global_step > 0


def test_left_padded_prompts_generate_what_each_does_alone(tokenizers, tmp_path):
    records = [{"prompt": pair["prompt"]} for pair in pairs_of("messages", 5)]
    store = tokmill.prepare_from_iterator(records, tmp_path, encoding=tokenizers[0])
    prompts, model = tokmill.PromptDataset(store, 999), tiny_model(len(tokenizers[1]))
    options = {"max_new_tokens": 4, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    batch = prompts.collator()(list(prompts))
    assert not batch["attention_mask"].all()
    for record, item, row in zip(records, prompts, model.generate(**batch, **options), strict=True):
        ids = tokenizers[1].apply_chat_template(record["prompt"], add_generation_prompt=True)
        assert item["prompt_ids"] == ids["input_ids"]
        alone = model.generate(torch.tensor([item["prompt_ids"]]), **options)
        assert row[-4:].equal(alone[0, -4:])


@pytest.mark.heavy
def test_a_margin_stays_with_its_pair_when_others_are_skipped(tmp_path):
    pairs = [
        {"prompt": "Sky" * count, "chosen": " blue", "rejected": " red", "margin": count}
        for count in (30, 1)
    ]
    store = tokmill.prepare_from_iterator(pairs, tmp_path / "out")
    with pytest.warns(UserWarning, match="1 are skipped"):
        data = tokmill.PreferenceDataset(store, 8, too_long="skip").to_huggingface()
    assert list(data["margin"]) == [1]
