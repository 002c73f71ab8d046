"""Training tokens across spaces, and encoding with them."""

import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import regex
import tokenizers
import tokmill
from tokenizers import pre_tokenizers as pre
from tokmill._corpus import blocks
from tokmill._patterns.known import SUPERWORD_BREAKS, SUPERWORDS
from tokmill._training import counting

from tests.support.naive_training import (
    byte_ids,
    first_tokens,
    naive_encoding,
    naive_merges,
    naive_training,
)
from tests.support.oracles import BYTES, build_both, byte_encoding, learned_tokens, pieces
from tests.support.texts import documents, jumble, real_text

pytestmark = pytest.mark.filterwarnings("ignore:the corpus ran out")


def clauses(text):
    return [piece.encode() for piece in regex.split(f"({SUPERWORD_BREAKS})", text) if piece]


def prose(rng, words):
    vocabulary = ["a", "an", "the", "of", "to", "é", "中文", "it's", "12", "4567", "a.", ",", "--"]
    blanks = [" "] * 12 + ["\n", "  ", "\t", ""]
    return "".join(rng.choice(vocabulary) + rng.choice(blanks) for _ in range(words))


@pytest.fixture(scope="module")
def trained():
    return tokmill.train_from_iterator(documents(), 2500, superwords_from=1500)


@pytest.mark.parametrize("seed", range(20))
def test_equals_the_naive_algorithm(seed):
    rng = random.Random(seed)
    texts = [prose(rng, 60), prose(rng, 60), "to a " * 9]
    tie_break, first = rng.choice(["ids", "huggingface", "lexicographic"]), rng.choice([0, 9, 50])
    limits = {"max_token_length": rng.choice([9, 99]), "whole_characters": rng.random() < 0.3}
    trained = tokmill.train_from_iterator(
        texts, 256 + 91, superwords_from=256 + first, tie_break=tie_break, **limits
    )

    words = Counter(piece for text in texts for piece in pieces(tokmill.get_encoding("gpt2"), text))
    early = naive_training(words, first, tie_break, **limits)
    ranks = byte_ids(tie_break) | {token: rank for rank, token in enumerate(early, 256)}
    counts = Counter(piece for text in texts for piece in clauses(text))
    spelled = [(naive_encoding(piece, ranks), count) for piece, count in counts.items()]
    merges = naive_merges(spelled, ranks, tie_break, allows=lambda t: len(t.split()) <= 4, **limits)
    assert learned_tokens(trained) == early + first_tokens(merges, 90 - len(early))


def test_four_words_at_most():
    trained = tokmill.train_from_iterator(["a b c d e f g h"] * 5, 400, superwords_from=300)
    assert max(len(token.split()) for token in learned_tokens(trained)) == 4


def test_rare_clauses_count_though_rare_words_do_not():
    texts = ["so of the x", "my of the y"]
    trained = tokmill.train_from_iterator(texts, 263, superwords_from=261, min_piece_count=2)
    assert set(learned_tokens(trained)[-2:]) == {b" the", b" of the"}


def test_the_pattern_gives_superbpes_pieces():
    ours = byte_encoding(SUPERWORDS)
    theirs = pre.Split(tokenizers.Regex(SUPERWORD_BREAKS), "isolated")
    for text in [*(jumble(seed, seed % 30) for seed in range(600)), real_text()]:
        assert pieces(ours, text) == [piece.encode() for piece, _ in theirs.pre_tokenize_str(text)]


@pytest.mark.parametrize("pattern", ["r50k_base", "cl100k_base", r"\w\w|[\s\S]"])
def test_threads_and_cuts_change_nothing(pattern, tmp_path, monkeypatch):
    text = prose(random.Random(0), 30_000)
    options = {"vocab_size": 700, "superwords_from": 270, "pattern": pattern}
    seen, expected = [], []
    tokmill.train_from_iterator(
        [text], num_threads=1, on_merge=lambda *merge: expected.append(merge), **options
    )
    (tmp_path / "a.txt").write_bytes(text.encode())
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 300)
    monkeypatch.setattr(counting, "PART_SIZE", 10_000)
    tokmill.train(tmp_path, num_threads=5, on_merge=lambda *merge: seen.append(merge), **options)
    with ThreadPoolExecutor(2) as executor:
        tokmill.train(tmp_path, executor=executor, on_merge=lambda *m: seen.append(m), **options)
    assert seen == expected * 2


def test_every_form_gives_the_same_ids(trained, tmp_path, kernel):
    texts = [*documents(), *(jumble(seed, 200) for seed in range(30)), "of the " * 9000, ""]
    _, theirs = build_both(trained._pat_str, trained._mergeable_ranks)
    expected = theirs.encode_ordinary_batch(texts)
    trained.save(tmp_path / "own")
    trained.save(tmp_path / "ranks", "tiktoken")
    trained.save_pretrained(tmp_path)
    for again in (
        pickle.loads(pickle.dumps(trained)),
        tokmill.load_encoding(tmp_path / "own"),
        tokmill.load_encoding(tmp_path / "ranks", pattern="superwords"),
        tokmill.load_encoding(tmp_path),
    ):
        assert again._engine.merges_in_two_steps()
        assert again.encode_ordinary_batch(texts) == expected
    exported = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    encoded = exported.encode_batch(texts)
    assert [each.ids for each in encoded] == expected
    assert trained.encode_with_offsets(texts[3])[1] == [start for start, _ in encoded[3].offsets]


def test_other_calls_know_the_late_merges(trained):
    for token, rank in trained._mergeable_ranks.items():
        assert trained._encode_single_piece(token) == [trained.encode_single_token(token)] == [rank]
    text = real_text()[:30_000]
    ids = trained.encode(text)
    assert trained.count(text) == len(ids)
    assert trained.truncate(text, 500) == trained.decode(ids[:500])
    assert "".join(trained.chunk(text, 100)) == text


@pytest.mark.parametrize("seed", range(60))
def test_two_steps_equal_tiktoken_on_any_ranks(seed):
    """Shuffling can put a late token inside an early one, or leave one that no merge makes."""
    rng = random.Random(seed)
    texts = ["".join(rng.choices("aab  é!", k=rng.choice([3, 40, 3000]))) for _ in range(12)]
    tokens = learned_tokens(tokmill.train_from_iterator(texts, 330, superwords_from=290))
    for _ in range(rng.choice([0, 1, 5])):
        tokens.insert(rng.randrange(len(tokens)), tokens.pop(rng.randrange(len(tokens))))
    ranks = BYTES | {token: rank for rank, token in enumerate(tokens, 300)}
    ours, theirs = build_both(rng.choice([SUPERWORDS, "[^!]+", ".{1,9}", ".+"]), ranks)
    assert ours.encode_ordinary_batch(texts) == theirs.encode_ordinary_batch(texts)


def test_an_early_merge_of_a_late_token_means_one_step():
    tokens = [b"cd", b"a bc", b"a ", b"a b"]
    ours, theirs = build_both(".+", BYTES | {t: rank for rank, t in enumerate(tokens, 256)})
    assert not ours._engine.merges_in_two_steps()
    assert ours.encode("a bca bcd") == theirs.encode("a bca bcd") == [257, 259, 256]
