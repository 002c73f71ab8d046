"""The plugin, under the published code of vLLM and SGLang, with no model and no GPU."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

from tests.support.hub import download
from tests.support.oracles import model_folder
from tests.support.processes import HANG, ROOT

pytestmark = pytest.mark.heavy

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
QUIET = {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}


def run(server, folders, home, variables):
    """Returns the program's report. The servers keep their caches under `home`."""
    home.mkdir()
    inherited = {name: value for name, value in os.environ.items() if name != "TOKMILL_PATCH"}
    done = subprocess.run(
        [sys.executable, "-m", "tests.programs.server", server, home / "report.json", *folders],
        cwd=ROOT,
        env=inherited | QUIET | {"HOME": str(home)} | variables,
        capture_output=True,
        encoding="utf-8",
        timeout=HANG,
    )
    assert done.returncode == 0, done.stderr
    return json.loads((home / "report.json").read_bytes())


@pytest.mark.usefixtures("huggingface_hub_allowed")
@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_the_variable_puts_a_server_on_tokmill(tmp_path, server):
    if find_spec(server) is None:
        pytest.skip(f"it needs {server}: `.ci/run servers` installs it")
    folders = [tmp_path / "smollm2", model_folder("llama3")]
    folders[0].mkdir()
    for name in FILES:
        shutil.copyfile(download(MODEL, name), folders[0] / name)
    with ThreadPoolExecutor() as threads:
        without = threads.submit(run, server, folders, tmp_path / "without", {})
        ours = run(server, folders, tmp_path / "with", {"TOKMILL_PATCH": "1"})
        theirs = without.result()

    # The server finds the plugin either way, and only the variable has it set the hooks.
    assert "tokmill._patching.servers" in theirs["modules"]
    assert "tokmill._transformers.hooks" not in theirs["modules"]
    assert "tokmill._transformers.hooks" in ours["modules"]
    assert list(ours["results"]) == list(theirs["results"])
    for job, expected in theirs["results"].items():
        assert ours["results"][job] == expected, job
        calls = theirs["calls"][job]
        assert calls, job
        # vLLM's fast detokenizer takes the backend out of the tokenizer, and calls it itself.
        left = {"decode": calls["decode"]} if job.endswith("fast stream") else {}
        assert ours["calls"][job] == left, job
