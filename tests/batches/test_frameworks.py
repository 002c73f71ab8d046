"""In one process, a run that is stopped and resumed has the batches of an unbroken one."""

from itertools import chain, islice, repeat
from operator import itemgetter

import pytest
import tokmill

pytest.importorskip("torch")

import torch
from torch.utils.data import DataLoader

pytestmark = pytest.mark.heavy
each_order = pytest.mark.parametrize("order", ["shuffled", "epoch", "sequential"])


def five_batches(order):
    return tokmill.WindowLoader(range(11), 2, 1, order=order)


def starts(batches, count):
    """Goes on into the next pass, as a training loop does."""
    return [
        batch[0].ravel().tolist() for batch in islice(chain.from_iterable(repeat(batches)), count)
    ]


def accelerated(loader, workers=0, **settings):
    import accelerate

    settings = accelerate.DataLoaderConfiguration(**settings)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=settings)
    if not settings.use_stateful_dataloader:
        accelerator.register_for_checkpointing(loader)
    return accelerator, accelerator.prepare(DataLoader(loader, None, num_workers=workers))


@each_order
@pytest.mark.parametrize("stop", [2, 4, 5, 7])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"workers": 2},
        {"dispatch_batches": False},
        {"use_stateful_dataloader": True},
        {"use_stateful_dataloader": True, "workers": 2},
    ],
    ids=str,
)
def test_accelerates_save_state(order, stop, settings, tmp_path):
    accelerator, batches = accelerated(five_batches(order), **settings)
    seen = starts(batches, stop)
    accelerator.save_state(tmp_path)
    accelerator, batches = accelerated(five_batches(order), **settings)
    accelerator.load_state(tmp_path, load_kwargs={"weights_only": False})
    assert seen + starts(batches, 17 - stop) == starts(five_batches(order), 17)


@pytest.mark.parametrize("settings", [{}, {"workers": 2}, {"dispatch_batches": False}], ids=str)
def test_the_batch_that_accelerate_reads_ahead_is_not_lost(settings):
    loader = five_batches("shuffled")
    _, batches = accelerated(loader, **settings)
    seen = starts(batches, 2) + starts(batches, 1) + starts(loader, 3)
    assert seen == starts(five_batches("shuffled"), 6)


@pytest.mark.parametrize("settings", [{}, {"workers": 2}, {"dispatch_batches": False}], ids=str)
def test_going_back_to_a_state_under_accelerate(settings):
    loader = five_batches("epoch")
    _, batches = accelerated(loader, **settings)
    seen, state = starts(batches, 2), loader.state_dict()
    starts(batches, 11)
    loader.load_state_dict(state)
    assert seen + starts(batches, 15) == starts(five_batches("epoch"), 17)


@each_order
def test_one_trainer_resumes_from_its_own_checkpoint(order, tmp_path):
    import transformers

    from tests.support.chat_models import tiny_model

    model, seen = tiny_model(100), []
    model.register_forward_pre_hook(
        lambda _, __, batch: seen.append(batch["input_ids"].tolist()), with_kwargs=True
    )
    settings = transformers.TrainingArguments(
        tmp_path,
        max_steps=12,
        per_device_train_batch_size=1,
        save_steps=7,
        use_cpu=True,
        report_to=[],
    )
    loader = tokmill.WindowLoader(range(21), 2, 2, order=order, format="transformers")
    trainer = transformers.Trainer(model, settings, itemgetter(0), loader)
    trainer.train()
    trainer.train(resume_from_checkpoint=str(tmp_path / "checkpoint-7"))
    assert seen[12:] == seen[7:12]


def test_what_accelerate_would_cut_up_or_drop(tmp_path):
    import accelerate

    store = tokmill.prepare_from_iterator(["a b", "c", "d e f"], tmp_path)
    with pytest.raises(ValueError, match="cut up cu_seqlens"):
        starts(accelerated(tokmill.WindowLoader(store, 1, 8, extras=["cu_seqlens"]))[1], 1)
    in_eights = accelerate.Accelerator(cpu=True).prepare(DataLoader(five_batches("epoch"), 8))
    with pytest.raises(ValueError, match="per_device_train_batch_size=1"):
        starts(in_eights, 1)


def under_lightning(data, steps, folder, resumes=False, validation=None, every=1, **settings):
    """Returns the batches of training and of validation. With `every=None` it saves each epoch."""
    import lightning

    trained, validated = [], []

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch):
            trained.append(batch[0].ravel().tolist())
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    if validation is not None:
        Module.validation_step = lambda _, batch: validated.append(batch[0].ravel().tolist())
    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", every_n_train_steps=every, save_top_k=-1, enable_version_counter=False
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", max_steps=steps, callbacks=saving, **quiet, **settings
    )
    checkpoint = folder / f"step={resumes}.ckpt" if resumes else None
    trainer.fit(Module(), data, validation, ckpt_path=checkpoint, weights_only=False)
    return trained, validated


@pytest.mark.filterwarnings("ignore")
@each_order
@pytest.mark.parametrize("stop", [2, 5, 7])
@pytest.mark.parametrize("workers", [None, 0, 2])
def test_lightning(order, stop, workers, tmp_path):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def make():
        loader = five_batches(order)
        return loader if workers is None else StatefulDataLoader(loader, None, num_workers=workers)

    unbroken, _ = under_lightning(make(), 13, tmp_path)
    assert unbroken == starts(five_batches(order), 13)
    if workers and stop == 5 and order != "shuffled":
        with pytest.raises(RuntimeError, match="empty epoch"):
            under_lightning(make(), 13, tmp_path, resumes=stop)
    else:
        assert under_lightning(make(), 13, tmp_path, resumes=stop)[0] == unbroken[stop:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("order", "workers"),
    [("shuffled", None), ("shuffled", 0), ("epoch", None), ("epoch", 0), ("epoch", 2)],
)
def test_lightning_from_the_end_of_an_epoch(order, workers, tmp_path):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def run(epochs, **options):
        loader = five_batches(order)
        data = loader if workers is None else StatefulDataLoader(loader, None, num_workers=workers)
        settings = {"max_epochs": epochs, "limit_train_batches": 5, "every": None}
        return under_lightning(data, -1, tmp_path, **settings, **options)[0]

    assert run(2) + run(4, resumes=10) == starts(five_batches(order), 20)


@pytest.mark.filterwarnings("ignore")
def test_lightnings_short_epochs_and_its_sanity_check(tmp_path):
    trained, validated = under_lightning(
        five_batches("shuffled"),
        6,
        tmp_path,
        validation=five_batches("sequential"),
        limit_train_batches=3,
    )
    assert trained == starts(five_batches("shuffled"), 6)
    whole = starts(five_batches("sequential"), 5)
    assert validated == whole[:2] + whole * 2
