"""From text to training batches: exact, fast BPE, token stores and loaders."""

from tokmill._base.threads import get_num_threads, set_num_threads
from tokmill._patching.tiktoken import patch_tiktoken
from tokmill.core import Encoding
from tokmill.model import encoding_for_model, encoding_name_for_model
from tokmill.registry import get_encoding, list_encoding_names

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing typing would take a fifth of the start-up time
if TYPE_CHECKING:
    from tokmill._batches.datasets import DocumentDataset, WindowDataset
    from tokmill._batches.document_loader import DocumentLoader
    from tokmill._batches.mixture import Mixture
    from tokmill._batches.prompt_datasets import PreferenceDataset, PromptDataset
    from tokmill._batches.window_loader import WindowLoader
    from tokmill._chat.encode_chat import encode_chat
    from tokmill._chat.rollout import Rollout
    from tokmill._curate.run import curate
    from tokmill._loading.encodings import load_encoding
    from tokmill._patching.huggingface import patch_tokenizers, patch_transformers, speed_up
    from tokmill._prepare.prepare import prepare, prepare_from_iterator
    from tokmill._store.token_store import TokenStore
    from tokmill._teaching.baselines import CharTokenizer, WordTokenizer
    from tokmill._teaching.embedding import InputEmbedding as InputEmbedding
    from tokmill._training.train import train, train_from_counts, train_from_iterator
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
    "DocumentDataset": "_batches.datasets",
    "DocumentLoader": "_batches.document_loader",
    "InputEmbedding": "_teaching.embedding",
    "Mixture": "_batches.mixture",
    "PreferenceDataset": "_batches.prompt_datasets",
    "PromptDataset": "_batches.prompt_datasets",
    "Rollout": "_chat.rollout",
    "TokenStore": "_store.token_store",
    "WindowDataset": "_batches.datasets",
    "WindowLoader": "_batches.window_loader",
    "WordTokenizer": "_teaching.baselines",
    "curate": "_curate.run",
    "encode_chat": "_chat.encode_chat",
    "load_encoding": "_loading.encodings",
    "patch_tokenizers": "_patching.huggingface",
    "patch_transformers": "_patching.huggingface",
    "prepare": "_prepare.prepare",
    "prepare_from_iterator": "_prepare.prepare",
    "speed_up": "_patching.huggingface",
    "train": "_training.train",
    "train_from_counts": "_training.train",
    "train_from_iterator": "_training.train",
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
