"""Arrow columns in, and list arrays out."""

import gc
import random
import struct

import numpy as np
import pyarrow as pa
import pytest

from tests.support.processes import run_python
from tests.support.texts import documents

KINDS = [pa.string(), pa.large_string(), pa.string_view()]
KINDS += [pa.binary(), pa.large_binary(), pa.binary_view()]
# Views hold up to 12 bytes in themselves.
TEXTS = ["", "a", "twelve bytes", "thirteen byte", "中文 😀", *(t[:300] for t in documents()[:30])]


class Exported:
    """Has one of the protocol's methods and nothing else, so it cannot be read as objects."""

    def __init__(self, column):
        name = "__arrow_c_array__" if isinstance(column, pa.Array) else "__arrow_c_stream__"
        setattr(self, name, getattr(column, name))


def shapes(texts, kind):
    """Yields columns that all hold `texts`."""
    whole, padded = pa.array(texts, kind), pa.array([None, "x" * 20, "y", *texts, "z"], kind)
    yield whole
    yield padded[3:-1]
    yield pa.chunked_array([whole[:2], whole[:0], padded[5:11], whole[8:]], kind)
    distinct = [None, *(text for text in dict.fromkeys(texts) if text is not None)]
    values = pa.array(["unused", *distinct], kind)[1:]
    for index_type in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"):
        # A null may be in the indices or in the values.
        indices = [distinct.index(t) or (0 if row % 2 else None) for row, t in enumerate(texts)]
        yield pa.DictionaryArray.from_arrays(pa.array([0, *indices], index_type), values)[1:]


def expected(enc, texts, after=()):
    return [None if text is None else [*enc.encode_ordinary(text), *after] for text in texts]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_every_layout_gives_the_ids_of_a_list(enc, kind):
    ids, offsets = enc.encode_batch_flat(TEXTS, eot="after")
    for column in map(Exported, shapes(TEXTS, kind)):
        found = enc.encode_batch_flat(column, eot="after")
        assert (found[0].tolist(), found[1].tolist()) == (ids.tolist(), offsets.tolist())
        assert enc.count_batch(column) == enc.count_batch(TEXTS)
        assert np.array_equal(enc.encode_padded(column), enc.encode_padded(TEXTS))


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_nulls_are_kept_or_named(enc, kind, seed):
    chance = random.Random(seed)
    texts = [None if chance.random() < 0.3 else text for text in TEXTS]
    for column in map(Exported, shapes(texts, kind)):
        found = enc.encode_batch_arrow(column, eot="after")
        found.validate(full=True)
        assert found.to_pylist() == expected(enc, texts, [enc.eot_token])
        with pytest.raises(ValueError, match=f"row {texts.index(None)} of `texts` is null"):
            enc.encode_batch_flat(column)
    assert enc.encode_batch_arrow(texts).to_pylist() == expected(enc, texts)
    with pytest.raises(TypeError, match=f"not NoneType, in row {texts.index(None)}"):
        enc.encode_batch_flat(texts)


@pytest.mark.parametrize(
    "column", [[], pa.array([]), pa.chunked_array([], pa.string()), pa.nulls(3), [None]]
)
def test_columns_with_no_text(enc, column):
    assert enc.encode_batch_arrow(column).to_pylist() == [None] * len(column)


def test_the_result_is_no_copy_and_outlives_its_input(enc):
    column = pa.array(["some words " * 50_000] * 4)
    before = pa.total_allocated_bytes()
    found = enc.encode_batch_arrow(column, dtype="int32")
    assert pa.total_allocated_bytes() == before
    assert found.type == pa.large_list(pa.int32())
    size = column.nbytes
    del column
    gc.collect()
    assert pa.total_allocated_bytes() <= before - size
    assert enc.decode(found[3].as_py()) == "some words " * 50_000


def test_what_is_no_column_of_texts(enc):
    table = pa.table({"text": ["a"]})
    for given in (table, table.to_batches()[0], table.to_reader()):
        with pytest.raises(TypeError, match="is a table; pass one column"):
            enc.encode_batch_flat(given)
    with pytest.raises(TypeError, match=r"must be a str, not .*Int64Scalar, in row 0"):
        enc.encode_batch_flat(pa.array([1]))


def test_capsules_are_checked(enc):
    given, capsules = Exported(pa.array(["a"])), pa.array(["a"]).__arrow_c_array__()
    given.__arrow_c_array__ = lambda: capsules[::-1]
    with pytest.raises(ValueError, match="incorrect name"):
        enc.count_batch(given)
    given.__arrow_c_array__ = lambda: capsules
    assert enc.count_batch(given) == [1]
    with pytest.raises(ValueError, match="already consumed"):
        enc.count_batch(given)


def damaged_arrays():
    def build(kind, form, *numbers):
        buffers = [None, pa.py_buffer(struct.pack(form, *numbers)), pa.py_buffer(b"x" * 20)]
        return pa.Array.from_buffers(kind, 2, buffers)

    yield build(pa.string(), "3i", 0, 1, 0)[1:], 0
    yield build(pa.large_string(), "3q", 0, 1 << 40, 20), 0
    for view in [(13, 0, 1, 0), (13, 0, -1, 0), (13, 0, 0, 8), (13, 0, 0, -1), (-1, 0, 0, 0)]:
        yield build(pa.string_view(), "8i", 0, 0, 0, 0, *view), 1
    yield pa.DictionaryArray.from_arrays([0, 1], ["a"], safe=False), 1


def test_a_damaged_array_is_refused(enc):
    pytest.importorskip("pyarrow", "21")  # to build views from buffers
    for array, row in damaged_arrays():
        with pytest.raises(ValueError, match=f"row {row} of the Arrow array points outside"):
            enc.encode_batch_flat(array)


def test_a_list_imports_no_library_of_tables():
    code = """
        import sys, tokmill
        tokmill.get_encoding("gpt2").encode_batch_flat(iter(["a"]))
        print({"pyarrow", "pandas", "datasets"} & set(sys.modules))
    """
    assert run_python(code) == "set()"


@pytest.mark.heavy
def test_polars_pandas_and_datasets(enc, monkeypatch):
    import datasets
    import pandas as pd
    import polars as pl

    texts = [*TEXTS, None]
    rows = datasets.Dataset.from_dict({"text": texts[::-1]}).select(range(len(texts))[::-1])
    in_arrow = [
        pl.Series(texts),
        pl.Series(texts, dtype=pl.Categorical),
        pl.concat([pl.Series(texts[:3]), pl.Series(["x", *texts[3:]])[1:]], rechunk=False),
        pd.Series(texts, dtype="string[pyarrow]"),
        pd.Series(texts, dtype=pd.ArrowDtype(pa.string())),
        rows["text"],
    ]
    with monkeypatch.context() as patch:
        for column in in_arrow:
            patch.setattr(type(column), "__iter__", None)
            assert enc.encode_batch_arrow(column).to_pylist() == expected(enc, texts)

    objects = ["half a pair: \ud83d", "b"]
    for column in (pd.Series(objects, dtype=object), pl.Series(objects, dtype=pl.Object)):
        assert enc.encode_batch_arrow(column).to_pylist() == expected(enc, objects)
    changed = rows.with_transform(lambda batch: {"text": ["b"] * len(batch["text"])})["text"]
    assert enc.count_batch(changed) == [1] * len(texts)
    for frame in (pd.DataFrame({"text": ["a"]}), pl.DataFrame({"text": ["a"]})):
        with pytest.raises(TypeError, match="is a table"):
            enc.encode_batch_flat(frame)
