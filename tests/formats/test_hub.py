"""Loading from the hub, against a stand-in for it on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from tokmill._formats.hub import parse_address

from tests.support.hub import HUB_PROBE, download
from tests.support.processes import run_python


@pytest.fixture
def hub(tmp_path):
    """Returns a dict of paths to bytes or to (status, code), and a function that loads from it."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            absent = files.get("listing" if "/tree/" in self.path else "*", (404, "EntryNotFound"))
            found = files.get(self.path.removeprefix("/o/m/resolve/"), absent)
            body = found if isinstance(found, bytes) else b""
            self.send_response(200 if body else found[0])
            if body:
                self.send_header("ETag", hashlib.sha1(body).hexdigest())
            else:
                self.send_header("X-Error-Code", found[1])
            self.send_header("X-Repo-Commit", "1" * 40)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    def load(arguments="", address="hf:o/m", before="", **variables):
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        code = "import time, tokmill; time.sleep = lambda _: None  # between retries\n"
        code += f"{before}\nprint(tokmill.load_encoding({address!r}, {arguments}).eot_token)"
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | settings | variables,
            capture_output=True,
            text=True,
        )
        return done.stdout.strip() or done.stderr.strip().splitlines()[-1]

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield files, load
        server.shutdown()


def test_only_a_404_is_absent(hub, small):
    files, load = hub
    files["v2/in/tokenizer.json"] = small.encode()
    files["v2/in/config.json"] = b'{"eos_token_id": 499}'
    where = "revision='v2', subfolder='in'"
    for status in (429, 503):
        files["v2/in/tokenizer_config.json"] = (status, "")
        assert "tokenizer_config.json" in load(where)
    assert "tokenizer_config.json is not in the cache" in load(where, HF_HUB_OFFLINE="1")
    files["v2/in/tokenizer_config.json"] = b'{"eos_token": "<end>"}'
    assert load(where) == load(where, HF_HUB_OFFLINE="1") == "500"


@pytest.mark.parametrize("name", ["chat_template.jinja", "config.json"])
def test_no_file_is_passed_over_when_the_hub_fails(hub, small, name):
    files, load = hub
    files["main/tokenizer.json"] = small.encode()
    files["main/tokenizer_config.json"] = b'{"eos_token": "<end>"}'
    files[f"main/{name}"] = (503, "")
    assert name in load()
    assert "not in the cache" in load(HF_HUB_OFFLINE="1")


def test_a_model_that_has_loaded_once_loads_while_the_hub_is_down(hub, small):
    files, load = hub
    files["main/tokenizer.json"], files["main/chat_template.jinja"] = small.encode(), b"{{ 1 }}"
    files["main/tokenizer_config.json"] = b'{"eos_token": "<end>"}'
    files["listing"] = (503, "")
    assert "could not be listed" in load()
    del files["listing"]
    assert load() == "500"
    files.clear()
    files["*"] = files["listing"] = (503, "")
    assert load() == "500"


def test_a_cache_with_no_listing_stands_for_the_model_offline(hub, small):
    files, load = hub
    files["main/tokenizer.json"], files["main/tokenizer_config.json"] = small.encode(), b"{}"
    files["main/config.json"] = b'{"eos_token_id": 499}'
    fetch = "import huggingface_hub as hub\n"
    fetch += "".join(f"hub.hf_hub_download('o/m', {name[5:]!r})\n" for name in files)
    load(before=fetch + "raise SystemExit('fetched')")
    assert load(HF_HUB_OFFLINE="1") == "499"


def test_gpt2_offline_after_a_snapshot(huggingface_hub_allowed, tmp_path):
    download(HUB_PROBE, "config.json")
    huggingface_hub.snapshot_download(HUB_PROBE, cache_dir=tmp_path, allow_patterns="*.json")
    code = f"import tokmill; print(tokmill.load_encoding('hf:{HUB_PROBE}').eot_token)"
    assert run_python(code, env={"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}) == "50256"


@pytest.mark.parametrize(
    ("address", "parts"),
    [
        ("hf:gpt2", ("gpt2", None, "")),
        ("hf://o/m", ("o/m", None, "")),
        ("hf:o/m@v2", ("o/m", "v2", "")),
        ("hf://o/m@refs/pr/1/in/tokenizer.json", ("o/m", "refs/pr/1", "in/tokenizer.json")),
        ("hf:o/m@refs/tags/v1.0", ("o/m", "refs/tags/v1.0", "")),
        ("hf://models/o/m/in", ("o/m", None, "in")),
    ],
)
def test_addresses(address, parts):
    assert parse_address(address) == parts


def test_an_address_with_a_revision_and_a_folder(hub, small):
    files, load = hub
    files["v2/in/tokenizer.json"] = small.encode()
    files["v2/in/config.json"] = b'{"eos_token_id": 499}'
    assert load(address="hf://o/m@v2/in/tokenizer.json") == "499"


def test_a_gated_model(hub):
    files, load = hub
    files["main/tokenizer.json"] = (401, "GatedRepo")
    assert "the model is gated" in load()
