"""Files written by the first version of each format. They must open for ever: never remake them."""

import json
import pickle
from pathlib import Path

import pytest
import tokmill

FROZEN = Path(__file__).parent / "frozen"
LOWEST = [259, 257]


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


@pytest.mark.parametrize("order", ["random", "shuffled", "sequential"])
def test_loader_states(order):
    saved = json.loads((FROZEN / "loader-states-1.json").read_text())[order]
    mixture = tokmill.Mixture([FROZEN / "store-1", range(300, 340)], [0.7, 0.3])
    loader = tokmill.WindowLoader(mixture, 4, 3, order=order, seed=7)
    loader.load_state_dict(saved["state"])
    assert next(iter(loader))[0].tolist() == saved["next"]


def test_pickles(monkeypatch):
    monkeypatch.chdir(FROZEN)  # the pickled store's path was made relative
    found = pickle.loads((FROZEN / "pickles-1.pickle").read_bytes())
    assert found["builtin"].encode("hello") == [31373]
    assert found["trained"].encode("lowest") == found["store"][:2].tolist() == LOWEST
    assert next(iter(found["loader"]))[0].tolist() == [[2, 3]]
    assert found["dataset"][1][1].tolist() == [3, 4]
    assert found["mixture"].weights == (0.5, 0.5)
    assert found["words"].encode("b a") == found["characters"].encode("ba") == [1, 0]
