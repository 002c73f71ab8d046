"""Kept fields, filters, transforms, origins and documents that are ids."""

import csv
import errno
import gzip
import io
import json
import operator
import random
import threading
from concurrent.futures import ProcessPoolExecutor
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokmill
from tokmill._corpus import blocks
from tokmill._prepare.transforms import fingerprint_of
from tokmill._prepare.writers import PartWriter

from tests.support.corpus_files import tar
from tests.support.processes import run_python
from tests.support.stores import all_documents, all_texts, contents

pytestmark = pytest.mark.usefixtures("in_empty_folder")

FORMS = ["a.jsonl", "a.jsonl.gz", "a.json", "a.parquet", "a.csv", "iterator"]
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def made_up_records(seed, count=120):
    rng = random.Random(seed)
    return [
        {
            "id": f'é"{number}\\',
            "text": f"Text {number}" + ", and so on" * rng.randrange(9),
            "score": rng.choice([None, 0.5, 1.0, 3.0, 4.5]),
            "language": rng.choice(["en", "de", "中文"]),
        }
        for number in range(count)
    ]


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def write(name, records):
    with open(name, "wb") as file:
        if name.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(records), file, row_group_size=17)
        elif name.endswith(".csv"):
            table = csv.DictWriter(text := io.StringIO(), records[0])
            table.writeheader()
            table.writerows(records)
            file.write(text.getvalue().encode())
        elif name.endswith(".json"):
            file.write(json.dumps(records, indent=1).encode())
        else:
            file.write((gzip.compress if name.endswith(".gz") else bytes)(as_lines(records)))
    return name


def prepare(form, records, out="out", part_size=3000, **options):
    if form == "iterator":
        return tokmill.prepare_from_iterator(iter(records), out, **options)
    return tokmill.prepare(write(form, records), out, part_size=part_size, **options)


def made_up_filters(rng):
    conditions = [
        lambda: ("score", rng.choice(["<", "<=", "==", "!=", ">", ">="]), rng.choice([1, 3.0])),
        lambda: ("language", rng.choice(["in", "not in"]), rng.sample(["en", "de", "中文"], 2)),
        lambda: ("score", rng.choice(["in", "not in"]), [0.5, 4.5]),
    ]
    return [[make() for make in rng.sample(conditions, rng.choice([1, 2]))] for _ in range(2)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(4))
def test_every_document_has_its_fields_and_its_origin(form, seed, monkeypatch):
    """pyarrow's own filtering is the reference."""
    monkeypatch.setattr(blocks, "BLOCK_SIZE", [700, 1 << 20][seed % 2])
    records, filters = made_up_records(seed), made_up_filters(random.Random(seed))
    passing = pa.Table.from_pylist(records).filter(pq.filters_to_expression(filters)).to_pylist()
    store = prepare(form, records, keep=["id", "language"], filters=filters, validation=0.3)
    store.verify()
    found = []
    for part in (store, store.validation):
        for number, text in enumerate(all_texts(part)):
            file, line = part.origin(number)
            assert file == (None if form == "iterator" else form)
            found.append(record := records[line - (2 if form == "a.csv" else 1)])
            assert (text, part.column("id")[number]) == (record["text"], record["id"])
        assert list(part.column("language")) == [r["language"] for r in found[-number - 1 :]]
    assert sorted(found, key=records.index) == passing
    held_out = store.validation.num_documents
    assert store.records == (len(passing) - held_out, held_out, len(records) - len(passing), 0, 0)


@pytest.mark.parametrize("part_size", [9, 10**6])
def test_origins_count_blank_and_bad_lines(part_size):
    with open("a.jsonl", "w") as file:
        file.write('\n{"text": "a"}\n\n\n{"text": 1}\n{"text": "b", "n": NaN}\n{"text": "c"}')
    with pytest.warns(UserWarning, match="skipped 1"):
        store = tokmill.prepare("a.jsonl", "out", skip_bad=True, part_size=part_size)
    assert [store.origin(number).record for number in range(3)] == [2, 6, 7]
    assert store.records.skipped == 1


@pytest.mark.parametrize(
    ("options", "lines"),
    [({}, [1]), ({"per_line": True}, [1, 2, 4, 7]), ({"separator": "\n\n"}, [1, 2, 3])],
)
@pytest.mark.parametrize("block_size", [3, 1 << 20])
def test_origins_in_text(options, lines, block_size, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", block_size)
    (tmp_path / "a.txt").write_bytes(b"one\r\ntwo\r\n\r\nfour\r\n\r\n\r\nseven")
    store = tokmill.prepare("a.txt", "out", part_size=8, **options)
    assert list(map(store.origin, range(store.num_documents))) == [("a.txt", n) for n in lines]


def test_origins_name_members_and_tell_namesakes_apart(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x.tar").write_bytes(tar({"in/1.txt": folder, "in/2.txt": "same"}))
    store = tokmill.prepare([tmp_path / "a" / "x.tar", tmp_path / "b" / "x.tar"], "out")
    names = [f"{folder}/x.tar/in/{number}.txt" for folder in "ab" for number in (1, 2)]
    assert [store.origin(number).file for number in range(-4, 0)] == names


def test_origins_take_at_most_eight_bytes_each():
    store = prepare("a.jsonl", made_up_records(0, 1000), part_size=10**6)
    files = [path for path in store.path.iterdir() if path.suffix in (".record", ".files")]
    assert 0 < sum(path.stat().st_size for path in files) <= 8 * 1000


@pytest.mark.parametrize("form", ["a.parquet", "iterator"])
def test_values_that_json_lacks(form):
    values = {
        "when": datetime(2024, 1, 2, 3, 4, 5, 6, timezone.utc),
        "day": date(2024, 1, 2),
        "span": timedelta(seconds=9),
        "price": Decimal("1.50"),
        "hash": b"\xff\n",
        "nested": {"list": [1, None], "line": "a\nb"},
        "large": 2**62 + 1,
    }
    store = prepare(form, [{"text": "a", **values}], keep=[*values, "nested.line"])
    assert {name: store.column(name)[0] for name in values} == values
    assert store.column("nested.line")[:] == ["a\nb"]


def test_a_column_is_a_sequence():
    records = made_up_records(0)
    column, ids = prepare("a.jsonl", records, keep="id").column("id"), [r["id"] for r in records]
    for index in (0, -1, slice(None), slice(5, 99, 7), slice(None, None, -3), slice(9, 2)):
        assert column[index] == ids[index]
    with pytest.raises(IndexError):
        column[len(ids)]
    with pytest.raises(ValueError, match=r"no column 'url' \(there are: 'id'\)"):
        tokmill.TokenStore("out").column("url")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mistake", [{"keep": "ld"}, {"filters": [("ld", "not in", ["x"])]}])
def test_a_field_that_no_record_has(form, mistake):
    with pytest.raises(ValueError, match="names the field 'ld', and no record"):
        prepare(form, made_up_records(0), **mistake)
    assert prepare(form, made_up_records(0), keep="id").num_documents == 120


@pytest.mark.parametrize(
    ("form", "values", "condition", "passing"),
    [
        ("a.parquet", [Decimal("0.1"), Decimal("0.0")], (">=", 0.1), [1]),
        ("a.csv", ["4", "", "x"], ("not in", [None]), [1, 3]),
        ("a.jsonl", ["2022-01-01T00:00:00.000", "2022-01-01T00:01:00"], ("<=", "2022-01-01"), [1]),
        ("a.csv", ["4", "", "x", "5", "y"], ("in", [4, "x"]), [1, 3]),
        ("a.csv", ["", "2024-02-01", "2023-01-01"], (">", date(2024, 1, 1)), [2]),
        ("a.jsonl", ["2024-02-01T00:00:00Z", None], (">", np.datetime64("2024", "ns")), [1]),
    ],
)
def test_filters_on_decimals_dates_and_empty_cells(form, values, condition, passing):
    records = [{"text": str(number), "value": value} for number, value in enumerate(values, 1)]
    store = prepare(form, records, filters=[("value", *condition)])
    assert list(map(int, all_texts(store))) == passing


@pytest.mark.parametrize("form", ["a.jsonl", "a.parquet", "a.csv", "iterator"])
@pytest.mark.parametrize(
    ("condition", "passing"),
    [(("!=", 1), "c"), (("not in", [None]), "ac"), (("in", [3, float("nan")]), "bc")],
)
def test_nan_is_a_null(form, condition, passing):
    values = [1.0, "NaN" if form == "a.csv" else float("nan"), 3.0]
    records = [{"text": text, "value": value} for text, value in zip("abc", values, strict=True)]
    assert all_texts(prepare(form, records, filters=[("value", *condition)])) == list(passing)


def test_a_date_matches_its_midnight_in_a_list_with_a_null():
    days = ["2024-01-01T00:00:00.000", None, "2024-01-02T00:00:00.000"]
    records = [{"text": text, "day": day} for text, day in zip("abc", days, strict=True)]
    store = prepare("a.jsonl", records, filters=[("day", "in", ["2024-01-01", None])])
    assert all_texts(store) == ["a", "b"]


@pytest.mark.parametrize(
    ("day", "limit"),
    [("2020-01-01", "01/15/2024"), ("2024-03-01", "2024-1-5"), ("6/1/2020", "2024-01-15")],
)
def test_dates_that_do_not_sort_as_text_are_refused(day, limit):
    with pytest.raises(ValueError, match="form 2024-01-15"):
        prepare("a.jsonl", [{"text": "a", "day": day}], filters=[("day", ">=", limit)])


def test_fields_in_folders_names_and_in_columns_of_json(tmp_path):
    if not hasattr(pa, "json_"):
        pytest.skip("this pyarrow has no type for JSON")
    meta = pa.array([json.dumps({"q": q}) for q in (1, 2, 2)], pa.json_())
    table = pa.table({"text": [*"abc"], "meta": meta, "year": [2023, 2023, 2024]})
    pq.write_to_dataset(table, tmp_path / "in", ["year"])
    filters = [("meta.q", ">", 1), ("year", "<", 2024)]
    store = tokmill.prepare("in", "out", keep=["meta.q", "year"], filters=filters)
    assert (all_texts(store), *map(list, map(store.column, store.columns))) == (["b"], [2], [2023])


def test_a_csvs_fields_in_another_letter_case(tmp_path):
    (tmp_path / "a.csv").write_text("Text, Score ,License\na,4,mit\nb,4,\nc,1,mit\n")
    filters = [("score", ">", 3), ("license", "!=", "gpl")]
    assert all_texts(tokmill.prepare("a.csv", "out", filters=filters)) == ["a"]


@pytest.mark.parametrize("form", ["a.jsonl", "a.parquet", "iterator"])
def test_the_labels_of_ids_are_not_lost(form):
    records = [{"input_ids": [1, 2], "attention_mask": [1, 1], "labels": [-100, 2]}]
    with pytest.raises(ValueError, match="its 'labels' would be lost"):
        prepare(form, records, field="input_ids")

    def with_mask(record):
        return record["input_ids"], [label != -100 for label in record["labels"]]

    assert prepare(form, records, transform=with_mask).loss_mask().tolist() == [0, 1]


def test_a_field_of_another_type_is_a_bad_record():
    records = [{"text": "a", "score": 4}, {"text": "b", "score": "4"}, {"text": "c"}]
    with pytest.raises(ValueError, match=r"a\.jsonl, line 2: the field 'score' holds text"):
        prepare("a.jsonl", records, filters=[("score", "!=", 3)])
    with pytest.warns(UserWarning, match="skipped 1"):
        store = prepare("a.jsonl", records, filters=[("score", "!=", 3)], skip_bad=True)
    assert store.records == (1, 0, 1, 0, 1)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        (("score", ">", 3), "must be a list such as"),
        (len, "a function goes in `transform=`"),
        ([("score", "~", 3)], "has the operator '~'"),
        ([("language", "in", "en")], "takes a list"),
        ([("score", "==", None)], "with None"),
        ([("score", ">", 99)], "`filters` left out 120 record"),
    ],
)
def test_mistaken_filters(filters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        prepare("a.jsonl", made_up_records(0), filters=filters)


def german_in_capitals(record):
    return record["body"].upper() if record["language"] == "de" else None


@pytest.mark.parametrize("form", FORMS)
def test_a_transform_needs_no_text_field(form):
    records = [{"body": r.pop("text"), **r} for r in made_up_records(0)]
    store = prepare(form, records, transform=german_in_capitals, keep="id")
    german = [record for record in records if record["language"] == "de"]
    assert all_texts(store) == [record["body"].upper() for record in german]
    assert list(store.column("id")) == [record["id"] for record in german]
    assert store.records.dropped == len(records) - len(german)


@pytest.mark.parametrize("form", ["a.jsonl", "a.csv", "iterator"])
def test_a_transform_gives_conversations_or_ids(form):
    records = [{"n": "skip"}, {"n": "1"}, {"n": "2"}]
    chats = prepare(form, records, "chats", transform=lambda r: None if r["n"] == "skip" else CHAT)
    plain = tokmill.prepare_from_iterator([CHAT] * 2, "plain")
    assert (chats[:].tolist(), *chats.loss_mask()) == (plain[:].tolist(), *plain.loss_mask())
    ids = prepare(form, records[1:], "ids", transform=lambda record: [int(record["n"])])
    assert all_documents(ids) == [[1, 50256], [2, 50256]]


def test_a_transform_that_fails_names_the_record():
    with pytest.raises(RuntimeError, match=r"a\.jsonl, line 2: `transform` raised KeyError"):
        prepare("a.jsonl", [{"a": "x"}, {}], transform=operator.itemgetter("a"), skip_bad=True)


@pytest.mark.heavy
def test_other_processes_filter_and_transform():
    records = [{"body": r.pop("text"), **r} for r in made_up_records(0)]
    options = {"transform": german_in_capitals, "keep": "id", "filters": [("score", ">", 1)]}
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        shared = prepare("a.jsonl", records, "shared", executor=pool, **options)
    alone = tokmill.prepare("a.jsonl", "alone", part_size=3000, **options)
    assert contents(shared.path) == contents(alone.path)


def test_a_transform_sees_a_first_record_with_a_nan_once():
    seen = []

    def take(record):
        seen.append(record["text"])
        return record["text"]

    prepare("a.parquet", [{"text": "a", "score": float("nan")}], transform=take)
    assert seen == ["a"]


def with_suffix(suffix):
    return lambda record: record["text"] + suffix


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({}, None),
        ({"transform": with_suffix("?")}, "the code of `transform`"),
        ({"transform": lambda record: record["text"]}, "the code of `transform`"),
        ({"filters": [("score", ">", 0.7)]}, "the option `filters`"),
        ({"keep": "language"}, "the option `keep`"),
    ],
)
def test_only_the_same_steps_resume(change, named, monkeypatch):
    def run(**other):
        steps = {"transform": with_suffix("!"), "filters": [("score", ">", 1)], "keep": "id"}
        return tokmill.prepare("a.jsonl", "out", part_size=3000, num_threads=1, **steps | other)

    def finish_but_the_third(writer, stats, finish=PartWriter.finish):
        finished.append(writer._part)
        if len(finished) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return finish(writer, stats)

    finished = []
    write("a.jsonl", made_up_records(0))
    monkeypatch.setattr(PartWriter, "finish", finish_but_the_third)
    with pytest.raises(OSError, match="No space"):
        run()
    if named is None:
        assert sum(run().records) == 120
        assert finished[:5] == [0, 1, 2, 2, 3]
    else:
        with pytest.raises(ValueError, match=f"{named}.* has changed since"):
            run(**change)


# In each, ~ stands for the value that is edited.
CLEAN = "def clean(record): return record[:~]"
PROGRAMS = [
    {"main": "WORDS = {'a', 'b', '~'}\ndef transform(record): return record in WORDS"},
    {"main": "import re\nFIND = re.compile('~')\ndef transform(r): return FIND.sub('', r)"},
    {"main": "def cut(r, n=~): return r[:n]\ndef transform(r): return [cut(it) for it in r]"},
    {"main": "def transform(record): return record[: transform.limit]\ntransform.limit = ~"},
    {"main": "import os\nos.environ['N'] = '~'\ndef transform(_): return os.getenv('N')"},
    {
        "main": "import dataclasses\n@dataclasses.dataclass\nclass Cut:\n  size: int\n"
        "  def __call__(self, record): return record[self.size : ~]\ntransform = Cut(1)"
    },
    {"main": "def transform(r):\n  from other import clean\n  return clean(r)", "other": CLEAN},
    {"main": "import other\ntransform = lambda r: getattr(other, 'clean')(r)", "other": CLEAN},
    {
        "main": "import own.first\ndef transform(record): return own.first.run(record)",
        "own/first": "import own.second\ndef run(record): return own.second.clean(record)",
        "own/second": CLEAN,
    },
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_function_is_known_by_all_that_it_uses(program, tmp_path):
    def fingerprint(value):
        for name, source in program.items():
            (path := tmp_path / value / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source.replace("~", value))
        code = """
            import main
            from tokmill._prepare.transforms import fingerprint_of
            print(fingerprint_of(main.transform))
        """
        return run_python(code, cwd=tmp_path / value)

    assert "None" != fingerprint("5") == fingerprint("5") != fingerprint("9")


def test_a_function_that_cannot_be_told_apart_is_not_shared():
    unknown = threading.local()
    assert fingerprint_of(lambda record: unknown) is None
    with pytest.raises(ValueError, match="cannot be pickled"):
        prepare("a.jsonl", [{"text": "a"}], transform=lambda r: unknown and r, part=(0, 2))


@pytest.mark.parametrize("form", ["a.jsonl", "a.json", "a.parquet", "iterator"])
def test_documents_that_are_ids(form):
    ids = [[1, 2], [50255]]
    store = prepare(form, [{"input_ids": each} for each in ids], field="input_ids", eot="before")
    assert all_documents(store) == [[50256, *each] for each in ids]
    with pytest.raises(ValueError, match="from 0 to 50256; give the `encoding=`"):
        prepare(form, [{"text": [50257]}], "never")


@pytest.mark.parametrize("form", ["a.jsonl", "a.json", "iterator"])
def test_bare_lists_of_ids(form):
    store = prepare(form, [[1, 2], [], [3]], part_size=5)
    assert all_documents(store) == [[1, 2, 50256], [50256], [3, 50256]]


def test_arrays_of_ids_are_copied_as_they_come():
    def one_array_again_and_again(array=np.zeros(2, np.int32)):  # noqa: B008
        for number in range(3):
            array[:] = number
            yield array

    store = tokmill.prepare_from_iterator(one_array_again_and_again(), "out", eot=None)
    assert store[:].tolist() == [0, 0, 1, 1, 2, 2]


def test_each_document_of_a_conversation_has_its_record():
    records = [{"messages": CHAT, "id": number} for number in range(5)]
    store = prepare("a.jsonl", records, keep="id", filters=[("id", "in", {1, 4})])
    assert (list(store.column("id")), store.origin(1)) == ([1, 4], ("a.jsonl", 5))


def test_a_table_gives_its_rows_and_a_dict_is_refused():
    table = pa.table({"text": ["a", "b"], "id": [1, 2]})
    store = tokmill.prepare_from_iterator(table, "out", keep="id")
    assert (all_texts(store), list(store.column("id"))) == (["a", "b"], [1, 2])
    for call, argument in [
        (tokmill.prepare_from_iterator, "no"),
        (tokmill.train_from_iterator, 300),
    ]:
        with pytest.raises(TypeError, match="dict"):
            call(table.to_pydict(), argument)


@pytest.mark.heavy
def test_the_tables_of_other_libraries():
    pandas, polars, datasets = map(pytest.importorskip, ("pandas", "polars", "datasets"))
    columns = {"text": ["aaa", "bbb"], "id": [1, 2]}
    dataset = datasets.Dataset.from_dict(columns)
    expected = tokmill.train_from_iterator(columns["text"], 259)._mergeable_ranks
    for table in (pandas.DataFrame(columns), polars.DataFrame(columns), dataset):
        store = tokmill.prepare_from_iterator(table, "out", keep="id", overwrite=True)
        assert (all_texts(store), list(store.column("id"))) == tuple(columns.values())
        assert tokmill.train_from_iterator(table, 259)._mergeable_ranks == expected
    with pytest.raises(TypeError, match="'train'"):
        tokmill.prepare_from_iterator(datasets.DatasetDict(train=dataset), "never")


def test_the_wrong_field_with_skip_bad_and_an_unknown_keyword():
    with pytest.raises(ValueError, match=r"nothing to store.*no field 'body' \(there are: 'id'"):
        prepare("a.jsonl", made_up_records(0), field="body", skip_bad=True)
    with pytest.raises(TypeError, match="unexpected keyword argument 'shuffle'"):
        tokmill.prepare("a.jsonl", "out", shuffle=True)


@pytest.mark.parametrize("given", [[{"text": "a"}], pa.table({"text": ["a"]})])
def test_data_in_place_of_paths_is_sent_to_the_right_function(given, tmp_path):
    with pytest.raises(TypeError, match="prepare_from_iterator"):
        tokmill.prepare(given, tmp_path / "store")
