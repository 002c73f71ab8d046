"""Rank files, saved encodings, caches and downloads."""

import base64
import functools
import hashlib
import http.server
import json
import os
import socket
import sys
import threading
import traceback

import pytest
import requests
import tiktoken
import tiktoken.load
import tokmill
import tokmill.load
from click.testing import CliRunner
from tokmill._cli import main
from tokmill._formats import builtin, downloads, saved
from tokmill._tokenizer.alphabet import GPT2_BYTE_ORDER, to_printable
from tokmill.core import definition_of, encoding_of

from tests.support.needs import posix_only
from tests.support.oracles import BYTES
from tests.support.texts import real_text

RANKS = b"".join(
    b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in (BYTES | {b"ab": 256}).items()
)


def fingerprint(encoding):
    return saved.fingerprint(definition_of(encoding))


@pytest.fixture(scope="module")
def trained():
    return tokmill.train_from_iterator([real_text()], 600, pattern="cl100k_base")


def test_saving_and_loading(trained, tmp_path):
    trained.save(tmp_path / "saved")
    loaded = tokmill.load_encoding(tmp_path / "saved")
    assert (loaded.name, loaded.eot_token, fingerprint(loaded)) == (
        trained.name,
        599,
        fingerprint(trained),
    )
    assert loaded.encode(real_text()) == trained.encode(real_text())


def test_the_real_tiktoken_reads_our_rank_file(trained, tmp_path):
    path = tmp_path / "mine.tiktoken"
    trained.save(path, "tiktoken")
    ranks = tiktoken.load.load_tiktoken_bpe(str(path))
    theirs = tiktoken.Encoding(
        "", pat_str=trained._pat_str, mergeable_ranks=ranks, special_tokens={}
    )
    ours = tokmill.load_encoding(
        path, pattern="cl100k_base", special_tokens={"</s>": 599}, eot_token="</s>"
    )
    assert theirs.encode(real_text()) == ours.encode(real_text()) == trained.encode(real_text())
    assert ours.eot_token == 599
    with pytest.raises(ValueError, match=r"mine\.tiktoken.*pattern="):
        tokmill.load_encoding(path)


def test_the_name_says_the_format(trained, tmp_path):
    names = ["tokenizer.json", "My-Tokenizer.json", "a.tiktoken", "a.json", "a.model"]
    for name in names:
        trained.save(tmp_path / name)
    trained.save(tmp_path / "given.tiktoken", "tokmill")
    starts = [(tmp_path / name).read_bytes()[:4] for name in [*names, "given.tiktoken"]]
    assert starts == [b'{"ve', b'{"ve', b"AA==", b'{"fo', b'{"fo', b'{"fo']
    with pytest.raises(ValueError, match="does not write"):
        trained.save(tmp_path / "tokenizer.model")


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o440, 0o664])
def test_a_file_that_is_replaced_keeps_its_mode(trained, tmp_path, mode):
    def write():
        trained.save(tmp_path / "saved")
        trained.save_pretrained(tmp_path / "folder")
        tokmill.load.dump_tiktoken_bpe(BYTES, tmp_path / "ranks")
        store = tokmill.prepare_from_iterator(["a"], tmp_path / "store", overwrite=True)
        store.export(tmp_path / "a.npy", "npy", overwrite=True)
        return [path for path in tmp_path.rglob("*") if path.is_file()]

    for path in write():
        path.chmod(mode)
    assert {path.stat().st_mode & 0o777 for path in write()} == {mode}


def test_a_url_is_no_folder_to_save_in(trained, in_empty_folder):
    for save in (trained.save, trained.save_pretrained):
        with pytest.raises(ValueError, match="local path"):
            save("s3://bucket/model")
    assert list(in_empty_folder.iterdir()) == []


def test_cloud_storage_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "blobfile", None)
    with pytest.raises(ImportError, match=r"needs blobfile: pip install blobfile$"):
        tokmill.load.load_tiktoken_bpe("gs://bucket/ranks.tiktoken")


def test_a_copy_of_a_builtin_has_its_fingerprint(enc, tmp_path):
    enc.save(tmp_path / "copy")
    assert fingerprint(tokmill.load_encoding(tmp_path / "copy")) == fingerprint(
        tokmill.get_encoding("gpt2")
    )


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + RANKS,
        RANKS.replace(b"\n", b"\r\n"),
        RANKS.replace(b"\n", b" \n\n"),
        RANKS.strip(),
    ],
    ids=["bom", "crlf", "blank lines", "no last newline"],
)
def test_rank_files_as_people_save_them(tmp_path, data):
    (tmp_path / "ranks").write_bytes(data)
    assert tokmill.load.load_tiktoken_bpe(tmp_path / "ranks") == BYTES | {b"ab": 256}


@pytest.mark.parametrize("missing", range(2, 9))
def test_a_rank_file_cut_mid_line(tmp_path, missing):
    (tmp_path / "cut").write_bytes(RANKS[:-missing])
    with pytest.raises(ValueError, match=r"cut, line 257: .*cut short"):
        tokmill.load.load_tiktoken_bpe(str(tmp_path / "cut"))


def test_an_empty_file_is_called_that(tmp_path):
    (tmp_path / "tokenizer.json").touch()
    with pytest.raises(ValueError, match=r"tokenizer\.json is empty"):
        tokmill.load_encoding(tmp_path / "tokenizer.json")


def test_a_changed_local_file_is_read_again(tmp_path):
    for ranks in (BYTES, {b"": 0, b"x": 1}):
        tokmill.load.dump_tiktoken_bpe(ranks, str(tmp_path / "ranks"))
        assert tokmill.load.load_tiktoken_bpe(str(tmp_path / "ranks")) == ranks


def test_gpt2_file_pair(tmp_path):
    tokens = [bytes([byte]) for byte in GPT2_BYTE_ORDER] + [b" t", b" th"]
    (tmp_path / "vocab.bpe").write_text("#version: 0.2\nĠ t\nĠt h\n", "utf-8")
    (tmp_path / "encoder.json").write_text(
        json.dumps({to_printable(t): i for i, t in enumerate(tokens)})
    )
    paths = str(tmp_path / "vocab.bpe"), str(tmp_path / "encoder.json")
    assert tokmill.load.data_gym_to_mergeable_bpe_ranks(
        *paths
    ) == tiktoken.load.data_gym_to_mergeable_bpe_ranks(*paths)


@pytest.mark.parametrize(
    "change",
    [
        {"version": 1},
        {"version": 99},
        {"version": None},
        {"ranks": {"!": 1}},
        {"ranks": {"YQ==": -1}},
        {"ranks": []},
        {"definition": 7},
        {"pattern": "."},
        {"pre_tokenizers": [{"type": "split", "pattern": 5}]},
        {"pre_tokenizers": [{"type": "nfc"}]},
        {"added_tokens": [{"text": "", "id": 1}], "eot": None},
        {"added_tokens": []},
        {"model": {"merges": [[1, 2, 99999]]}},
    ],
    ids=str,
)
def test_a_damaged_saved_file(trained, tmp_path, change):
    path = tmp_path / "saved"
    trained.save(path)
    content = json.loads(path.read_text())
    (content if change.keys() <= content.keys() else content["definition"]).update(change)
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="saved"):
        tokmill.load_encoding(path)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for OpenAI's address, with a small vocabulary under cl100k_base's name."""
    served = tmp_path / "served"
    served.mkdir()
    (served / "cl100k_base.tiktoken").write_bytes(RANKS)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(builtin, "DOWNLOAD_FOLDER", f"http://127.0.0.1:{httpd.server_port}")
        monkeypatch.setitem(
            builtin.RANK_FILE_HASHES, "cl100k_base", hashlib.sha256(RANKS).hexdigest()
        )
        monkeypatch.setattr(downloads, "user_folder", lambda: str(tmp_path / "user"))
        monkeypatch.delenv("TIKTOKEN_CACHE_DIR")
        monkeypatch.setenv("no_proxy", "*")
        yield served / "cl100k_base.tiktoken"
        httpd.shutdown()


def load():
    return encoding_of(builtin.BUILTIN_ENCODINGS["cl100k_base"].definition()).encode("ab")


def test_a_download_is_kept_and_a_damaged_copy_replaced(server, tmp_path):
    assert load() == [256]
    (kept,) = (tmp_path / "user").iterdir()
    kept.write_bytes(b"damaged")
    assert load() == [256]
    server.unlink()
    assert load() == [256]


def test_a_wrong_download_is_not_kept(server, tmp_path):
    server.write_bytes(RANKS[:-9])
    with pytest.raises(ValueError, match="Hash mismatch"):
        load()
    assert not (tmp_path / "user").exists()


def test_the_offline_error_says_what_to_put_where(server, tmp_path):
    server.unlink()
    with pytest.raises(
        OSError, match=r"cl100k_base\.tiktoken.*save it as .*user.*TOKMILL_VOCAB_DIR"
    ):
        load()


@pytest.fixture
def recorder(monkeypatch):
    """Yields the address of a server that answers 404, and each request's path and credentials."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers["Authorization"]))
            self.send_error(404)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{httpd.server_port}", seen
        httpd.shutdown()


def test_a_download_takes_credentials_and_proxies_as_tiktoken_does(recorder, tmp_path, monkeypatch):
    address, seen = recorder

    def fetch(url):
        with pytest.raises(requests.HTTPError) as raised:
            tokmill.load.read_file(url)
        assert "secret" not in "".join(traceback.format_exception(raised.value, limit=0))
        return seen.pop()

    assert fetch(f"http://me:secret@{address}/a") == ("/a", "Basic bWU6c2VjcmV0")
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert fetch(f"http://{address}/a") == ("/a", "Basic bWU6c2VjcmV0")
    monkeypatch.setenv("ALL_PROXY", f"http://{address}")
    assert fetch(f"http://{address}/a")[0] == f"http://{address}/a"


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_download_takes_the_users_certificates(recorder, variable, tmp_path, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    monkeypatch.setenv(variable, str(tmp_path / "missing.pem"))
    with pytest.raises(OSError, match=r"missing\.pem"):
        tokmill.load.read_file(f"https://{recorder[0]}/a")


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr(downloads, "_TIMEOUT_SECONDS", 0.1)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(OSError, match="timed out"),
    ):
        tokmill.load.read_file(f"http://127.0.0.1:{silent.getsockname()[1]}/x")


def test_an_unwritable_cache(server, tmp_path, monkeypatch):
    (tmp_path / "user").write_text("a file in the way")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "user" / "cache"))
    assert load() == [256]


@pytest.mark.parametrize("variable", ["TOKMILL_VOCAB_DIR", "TIKTOKEN_CACHE_DIR"])
def test_fetch_prepares_an_offline_machine(server, tmp_path, monkeypatch, variable):
    assert (
        CliRunner().invoke(main, ["fetch", "cl100k_base", "-o", tmp_path / "carried"]).exit_code
        == 0
    )
    server.unlink()
    os.rename(tmp_path / "user", tmp_path / "cached")
    for folder in ("carried", "cached"):  # under the plain name, and under the cache name
        monkeypatch.setenv(variable, str(tmp_path / folder))
        assert load() == [256]
