"""What some tests need from outside. TOKMILL_TEST_REQUIRE lists what they may not skip for."""

import os
import sys
from importlib.util import find_spec

import pytest

CURES = {
    "openai": "point TIKTOKEN_CACHE_DIR at a folder, and run `tokmill fetch`",
    "models": "point TOKMILL_TEST_TOKENIZERS at the folder that docs/contributing.md describes",
    "hub": "let this machine reach huggingface.co",
    "s3": "install MinIO of 2025 or later, and rclone 1.65 or later",
}

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX")
needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="it needs torch")


def lack(need, what):
    is_required = need in os.environ.get("TOKMILL_TEST_REQUIRE", "").split(",")
    (pytest.fail if is_required else pytest.skip)(f"it needs {what}: {CURES[need]}")
