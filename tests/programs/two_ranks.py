"""One of two training processes. It writes which documents or windows each way of training saw."""

import json
import os
import sys
from itertools import islice
from operator import itemgetter
from pathlib import Path

import accelerate
import pytest
import tokmill
import transformers
from torch.utils.data import DataLoader

from tests.support.chat_models import tiny_model

FOLDER = Path(sys.argv[1])
LENGTH, PAD = 16, 99


def documents(**options):
    return tokmill.DocumentLoader(
        FOLDER / "store", 2, LENGTH, packing="best_fit", pad_id=PAD, **options
    )


def dataset(**options):
    return tokmill.DocumentDataset(FOLDER / "store", LENGTH, pad_id=PAD, **options)


def windows():
    ids = [number for number in range(17) for _ in range(LENGTH)]
    return tokmill.WindowLoader(ids, 2, LENGTH, order="epoch", format="transformers")


def numbers_in(batch):
    if "position_ids" in batch:
        starts = (batch["position_ids"].ravel() == 0).nonzero().ravel().tolist()
        assert batch["cu_seq_lens_q"].ravel().tolist() == [*starts, batch["input_ids"].numel()]
    rows = batch["input_ids"].reshape(-1, LENGTH).tolist()
    return [number for row in rows for number in dict.fromkeys(row) if number != PAD]


def under_trainer(data, batch_size, workers=0, resume=None, **options):
    model, seen = tiny_model(100), []
    model.register_forward_pre_hook(
        lambda _, __, batch: seen.append(numbers_in(batch)), with_kwargs=True
    )
    settings = transformers.TrainingArguments(
        FOLDER / "out",
        num_train_epochs=2,
        per_device_train_batch_size=batch_size,
        dataloader_num_workers=workers,
        save_steps=7,
        use_cpu=True,
        ddp_backend="gloo",
        report_to=[],
        disable_tqdm=True,
    )
    transformers.Trainer(model, settings, train_dataset=data, **options).train(resume)
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    return seen


def prepared(data, batch_size, workers=0, **settings):
    settings = accelerate.DataLoaderConfiguration(**settings)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=settings)
    return accelerator.prepare(DataLoader(data, batch_size, num_workers=workers))


def under_accelerate(*arguments, **options):
    batches = prepared(*arguments, **options)
    return [numbers_in(batch) for _ in range(2) for batch in batches]


def resumed_under_accelerate(workers):
    loader = documents()
    seen = [numbers_in(batch) for batch in islice(prepared(loader, None, workers), 3)]
    resumed = documents()
    resumed.load_state_dict(loader.state_dict(batches_consumed=3))
    return seen + under_accelerate(resumed, None, workers)


def through_save_state(batch_size, workers, **settings):
    seen = []
    for count in (3, None):
        loader = documents()
        accelerator = accelerate.Accelerator(
            cpu=True, dataloader_config=accelerate.DataLoaderConfiguration(**settings)
        )
        accelerator.register_for_checkpointing(loader)
        batches = accelerator.prepare(DataLoader(loader, batch_size, num_workers=workers))
        if count is None:
            accelerator.load_state(FOLDER / "state")
            return seen + [numbers_in(batch) for _ in range(2) for batch in batches]
        seen += map(numbers_in, islice(batches, count))
        assert loader.state_dict()["step"] == count  # on every rank
        accelerator.save_state(FOLDER / "state")
        accelerator.wait_for_everyone()


def main():
    early = documents()
    accelerate.PartialState(cpu=True, backend="gloo")
    whole = {"batch_size": 1, "data_collator": itemgetter(0)}
    seen = {
        "Trainer, dataset": under_trainer(dataset(packing="pad"), 1),
        "Trainer, loader": under_trainer(documents(), **whole),
        "Trainer, loader, resumed": under_trainer(
            documents(), resume=str(FOLDER / "out/checkpoint-7"), **whole
        ),
        "Trainer, loader, workers": under_trainer(documents(), workers=2, **whole),
        "Trainer, windows": under_trainer(windows(), **whole),
        "accelerate, dataset": under_accelerate(dataset(packing="pad"), 1),
        "accelerate, loader": under_accelerate(documents(), None),
        "accelerate, loader, workers": under_accelerate(documents(), None, workers=2),
        "accelerate, loader, not dispatched": under_accelerate(
            documents(), 1, workers=2, dispatch_batches=False
        ),
        "accelerate, loader, resumed": resumed_under_accelerate(workers=0),
        "accelerate, loader, three workers, resumed": resumed_under_accelerate(workers=3),
        "accelerate, loader, save_state": through_save_state(None, workers=0),
        "accelerate, loader, save_state, workers": through_save_state(None, workers=2),
        "accelerate, loader, save_state, not dispatched": through_save_state(
            1, workers=0, dispatch_batches=False
        ),
        "early, loader": [numbers_in(batch) for _ in range(2) for batch in early],
        "accelerate, windows": under_accelerate(windows(), None),
        "alone, loader": [numbers_in(batch) for loader in [documents()] * 2 for batch in loader],
    }
    with pytest.raises(ValueError, match="register_for_checkpointing"):
        under_accelerate(documents(), None, use_stateful_dataloader=True)
    (FOLDER / f"{os.environ['RANK']}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main()
