"""Stores at URLs: in fsspec's memory, and on real S3 servers behind a proxy."""

import itertools
import json
import pickle
import random
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest
import tokmill
from click.testing import CliRunner
from tokmill._cli import main
from tokmill._prepare import plan
from tokmill._store import bucket
from tokmill._store.bucket import Bucket

from tests.support import observed
from tests.support.corpus_files import lines
from tests.support.frozen_recipes import FROZEN
from tests.support.needs import needs_torch
from tests.support.s3 import SECRET, Proxy, options_for, s3_server
from tests.support.stores import all_documents, all_texts, contents
from tests.support.texts import documents

fsspec = pytest.importorskip("fsspec")

pytestmark = [
    pytest.mark.filterwarnings("ignore:left out"),
    pytest.mark.usefixtures("corpus", "only_loopback"),
]
PARTS = {"part_size": 40_000, "validation": 0.3}
SERVERS = [pytest.param(name, marks=pytest.mark.heavy) for name in ("minio", "rclone")]
on_minio = pytest.mark.parametrize("server", SERVERS[:1], indirect=True)
in_memory = pytest.mark.parametrize("server", [None], indirect=True)


class Place(NamedTuple):
    url: str
    options: dict
    proxy: Proxy | None = None

    def prepare(self, files, **options):
        return tokmill.prepare(files, self.url, storage_options=self.options, **options)

    def open(self, **options):
        return tokmill.TokenStore(self.url, storage_options=self.options, **options)

    def files(self):
        system, root = fsspec.core.url_to_fs(self.url, **self.options)
        system.invalidate_cache()
        return {path[len(root) + 1 :]: system.cat_file(path) for path in system.find(root)}


def files_in(folder):
    return {Path(n).as_posix(): data for n, data in contents(folder).items() if data is not False}


@pytest.fixture
def corpus(in_empty_folder):
    Path("a.jsonl").write_text(lines(*documents()[:30]))
    Path("b.jsonl").write_text(lines(*documents()[30:]))


@pytest.fixture(scope="module", params=[None, *SERVERS])
def server(request, tmp_path_factory):
    if request.param is None:
        yield None
        return
    pytest.importorskip("s3fs")
    with s3_server(request.param, tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def place(server):
    if server is None:
        yield Place(f"memory://{uuid.uuid4().hex}/store", {})
        return
    with Proxy(server) as proxy:
        yield Place(f"s3://bucket/{uuid.uuid4().hex}/store", options_for(proxy.port), proxy)


def test_a_bucket_gets_the_files_that_a_folder_would(place):
    for name, how in [("a", {}), ("b", {"append": True}), ("b", {"overwrite": True})]:
        local = tokmill.prepare(f"{name}.jsonl", "local", keep="text", **how, **PARTS)
        store = place.prepare(f"{name}.jsonl", keep="text", **how, **PARTS)
        assert place.files() == files_in(local.path)
    for remote in (store, place.open(), pickle.loads(pickle.dumps(store))):
        remote.verify()
        assert all_documents(remote) == all_documents(local)
        assert remote.validation[::7].tolist() == local.validation[::7].tolist()
        assert (remote.origin(9), remote.column("text")[9]) == (
            local.origin(9),
            all_texts(local)[9],
        )
    assert len(pickle.loads(pickle.dumps(store.validation))) == len(local.validation)
    with pytest.raises(FileExistsError, match="already holds a store"):
        place.prepare("a.jsonl")
    assert sorted(path.name for path in Path().iterdir()) == ["a.jsonl", "b.jsonl", "local"]


def test_export_to_a_bucket(place):
    store = tokmill.prepare("a.jsonl", "local", validation=0.3)
    store.export(f"{place.url}/", "megatron", storage_options=place.options)
    store.export("exported/", "megatron")
    assert place.files() == files_in(Path("exported"))
    with pytest.raises(FileExistsError, match="not a token store"):
        place.prepare("a.jsonl", overwrite=True)


def test_the_commands(place):
    def run(*arguments):
        flag = ["--storage-options", json.dumps(place.options)]
        result = CliRunner().invoke(main, [*arguments, *flag], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    assert f"to {place.url} in" in run("prepare", "a.jsonl", "-o", place.url)
    assert json.loads(run("inspect", place.url, "--verify", "--json"))["documents"] == 30
    assert "a.jsonl:1\n" in run("sample", place.url, "--step", "0", "--order", "sequential")


@needs_torch
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("WindowLoader", {"order": "random", "extras": ["position_ids"]}),
        ("WindowLoader", {"order": "shuffled", "rank": 1, "world_size": 3}),
        ("WindowLoader", {"order": "sequential"}),
        ("DocumentLoader", {"packing": "best_fit"}),
        ("DocumentLoader", {"packing": "pad"}),
    ],
)
@pytest.mark.parametrize(
    ("server", "data"),
    [
        *((None, data) for data in ("texts", "chats", "mixture")),
        pytest.param("rclone", "mixture", marks=pytest.mark.heavy),
    ],
    indirect=["server"],
)
def test_batches_and_states_are_those_of_a_local_store(place, kind, options, data):
    chat = observed.CHAT
    Path("chats.jsonl").write_text(
        "".join(json.dumps(chat * (n % 3 + 1)) + "\n" for n in range(99))
    )
    name = "chats.jsonl" if data == "chats" else "a.jsonl"
    how = {"part_size": 4000, "field": "messages"} if data == "chats" else PARTS
    stores = [tokmill.prepare(name, "local", **how), place.prepare(name, **how)]
    if data == "mixture":
        other = tokmill.prepare("b.jsonl", "other")
        stores = [tokmill.Mixture({store: 0.7, other: 0.3}) for store in stores]
    local, remote, resumed = (
        getattr(tokmill, kind)(store, 4, 64, **options) for store in (*stores, stores[1])
    )
    assert observed.of_batches(remote, 5) == observed.of_batches(local, 5)
    assert remote.state_dict() == local.state_dict()
    resumed.load_state_dict(local.state_dict())
    local.load_state_dict(remote.state_dict())
    assert observed.of_batches(resumed, 5) == observed.of_batches(local, 5)


@needs_torch
@on_minio
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_and_connections_that_drop(place, start_method):
    from torch.utils.data import DataLoader

    local, remote = tokmill.prepare("a.jsonl", "local"), place.prepare("a.jsonl")
    rng = random.Random(0)
    place.proxy.delay = 0.005
    place.proxy.fate = lambda *_: rng.choice(["request", "answer", "end", *[None] * 27])
    workers = {"num_workers": 2, "multiprocessing_context": start_method}
    batches = DataLoader(tokmill.WindowLoader(remote, 64, 32), batch_size=None, **workers)
    assert observed.of_batches(batches, 6) == observed.of_batches(
        tokmill.WindowLoader(local, 64, 32), 6
    )


@needs_torch
@in_memory
def test_a_batch_that_fails_is_not_skipped(place, monkeypatch):
    local = tokmill.WindowLoader(tokmill.prepare("a.jsonl", "local"), 300, 8)
    remote = tokmill.WindowLoader(place.prepare("a.jsonl"), 300, 8)
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "_request", lose_connection_at(0, ("read",)))
        with pytest.raises(ConnectionError):
            next(iter(remote))
    assert observed.of_batches(remote) == observed.of_batches(local)


@pytest.mark.parametrize("server", SERVERS, indirect=True)
@pytest.mark.parametrize("can_sign", [True, False])
def test_ranges_are_read_through_signed_urls_or_else_without(place, can_sign):
    local, remote = tokmill.prepare("a.jsonl", "local"), place.prepare("a.jsonl")
    place.proxy.requests.clear()
    place.proxy.fate = lambda _, path: None if can_sign or "?" not in path else "request"
    for start in random.Random(0).sample(range(len(local)), 10):
        assert remote[start : start + 999].tolist() == local[start : start + 999].tolist()
    signed = ["X-Amz-Signature=" in path for _, path in place.proxy.requests]
    assert (signed.count(True), signed.count(False)) == ((10, 0) if can_sign else (3, 10))


@on_minio
def test_opening_reads_only_the_manifest(place):
    place.prepare("a.jsonl", **PARTS)
    place.proxy.requests.clear()
    store = place.open()
    assert store.num_documents + store.validation.num_documents == 30
    assert place.proxy.requests == [("GET", f"{place.url[4:]}/manifest.json")]


def test_a_store_that_is_replaced_while_open(place):
    old = place.prepare("a.jsonl")
    place.prepare("b.jsonl", append=True)
    old.verify()
    assert all_texts(old) == documents()[:30]
    place.prepare("b.jsonl", overwrite=True)
    for read in (old.verify, lambda: old[:]):
        with pytest.raises(ValueError, match="has been replaced since it was opened"):
            read()


def test_an_unchanged_input_in_a_bucket_is_not_read_again(place, monkeypatch):
    system, root = fsspec.core.url_to_fs(place.url, **place.options)
    system.put_file("a.jsonl", f"{root}-in/a.jsonl")
    place.prepare(f"{place.url}-in")
    system.put_file("b.jsonl", f"{root}-in/b.jsonl")
    monkeypatch.setattr("tokmill._prepare.appending.blocks_in", None)
    assert all_texts(place.prepare(f"{place.url}-in", append=True)) == documents()


@pytest.mark.parametrize("name", ["bytes", "characters-chat"])
def test_a_released_store_that_was_copied_to_a_bucket(place, name):
    old = shutil.copytree(FROZEN / "70226f5" / "stores" / name, Path("old"))
    system, root = fsspec.core.url_to_fs(place.url, **place.options)
    system.pipe({f"{root}/{file}": data for file, data in files_in(old).items()})
    store = place.open()
    store.verify()
    assert observed.of_store(store) == observed.of_store(tokmill.TokenStore(old))
    more = [observed.CHAT if "chat" in name else "lowest"] * 9
    options = {"encoding": store.encoding, "validation": 0.3, "append": True}
    tokmill.prepare_from_iterator(more, old, **options)
    tokmill.prepare_from_iterator(more, place.url, storage_options=place.options, **options)
    assert place.files() == files_in(old)
    store.validation.verify()


def lose_connection_at(step, verbs=("read", "list", "write", "delete"), is_answer_lost=False):
    steps, request = itertools.count(), Bucket._request

    def failing(self, verb, file, send):
        number = next(steps) if verb in verbs else -1
        if number < step:
            return request(self, verb, file, send)
        if number == step and is_answer_lost:
            request(self, verb, file, send)
        raise ConnectionError

    return failing


def seen_at(place):
    try:
        store = place.open()
    except (ValueError, FileNotFoundError):
        return None
    store.verify()
    return store[:].tolist(), store.validation[:].tolist()


@in_memory
@pytest.mark.heavy
@pytest.mark.parametrize("job", ["prepare", "append", "overwrite"])
@pytest.mark.parametrize("is_answer_lost", [False, True])
def test_a_lost_connection_at_every_step(place, job, is_answer_lost, monkeypatch):
    """To the bucket, a kill looks the same."""
    monkeypatch.setattr(bucket, "CLAIM_SECONDS", 0.01)
    Path("a.jsonl").write_text(lines(*"abcdefgh"))
    Path("b.jsonl").write_text(lines(*"ijklmnop"))
    options = {"part_size": 60, "validation": 0.3, "num_threads": 1}
    how = {} if job == "prepare" else {job: True}

    def begin():
        fresh = place._replace(url=f"{place.url}-{uuid.uuid4().hex}")
        if job != "prepare":
            fresh.prepare("a.jsonl", **options)
        return fresh

    old = seen_at(whole := begin())
    whole.prepare("b.jsonl", **how, **options)
    new = seen_at(whole)
    for step in itertools.count():
        out = begin()
        with monkeypatch.context() as patch:
            failing = lose_connection_at(step, ("write", "delete"), is_answer_lost)
            patch.setattr(Bucket, "_request", failing)
            try:
                out.prepare("b.jsonl", **how, **options)
                break
            except ConnectionError:
                pass
        assert seen_at(out) in (old, new), step
        out.prepare("b.jsonl", **how, **options)
        assert out.files() == whole.files(), step
    assert step > 10
    assert seen_at(out) == new


@pytest.mark.parametrize("server", SERVERS, indirect=True)
@pytest.mark.parametrize("lost", ["request", "answer"])
def test_every_request_fails_once(place, lost):
    tried = set()

    def fate(*request):
        is_new = request not in tried
        tried.add(request)
        return lost if is_new else None

    place.proxy.fate = fate
    for name in "ab":
        place.prepare(f"{name}.jsonl", append=True, validation=0.3)
        local = tokmill.prepare(f"{name}.jsonl", "local", append=True, validation=0.3)
    assert place.files() == files_in(local.path)


def test_the_slower_of_two_writers_is_told(place):
    def texts():
        yield "slow"
        tokmill.prepare_from_iterator(["quick"], place.url, **options)

    options = {"storage_options": place.options, "append": True}
    tokmill.prepare_from_iterator(["first"], place.url, **options)
    with pytest.raises(FileExistsError, match="another run was writing"):
        tokmill.prepare_from_iterator(texts(), place.url, **options)
    store = tokmill.prepare_from_iterator(["slow"], place.url, **options)
    store.verify()
    assert all_texts(store) == ["first", "quick", "slow"]
    assert len(place.files()) == 1 + 3 * 4


@in_memory
def test_a_writer_that_is_refused_spares_anothers_equal_shard(place, monkeypatch):
    def be_overtaken(*arguments, require=plan.require_fields):
        monkeypatch.setattr(plan, "require_fields", require)
        place.prepare("a.jsonl", overwrite=True)
        require(*arguments)

    monkeypatch.setattr(plan, "require_fields", be_overtaken)
    with pytest.raises(ValueError, match="names the field 'typo'"):
        place.prepare("a.jsonl", filters=[("typo", "not in", [1])])
    place.open().verify()


@in_memory
@pytest.mark.parametrize("afterwards", ["nothing", "another append", "no connection"])
def test_an_iterators_commit_whose_answer_is_lost(place, afterwards, monkeypatch):
    def append(text):
        return tokmill.prepare_from_iterator([text], place.url, append=True)

    def commit_and_fail(*arguments, commit=Bucket.write_if_unchanged):
        monkeypatch.setattr(Bucket, "write_if_unchanged", commit)
        commit(*arguments)
        if afterwards == "another append":
            append("later")
        elif afterwards == "no connection":
            monkeypatch.setattr(Bucket, "_request", lose_connection_at(0))
        raise ConnectionError

    append("old")
    monkeypatch.setattr(bucket, "CLAIM_SECONDS", 0.01)
    monkeypatch.setattr(Bucket, "write_if_unchanged", commit_and_fail)
    if afterwards == "no connection":
        with pytest.raises(OSError, match="may hold these documents or not"):
            append("new")
    else:
        assert all_texts(append("new")) == ["old", "new", "later"][: 2 + (afterwards != "nothing")]


def test_writers_that_race_lose_nothing(place, monkeypatch):
    monkeypatch.setattr(bucket.random.Random, "uniform", lambda self, *_: self.random() / 9)

    def append(text):
        while True:
            try:
                options = {"storage_options": place.options, "append": True}
                return tokmill.prepare_from_iterator([text], place.url, **options)
            except FileExistsError as error:
                assert "another run" in str(error)  # noqa: PT017

    append("first")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, "abcd"))
    place.open().verify()
    assert sorted(all_texts(place.open())) == [*"abcd", "first"]


@on_minio
@pytest.mark.parametrize("old", [None, b"old"])
def test_the_conditional_put_alone_keeps_two_commits_apart(place, old, monkeypatch):
    storage, read = Bucket(place.url, place.options), Bucket.read_if_there
    both_have_read, first_reads = threading.Barrier(2), itertools.count()

    def read_together(self, file):
        found = read(self, file)
        if next(first_reads) < 2:
            both_have_read.wait()
        return found

    if old is not None:
        storage.write("file", old)
    monkeypatch.setattr(Bucket, "read_if_there", read_together)
    with ThreadPoolExecutor(2) as pool:
        won = list(pool.map(lambda new: storage.write_if_unchanged("file", old, new), [b"a", b"b"]))
    assert sorted(won) == [False, True]
    assert storage.read("file") == [b"a", b"b"][won.index(True)]


@on_minio
def test_errors_name_the_cause_and_no_secret(place):
    with pytest.raises(OSError, match=r"cannot \w+ s3://bucket/.*`storage_options`") as wrong:
        place._replace(options=options_for(place.proxy.port, "wrong-secret")).prepare("a.jsonl")
    assert "wrong-secret" not in str(wrong.value)
    with pytest.raises(FileNotFoundError, match="there is no such bucket"):
        place._replace(url="s3://missing/store").prepare("a.jsonl")
    with pytest.raises(FileNotFoundError, match="there is no token store here"):
        place.open()
    store = place.prepare("a.jsonl")
    assert SECRET not in f"{store!r} {store.path} {place.files()}"


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (Path("memory://store"), "a Path drops one"),
        ("memory://bucket//store", "two slashes in a row"),
        ("simplecache::memory://store", "has a `cache=` of its own"),
        ("memory://store?token=SECRET", "cannot have a query string"),
        ("s3://key:SEC/RET@bucket/store", "give the credentials in `storage_options=`"),
    ],
)
def test_urls_that_are_refused(out, message):
    with pytest.raises(ValueError, match=message) as refusal:
        tokmill.prepare("a.jsonl", out)
    assert "SEC" not in str(refusal.value)
    assert len(list(Path().iterdir())) == 2
