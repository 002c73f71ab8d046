"""Files of real models, from the Hugging Face hub."""

import huggingface_hub
import pytest

from tests.support.needs import lack

HUB_PROBE = "openai-community/gpt2"


def download(model, name):
    try:
        return huggingface_hub.hf_hub_download(model, name)
    except OSError as error:
        if model == HUB_PROBE:
            lack("hub", f"{model} ({error})")
        download(HUB_PROBE, "config.json")  # so the hub answers, and has withdrawn just this one
        pytest.skip(f"{model} is not to be had: {error}")
