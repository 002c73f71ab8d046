"""Exact and near duplicates, against brute force."""

import random

import numpy as np
import pytest
import tokmill
from tokmill import _native
from tokmill._corpus.values import Strings

from tests.support.conversations import assistant, user
from tests.support.curation import (
    corpus_with_near_duplicates,
    edited,
    random_words,
    shingles_of,
    similar_pairs,
    texts_in,
)

pytestmark = pytest.mark.usefixtures("small_parts")


def matches_of(clean):
    return {each.document: each.match.document for each in clean.removed}


def test_the_first_of_equal_documents_stays(stored, curated):
    generator = random.Random(0)
    texts = [generator.choice(["", "a"]) * generator.randrange(200) for _ in range(600)]
    clean = curated([stored(texts[:250]), stored(texts[250:])])
    assert texts_in(clean) == list(dict.fromkeys(texts))
    assert clean.records.stored + len(clean.removed) == len(texts)
    for store, document, reason, match in clean.removed:
        first = texts.index(texts[250 * store + document])
        assert (reason, match) == (
            "exact duplicate",
            (0, first) if first < 250 else (1, first - 250),
        )


def test_no_two_short_strings_share_a_hash():
    strings = [bytes(size) for size in range(70)]
    strings += [
        (1 << bit).to_bytes(size, "big") for size in range(1, 70) for bit in range(8 * size)
    ]
    for half in _native.hash_texts(Strings.of(strings)).T:
        assert len(set(half.tolist())) == len(strings)


@pytest.mark.parametrize(("similarity", "count"), [(0.8, 3000), (0.6, 600), (1.0, 600)])
def test_near_duplicates_against_brute_force(stored, curated, similarity, count):
    texts = corpus_with_near_duplicates(count)
    similar = similar_pairs(texts, similarity)
    removed = matches_of(curated(stored(texts), duplicates="near", similarity=similarity))
    # Each one that goes is that near to one that stays, however many changes led to it.
    assert all((match, document) in similar for document, match in removed.items())
    assert removed.keys().isdisjoint(removed.values())

    def share_found(least):
        pairs = [pair for pair, value in similar.items() if value >= least]
        assert len(pairs) > count // 10
        return np.mean([not removed.keys().isdisjoint(pair) for pair in pairs])

    assert share_found((1 + similarity) / 2) >= 0.999
    assert share_found(similarity) >= 0.98


def test_boilerplate_hides_no_duplicate_and_removes_nothing(stored, curated):
    generator = random.Random(0)
    header = random_words(generator, 160)
    pages = [header + random_words(generator, 40) for _ in range(1200)]
    copies = [edited(generator, page, 1) for page in pages[-200:]]
    clean = curated(stored(map(" ".join, pages + copies)), duplicates="near")
    assert matches_of(clean) == {1200 + number: 1000 + number for number in range(200)}


ALPHABET = [*"aAeEiIıİsSzZ019 .,-'\n", "é", "e\u0301", "ß", "ς", "Σ", "ﬁ", "Ａ", "２", "\xad", "—"]
ALPHABET += [
    "中",
    "文",
    "か",
    "が",
    "ｶ",
    "ก",
    "กั",
    "한",
    "\u1112\u1161\u11ab",
    "я",
    "Я",
    "😀",
    "\U00020000",
]


def test_texts_have_equal_bands_exactly_if_they_have_equal_shingles():
    generator = random.Random(0)
    texts = ["w x y z " + "".join(generator.choices(ALPHABET, k=3)) for _ in range(6000)]
    salts = np.zeros(len(texts), np.int64)
    keys = _native.band_keys(Strings.of([text.encode() for text in texts]), salts, 0.8)
    by_keys, by_shingles = {}, {}
    for text, row in zip(texts, keys, strict=True):
        first = by_shingles.setdefault(frozenset(shingles_of(text)), text)
        assert by_keys.setdefault(row.tobytes(), text) == first, text


def test_a_word_is_the_same_wherever_it_lies(kernel):
    """Short ASCII words take a quicker way than long ones, accented ones and those at an edge."""
    words = "a Bc0 abcdefgh abcdefghi abcdefghijklmnop abcdefghijklmnopq 3.14 x1,5y"
    texts = [" " * spaces + words + end for spaces in range(8100, 8200) for end in ("", " ")]
    texts += [words.replace("a", "á"), words.replace(" ", "—"), words.upper()]
    salts = np.zeros(len(texts), np.int64)
    keys = _native.band_keys(Strings.of([text.encode() for text in texts]), salts, 0.8)
    assert (keys == keys[0]).all()


@pytest.mark.parametrize("first", [0x4E00, 0x3042, 0xE01], ids=["Chinese", "Japanese", "Thai"])
def test_scripts_with_no_spaces(stored, curated, first):
    generator = random.Random(0)
    letters = [chr(first + number) for number in range(40)]
    texts = ["".join(generator.choices(letters, k=300)) for _ in range(20)]
    copies = [f"{text[:150]}，{text[152:]}" for text in texts]
    clean = curated(stored(texts + copies), duplicates="near")
    assert matches_of(clean) == {20 + number: number for number in range(20)}


def test_a_text_too_short_for_a_shingle_goes_only_as_a_copy(stored, curated):
    texts = ["One two three four", "one two three four!", "", "?", "!", "12", "13", "?"]
    assert matches_of(curated(stored(texts), duplicates="near")) == {7: 3}


def test_the_result_does_not_depend_on_the_tokenizer(stored, curated):
    texts = [f"{text} é中 2.5" for text in corpus_with_near_duplicates(200)]
    encodings = ["r50k_base", tokmill.train_from_iterator(texts, 300)]
    first, second = (curated(stored(texts, encoding=e), duplicates="near") for e in encodings)
    assert list(first.removed) == list(second.removed) != []


@pytest.mark.parametrize("duplicates", ["keep", "exact", "near"])
def test_a_duplicate_of_a_held_out_document_goes(stored, curated, duplicates):
    texts = corpus_with_near_duplicates(300)
    first = stored(texts[:200], validation=0.2, validation_by="position")
    inputs = [stored(texts[200:]), first]
    clean, held_out = curated(inputs, duplicates=duplicates), texts_in(first.validation)
    assert texts_in(clean.validation) == held_out
    assert set(texts_in(clean)).isdisjoint(held_out)
    leaks = [
        (a, b) for a, b in similar_pairs(held_out + texts_in(clean), 0.9) if a < len(held_out) <= b
    ]
    assert bool(leaks) == (duplicates != "near")
    for store, document, _, match in clean.removed.with_reason("held-out duplicate"):
        pair = [
            texts_in(inputs[match.store].validation)[match.document],
            texts_in(inputs[store])[document],
        ]
        assert similar_pairs(pair, 0.8)
    assert duplicates != "keep" or clean.removed.counts.keys() == {"held-out duplicate"}


def test_a_record_with_a_held_out_ones_ids_goes_whatever_it_learns(stored, curated):
    chats = [[user(f"Q{n}"), assistant("A"), user("So?"), assistant("B")] for n in range(30)]
    first, second = stored(chats, validation=0.3), stored(chats * 2, learn="last")
    held_out = first.validation.num_documents
    assert curated([first, second]).removed.counts == {
        "exact duplicate": 30 - held_out,
        "held-out duplicate": 2 * held_out,
    }


def one_turn(n):
    return [user(f"Q{n}"), assistant("A")]


def two_turns(n):
    return [*one_turn(n), user("So?"), assistant("B")]


def pair_with(answer):
    return lambda n: {"prompt": f"How much is {n}?", "chosen": answer, "rejected": " No."}


@pytest.mark.parametrize("validation_by", ["content", "position"])
@pytest.mark.parametrize(
    ("record", "relative"),
    [(one_turn, two_turns), (two_turns, one_turn), (pair_with(" Few."), pair_with(" Many."))],
)
def test_a_split_by_content_holds_across_stores(stored, curated, record, relative, validation_by):
    first = stored(map(record, range(60)), validation=0.3, validation_by=validation_by)
    clean = curated([first, stored(map(relative, range(60)))])
    held_out = [
        first.validation.origin(n).record - 1 for n in range(first.validation.num_documents)
    ]
    expected = [(1, n) for n in held_out] if validation_by == "content" else []
    assert [(each.store, each.document) for each in clean.removed] == expected


@pytest.mark.parametrize("side", [lambda text: text, lambda text: [user(text), assistant("A")]])
def test_pairs_with_no_prompt_are_not_related(stored, curated, side):
    pairs = [{"chosen": side(f"The {n}"), "rejected": side(f"The no {n}")} for n in range(60)]
    assert len(curated(stored(pairs, validation=0.3)).removed) == 0


def test_a_long_shared_prompt_makes_no_records_alike(stored, curated):
    generator = random.Random(0)
    long, answer = (" ".join(random_words(generator, n)) for n in (400, 60))
    exchanges = [
        (f"I loved it. {long}", "positive"),
        (f"Best in town. {long}", "positive"),
        (f"{long} Is ice cold?", answer),
        (f"{long} Is the sun a planet?", answer),
        (f"Add 2 and 3. {long}", answer),
        (f"Add 2 and 4. {long}", answer),
        (f"Please add 2 and 4. {long}", f"{answer} Thanks!"),
    ]
    chats = [[user(prompt), assistant(reply)] for prompt, reply in exchanges]
    assert matches_of(curated(stored(chats), duplicates="near")) == {6: 5}
    prompts = [{"prompt": prompt} for prompt, _ in exchanges[2:]]
    assert matches_of(curated(stored(prompts), duplicates="near")) == {4: 3}


def test_each_answer_of_a_pair_must_be_near_its_counterpart(stored, curated):
    generator = random.Random(0)
    long, a, b, c = (" " + " ".join(random_words(generator, n)) for n in (900, 40, 40, 40))
    answers = [(a, b), (b, a), (a, c), (c, b), (f"{a} so", b)]
    pairs = [{"prompt": long, "chosen": good, "rejected": bad} for good, bad in answers]
    assert matches_of(curated(stored(pairs), duplicates="near")) == {4: 0}


def test_records_are_duplicates_only_if_they_teach_the_same(stored, curated):
    generator = random.Random(0)
    long, answer, other = (" ".join(random_words(generator, n)) for n in (400, 20, 20))
    chats = [
        [user(long), assistant(answer), user("So?"), assistant("Yes")],
        [user(long), assistant(answer, weight=0), user("So?"), assistant("Yes")],
        [user(long), assistant(other), user("So?"), assistant("Yes")],
        [user(f"Hi. {long}"), assistant(answer), user("So?"), assistant("Yes")],
    ]
    assert not curated(stored(chats)).removed
    assert matches_of(curated(stored(chats), duplicates="near")) == {3: 0}

    labelled = [{"prompt": long, "completion": answer, "label": it} for it in (True, False, True)]
    assert matches_of(curated(stored(labelled), duplicates="near")) == {2: 0}
    sides = [("a b", " c", " d"), ("a", " b c", " d"), ("a b", " d", " c"), ("a b", " c", " d")]
    pairs = [dict(zip(("prompt", "chosen", "rejected"), each, strict=True)) for each in sides]
    assert matches_of(curated(stored(pairs))) == {3: 0}


def test_prompts_are_equal_only_with_equal_kept_fields(stored, curated):
    records = [{"prompt": "Sum the table.", "answer": answer} for answer in (1, 2, 1)]
    assert matches_of(curated(stored(records, keep="answer"))) == {2: 0}
    prompt = "Which number comes next in the list above?"
    records = [{"prompt": prompt, "answer": 1}, {"prompt": prompt, "answer": 2}]
    records.append({"prompt": prompt.upper(), "answer": 2})
    assert matches_of(curated(stored(records, keep="answer"), duplicates="near")) == {2: 1}
