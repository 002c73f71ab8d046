"""Keeps packed documents from seeing each other, and checks on a model that they do not.

transformers' eager and SDPA attention go by `position_ids`, but only with no cache. Its flash
attention goes by them only in a batch of one row, and otherwise needs the documents' edges.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.optional import import_extra

ALL_KEYS = ("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k", "use_cache")

_TRIAL_POSITIONS = [[0, 1, 2, 3, 0, 1, 2, 3], [0, 1, 2, 0, 1, 2, 3, 4]]
_IS_SECOND_DOCUMENT = [[at >= 4 for at in range(8)], [at >= 3 for at in range(8)]]
_ADVICE = 'use `packing="pad"`'


def attention_arguments(
    position_ids: NDArray[Any], keys: Collection[str], to_device: Any, torch: Any
) -> dict[str, Any]:
    """Returns the model arguments that keep packed documents apart.

    All are tensors, so that a loop can move the whole batch to its device.
    """
    edges, longest = _native.packed_edges(position_ids)
    on_device, longest = to_device(edges), torch.from_numpy(longest)
    arguments = {
        "cu_seq_lens_q": on_device,
        "cu_seq_lens_k": on_device,
        "max_length_q": longest,
        "max_length_k": longest,
        "use_cache": _false(torch),
    }
    return arguments if keys is ALL_KEYS else {key: arguments[key] for key in keys}


@cache
def _false(torch: Any) -> Any:
    return torch.from_numpy(np.array(False))


def with_attention_arguments(batch: Any, keys: Collection[str]) -> dict[str, Any]:
    if "position_ids" not in batch:
        raise ValueError(
            "these packed rows have lost their `position_ids`, so their documents would see each "
            "other; give Trainer `remove_unused_columns=False`"
        )
    torch = import_extra("torch", "torch", "a batch")
    position_ids = batch["position_ids"]

    def to_device(array: NDArray[Any]) -> Any:
        return torch.from_numpy(array).to(position_ids.device)

    return {**batch, **attention_arguments(position_ids.cpu().numpy(), keys, to_device, torch)}


def require_isolation(model: Any) -> tuple[str, ...]:
    """Returns the keys that the model takes. Raises ValueError if it would mix packed documents.

    The test is exact at any precision: a document's output must have a gradient of zero with
    respect to its neighbour's embeddings.
    """
    torch = import_extra("torch", "torch", "trying a model")
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"`model` must be a torch module, not {type(model).__name__}")
    if isinstance(model, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
        model = model.module
    name = type(model).__name__
    keys = _keys_taken_by(model)
    try:
        gradient = _gradient_of_second_documents(model, keys, torch)
    except Exception as error:  # a model is a program, and may fail in any way
        raise ValueError(
            f"{name} could not run a packed batch ({type(error).__name__}: {error}); "
            f"try it on the device and in the type that it will train in, or {_ADVICE}"
        ) from error
    is_second = torch.tensor(_IS_SECOND_DOCUMENT)
    if not gradient[is_second].any():
        raise ValueError(f"{name}'s output does not depend on its input yet, so {_ADVICE}")
    if gradient[~is_second].any():
        raise ValueError(f"{name} lets packed documents see each other; {_ADVICE}")
    return keys


def _keys_taken_by(model: Any) -> tuple[str, ...]:
    parameters = inspect.signature(model.forward).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return tuple(key for key in ALL_KEYS if takes_any or key in parameters)


def _gradient_of_second_documents(model: Any, keys: Collection[str], torch: Any) -> Any:
    if hasattr(model, "get_input_embeddings"):
        embedding = model.get_input_embeddings()
    else:
        embedding = next(each for each in model.modules() if isinstance(each, torch.nn.Embedding))
    embedded = []

    def detach_embeddings(_: object, __: object, output: Any) -> Any:
        embedded.append(output.detach().requires_grad_())
        return embedded[-1].clone()

    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        _evaluating(model),
        embedding.register_forward_hook(detach_embeddings),
    ):
        device = embedding.weight.device
        positions = torch.tensor(_TRIAL_POSITIONS, device=device)
        ids = torch.arange(3, 19, device=device).view_as(positions) % embedding.num_embeddings
        batch = with_attention_arguments({"input_ids": ids, "position_ids": positions}, keys)
        output = model(**batch)
        logits = output if torch.is_tensor(output) else output[0]
        is_second = torch.tensor(_IS_SECOND_DOCUMENT, device=logits.device)
        score = logits[is_second].float().log_softmax(-1)[:, 0].mean()
        (gradient,) = torch.autograd.grad(score, embedded[0])
    return gradient.cpu()


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Puts the model in eval mode for the block.

    In training mode, dropout would draw random numbers, and checkpointing would refuse the
    gradient.
    """
    were_training = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, was_training in were_training:
            module.training = was_training
