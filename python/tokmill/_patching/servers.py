"""The plugin entry point that vLLM and SGLang run in each of their processes."""

import os


def patch_if_asked() -> None:
    """Puts transformers on tokmill, if the variable TOKMILL_PATCH is 1."""
    if os.environ.get("TOKMILL_PATCH") == "1":
        from tokmill._patching.huggingface import patch_transformers

        patch_transformers()
