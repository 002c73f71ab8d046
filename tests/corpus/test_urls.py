"""Corpora at URLs: in memory, on a web server, and on a real S3 server. All are on loopback."""

import gzip
import http.server
import json
import os
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context

import fsspec
import pytest
import tokmill
from click.testing import CliRunner
from tokmill._cli import main

from tests.support.corpus_files import lines, parquet, tar, zipped
from tests.support.needs import lack
from tests.support.network import NetworkGuard
from tests.support.processes import HANG
from tests.support.stores import all_documents, contents
from tests.support.texts import documents

pytestmark = pytest.mark.filterwarnings("ignore:left out")

TEXTS = documents()
FILES = {
    "README.md": b"A card",
    "a.jsonl": lines(*TEXTS[:30]).encode(),
    "b/.hidden": b"",
    "b/c.jsonl.gz": gzip.compress(lines(*TEXTS[30:40]).encode()),
    "d.parquet": parquet(*TEXTS[40:50]),
    "e.zip": zipped({"e.jsonl": lines(*TEXTS[50:55])}),
    "f.tar": tar({"f.jsonl": lines(*TEXTS[55:])}),
}
SECRET = "a-secret-key"


def texts_in(store):
    return [store.encoding.decode(ids[:-1]) for ids in all_documents(store)]


@contextmanager
def serving(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def test_folders_and_globs(tmp_path):
    system, folder = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    system.pipe({f"{folder}/{name}": content for name, content in FILES.items()})
    url = f"memory:/{folder}"
    assert texts_in(tokmill.prepare(url, tmp_path / "all", part_size=50_000)) == TEXTS
    assert texts_in(tokmill.prepare(f"{url}/**/*.gz", tmp_path / "some")) == TEXTS[30:40]
    assert (
        tokmill.train(url, 300)._mergeable_ranks
        == tokmill.train_from_iterator(TEXTS, 300)._mergeable_ranks
    )
    assert (
        texts_in(tokmill.prepare(f"zip://*.jsonl::{url}/e.zip", tmp_path / "chained"))
        == TEXTS[50:55]
    )
    for missing in ("nothing", "*.nothing"):
        with pytest.raises(FileNotFoundError, match="nothing"):
            tokmill.prepare(f"{url}/{missing}", tmp_path / "never")


class Files(http.server.BaseHTTPRequestHandler):
    """Knows no ranges. With ?cut it hangs up after the first lines."""

    def do_HEAD(self):
        content = FILES[self.path[1:].partition("?")[0]]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        with suppress(OSError):
            self.wfile.write(
                content[: content.index(b"\n", 20_000) + 1] if "cut" in self.path else content
            )

    def log_message(self, *arguments):
        pass


@pytest.mark.heavy
def test_a_web_server(tmp_path):
    with serving(Files) as port:
        site = f"http://127.0.0.1:{port}"
        urls = [
            f"{site}/{name}?token={SECRET}" for name in FILES if name[-3:] not in (".md", "den")
        ]
        assert texts_in(tokmill.prepare(urls, tmp_path / "out", part_size=50_000)) == TEXTS
        with pytest.raises(OSError, match=rf"cannot read {site}/a\.jsonl \(") as failure:
            tokmill.prepare(f"{site}/a.jsonl?cut={SECRET}", tmp_path / "cut")
    assert SECRET not in str(failure.value) + str(contents(tmp_path))


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Yields the server's port."""
    if not shutil.which("rclone"):
        lack("rclone", "an S3 server")
    root = tmp_path_factory.mktemp("s3")
    for name, content in FILES.items():
        (root / "bucket" / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "bucket" / "set" / name).write_bytes(content)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [f"--addr=127.0.0.1:{port}", f"--auth-key=tester,{SECRET}", f"--config={os.devnull}"]
    server = subprocess.Popen(["rclone", "serve", "s3", root, *flags], stderr=subprocess.DEVNULL)
    try:
        for _ in range(HANG * 10):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield port
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def options_for(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(NetworkGuard, "hosts", set())
    yield lambda port, secret=SECRET: {
        "key": "tester",
        "secret": secret,
        "endpoint_url": f"http://127.0.0.1:{port}",
        "client_kwargs": {"region_name": "us-east-1"},
        "config_kwargs": {"retries": {"max_attempts": 1}},
    }
    assert NetworkGuard.hosts == {"127.0.0.1"}


@pytest.mark.heavy
def test_s3(s3, options_for, tmp_path):
    options = {"storage_options": options_for(s3), "part_size": 50_000}
    store = tokmill.prepare("s3://bucket/set", tmp_path / "out", **options)
    assert texts_in(store) == TEXTS
    assert SECRET not in str(contents(tmp_path))
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        tokmill.prepare("s3://bucket/set/", tmp_path / "pool", executor=pool, **options)
    assert contents(tmp_path / "pool") == contents(store.path)

    grown = tokmill.prepare("s3://bucket/set/*.jsonl", tmp_path / "grown", **options)
    assert texts_in(grown) == TEXTS[:30]
    assert texts_in(tokmill.prepare("s3://bucket/set", grown.path, append=True, **options)) == TEXTS

    flag = ["--storage-options", json.dumps(options_for(s3))]
    counted = CliRunner().invoke(main, ["count", "-f", "s3://bucket/set", "--json", *flag])
    assert json.loads(counted.stdout)["tokens"] == len(store) - len(TEXTS)
    with pytest.raises(OSError, match=r"cannot read s3://bucket/set .*`storage_options`"):
        tokmill.prepare(
            "s3://bucket/set", tmp_path / "no", storage_options=options_for(s3, "wrong")
        )


@pytest.mark.heavy
@pytest.mark.parametrize("drops", [1, 10**6])
def test_s3_with_connections_that_drop(s3, options_for, tmp_path, drops):
    dropped = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", s3)) as server:
                threading.Thread(target=self.pass_on_requests, args=[server], daemon=True).start()
                while data := server.recv(20_000):
                    self.request.sendall(data)
                    self.answered += len(data)
                    if self.answered > 50_000 and len(dropped) < drops:
                        dropped.append(self.request.shutdown(socket.SHUT_RDWR))

        def pass_on_requests(self, server):
            with suppress(OSError):
                while data := self.request.recv(65_536):
                    self.answered = 0
                    server.sendall(data)

    with serving(Relay) as port:
        try:
            found = texts_in(
                tokmill.prepare(
                    "s3://bucket/set/a.jsonl", tmp_path, storage_options=options_for(port)
                )
            )
        except OSError as error:
            found = str(error).partition(" (")[0]
    assert dropped
    assert found == (TEXTS[:30] if drops == 1 else "cannot read s3://bucket/set/a.jsonl")
