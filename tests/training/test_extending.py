"""Adding tokens to a vocabulary, and the calls that carry a model over to it."""

import pickle
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context

import pytest
import regex
import tokenizers
import tokmill
from tokmill._tokenizer.stages.pre_tokenizers import Split
from tokmill.core import definition_of

from tests.support import small_models
from tests.support.naive_training import naive_merges
from tests.support.oracles import BYTES, both, build_both, learned_tokens, model_folder, pieces
from tests.support.texts import SAMPLES, documents, odd_texts

pytestmark = pytest.mark.filterwarnings("ignore:the corpus ran out")

WORDS = r" ?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+|\s+(?!\S)|\s"
NEW_LANGUAGE = [
    "ქართ",
    "ული",
    "ენა",
    "龘",
    "靐",
    "𓀀",
    " ",
    " ",
    "the",
    "ing",
    ",",
    "7",
    "\n",
    "<s>",
]


def new_texts(seed, count=4):
    rng = random.Random(seed)
    return ["".join(rng.choices(NEW_LANGUAGE, k=60)) for _ in range(count)]


def small_base(style, folder):
    if style in small_models.STYLES:
        small_models.from_tokenizers(style).save(str(folder / "base"))
    elif style in small_models.TRAINER_OPTIONS:
        (folder / "base").write_bytes(small_models.from_sentencepiece(style))
    else:
        trained = tokmill.train_from_iterator(documents(), 700, special_tokens=["<s>"])
        trained.save(folder / "base", style)
    return tokmill.load_encoding(folder / "base")


def new_tokens(extended, base):
    return extended.decode_tokens_bytes(range(base.n_vocab, extended.n_vocab))


def naive_extension(base, texts, wanted, **limits):
    """Characters that the base lacks come in by their counts, before merges of the same count."""
    definition, old = definition_of(base), base._mergeable_ranks
    found = [piece for text in texts for piece in pieces(base, text, "all") if type(piece) is bytes]
    if not any(isinstance(step, Split) for step in definition.pre_tokenizers):
        found = [word.encode() for piece in found for word in regex.findall(WORDS, piece.decode())]
    by_id = {rank: token for token, rank in old.items()}
    missing, words = Counter(), []
    for piece, count in Counter(found).items():
        word = []
        chars = [char.encode() for char in piece.decode()]
        for is_new, run in groupby(chars, lambda char: lacks(definition, old, char)):
            run = list(run)
            word += run if is_new else map(by_id.get, base._encode_single_piece(b"".join(run)))
            missing.update(run * count if is_new else [])
        words.append((word, count))
    chars = sorted(missing.items(), key=lambda item: (-item[1], item[0]))
    ids = old | {char: rank for rank, (char, _) in enumerate(chars, base.n_vocab)}
    merges = list(naive_merges(words, ids, allows=lambda token: token not in old, **limits))
    common = [item for item in chars if item[1] >= limits["min_frequency"]]
    return [token for token, _ in sorted(common + merges, key=lambda item: -item[1])][:wanted]


def lacks(definition, old, char):
    byte_ids = definition.model.fallback.byte_ids or [None] * 256
    has_byte_token = len(char) == 1 and byte_ids[char[0]] is not None
    return definition.model.over_chars and char not in old and not has_byte_token


@pytest.mark.parametrize(
    "style",
    [
        "tokmill",
        "huggingface",
        "llama",
        "mistral",
        "gemma",
        "fused unknown",
        "digits first",
        "as llama",
        "no bytes",
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_equals_the_naive_algorithm(style, seed, tmp_path):
    base, texts, rng = small_base(style, tmp_path), new_texts(seed), random.Random(seed)
    limits = {"tie_break": ["ids", "lexicographic"][seed % 2], "whole_characters": seed > 1}
    limits["min_frequency"], wanted = rng.choice([1, 18]), rng.choice([9, 60])
    extended = tokmill.train_from_iterator(texts, base.n_vocab + wanted, base=base, **limits)
    assert new_tokens(extended, base) == naive_extension(base, texts, wanted, **limits)


def test_continuing_on_the_same_text_is_training_for_longer():
    options = {"pattern": "o200k_base", "special_tokens": ()}
    half, whole = (tokmill.train_from_iterator(documents(), n, **options) for n in (900, 2000))
    continued = tokmill.train_from_iterator(documents(), 2000, base=half)
    assert (learned_tokens(continued), continued.special_tokens_set) == (
        learned_tokens(whole),
        set(),
    )


def check_extension(base, texts, wanted, folder):
    extended = tokmill.train_from_iterator(texts, base.n_vocab + wanted, base=base)
    assert extended.n_vocab == base.n_vocab + wanted
    old, new = definition_of(base), definition_of(extended)
    changed = {"tokens", "model", "metadata"}
    assert all(getattr(old, name) == getattr(new, name) for name in old.fields.keys() - changed)
    assert new.metadata.replace(name="") == old.metadata.replace(name="")
    assert base._mergeable_ranks.items() <= extended._mergeable_ranks.items()
    for token_id, token in enumerate(new_tokens(extended, base), base.n_vocab):
        assert extended._engine.find_token(token) == token_id
        assert extended._encode_single_piece(token) == [token_id]

    ids = extended.encode_batch([*texts, *odd_texts(60)], allowed_special="all")
    assert max(ids[0]) >= base.n_vocab
    extended.save(folder / "saved")
    again = pickle.loads(pickle.dumps(tokmill.load_encoding(folder / "saved")))
    assert again.encode_batch([*texts, *odd_texts(60)], allowed_special="all") == ids
    return extended, ids


def check_export(extended, texts, ids, folder):
    extended.save_pretrained(folder)
    theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    encoded = theirs.encode_batch_fast([*texts, *odd_texts(60)], add_special_tokens=False)
    assert [each.ids for each in encoded] == ids


@pytest.mark.parametrize("style", ["tokmill", "huggingface", *small_models.STYLES, "as llama"])
def test_tokenizers_gives_our_ids(style, tmp_path):
    texts = [*new_texts(0), *odd_texts(40)]
    extended, ids = check_extension(small_base(style, tmp_path), texts, 300, tmp_path)
    check_export(extended, texts, ids, tmp_path)


@pytest.mark.parametrize("style", small_models.TRAINER_OPTIONS)
def test_any_sentencepiece_model(style, tmp_path):
    check_extension(small_base(style, tmp_path), [*new_texts(0), *odd_texts(40)], 200, tmp_path)


def test_new_merges_rank_after_every_old_one_and_tie_with_none(tmp_path):
    base = small_base("defaults", tmp_path)
    extended = tokmill.train_from_iterator(new_texts(0), base.n_vocab + 20, base=base)
    priorities = definition_of(extended).model.priorities
    assert min(priorities[base.n_vocab :]) > max(priorities[: base.n_vocab])


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name",
    ["llama2", "llama2/tokenizer.model", "mistral-v03", "gemma4", "llama3", "qwen2", "deepseek-v4"],
)
def test_real_models(name, tmp_path):
    folder, _, file = name.partition("/")
    base, texts = tokmill.load_encoding(model_folder(folder) / file), new_texts(0, 40) + documents()
    extended, ids = check_extension(base, texts, 1000, tmp_path)
    check_export(extended, texts, ids, tmp_path)
    spelled = extended.old_ids(base)
    for token_id, token in enumerate(new_tokens(extended, base), base.n_vocab):
        assert b"".join(base.decode_tokens_bytes(spelled[token_id])) == token


@pytest.mark.parametrize(
    "name", ["r50k_base", pytest.param("cl100k_base", marks=pytest.mark.heavy)]
)
def test_openais_encodings(name, tmp_path):
    texts = new_texts(0) + SAMPLES
    extended, ids = check_extension(both(name)[0], texts, 200, tmp_path)
    check_export(extended, texts, ids, tmp_path)
    _, theirs = build_both(extended._pat_str, extended._mergeable_ranks, extended._special_tokens)
    assert theirs.encode_batch(texts, allowed_special="all") == ids[: len(texts)]


def test_an_old_token_that_no_merge_makes_stays_so():
    """With "ab" or "bc", the old "abc" would be made inside longer words."""
    base, _ = build_both(r"\S+", BYTES | {b"abc": 256})
    extended = tokmill.train_from_iterator(["xabcd abc"], 300, base=base)
    assert new_tokens(extended, base) == [b"cd", b"bcd", b"abcd", b"xabcd"]


def test_no_new_token_has_the_name_of_another(enc, tmp_path):
    base = enc.with_special_tokens(["Ġtokmill"])
    extended = tokmill.train_from_iterator([" tokmill"], 50300, base=base)
    assert new_tokens(extended, base) == [b" tokm"]

    base = small_base("fused unknown", tmp_path)
    extended = tokmill.train_from_counts({"<0x41>": 1}, base.n_vocab + 20, base=base)
    assert len(extended._encode_single_piece("<0x41>")) == 2


def test_bytes_that_the_base_lacks():
    base, _ = build_both(".+", {b"a": 0, b"b": 1})
    seen = []
    extended = tokmill.train_from_counts(
        {"ab": 4, "ax": 3, "y": 1}, 5, base=base, on_merge=lambda *merge: seen.append(merge)
    )
    assert seen == [(b"a", b"b", 4), (b"x", b"", 3), (b"a", b"x", 3)]
    assert extended.old_ids(base) == {2: [0, 1], 3: [], 4: []}
    assert extended.encode("abaxx") == [2, 4, 3]


def test_special_tokens_are_added_only_by_name(tmp_path):
    small_models.from_tokenizers("llama").save(str(tmp_path / "base"))
    base = tokmill.load_encoding(tmp_path / "base", eot_token="</s>")
    size, specials = base.n_vocab + 3, ["<s>", "<|endoftext|>"]
    extended = tokmill.train_from_iterator(
        ["龘<|endoftext|>靐" * 5], size, base=base, special_tokens=specials
    )
    assert new_tokens(extended, base) == [*map(str.encode, "靐龘"), b"<|endoftext|>"]
    assert extended.eot_token == base.eot_token
    with pytest.raises(ValueError, match="'<tool>' as a token that is not special"):
        tokmill.train_from_iterator(["a"], size, base=base, special_tokens=["<tool>"])


def test_threads_and_processes_change_nothing(tmp_path):
    base, text = small_base("llama", tmp_path), "".join(new_texts(0, 2000))
    (tmp_path / "a.txt").write_bytes(text.encode())
    size = base.n_vocab + 500
    expected = tokmill.train_from_iterator([text], size, base=base, num_threads=1)
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        for options in ({"num_threads": 5}, {"executor": executor}):
            extended = tokmill.train(tmp_path / "a.txt", size, base=tmp_path / "base", **options)
            assert extended._mergeable_ranks == expected._mergeable_ranks


def test_old_ids(enc):
    extended = tokmill.train_from_iterator(["中文"], 50260, base=enc, special_tokens=["<a>"])
    spelled = extended.old_ids(enc)
    assert list(spelled) == [50257, 50258, 50259]
    assert (spelled[50258], spelled[50259]) == (enc.encode("中文"), enc.encode("<a>"))
    assert enc.old_ids(enc) == {}
    with pytest.raises(ValueError, match="does not extend `base`, in which the id 5025"):
        enc.old_ids(extended)


@pytest.mark.parametrize("style", ["tokmill", "gemma", "no prefix, symbols"])
def test_token_lengths(style, tmp_path):
    encoding = small_base(style, tmp_path)
    lengths = encoding.token_lengths()
    assert lengths.shape == (encoding.n_vocab,)
    assert not lengths[list(encoding._special_tokens.values())].any()
    text = "龘 a b <tool>  \n" + documents()[5]
    assert lengths[encoding.encode(text)].sum() == len(text.encode())


def test_token_lengths_of_unused_ids():
    ours, _ = build_both(".", {b"a": 0, b"abc": 2}, {"<s>": 4})
    assert ours.token_lengths().tolist() == [1, 0, 3, 0, 0]
