"""The first files of each format version. They must open for ever: never remake them."""

import json
import pickle
import shutil

import pytest
import sentencepiece
import tokenizers
import tokmill

from tests.support import frozen_recipes as recipes
from tests.support.frozen_recipes import FROZEN, INPUTS, TEXT
from tests.support.needs import needs_torch

pytestmark = pytest.mark.filterwarnings("ignore:.*conversations")
LOWEST = [259, 257]
each_encoding = pytest.mark.parametrize("make", recipes.ENCODINGS)


def test_saved_encoding():
    loaded = tokmill.load_encoding(FROZEN / "encoding-1.tokmill")
    assert loaded.encode("lowest<|endoftext|>", allowed_special="all") == [*LOWEST, 260]


def test_saved_encoding_that_came_from_huggingface():
    loaded = tokmill.load_encoding(FROZEN / "encoding-1-dialect.tokmill")
    assert loaded.encode("lowest <|endoftext|>e\u0301", allowed_special="all") == [
        32,
        *LOWEST,
        260,
        32,
        195,
        169,
    ]
    assert loaded.eot_token == 260


def test_a_pattern_that_is_refused_today_still_opens(tmp_path):
    loaded = tokmill.load_encoding(FROZEN / "encoding-1-empty-round.tokmill")
    loaded.save(tmp_path / "again")
    from_pickle = pickle.loads((FROZEN / "encoding-1-empty-round.pickle").read_bytes())
    for encoding in (loaded, from_pickle, tokmill.load_encoding(tmp_path / "again")):
        assert encoding.encode("the") == [256, 101]


def test_store():
    store = tokmill.TokenStore(FROZEN / "store-1")
    store.verify()
    assert store.document(0).tolist() == [*LOWEST, 32, 48, 260]
    assert store.encoding.decode(store.validation.document(0)).startswith("lowest ")
    assert store.num_documents + store.validation.num_documents == 10


def test_chat_store():
    store = tokmill.TokenStore(FROZEN / "store-1-chat")
    store.verify()
    assert store[:][store.loss_mask() == 1].tolist() == [15496, 0, 50256]
    assert store.encoding.name == "r50k_base"


@needs_torch
@pytest.mark.parametrize("order", ["random", "shuffled", "sequential"])
def test_loader_states(order):
    saved = json.loads((FROZEN / "loader-states-1.json").read_text())[order]
    mixture = tokmill.Mixture([FROZEN / "store-1", range(300, 340)], [0.7, 0.3])
    loader = tokmill.WindowLoader(mixture, 4, 3, order=order, seed=7)
    loader.load_state_dict(saved["state"])
    again = tokmill.WindowLoader(mixture, 4, 3, order=order, seed=7)
    again.load_state_dict(loader.state_dict())  # which must record the order of version 1
    for each in (again, pickle.loads(pickle.dumps(loader)), loader):
        assert next(iter(each))[0].tolist() == saved["next"]


@needs_torch
def test_pickles(monkeypatch):
    monkeypatch.chdir(FROZEN)  # the pickled store's path was made relative
    found = pickle.loads((FROZEN / "pickles-1.pickle").read_bytes())
    assert found["builtin"].encode("hello") == [31373]
    assert found["trained"].encode("lowest") == found["store"][:2].tolist() == LOWEST
    assert next(iter(found["loader"]))[0].tolist() == [[2, 3]]
    assert found["dataset"][1][1].tolist() == [3, 4]
    assert found["mixture"].weights == (0.5, 0.5)
    assert found["words"].encode("b a") == found["characters"].encode("ba") == [1, 0]


def frozen(template, make):
    return FROZEN / template.format(make.__name__.replace("_", "-"))


@each_encoding
def test_encodings_keep_their_ids_however_they_were_kept(make):
    expected = json.loads((FROZEN / "encodings-1.json").read_text())[make.__name__]
    store = tokmill.TokenStore(frozen("store-1-{}", make))
    store.verify()
    for encoding in (
        make(),
        store.encoding,
        tokmill.load_encoding(frozen("encoding-1-{}.tokmill", make)),
        pickle.loads(frozen("encoding-1-{}.pickle", make).read_bytes()),
    ):
        assert encoding.encode(TEXT, allowed_special="all") == expected["ids"]
        assert encoding.encode_ordinary(TEXT) == expected["ordinary"]
        assert encoding.eot_token == expected["eot"]


@each_encoding
def test_an_old_store_mixes_with_a_new_one(make, tmp_path):
    new = recipes.store(make(), tmp_path / "store")
    assert len(tokmill.Mixture([frozen("store-1-{}", make), new]).stores) == 2


def test_version_2(tmp_path):
    store = tokmill.TokenStore(FROZEN / "store-1-encoding-2")
    store.verify()
    theirs = tokenizers.Tokenizer.from_file(str(INPUTS / "chain.json"))
    for encoding in (store.encoding, pickle.loads((FROZEN / "encoding-2.pickle").read_bytes())):
        ids = encoding.encode(TEXT, allowed_special="all")
        assert ids == theirs.encode(TEXT, add_special_tokens=False).ids
    assert json.loads((store.path / "tokenizer.tokmill").read_bytes())["version"] == 2
    new = recipes.store(recipes.chain(), tmp_path / "store")
    assert len(tokmill.Mixture([store, new]).stores) == 2


def test_version_2_of_a_model_over_characters():
    store = tokmill.TokenStore(FROZEN / "store-2")
    store.verify()
    theirs = sentencepiece.SentencePieceProcessor(str(INPUTS / "chars.model"))
    expected = theirs.encode(TEXT, add_bos=True)
    assert store.document(0).tolist() == [*expected, theirs.eos_id()]
    for encoding in (
        store.encoding,
        pickle.loads((FROZEN / "encoding-2-chars.pickle").read_bytes()),
    ):
        assert encoding.encode(TEXT, disallowed_special=(), add_special_tokens=True) == expected
        assert encoding.decode(expected, skip_special_tokens=True) == theirs.decode(expected)


def test_chat_store_with_its_own_tokenizer():
    store = tokmill.TokenStore(FROZEN / "store-1-huggingface-chat")
    store.verify()
    learned = store.encoding.decode(store[:][store.loss_mask() == 1])
    assert learned == ("The lowest is lower. " * 2 + "<|end|>") * store.num_documents


def test_an_unfinished_store_of_an_earlier_release_is_started_again(tmp_path):
    out = shutil.copytree(FROZEN / "store-1-unfinished", tmp_path / "out")
    with pytest.raises(ValueError, match="the release of tokmill has changed since; start again"):
        tokmill.prepare(INPUTS / "corpus.jsonl", out)
    assert tokmill.prepare(INPUTS / "corpus.jsonl", out, overwrite=True).num_documents == 8
    assert not (out / "unfinished").exists()


@needs_torch
@pytest.mark.parametrize("order", recipes.ORDERS)
@pytest.mark.parametrize("mixed", [False, True])
def test_loaders_go_on_from_a_state_and_from_a_pickle(order, mixed, monkeypatch):
    monkeypatch.chdir(FROZEN)
    saved = pickle.loads((FROZEN / "loaders-1.pickle").read_bytes())[order, mixed]
    resumed = recipes.loader(FROZEN, order, mixed)
    resumed.load_state_dict(json.loads(saved["state"]))
    for loader in (resumed, pickle.loads(saved["loader"])):
        assert recipes.as_json(next(iter(loader))) == saved["next"]


def test_a_store_with_a_chat_template():
    store = tokmill.TokenStore(FROZEN / "store-1-templated")
    store.verify()
    learned = store.encoding.decode(store[:][store.loss_mask() == 1])
    assert learned == ("The lowest is lower. " * 2 + "<|end|>") * store.num_documents


@needs_torch
@pytest.mark.parametrize("kind", ["WindowLoader", "DocumentLoader"])
def test_version_2_of_loader_states_and_pickles(kind, monkeypatch):
    monkeypatch.chdir(FROZEN)
    saved = pickle.loads((FROZEN / "loaders-2.pickle").read_bytes())[kind]
    resumed, state = recipes.mixing_loader(FROZEN, kind), json.loads(saved["state"])
    assert state["version"] == 2
    resumed.load_state_dict(state)
    for loader in (resumed, pickle.loads(saved["loader"])):
        assert recipes.as_lists(next(iter(loader))) == saved["next"]


def test_version_3_with_its_list_of_inputs_and_its_commit_cut_off(tmp_path):
    out = shutil.copytree(FROZEN / "store-3-incoming", tmp_path / "out")
    (tmp_path / "a.txt").write_text("first")
    for _ in range(2):
        store = tokmill.TokenStore(out)
        store.verify()
        assert [store.document(n).tolist() for n in range(store.num_documents)] == [[11085], []]
        with pytest.warns(UserWarning, match="already in the store"):
            tokmill.prepare(tmp_path / "a.txt", out, eot=None, append=True)
        assert not (out / "tokmill-incoming").exists()
