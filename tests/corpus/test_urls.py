"""Corpora at URLs: in memory, on a web server, and on a real S3 server. All are on loopback."""

import gzip
import http.server
import itertools
import json
import socketserver
import threading
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from multiprocessing import get_context

import aiohttp
import fsspec
import pytest
import tokmill
from click.testing import CliRunner
from tokmill._cli import main
from tokmill._corpus.locations import Location, file_system, links_of, url_errors, without_secrets
from tokmill._corpus.sampling import sample_of

from tests.support.corpus_files import lines, parquet, tar, zipped
from tests.support.s3 import SECRET, Proxy, options_for, s3_server
from tests.support.stores import all_texts, contents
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
    assert all_texts(tokmill.prepare(url, tmp_path / "all", part_size=50_000)) == TEXTS
    assert all_texts(tokmill.prepare(f"{url}/**/*.gz", tmp_path / "some")) == TEXTS[30:40]
    assert (
        tokmill.train(url, 300)._mergeable_ranks
        == tokmill.train_from_iterator(TEXTS, 300)._mergeable_ranks
    )
    assert (
        all_texts(tokmill.prepare(f"zip://*.jsonl::{url}/e.zip", tmp_path / "chained"))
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
        assert all_texts(tokmill.prepare(urls, tmp_path / "out", part_size=50_000)) == TEXTS
        with pytest.raises(OSError, match=rf"cannot read {site}/a\.jsonl \(") as failure:
            tokmill.prepare(f"{site}/a.jsonl?cut={SECRET}", tmp_path / "cut")
    assert SECRET not in str(failure.value) + str(contents(tmp_path))


def answering(status, content=b"", **headers):
    class Answer(Files):
        def do_HEAD(self):
            self.send_response(status)
            for name, value in {"Content_Length": len(content), **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            return content

    return serving(Answer)


TWO_FRAMES = gzip.compress(lines("a").encode()) + gzip.compress(lines("b").encode())


@pytest.mark.parametrize(
    ("name", "encoding", "content"),
    [
        ("a.jsonl.gz", "gzip", TWO_FRAMES),
        ("a.jsonl.gz", "gzip", gzip.compress(TWO_FRAMES)),
        ("a.jsonl", "gzip", TWO_FRAMES),
        ("a.parquet", "gzip", gzip.compress(parquet("a", "b"))),
        ("a.jsonl.gz", "deflate", zlib.compress(TWO_FRAMES)),
        ("records", "identity", lines("a", "b").encode()),
    ],
    ids=range(6),
)
def test_content_encodings(name, encoding, content):
    with answering(200, content, Content_Encoding=encoding) as port:
        url = f"http://127.0.0.1:{port}/{name}"
        assert sample_of([url, f"{url}?again"], {}, 99) == ["a", "b"]


@pytest.mark.parametrize("status", [401, 403, 404, 500, 503])
@pytest.mark.parametrize("chain", ["", "zip://*.txt::"])
def test_a_status_is_named_and_no_secret(status, chain):
    if chain and version("fsspec") == "2024.2.0":
        pytest.skip("this fsspec takes every failure of an inner link for a missing file")
    with answering(status) as port, pytest.raises(OSError, match=r"/a\.zip") as failure:
        sample_of(f"{chain}http://me:{SECRET}@127.0.0.1:{port}/a.zip?{SECRET}", {}, 99)
    assert ("no such file" if status == 404 else f"status {status}") in str(failure.value)
    assert SECRET not in str(failure.value)
    assert failure.value.__context__ is failure.value.__cause__ is None


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:SECRET@host:8/a@b?SECRET", "https://host:8/a@b"),
        ("https://host?to=a@SECRET", "https://host"),
        ("abfs://container@account/a?sig=SECRET", "abfs://container@account/a"),
        ("s3://key:SEC/RET@bucket/a?.txt", "s3://bucket/a?.txt"),
        ("zip://a?.txt::https://[::1]/a.zip?key=SECRET", "zip://a?.txt::https://[::1]/a.zip"),
    ],
)
def test_secrets_are_removed(url, shown):
    assert without_secrets(url) == shown
    with pytest.raises(OSError, match="cannot read") as failure, url_errors(url):
        raise RuntimeError(f"{url} or {url.rpartition('://')[2]}")
    assert "SEC" not in str(failure.value)


def test_an_ipv6_address_is_not_taken_for_a_chain():
    archive = "s3://[fe80::1]:9000/a.zip"
    assert links_of(archive) == [archive]
    assert links_of(f"cache::zip://a.txt::{archive}") == ["cache", "zip://a.txt", archive]


def test_a_download_may_take_any_time():
    timeout = file_system("http://127.0.0.1/a", {})[0].client_kwargs["timeout"]
    assert (timeout.total, timeout.sock_read) == (None, 300)
    own = {"client_kwargs": {"timeout": aiohttp.ClientTimeout(5)}}
    assert file_system("http://127.0.0.1/a", own)[0].client_kwargs == own["client_kwargs"]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Yields the server's port."""
    root = tmp_path_factory.mktemp("s3")
    for name, content in FILES.items():
        (root / "bucket" / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "bucket" / "set" / name).write_bytes(content)
    with s3_server("rclone", root) as port:
        yield port


@pytest.mark.heavy
def test_s3(s3, only_loopback, tmp_path):
    options = {"storage_options": options_for(s3), "part_size": 50_000}
    store = tokmill.prepare("s3://bucket/set", tmp_path / "out", **options)
    assert all_texts(store) == TEXTS
    assert SECRET not in str(contents(tmp_path))
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        tokmill.prepare("s3://bucket/set/", tmp_path / "pool", executor=pool, **options)
    assert contents(tmp_path / "pool") == contents(store.path)

    grown = tokmill.prepare("s3://bucket/set/*.jsonl", tmp_path / "grown", **options)
    assert all_texts(grown) == TEXTS[:30]
    assert (
        all_texts(tokmill.prepare("s3://bucket/set", grown.path, append=True, **options)) == TEXTS
    )

    flag = ["--storage-options", json.dumps(options_for(s3))]
    counted = CliRunner().invoke(main, ["count", "-f", "s3://bucket/set", "--json", *flag])
    assert json.loads(counted.stdout)["tokens"] == len(store) - len(TEXTS)
    with pytest.raises(OSError, match=r"cannot read s3://bucket/set .*`storage_options`"):
        tokmill.prepare(
            "s3://bucket/set", tmp_path / "no", storage_options=options_for(s3, "wrong")
        )


@pytest.mark.heavy
@pytest.mark.parametrize("drops", [1, 10**6])
def test_s3_with_connections_that_drop(s3, only_loopback, tmp_path, drops):
    downloads = itertools.count()

    def fate(method, path):
        is_download = method == "GET" and path.endswith("a.jsonl")
        return "end" if is_download and next(downloads) < drops else None

    with Proxy(s3) as proxy:
        proxy.fate, port = fate, proxy.port
        try:
            found = all_texts(
                tokmill.prepare(
                    "s3://bucket/set/a.jsonl", tmp_path, storage_options=options_for(port)
                )
            )
        except OSError as error:
            found = str(error).partition(" (")[0]
    assert next(downloads) > 1
    assert found == (TEXTS[:30] if drops == 1 else "cannot read s3://bucket/set/a.jsonl")


class Pages(Files):
    """Its query says which page, and it does not state a page's length."""

    def do_HEAD(self):
        self.send_response(200)
        self.end_headers()
        return lines(f"Page {self.path[-1]}").encode()


def test_appending_pages_of_unknown_length(tmp_path):
    with serving(Pages) as port:
        for page in (1, 2, 1, 2):
            url = f"http://127.0.0.1:{port}/a.jsonl?key={SECRET}&page={page}"
            store = tokmill.prepare(url, tmp_path, append=True)
    assert all_texts(store) == ["Page 1", "Page 2"]
    assert SECRET not in str(contents(tmp_path))


@pytest.mark.parametrize("knows_ranges", [True, False])
def test_a_store_on_a_web_server(tmp_path, knows_ranges):
    class Store(Files):
        def do_GET(self):
            name, _, query = self.path[1:].partition("?")
            if query != SECRET or not (tmp_path / name).is_file():
                return self.send_error(404)
            content = (tmp_path / name).read_bytes()
            if knows_ranges and (wanted := self.headers["Range"]):
                first, last = map(int, wanted.removeprefix("bytes=").split("-"))
                content = content[first : last + 1]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(content)

    local = tokmill.prepare_from_iterator(TEXTS[:9], tmp_path / "store", validation=0.3)
    with serving(Store) as port:
        store = tokmill.TokenStore(f"http://127.0.0.1:{port}/store?{SECRET}")
        assert SECRET not in f"{store} {store.validation}"
        if knows_ranges:
            store.verify()
            assert all_texts(store.validation) == all_texts(local.validation)
        else:
            with pytest.raises(ValueError, match="bytes for a range of"):
                store.document(1)
        with pytest.raises(FileNotFoundError, match="there is no token store here"):
            tokmill.TokenStore(f"http://127.0.0.1:{port}/nothing?{SECRET}")


def test_readers_of_one_file_in_memory_have_their_own_positions(tmp_path):
    content = bytes(range(251)) * 1000
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/a.txt", content)
    location = Location.of_url(f"memory://{tmp_path.name}/a.txt", {})
    with location.open(sparsely=True) as first:
        start = first.read(10)
        with location.open(sparsely=True) as second:
            assert second.read(100_000) == content[:100_000]
        assert start + first.read() == content
