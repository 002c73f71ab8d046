import gzip
import json
import random
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers
import tokmill
from tokmill._patterns import known
from tokmill._tokenizer.alphabet import from_printable
from tokmill._training import counting
from tokmill._training import settings as training_settings

from tests.support.naive_training import naive_training, weighted
from tests.support.oracles import learned_tokens, pieces
from tests.support.texts import documents, real_text

pytestmark = pytest.mark.filterwarnings("ignore:the corpus ran out")


@pytest.mark.parametrize("tie_break", training_settings.TIE_BREAKS)
@pytest.mark.parametrize("seed", range(40))
def test_equals_the_naive_algorithm(tie_break, seed):
    rng = random.Random(seed)
    alphabet = rng.choice([b"a", b"ab", b"abc", b"a \n\xff~\x00"])
    sizes = [rng.choice([1, 2, 3, 5, 8, 15, 16, 40]) for _ in range(rng.choice([1, 10, 80]))]
    counts = {
        bytes(rng.choices(alphabet, k=size)): rng.choice([1, 1, 2, 3, 5000, 2**40])
        for size in sizes
    }
    limits = {"min_frequency": rng.choice([1, 1, 3]), "max_token_length": rng.choice([3, 7, 999])}
    trained = tokmill.train_from_counts(
        counts, 256 + 90, special_tokens=(), tie_break=tie_break, **limits
    )
    assert learned_tokens(trained) == naive_training(counts, 90, tie_break, **limits)


@pytest.mark.parametrize("pattern", ["r50k_base", "o200k_base", r"\w+|\W"])
def test_text_is_counted_by_its_pattern(pattern):
    texts = documents()[:4]
    trained = tokmill.train_from_iterator(texts, 297, pattern=pattern)
    counts = Counter(piece for text in texts for piece in pieces(trained, text))
    assert learned_tokens(trained) == naive_training(counts, 40)


def test_same_merges_as_rustbpe():
    theirs = pytest.importorskip("rustbpe").Tokenizer()
    theirs.train_from_iterator(iter(documents()), 3000)
    expected = [
        bytes(token) for token, _ in sorted(theirs.get_mergeable_ranks(), key=lambda t: t[1])
    ]
    ours = tokmill.train_from_iterator(
        documents(), 3000, pattern=theirs.get_pattern(), special_tokens=()
    )
    assert learned_tokens(ours) == expected[256:]


def test_same_merges_as_tokenizers():
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=3000, initial_alphabet=alphabet, show_progress=False
    )
    theirs.train_from_iterator(documents(), trainer)
    ours = tokmill.train_from_iterator(
        documents(), 3000, tie_break="huggingface", special_tokens=()
    )
    assert ours._mergeable_ranks == {
        from_printable(text): i for text, i in theirs.get_vocab().items()
    }


def test_threads_order_batching_and_format_change_nothing(tmp_path, monkeypatch):
    texts = documents() * 4
    expected = learned_tokens(tokmill.train_from_iterator(iter(texts), 900, num_threads=1))
    shuffled = [text.encode() for text in random.Random(0).sample(texts, len(texts))]
    assert learned_tokens(tokmill.train_from_iterator(shuffled, 900)) == expected
    lines = [json.dumps({"body": text}) + "\n" for text in texts]
    (tmp_path / "a.jsonl").write_text("".join(lines[:200]))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress("".join(lines[200:]).encode()))
    assert learned_tokens(tokmill.train(tmp_path, 900, field="body")) == expected
    monkeypatch.setattr(counting, "PART_SIZE", 100_000)
    with ThreadPoolExecutor(3) as executor:
        assert (
            learned_tokens(tokmill.train(tmp_path, 900, field="body", executor=executor))
            == expected
        )


def test_special_tokens_divide_the_text():
    specials = ["<s>", "<pad>"]
    from_text = tokmill.train_from_iterator(
        ["ab<s>ab<pad>ab<s>"], 300, special_tokens=specials, pattern="(?s).+"
    )
    from_counts = tokmill.train_from_counts({"ab<s>ab<pad>": 2}, 300, special_tokens=specials)
    for trained in (from_text, from_counts):
        assert learned_tokens(trained) == [b"ab"]
        assert trained._special_tokens == {"<s>": 257, "<pad>": 258}


def test_rare_pieces_can_be_left_out():
    trained = tokmill.train_from_counts({"xy": 3, "abc": 2, "abd": 2}, 300, min_piece_count=3)
    assert learned_tokens(trained) == [b"xy"]


@pytest.mark.parametrize("seed", range(30))
def test_whole_characters_equal_the_naive_algorithm(seed):
    rng = random.Random(seed)
    atoms = [*map(str.encode, "a é中丮文😀😁"), b"\xe4", b"\xb8", b"\xe0\x80", b"\xed\xa0"]
    counts = {
        b"".join(rng.choices(atoms, k=rng.randint(1, 6))): rng.randint(1, 9) for _ in range(40)
    }
    trained = tokmill.train_from_counts(counts, 256 + 70, special_tokens=(), whole_characters=True)
    assert learned_tokens(trained) == naive_training(counts, 70, whole_characters=True)
    assert learned_tokens(trained) != naive_training(counts, 70)


def test_whole_characters_by_example():
    trained = tokmill.train_from_counts({"中文": 2, "丮文": 1}, 300, whole_characters=True)
    starts, whole = [b"\xe4\xb8", b"\xe6\x96"], ["文", "中", "中文", "丮", "丮文"]
    assert learned_tokens(trained) == [*starts, *map(str.encode, whole)]


@pytest.mark.parametrize("seed", range(20))
def test_weights_equal_the_naive_algorithm(seed):
    rng = random.Random(seed)
    inputs = [
        ["".join(rng.choices(alphabet, k=rng.randint(5, most))) for _ in range(3)]
        for alphabet, most in [("abc ", 300), ("bcd ", 20), ("xé ", 60)]
    ]
    weights = rng.sample([0, 0.1, 1, 1, 7], 3)
    limits = {"min_frequency": rng.choice([1, 4]), "min_piece_count": rng.choice([1, 2])}
    trained = tokmill.train_from_iterator(map(iter, inputs), 297, weights=weights, **limits)
    counted = [Counter(p for text in texts for p in pieces(trained, text)) for texts in inputs]
    counts = weighted(counted, weights)
    kept = {piece: n for piece, n in counts.items() if n >= limits["min_piece_count"]}
    assert learned_tokens(trained) == naive_training(
        kept, 40, min_frequency=limits["min_frequency"]
    )


def test_a_small_input_gets_its_share(tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "PART_SIZE", 500)
    (tmp_path / "big").mkdir()
    (tmp_path / "big" / "a.txt").write_text("ab\n" * 900)
    (tmp_path / "big" / "b.jsonl").write_text('{"text": "ab\\n"}\n' * 100)
    (tmp_path / "small.txt").write_text("xy\n" * 10)
    (tmp_path / "unread.jsonl").write_text("{")
    files, seen = [tmp_path / name for name in ("big/*.*", "small.txt", "unread.jsonl")], []
    options = {"weights": [1, 3, 0], "on_merge": lambda *merge: seen.append(merge)}
    tokmill.train(files, 259, **options)
    with ThreadPoolExecutor(2) as executor:
        tokmill.train(files, 259, executor=executor, **options)
    tokmill.train_from_iterator(["ab\n" * 1000, "xy\n" * 10, "zz"], 259, **options)
    assert seen == [(b"x", b"y", 3000), (b"a", b"b", 1000)] * 3


def test_weights_need_text_and_a_bounded_ratio():
    with pytest.raises(ValueError, match="input 1 has no text"):
        tokmill.train_from_iterator([["ab"], [""]], 300, weights=[1, 1])
    with pytest.raises(ValueError, match="so far apart"):
        tokmill.train_from_iterator([["ab"], ["cd"]], 300, weights=[1, 1e-30])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": "gpt2", "vocab_size": 50256}, r"from 50257 \(the base's 50257"),
        ({"base": "gpt2", "vocab_size": 50257, "special_tokens": ["<a>"]}, "from 50258"),
        ({"base": "gpt2", "pattern": "r50k_base"}, "keeps its own pattern; leave"),
        ({"base": "gpt2", "superwords_from": 55_000}, "give only one"),
        ({"superwords_from": 255}, "at least 256"),
        ({"superwords_from": 59_999}, "leaves no room"),
        ({"weights": [1, 2]}, "1 inputs but 2 `weights`"),
        ({"weights": [0]}, "one must be above 0"),
        ({"weights": [float("nan")]}, "finite"),
        ({"num_threads": 0}, "at least 1"),
    ],
)
def test_options_are_refused_before_any_reading(options, message):
    options = {"vocab_size": 60_000} | options
    unread = map(pytest.fail, ["it was read"])
    with pytest.raises(ValueError, match=message):
        tokmill.train_from_iterator([unread], **options)
    with pytest.raises(ValueError, match=message):
        tokmill.train("no such file", **options)


def test_it_warns_only_when_pairs_run_out(capfd):
    with pytest.warns(UserWarning, match="vocabulary of 259, not 1000"):
        tokmill.train_from_iterator(["abc"], 1000)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tokmill.train_from_iterator([real_text()], 300)
    assert capfd.readouterr() == ("", "")


def test_one_huge_piece():
    piece = "".join(random.Random(0).choices("abcdefgh", k=2_000_000))
    trained = tokmill.train_from_iterator([piece], 8000)
    assert trained.n_vocab == 8000
    assert trained.decode(trained.encode(piece)) == piece
    assert max(map(len, learned_tokens(tokmill.train_from_iterator(["a" * 2**17], 300)))) == 2**17


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: tokmill.train_from_iterator(["a"], 255),
            ValueError,
            "`vocab_size` must be from 257",
        ),
        (lambda: tokmill.train_from_iterator([], 300), ValueError, "empty"),
        (lambda: tokmill.train_from_iterator(["", "<|endoftext|>"], 300), ValueError, "empty"),
        (lambda: tokmill.train_from_iterator("text", 300), TypeError, "in a list"),
        (lambda: tokmill.train_from_iterator(["a", 5], 300), TypeError, "text 1 is a int"),
        (lambda: tokmill.train_from_iterator(["a"], 300, tie_break="x"), ValueError, "tie_break"),
        (
            lambda: tokmill.train_from_iterator(["a"], 300, pattern="r50k"),
            ValueError,
            "Unknown encoding",
        ),
        (lambda: tokmill.train_from_counts({"ab": -1}, 300), ValueError, r"counts\[.ab.\]"),
        (lambda: tokmill.train_from_counts({"abcdefg": 2**62}, 300), ValueError, "64 bits"),
        (lambda: tokmill.train("some text to train on", 300), FileNotFoundError, "_from_iterator"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_pattern_name_needs_no_vocabulary():
    assert tokmill.train_from_iterator(["ab"], 258, pattern="o200k_base")._pat_str == known.O200K
