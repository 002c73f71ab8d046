"""From text to training batches: exact, fast BPE, token stores and loaders."""

from tokmill._base.threads import get_num_threads, set_num_threads
from tokmill._patch import patch_tiktoken
from tokmill.core import Encoding
from tokmill.model import encoding_for_model, encoding_name_for_model
from tokmill.registry import get_encoding, list_encoding_names

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing typing would take a fifth of the start-up time
if TYPE_CHECKING:
    from tokmill._batches.document_dataset import DocumentDataset
    from tokmill._batches.document_loader import DocumentLoader
    from tokmill._batches.mixture import Mixture
    from tokmill._batches.prompt_datasets import PreferenceDataset, PromptDataset
    from tokmill._batches.window_dataset import WindowDataset
    from tokmill._batches.window_loader import WindowLoader
    from tokmill._chat.calls import encode_chat
    from tokmill._chat.rollout import Rollout
    from tokmill._curate.run import curate
    from tokmill._loading import load_encoding
    from tokmill._prepare.calls import prepare, prepare_from_iterator
    from tokmill._store.reader import TokenStore
    from tokmill._teaching.baselines import CharTokenizer, WordTokenizer
    from tokmill._teaching.embedding import InputEmbedding as InputEmbedding
    from tokmill._training.calls import train, train_from_counts, train_from_iterator
    from tokmill._transformers.calls import patch_tokenizers, patch_transformers, speed_up
del TYPE_CHECKING

# InputEmbedding is left out, or `from tokmill import *` would need torch.
__all__ = [
    "CharTokenizer",
    "DocumentDataset",
    "DocumentLoader",
    "Encoding",
    "Mixture",
    "PreferenceDataset",
    "PromptDataset",
    "Rollout",
    "TokenStore",
    "WindowDataset",
    "WindowLoader",
    "WordTokenizer",
    "curate",
    "encode_chat",
    "encoding_for_model",
    "encoding_name_for_model",
    "get_encoding",
    "get_num_threads",
    "list_encoding_names",
    "load_encoding",
    "patch_tiktoken",
    "patch_tokenizers",
    "patch_transformers",
    "prepare",
    "prepare_from_iterator",
    "set_num_threads",
    "speed_up",
    "train",
    "train_from_counts",
    "train_from_iterator",
]

# These load on first use, so that encoding alone imports neither numpy nor torch.
_LAZY_MODULES = {
    "CharTokenizer": "_teaching.baselines",
    "DocumentDataset": "_batches.document_dataset",
    "DocumentLoader": "_batches.document_loader",
    "InputEmbedding": "_teaching.embedding",
    "Mixture": "_batches.mixture",
    "PreferenceDataset": "_batches.prompt_datasets",
    "PromptDataset": "_batches.prompt_datasets",
    "Rollout": "_chat.rollout",
    "TokenStore": "_store.reader",
    "WindowDataset": "_batches.window_dataset",
    "WindowLoader": "_batches.window_loader",
    "WordTokenizer": "_teaching.baselines",
    "curate": "_curate.run",
    "encode_chat": "_chat.calls",
    "load_encoding": "_loading",
    "patch_tokenizers": "_transformers.calls",
    "patch_transformers": "_transformers.calls",
    "prepare": "_prepare.calls",
    "prepare_from_iterator": "_prepare.calls",
    "speed_up": "_transformers.calls",
    "train": "_training.calls",
    "train_from_counts": "_training.calls",
    "train_from_iterator": "_training.calls",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "load":  # which `import tiktoken` has imported
        return import_module("tokmill.load")
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'tokmill' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"tokmill.{_LAZY_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
