"""What each release stored opens, whole. freeze.py made the files: never remake them."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import tokmill

from tests.support import observed
from tests.support.frozen_recipes import FROZEN, RELEASES
from tests.support.needs import needs_torch
from tests.support.stores import all_documents

pytestmark = pytest.mark.filterwarnings("ignore:left out")

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def each_entry(path):
    """Gives the test each release's folder, with each name and value in its JSON file."""
    return pytest.mark.parametrize(
        ("release", "name", "recorded"),
        [
            pytest.param(release, name, recorded, id=f"{release.name}, {name}")
            for release in RELEASES
            if (release / path).exists()
            for name, recorded in json.loads((release / path).read_bytes()).items()
        ],
    )


def unpickled(path):
    return pickle.loads(path.read_bytes())


@each_entry("encodings/expected.json")
def test_encodings(release, name, recorded, tmp_path):
    loaded = tokmill.load_encoding(release / "encodings" / f"{name}.tokmill")
    loaded.save(tmp_path / "again")
    for encoding in (
        loaded,
        unpickled(release / "encodings" / f"{name}.pickle"),
        tokmill.load_encoding(tmp_path / "again"),
        pickle.loads(pickle.dumps(loaded)),
    ):
        assert observed.of_encoding(encoding) == recorded


@each_entry("stores/expected.json")
def test_stores(release, name, recorded):
    store = tokmill.TokenStore(release / "stores" / name)
    store.verify()
    assert observed.of_store(store) == recorded["seen"]


@each_entry("stores/expected.json")
def test_stores_grow(release, name, recorded, tmp_path):
    out = shutil.copytree(release / "stores" / name, tmp_path / "out")
    record = {"messages": observed.CHAT} if "chat" in name else {"text": "lowest", "id": 9}
    (tmp_path / "more.jsonl").write_text(f"{json.dumps(record)}\n" * 9)
    options = recorded["options"] | {"encoding": tokmill.TokenStore(out).encoding}
    grown = tokmill.prepare(tmp_path / "more.jsonl", out, append=True, **options)
    grown.verify()

    before, added = recorded["seen"], 0
    for store, seen in [(grown, before), (grown.validation, before["validation"])]:
        assert all_documents(store)[: len(seen["documents"])] == seen["documents"]
        assert observed.of_encoding(store.encoding) == seen["encoding"]
        added += store.num_documents - len(seen["documents"])
    assert added == 9
    assert not {"tokmill-incoming", "unfinished"} & {path.name for path in out.iterdir()}


@each_entry("stores/expected.json")
def test_stores_mix_with_new_ones_of_their_tokenizer_alone(release, name, recorded, tmp_path):
    old = tokmill.TokenStore(release / "stores" / name)
    same = tokmill.prepare_from_iterator(["low"], tmp_path / "same", encoding=old.encoding)
    other = tokmill.prepare_from_iterator(["low"], tmp_path / "other", encoding="p50k_base")
    assert len(tokmill.Mixture([old, same]).stores) == 2
    with pytest.raises(ValueError, match="different tokenizers"):
        tokmill.Mixture([old, other])


@each_entry("other-kinds/expected.json")
def test_stores_of_other_kinds(release, name, recorded):
    store = tokmill.TokenStore(release / "other-kinds" / name)
    store.verify()
    assert observed.of_store(store) == recorded


@pytest.mark.parametrize("path", sorted(FROZEN.glob("*/other-kinds/rollout.pickle")))
def test_a_rollout_goes_on(path):
    pickled, ids, mask = unpickled(path)
    rollout = pickle.loads(pickled)
    rollout.add_messages(observed.CHAT[:1])
    assert (rollout.ids, rollout.mask) == (ids, mask)


@needs_torch
@each_entry("loaders.json")
def test_loaders(release, name, recorded, monkeypatch):
    monkeypatch.chdir(release)
    resumed, twice = (observed.make_loader(recorded["recipe"]) for _ in range(2))
    resumed.load_state_dict(recorded["state"])
    twice.load_state_dict(json.loads(json.dumps(resumed.state_dict())))
    from_pickle = pickle.loads(unpickled(release / "loaders.pickle")[name])
    for loader in (resumed, twice, pickle.loads(pickle.dumps(from_pickle)), from_pickle):
        assert observed.of_batches(loader) == recorded["next"]


@needs_torch
@pytest.mark.parametrize(
    ("kind", "old_defaults"),
    [
        ("DocumentLoader", {"packing": "best_fit", "too_long": "split"}),
        ("WindowLoader", {"drop_last": True}),
    ],
)
def test_a_run_keeps_the_defaults_that_it_began_with(kind, old_defaults, monkeypatch):
    monkeypatch.chdir(FROZEN / "70226f5")
    entries = json.loads(Path("loaders.json").read_bytes())
    recipe, state, expected = map(entries[f"{kind}, texts, epoch"].get, ["recipe", "state", "next"])
    assert old_defaults.items() <= state["settings"].items()
    recipe["arguments"] = {k: v for k, v in recipe["arguments"].items() if k not in old_defaults}
    for _ in range(2):  # and so does the state that it saves next
        loader = observed.make_loader(recipe)
        loader.load_state_dict(state)
        state = json.loads(json.dumps(loader.state_dict()))
        assert observed.of_batches(loader) == expected


@needs_torch
@each_release
def test_datasets_and_a_mixture(release, monkeypatch):
    monkeypatch.chdir(release)
    for dataset, rows in unpickled(release / "datasets.pickle").values():
        assert observed.of_batches(dataset) == rows
    mixture = unpickled(release / "mixture.pickle")
    assert mixture.weights == (3, 1)
    assert [store.path.name for store in mixture.stores] == ["characters", "characters-chat"]


@pytest.mark.heavy
@each_release
def test_the_states_of_torchdatas_workers(release, monkeypatch):
    from torchdata.stateful_dataloader import StatefulDataLoader

    monkeypatch.chdir(release)
    recorded = unpickled(release / "torchdata.pickle")
    loader = observed.make_loader(recorded["recipe"])
    data = StatefulDataLoader(loader, batch_size=None, num_workers=2)
    data.load_state_dict(recorded["state"])
    assert observed.of_batches(data) == recorded["next"]


@each_release
def test_a_sped_up_tokenizer(release, monkeypatch):
    pytest.importorskip("transformers")
    tokenizer, ids = unpickled(release / "sped-up.pickle")
    monkeypatch.setattr("tokenizers.Tokenizer.encode_batch", None)  # so only tokmill can answer
    assert tokenizer(observed.TEXT).input_ids == ids
