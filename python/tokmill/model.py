"""Which encoding each of OpenAI's models uses."""

from tokmill.core import Encoding
from tokmill.registry import get_encoding

__all__ = [
    "MODEL_PREFIX_TO_ENCODING",
    "MODEL_TO_ENCODING",
    "encoding_for_model",
    "encoding_name_for_model",
]


def _by_model(*groups: tuple[str, str]) -> dict[str, str]:
    return {model: encoding for encoding, models in groups for model in models.split()}


# The first prefix that fits wins.
MODEL_PREFIX_TO_ENCODING = _by_model(
    ("o200k_base", "o1- o3- o4-mini- gpt-5 gpt-4.5- gpt-4.1- chatgpt-4o- gpt-4o-"),
    ("cl100k_base", "gpt-4- gpt-3.5-turbo- gpt-35-turbo-"),
    ("o200k_harmony", "gpt-oss-"),
    ("o200k_base", "ft:gpt-4o"),
    ("cl100k_base", "ft:gpt-4 ft:gpt-3.5-turbo ft:davinci-002 ft:babbage-002"),
)

MODEL_TO_ENCODING = _by_model(
    ("o200k_base", "o1 o3 o4-mini gpt-5 gpt-4.1 gpt-4o"),
    (
        "cl100k_base",
        """
        gpt-4 gpt-3.5-turbo gpt-3.5 gpt-35-turbo davinci-002 babbage-002 text-embedding-ada-002
        text-embedding-3-small text-embedding-3-large
        """,
    ),
    ("p50k_base", "text-davinci-003 text-davinci-002"),
    (
        "r50k_base",
        """
        text-davinci-001 text-curie-001 text-babbage-001 text-ada-001 davinci curie babbage ada
        """,
    ),
    (
        "p50k_base",
        """
        code-davinci-002 code-davinci-001 code-cushman-002 code-cushman-001 davinci-codex
        cushman-codex
        """,
    ),
    ("p50k_edit", "text-davinci-edit-001 code-davinci-edit-001"),
    (
        "r50k_base",
        """
        text-similarity-davinci-001 text-similarity-curie-001 text-similarity-babbage-001
        text-similarity-ada-001 text-search-davinci-doc-001 text-search-curie-doc-001
        text-search-babbage-doc-001 text-search-ada-doc-001 code-search-babbage-code-001
        code-search-ada-code-001
        """,
    ),
    ("gpt2", "gpt2 gpt-2"),
)


def encoding_name_for_model(model_name: str) -> str:
    """Returns the name of a model's encoding. Raises KeyError for an unknown model.

    >>> tokmill.encoding_name_for_model("gpt-4o")
    'o200k_base'
    """
    by_prefix = (
        name for prefix, name in MODEL_PREFIX_TO_ENCODING.items() if model_name.startswith(prefix)
    )
    name = MODEL_TO_ENCODING.get(model_name) or next(by_prefix, None)
    if name is None:
        raise KeyError(f"no encoding is known for the model {model_name}; use get_encoding(name)")
    return name


def encoding_for_model(model_name: str) -> Encoding:
    """Returns a model's encoding. Raises KeyError for an unknown model.

    >>> tokmill.encoding_for_model("davinci")
    <Encoding 'r50k_base'>
    """
    return get_encoding(encoding_name_for_model(model_name))
