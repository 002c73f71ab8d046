"""Evaluation items in training documents, against a plain search."""

import csv
import json
import random

import pytest

from tests.support.conversations import assistant, user
from tests.support.curation import random_words, runs_of, texts_in, words_of

pytestmark = pytest.mark.usefixtures("small_parts")

QUESTION = "If Zoë’s café sells 12 crêpes a day, how many does it sell in 3 weeks of trade?"
SHORT = "Which planet in our system has the most moons?"
FILLER = "Nothing to see here."


@pytest.mark.parametrize(("ngram", "min_words"), [(13, 8), (6, 8), (9, 4)])
def test_against_a_plain_search(stored, curated, ngram, min_words):
    generator = random.Random(ngram)
    items = [random_words(generator, generator.randrange(1, 25)) for _ in range(150)]
    texts = []
    for _ in range(500):
        item = generator.choice(items)
        start = generator.choice([0, generator.randrange(len(item))])
        planted = item[start : start + generator.choice([ngram - 1, ngram, 99])]
        before, after = (random_words(generator, generator.choice([0, 3, 70])) for _ in "ba")
        texts.append(" ".join(before + planted + after))

    least = min(min_words, ngram)
    runs = {" ".join(w): runs_of(w, min(len(w), ngram)) for w in items if len(w) >= least}
    records = [{"question": " ".join(item)} for item in items]
    options = {"decontaminate": records, "ngram": ngram, "min_words": min_words}
    removed = curated(stored(texts), duplicates="keep", **options).removed
    found = {each.document: each.match for each in removed}
    for number, words in enumerate(map(words_of, texts)):
        own = set().union(*(runs_of(words, length) for length in range(least, ngram + 1)))
        shared = [item for item in runs if not own.isdisjoint(runs[item])]
        assert found.get(number) in (shared or [None])
    assert 50 < len(found) < 450
    assert (removed.items, removed.items_too_short) == (len(items), len(items) - len(runs))


def test_case_spacing_and_punctuation_do_not_count_and_numbers_do(stored, curated):
    texts = [
        QUESTION.upper(),
        "Q:" + QUESTION.replace(" ", " \n\u00a0").replace("’", "'").replace(",", " --") + "A: 252",
        QUESTION.replace("ë", "e").replace("é", "e\u0301"),
        f"**{SHORT.lower()}**",
        QUESTION.replace("3", "4").replace("12", "14"),
        SHORT.replace(" moons", ""),
        "It was 252.",
    ]
    item = {"question": QUESTION, "more": {"choices": [SHORT, "252"]}, "number": 7}
    clean = curated(stored(texts), decontaminate=[item])
    assert texts_in(clean) == texts[4:]
    assert [each.match for each in clean.removed] == [QUESTION] * 3 + [SHORT]
    assert (
        repr(clean.removed)
        == "<Removed: 4 for contamination; 1 of 3 items were too short to look for>"
    )


@pytest.mark.parametrize(("first", "needed"), [(0x4E00, 13), (0x30A1, 26), (0xE01, 39)])
def test_letters_of_a_script_with_no_spaces_count_as_part_of_a_word(stored, curated, first, needed):
    generator = random.Random(0)
    long, short = (
        "".join(chr(first + generator.randrange(10)) for _ in range(n)) for n in (60, 13)
    )
    texts = [f"ab {long[5 : 5 + needed]} cd", f"ab{short}cd", f"ab {long[5 : 4 + needed]} cd"]
    clean = curated(stored(texts), decontaminate=[{"q": long}, {"q": short}])
    assert texts_in(clean) == texts[2:]


def test_english_words_in_a_japanese_item_count_in_full(stored, curated):
    clean = curated(stored([QUESTION, FILLER]), decontaminate={"q": "カタカナ" * 20 + QUESTION})
    assert texts_in(clean) == [FILLER]


def test_items_lose_what_the_tokenizer_loses(stored, curated, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    known = ["[UNK]", *(word for word in words_of(f"{QUESTION} {FILLER}") if word != "many")]
    vocabulary = {word: number for number, word in enumerate(dict.fromkeys(known))}
    lossy = tokenizers.BertWordPieceTokenizer(vocabulary | {"[SEP]": 90, "[CLS]": 91})
    lossy.save(str(tmp_path / "tokenizer.json"))
    store = stored([QUESTION, FILLER], encoding=tmp_path / "tokenizer.json", eot=None)
    clean = curated(store, decontaminate={"q": QUESTION})
    assert clean.removed[:] == [(0, 0, "contamination", QUESTION)]


def test_an_item_at_the_edge_of_a_plain_answer(stored, curated):
    sides = [("Write", SHORT, "No"), (SHORT[:-1], "Saturn", "No"), ("Write", "No", SHORT), "ABC"]
    pairs = [dict(zip(("prompt", "chosen", "rejected"), each, strict=True)) for each in sides]
    removed = curated(stored(pairs), decontaminate={"q": SHORT}).removed
    assert [each.document for each in removed] == [0, 1, 2]


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": {"data": [{"q": "Something else"}], "test": [{"q": SHORT}]}},
        {"a.jsonl": {"prompt": SHORT, "data": [{"q": "Something else"}]}},
        {"a.csv": f"{SHORT},6,8,B\n"},
        {"a.csv": f"{SHORT},a\nid,text\n1,Hello\n"},
        {"a.csv": f"q,q\n{SHORT},b\nc\n"},
        {"train.jsonl": {"q": "Something else"}, "test.jsonl": {"q": SHORT}},
        {".gitignore": "b.jsonl", "a.jsonl": {"q": "Something else"}, "b.jsonl": {"q": SHORT}},
        {"a_dev.csv": "b,c\n", "a_test.csv": "b,c\n", "notes.txt": SHORT},
    ],
)
def test_no_string_of_a_set_is_dropped(stored, curated, tmp_path, files):
    (tmp_path / "set").mkdir()
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "set" / name).write_text(text)
    store = stored([SHORT, FILLER])
    for given in (tmp_path / "set", [{"q": QUESTION}, {"mine": str(tmp_path / "set")}]):
        assert texts_in(curated(store, decontaminate=given)) == [FILLER]


def test_a_bad_file_gets_advice_that_can_be_followed(stored, curated, tmp_path):
    (tmp_path / "a.csv").write_bytes(f"q,a\n{QUESTION},b\n".encode("cp1252"))
    with pytest.raises(ValueError, match=r"a\.csv[^=]* not valid UTF-8[^=]*give its records$"):
        curated(stored([FILLER]), decontaminate=tmp_path / "a.csv")


def write_set(path):
    records = [{"id": "a", "question": QUESTION}, {"id": "b", "question": SHORT}]
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            header = [["id", "question"]] if path.stem == "headed" else []
            csv.writer(file).writerows([*header, *(each.values() for each in records)])
    else:
        contents = {
            ".jsonl": "\r\n".join(map(json.dumps, records)),
            ".json": json.dumps({"version": 1, "tasks": {"quiz": records}}, indent=1),
            ".txt": f"{QUESTION}\n{SHORT}\n",
        }
        path.write_text(contents[path.suffix], "utf-8")
    return path


@pytest.mark.parametrize(
    "name", ["a.jsonl", "a.json", "a.txt", "a.parquet", "headed.csv", "bare.csv"]
)
def test_every_file_of_items(stored, curated, tmp_path, name):
    clean = curated(stored([QUESTION, FILLER, SHORT]), decontaminate=write_set(tmp_path / name))
    assert texts_in(clean) == [FILLER]


def test_every_way_of_giving_records(stored, curated):
    import pyarrow

    record, store = (
        {"q": QUESTION},
        stored([[user(QUESTION), assistant("So.")], [assistant(FILLER)]]),
    )
    table = pyarrow.Table.from_pylist([record])
    for given in (
        record,
        [record],
        [[record], []],
        iter([record]),
        table,
        [table],
        {"test": table},
    ):
        assert curated(store, decontaminate=given).removed[:] == [(0, 0, "contamination", QUESTION)]


def test_a_record_is_not_taken_for_paths_nor_a_path_for_an_item(stored, curated, in_empty_folder):
    about_a_file = "Write a function that loads all the figures from sales.csv"
    (in_empty_folder / "docs").mkdir()
    (in_empty_folder / "docs" / "a.jsonl").write_text(json.dumps({"q": QUESTION}))
    store = stored([about_a_file, QUESTION, FILLER])

    def removed_by(sets):
        return [each.document for each in curated(store, decontaminate=sets).removed]

    assert removed_by({"q": about_a_file}) == [0]
    assert removed_by([{"q": about_a_file}, {"q": "docs"}]) == [0]
    assert removed_by({"mine": [{"q": about_a_file}], "theirs": "docs"}) == [0, 1]
    assert removed_by([{"theirs": "docs/a.jsonl"}]) == [1]


def test_a_clean_near_copy_of_a_contaminated_document_stays(stored, curated):
    text = " ".join(random_words(random.Random(0), 300))
    texts = [f"{text} {SHORT}", f"{text} {SHORT}", text, f"{text} so", f"{text} so"]
    removed = curated(stored(texts), duplicates="near", decontaminate={"q": SHORT}).removed
    assert [each[1:] for each in removed] == [
        (0, "contamination", SHORT),
        (1, "contamination", SHORT),
        (3, "near duplicate", (0, 2)),
        (4, "near duplicate", (0, 2)),
    ]


def test_a_set_that_would_find_nothing_is_not_taken_in_silence(stored, curated):
    store = stored([FILLER])
    with pytest.raises(FileNotFoundError, match="give a text as a record"):
        curated(store, decontaminate=[QUESTION])
    with pytest.raises(ValueError, match="holds no text at all"):
        curated(store, decontaminate=[{"input_ids": [1, 2, 3]}])
    with pytest.raises(ValueError, match="no evaluation item has 8 words"):
        curated(store, decontaminate=[{"q": "Paris"}])


def test_items_within_json_text_or_between_tabs(stored, curated, tmp_path):
    with (tmp_path / "set.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["messages"], [json.dumps([user(SHORT)])]])
    (tmp_path / "set.txt").write_text(f"question\tanswer\n{SHORT}\tSaturn\n")
    store = stored([SHORT, FILLER])
    for name in ("set.csv", "set.txt"):
        assert texts_in(curated(store, decontaminate=tmp_path / name)) == [FILLER]


def test_held_out_documents_keep_their_copies_and_their_items(stored, curated):
    texts = [f"{SHORT} {number % 2}" for number in range(40)]
    store = stored(
        [*texts, *(f"Page {n}" for n in range(9))], validation=0.3, validation_by="position"
    )
    held_out = texts_in(store.validation)
    assert sum(SHORT in text for text in held_out) > 2
    for items in ((), {"q": SHORT}):
        assert texts_in(curated(store, decontaminate=items).validation) == held_out
