"""What follows a document into a curated store, shuffling, workers, resuming and the command."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
import pytest
import tokmill
from click.testing import CliRunner
from tokmill._cli import main
from tokmill._curate.tasks import Tasks
from tokmill._store.token_store import data_of

from tests.support.conversations import assistant, user
from tests.support.curation import corpus_with_near_duplicates, shards_of, texts_in
from tests.support.processes import ROOT

pytestmark = pytest.mark.usefixtures("small_parts")

TEXTS = corpus_with_near_duplicates(300)
EVERYTHING = {"duplicates": "near", "decontaminate": {"q": TEXTS[7]}, "shuffle": True}
# It keeps only the last answer's reasoning, so each answer needs a document.
FORGETFUL = (
    "{% for m in messages %}{{ m.role }}: {{ m.reasoning_content if loop.last }}{{ m.content }}"
    "<|endoftext|>{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
)


def record_of(kind, number):
    """Every seventh repeats an earlier one."""
    n = number - 3 * (number % 7 == 6)
    turns = [user(f"Q{n}"), assistant(f"A{n}", reasoning_content="Hm")] * (1 + n % 3)
    answers = [assistant("Call"), user("More"), assistant("B" * (n % 5))][n % 2 * 2 :]
    fields = {
        "text": {"text": f"Text {n}" + " so" * (n % 9)},
        "chat": {"messages": turns},
        "preference": {"prompt": turns[:1], "chosen": answers, "rejected": "No", "margin": n},
        "unpaired": {"prompt": f"Q{n}", "completion": " A", "label": n % 2 == 0},
        "prompt": {"prompt": turns[:1]},
    }
    return fields[kind] | {"id": number, "tags": ["é", number]}


def documents_of(store):
    """Returns all that is known of each document."""
    data, items = data_of(store), [None] * store.num_documents
    if store.kind in ("preference", "unpaired"):
        own = ("prompt_ids", "chosen_ids", "completion_ids", "label", "margin")
        items = [[item.get(key) for key in own] for item in tokmill.PreferenceDataset(store, 999)]
    masks = (store.loss_mask(*data.documents.span(n)) for n in range(store.num_documents))
    columns = {name: store.column(name) for name in store.columns}
    return [
        repr(
            [
                store.origin(number),
                store.document(number).tolist(),
                None if mask is None else mask.tolist(),
                [columns[name][number] if name in columns else None for name in ("id", "tags")],
                items[number],
            ]
        )
        for number, mask in enumerate(masks)
    ]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", ["text", "chat", "preference", "unpaired", "prompt"])
def test_all_that_is_stored_follows_its_document(tmp_path, folder, curated, kind, shuffle):
    options = {"chat_template": FORGETFUL} if kind == "chat" else {}
    inputs = []
    for name, numbers, keep in [("a", range(140), ["id"]), ("b", range(100, 200), ["tags", "id"])]:
        file = tmp_path / f"{name}.jsonl"
        file.write_text("".join(json.dumps(record_of(kind, n)) + "\n" for n in numbers))
        how = {"keep": keep, "part_size": 3000, "validation": 0.1}
        inputs.append(tokmill.prepare(file, folder(), **how, **options))
    before = list(map(shards_of, inputs))
    clean = tokmill.TokenStore(curated(inputs, shuffle=shuffle).path)
    clean.verify()

    removed = {(each.store, each.document) for each in clean.removed}
    kept = [
        document
        for index, store in enumerate(inputs)
        for number, document in enumerate(documents_of(store))
        if (index, number) not in removed
    ]
    found = documents_of(clean)
    assert (sorted(found), found == kept) == (sorted(kept), not shuffle)
    assert documents_of(clean.validation) == [d for s in inputs for d in documents_of(s.validation)]
    assert before == list(map(shards_of, inputs))

    # A record's documents are all there, together and in order.
    records = [list(run) for _, run in groupby(found, lambda each: each.partition(")")[0])]
    expected = [list(run) for _, run in groupby(kept, lambda each: each.partition(")")[0])]
    assert sorted(records) == sorted(expected)
    assert len(records) == clean.records.stored
    ids = list(clean.column("id"))
    if kind != "prompt":  # whose kept fields count too, and all differ
        assert Counter(ids) == {n: 1 + n % 3 if kind == "chat" else 1 for n in ids if n % 7 != 6}
    assert not curated(clean).removed


def test_conversations_with_equal_origins_stay_apart(stored, curated):
    inputs = [stored([record_of("chat", n)], chat_template=FORGETFUL) for n in (1, 2)]
    joined = curated(inputs)
    again = curated([inputs[0], joined])
    assert (again.records.stored, again.num_documents, len(again.removed)) == (2, 5, 2)


def test_shuffling_is_even_and_goes_by_the_seed(stored, curated):
    store = stored([number] for number in range(4000))
    first, again, other = (curated(store, shuffle=True, seed=s)[::2] for s in (1, 1, 2))
    assert sorted(first) == list(range(4000))
    assert list(first) == list(again) != list(other)
    assert abs(np.corrcoef(first, np.arange(4000))[0, 1]) < 0.05
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.05


def test_the_result_is_the_same_with_any_workers(stored, curated):
    distributed = pytest.importorskip("distributed")
    store = stored(TEXTS, validation=0.1, encoding=tokmill.train_from_iterator(TEXTS, 400))
    expected = shards_of(curated(store, num_threads=1, **EVERYTHING))
    assert shards_of(curated(store, num_threads=3, **EVERYTHING)) == expected
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        clean = curated(store, executor=client, **EVERYTHING)
    assert shards_of(clean) == expected


def test_from_a_bucket_to_a_bucket(stored, curated):
    pytest.importorskip("fsspec")
    expected = curated(stored(TEXTS, validation=0.1), **EVERYTHING)
    tokmill.prepare_from_iterator(TEXTS, "memory://curate/raw", validation=0.1, overwrite=True)
    clean = tokmill.curate(
        "memory://curate/raw", "memory://curate/clean", overwrite=True, **EVERYTHING
    )
    assert (texts_in(clean), clean.removed[:]) == (texts_in(expected), expected.removed[:])
    assert not data_of(clean).files.storage.list("unfinished")
    with pytest.raises(ValueError, match="never changed"):
        tokmill.curate("memory://curate/raw", "memory:///curate/raw/", overwrite=True)


@pytest.mark.parametrize("step", ["scan", "match", "verify", "scatter", "write"])
def test_it_goes_on_from_where_it_was_stopped(stored, curated, tmp_path, monkeypatch, step):
    store, calls = stored(TEXTS), []
    expected = shards_of(curated(store, **EVERYTHING))
    run = getattr(Tasks, step)

    def fail_once(tasks, number):
        calls.append(number)
        if calls.count(1) == 1 and number == 1:
            raise OSError("the disk is full")
        return run(tasks, number)

    monkeypatch.setattr(Tasks, step, fail_once)
    with ThreadPoolExecutor(1) as executor:
        with pytest.raises(OSError, match="disk is full"):
            tokmill.curate(store, tmp_path / "out", executor=executor, **EVERYTHING)
        with pytest.raises(ValueError, match="unfinished store"):
            tokmill.TokenStore(tmp_path / "out")
        clean = tokmill.curate(store, tmp_path / "out", executor=executor, **EVERYTHING)
    assert shards_of(clean) == expected
    assert (calls.count(0), calls.count(1)) == (1, 2)
    assert not (tmp_path / "out" / "unfinished").exists()


def test_a_stopped_run_is_not_resumed_with_other_items(stored, tmp_path, monkeypatch):
    def fail(tasks, number):
        raise OSError("the disk is full")

    store = stored(TEXTS[:20])
    with monkeypatch.context() as patch:
        patch.setattr(Tasks, "write", fail)
        with pytest.raises(OSError, match="disk is full"):
            tokmill.curate(store, tmp_path / "out", decontaminate={"q": TEXTS[7]})
    clean = tokmill.curate(store, tmp_path / "out", decontaminate={"q": TEXTS[8]})
    fresh = tokmill.curate(store, tmp_path / "fresh", decontaminate={"q": TEXTS[8]})
    assert texts_in(clean) == texts_in(fresh)
    assert TEXTS[8] not in texts_in(clean)


def test_stores_of_earlier_releases(curated):
    manifests = sorted((ROOT / "tests" / "frozen").rglob("manifest.json"))
    folders = [m.parent for m in manifests if not {"validation", "tokmill-incoming"} & {*m.parts}]
    stores = list(map(tokmill.TokenStore, folders))
    assert len(stores) >= 3
    for store in stores:
        clean = curated([store, store])
        clean.verify()
        assert clean.encoding.n_vocab == store.encoding.n_vocab
        assert clean.document(0).tolist() == store.document(0).tolist()
        assert len(clean.removed) >= store.num_documents


def test_what_is_refused(stored, curated, tmp_path):
    store = stored(map(str, range(50)), validation=0.2)
    store.export(tmp_path / "ids.npy", "npy")
    (tmp_path / "link").symlink_to(store.path)
    for out in (store.path, tmp_path / "link", store.path / "validation"):
        with pytest.raises(ValueError, match="never changed"):
            tokmill.curate(store, out, overwrite=True)
    refused = {
        "different tokenizers": [store, stored(["a"], encoding="p50k_base")],
        "different `eot`": [store, stored(["a"], eot=None)],
        "holds texts and .* holds prompts": [store, stored([{"prompt": "a"}])],
        "is another tool's": tmp_path / "ids.npy",
        "`stores` is empty": [],
    }
    for cause, stores in refused.items():
        with pytest.raises(ValueError, match=cause):
            curated(stores)
    with pytest.raises(ValueError, match="every training document was removed"):
        curated(stored([TEXTS[0]]), decontaminate={"q": TEXTS[0]})
    with pytest.raises(ValueError, match="has no effect"):
        curated(store, similarity=0.5)
    clean = curated(store)
    with pytest.raises(FileExistsError, match=r"`overwrite=True` replaces it$"):
        tokmill.curate(store, clean.path)
    with pytest.raises(ValueError, match="was curated"):
        tokmill.prepare_from_iterator(["b"], clean.path, append=True)


def test_damaged_offsets_are_named(stored, curated):
    store = stored(TEXTS[:20])
    (index,) = store.path.glob("*.idx")
    ends = list(np.fromfile(index, np.int64))
    random.Random(0).shuffle(ends)
    path = store.path
    del store
    np.array(ends).tofile(index)
    with pytest.raises(ValueError, match="damaged"):
        curated(path)


def test_the_command(stored, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).output

    store = stored(["Tides \x1b[31m turn", TEXTS[0], "Tides \x1b[31m turn", "Bees"])
    (tmp_path / "test.jsonl").write_text(json.dumps({"q": TEXTS[0], "a": "Yes"}))
    command = [
        "curate",
        store.path,
        "-o",
        tmp_path / "out",
        "--decontaminate",
        tmp_path / "test.jsonl",
    ]
    counts = "2 of 4 documents: 1 for exact duplicate, 1 for contamination."
    output = run(*command, "--dry-run")
    assert f"Would remove {counts}" in output
    assert "Of 2 evaluation items, 1 have too few words" in output
    assert any(line.count("Tides \\x1b[31m turn") == 2 for line in output.splitlines())
    assert not (tmp_path / "out").exists()
    assert "put --decontaminate before each" in run(*command, tmp_path / "test.jsonl")
    assert f"Removed {counts}" in run(*command)
    assert tokmill.TokenStore(tmp_path / "out").num_documents == 2
