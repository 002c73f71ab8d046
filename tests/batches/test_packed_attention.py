"""Packed rows give the loss of padded ones, however they reach the model, or are refused."""

import pickle
from itertools import pairwise
from operator import itemgetter

import numpy as np
import pytest
import tokmill
from tokmill import DocumentDataset, DocumentLoader

pytest.importorskip("transformers")

import torch
import transformers
from torch.utils.data import DataLoader

from tests.support.chat_models import both_tokenizers, tiny_model

LENGTH, DOCUMENTS = 40, 12


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 20, DOCUMENTS)
    pairs = [(rng.integers(100, size=n), np.arange(n) >= n // 2) for n in sizes]
    return tokmill.prepare_from_iterator(pairs, tmp_path_factory.mktemp("store"))


def dataset(store, packing):
    return DocumentDataset(store, LENGTH, packing=packing, pad_id=0)


@pytest.fixture(scope="module")
def expected(store):
    """Each document goes through the model by itself."""
    model, total, count = tiny_model(100), 0, 0
    for row in dataset(store, "pad"):
        ids, labels = (
            row[key][None, row["attention_mask"] == 1] for key in ("input_ids", "labels")
        )
        learned = (labels != -100).sum().item()
        total, count = total + model(ids, labels=labels).loss.item() * learned, count + learned
    return pytest.approx(total / count, abs=1e-4)


def causal(q, k, v):
    heads_first = (each.transpose(-3, -2) for each in (q, k, v))
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(*heads_first, is_causal=True).transpose(-3, -2)


def kernel(q, k, v, **_):
    return causal(q, k, v)


def varlen_kernel(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, **_):
    assert cu_seqlens_q.dtype == torch.int32
    assert cu_seqlens_q.diff().max() == max_seqlen_q
    edges = pairwise(cu_seqlens_q.tolist())
    return torch.cat([causal(q[start:end], k[start:end], v[start:end]) for start, end in edges])


@pytest.fixture(params=["eager", "sdpa", "flash_attention_2"])
def model(request, monkeypatch):
    """Flash attention is transformers' own path, with a stand-in for the kernel."""
    from transformers import modeling_flash_attention_utils as flash

    def lengths(max_seqlen_q=None, max_seqlen_k=None, **_):
        return {"max_seqlen_q": max_seqlen_q, "max_seqlen_k": max_seqlen_k}

    functions = (kernel, varlen_kernel, None, flash._pad_input, flash._unpad_input)
    monkeypatch.setattr(
        flash, "lazy_import_flash_attention", lambda *_, **__: (functions, (lengths, dict))
    )
    monkeypatch.setattr(flash, "fa_peft_integration_check", lambda q, k, v, _: (q, k, v))
    made = tiny_model(100)
    made.config.use_cache, made.config._attn_implementation = True, request.param
    return made


def loss_of(model, batches):
    (batch,) = batches
    return model(**{name: tensor.to("cpu") for name, tensor in batch.items()}).loss.item()


@pytest.mark.parametrize("packing", ["pad", "best_fit"])
def test_a_plain_loop(store, model, packing, expected):
    data = dataset(store, packing)
    collator = pickle.loads(pickle.dumps(data.collator(model)))
    assert loss_of(model, DataLoader(data, DOCUMENTS, collate_fn=collator)) == expected
    for given in (None, model):
        loader = DocumentLoader(store, DOCUMENTS, LENGTH, packing=packing, pad_id=0, model=given)
        assert loss_of(model, loader) == expected


def test_positions_alone_would_not_do(store, model, expected):
    assert loss_of(model, DataLoader(dataset(store, "best_fit"), DOCUMENTS)) != expected


def test_padded_rows_are_trimmed(store):
    data = dataset(store, "pad")
    batch = data.collator()([data[0], data[1]])
    longest = max(len(store.document(n)) for n in (0, 1))
    assert {tensor.shape for tensor in batch.values()} == {(2, longest)}


def test_trying_a_model_leaves_it_as_it_was(store):
    model = tiny_model(100).requires_grad_(False)
    model.gradient_checkpointing_enable()
    model.lm_head.eval()
    random_state = torch.get_rng_state()
    with torch.no_grad():
        dataset(store, "best_fit").collator(model.bfloat16())
    assert (model.training, model.lm_head.training) == (True, False)
    assert all(parameter.grad is None for parameter in model.parameters())
    assert torch.get_rng_state().equal(random_state)


class Averaging(torch.nn.Module):
    """Each token sees all before it, however faintly."""

    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(100, 100)

    def forward(self, input_ids, position_ids):
        vectors = self.embedding(input_ids)
        return vectors + 1e-6 * vectors.cumsum(1)


def test_a_model_that_would_mix_neighbours_is_refused(store):
    sizes = {"vocab_size": 100, "hidden_size": 16, "num_hidden_layers": 1}
    recurrent = transformers.MambaForCausalLM(transformers.MambaConfig(**sizes))
    data = dataset(store, "best_fit")
    for model in (Averaging(), recurrent):
        for attempt in (
            data.collator,
            lambda m: DocumentLoader(store, 1, 40, packing="best_fit", model=m),
        ):
            with pytest.raises(ValueError, match=r'see each other; use `packing="pad"`'):
                attempt(model)
    with pytest.raises(TypeError, match="need the `model`"):
        data.collator()


def one_step(folder, batch_size):
    settings = {"max_steps": 1, "use_cpu": True, "report_to": [], "save_strategy": "no"}
    return settings | {"output_dir": folder, "per_device_train_batch_size": batch_size}


@pytest.mark.heavy
@pytest.mark.parametrize("has_tokenizer", [False, True])
@pytest.mark.parametrize("packing", [None, "pad", "best_fit"])
def test_trainer(store, model, packing, has_tokenizer, expected, tmp_path):
    tokenizer = both_tokenizers(tmp_path)[1]
    tokenizer.pad_token = "</s>"
    data = dataset(store, packing) if packing else DocumentDataset(store, LENGTH, pad_id=0)
    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments(**one_step(tmp_path, DOCUMENTS)),
        train_dataset=data,
        data_collator=packing and data.collator(model),
        processing_class=tokenizer if has_tokenizer else None,
    )
    assert trainer.train().training_loss == expected


@pytest.mark.heavy
@pytest.mark.parametrize("dispatches", [True, False])
def test_trainer_with_a_loader(store, model, dispatches, expected, tmp_path):
    loader = DocumentLoader(store, DOCUMENTS, LENGTH, packing="best_fit", pad_id=0)
    settings = transformers.TrainingArguments(
        **one_step(tmp_path, 1), accelerator_config={"dispatch_batches": dispatches}
    )
    trainer = transformers.Trainer(model, settings, itemgetter(0), loader)
    assert trainer.train().training_loss == expected


class Wrapper(torch.nn.Module):
    """Trainer cannot see that it takes `position_ids`."""

    def __init__(self):
        super().__init__()
        self.inner = tiny_model(100)

    def forward(self, input_ids, labels=None, **others):
        return self.inner(input_ids, labels=labels, **others)


@pytest.mark.heavy
def test_trainer_does_not_take_the_positions_away_unnoticed(store, expected, tmp_path):
    model, settings = Wrapper(), transformers.TrainingArguments(**one_step(tmp_path, 1))
    data = dataset(store, "best_fit")
    with pytest.raises(ValueError, match="remove_unused_columns"):
        transformers.Trainer(model, settings, data.collator(model), data).train()
    loader = DocumentLoader(store, DOCUMENTS, LENGTH, packing="best_fit", pad_id=0, model=model)
    assert (
        transformers.Trainer(model, settings, itemgetter(0), loader).train().training_loss
        == expected
    )


@pytest.mark.heavy
@pytest.mark.parametrize("packing", ["pad", "best_fit"])
def test_sft_trainer(store, model, packing, expected, tmp_path):
    import trl

    data = dataset(store, packing).to_huggingface(model)
    assert ("seq_lengths" in data.column_names) == (packing == "best_fit")
    tokenizer = both_tokenizers(tmp_path)[1]
    tokenizer.pad_token = "!"
    settings = trl.SFTConfig(**one_step(tmp_path, DOCUMENTS), bf16=False)
    trainer = trl.SFTTrainer(model, settings, train_dataset=data, processing_class=tokenizer)
    assert trainer.train().training_loss == expected
