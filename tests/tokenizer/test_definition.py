"""A tokenizer is one value that never changes, and what is wrong with one is named."""

import json
import pickle

import pytest
import tokmill
from tokmill._formats import saved
from tokmill._formats.saved import fingerprint
from tokmill._patterns.known import R50K
from tokmill.core import definition_of

from tests.support.frozen_recipes import FROZEN, INPUTS
from tests.support.oracles import BYTES


def make(ranks=BYTES, specials=None):
    return tokmill.Encoding("", pat_str=R50K, mergeable_ranks=ranks, special_tokens=specials or {})


def test_changing_the_arguments_afterwards_changes_nothing(tmp_path):
    ranks, specials = BYTES | {b"ab": 256}, {"<s>": 300}
    made = make(ranks, specials)
    ranks[b"ab"], specials["<s>"], specials["<t>"] = 257, 301, 302
    made._special_tokens["<s>"], made._mergeable_ranks[b"ab"] = 303, 258
    made.save(tmp_path / "saved")
    made.save(tmp_path / "hf.json", "huggingface")
    loaded = [tokmill.load_encoding(tmp_path / name) for name in ("saved", "hf.json")]
    for encoding in (made, pickle.loads(pickle.dumps(made)), *loaded):
        assert encoding.encode("ab<s><t>", allowed_special="all") == [256, 300, *b"<t>"]


def test_a_definition_cannot_be_changed(enc):
    with pytest.raises(AttributeError, match="cannot be changed"):
        definition_of(enc).eot = None


def test_every_field_has_a_stored_key():
    for kind, keys in saved.KEYS.items():
        assert {key.field for key in keys.values()} == kind.fields.keys() - {"tokens"}


def test_a_fingerprint_never_changes(enc):
    """Stores hold it, so a setting that is added later is left out at its usual value."""
    llama = tokmill.load_encoding(FROZEN / "70226f5/encodings/llama.tokmill")
    found = [fingerprint(definition_of(encoding))[:16] for encoding in (enc, llama)]
    assert found == ["f8bbdfa4056dbe91", "35ac84b874a2d4ef"]


def test_a_new_name_is_saved(tmp_path):
    made = make()
    made.name = "renamed"
    made.save(tmp_path / "saved")
    assert tokmill.load_encoding(tmp_path / "saved").name == "renamed"


def test_a_special_token_cannot_take_another_tokens_id():
    with pytest.raises(ValueError, match=r"'<pad>' cannot have the id 100.*next free id is 50257"):
        tokmill.load_encoding("gpt2", special_tokens={"<pad>": 100})
    tool = tokmill.load_encoding(INPUTS).encode("<tool>")[0]
    with pytest.raises(ValueError, match="which is the token b'<tool>'"):
        tokmill.load_encoding(INPUTS, special_tokens={"<pad>": tool})
    assert tokmill.load_encoding(INPUTS, special_tokens={"<tool>": tool}).is_special_token(tool)
    alias = tokmill.load_encoding("gpt2", special_tokens={"<pad>": 50256})
    assert alias.encode("<pad>", allowed_special="all") == [50256]


def test_a_file_saved_with_such_a_token_still_opens(tmp_path):
    make(specials={"<pad>": 100}).save(tmp_path / "saved")
    loaded = tokmill.load_encoding(tmp_path / "saved", eot_token="<pad>")
    assert loaded.encode("d<pad>", allowed_special="all") == [100, 100]


def test_an_unknown_setting_is_refused_by_name(tmp_path):
    saved = json.loads((FROZEN / "encoding-1-dialect.tokmill").read_text())
    saved["dialect"]["added_tokens"]["<|endoftext|>"]["single_word"] = True
    (tmp_path / "a").write_text(json.dumps(saved))
    with pytest.raises(ValueError, match=r"a: the added token .* has the key 'single_word'"):
        tokmill.load_encoding(tmp_path / "a")
    (tmp_path / "b").write_text(json.dumps(saved | {"dialect": {"lowercase": True}}))
    with pytest.raises(ValueError, match=r"b: the dialect has the key 'lowercase'.*upgrade"):
        tokmill.load_encoding(tmp_path / "b")
    state = make().__getstate__()
    state["definition"]["model"]["lowercase"] = True
    with pytest.raises(ValueError, match="'lowercase'"):
        tokmill.Encoding.__new__(tokmill.Encoding).__setstate__(state)


def test_stores_of_one_tokenizer_mix_however_it_was_described(tmp_path):
    def store(name, **options):
        encoding = tokmill.load_encoding("r50k_base", **options)
        return tokmill.prepare_from_iterator(["a b c"], tmp_path / name, encoding=encoding)

    plain, named = store("plain"), store("named", eot_token="<|endoftext|>")
    assert len(tokmill.Mixture([plain, named]).stores) == 2
    old = [FROZEN / "store-1", FROZEN / "store-1-named-end-of-text"]
    assert len(tokmill.Mixture(old).stores) == 2
    other = store("other", special_tokens={"<s>": 50257}, eot_token="<s>")
    with pytest.raises(ValueError, match="different tokenizers"):
        tokmill.Mixture([plain, named, other])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ranks": {b"a": 1, b"\xff": 1}}, r"'a' and '\\xff' both have the rank 1"),
        ({"ranks": {b"a": 2**32}}, "'a' has the id 4294967296"),
        ({"ranks": {b"a": 2**32 - 1}}, "'a' has the id 4294967295"),
        ({"ranks": {b"a": -1}}, "'a' has the id -1"),
        ({"specials": {"<s>": 2**99}}, "'<s>' has a huge id"),
    ],
)
def test_impossible_ids_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        make(**arguments)


@pytest.mark.parametrize("error", [TypeError, KeyError])
@pytest.mark.parametrize(
    ("function", "read"),
    [
        ("_formats.legacy._pre_tokenizers", lambda: FROZEN / "encoding-1-dialect.tokmill"),
        ("_formats.huggingface.added_tokens.Matching", lambda: INPUTS),
        ("_store.manifest.Shard.from_json", lambda: tokmill.TokenStore(FROZEN / "store-1")),
    ],
)
def test_our_own_mistake_is_not_blamed_on_the_file(monkeypatch, error, function, read):
    def mistake(*_, **__):
        raise error("ours")

    monkeypatch.setattr(f"tokmill.{function}", mistake)
    with pytest.raises(error, match="ours"):
        tokmill.load_encoding(read())


def each_wrong_value(value):
    """Yields copies of some JSON in which one value is missing or of another kind."""
    yield from (None, True, -7, "x", [[]], {"x": {}})
    keys = list(value)[:12] if type(value) is dict else []
    for key in keys:
        yield {other: value[other] for other in value if other != key}
        yield from (value | {key: wrong} for wrong in each_wrong_value(value[key]))
    if type(value) is list and value:
        yield from ([wrong, *value[1:]] for wrong in each_wrong_value(value[0]))


@pytest.mark.parametrize(
    "path",
    [
        INPUTS / "tokenizer.json",
        FROZEN / "encoding-1-huggingface.tokmill",
        INPUTS / "chain.json",
        FROZEN / "store-1-encoding-2/tokenizer.tokmill",
        FROZEN / "unreleased/encodings/roberta.tokmill",
    ],
    ids=lambda path: path.name,
)
def test_any_wrong_value_in_a_file_is_a_value_error_that_names_it(path, tmp_path):
    messages = []
    for wrong in each_wrong_value(json.loads(path.read_bytes())):
        (tmp_path / "mine").write_text(json.dumps(wrong))
        try:
            tokmill.load_encoding(tmp_path / "mine")
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > 150
    assert all(message.startswith(str(tmp_path / "mine")) for message in messages)
