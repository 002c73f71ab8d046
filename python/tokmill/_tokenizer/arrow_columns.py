"""A caller's column of texts, read through Arrow where it is stored that way, and ids as Arrow."""

from __future__ import annotations

import sys

from tokmill import _native
from tokmill._base.arguments import check_not_single_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol, TypeAlias

    from tokmill._tokenizer.compiled import FlatIds

    class _ArrowArray(Protocol):
        """An object that exports one Arrow array."""

        def __arrow_c_array__(self) -> tuple[object, object]: ...

    class _ArrowStream(Protocol):
        """An object that exports a stream of Arrow arrays."""

        def __arrow_c_stream__(self) -> object: ...

    Arrow: TypeAlias = _ArrowArray | _ArrowStream


def read_column(texts: Any, keeps_nulls: bool = False) -> _native.Texts:
    check_not_single_text(texts)
    stored = None if type(texts) in (list, tuple) else _arrow_source(texts)
    if stored is not None and "pyarrow" in sys.modules:
        texts, stored = _unquote_json(texts, stored)
    found = None if stored is None else _native.Texts.of_arrow(stored)
    if found is None:
        return _native.Texts.of_objects(texts, allow_bytes=True, allow_none=keeps_nulls)
    if not keeps_nulls and (nulls := found.null_rows()):
        raise ValueError(
            f"row {nulls[0]} of `texts` is null; drop or fill the nulls, or use "
            "`encode_batch_arrow`, which keeps them"
        )
    return found


def _unquote_json(texts: Any, stored: Any) -> tuple[Any, Any]:
    """Unquotes a column of Arrow's JSON type. Any other column is returned as it is."""
    from tokmill._base.arrow_values import is_json, text_in

    kind = getattr(getattr(stored, "dtype", None), "pyarrow_dtype", getattr(stored, "type", None))
    if not is_json(kind):
        return texts, stored
    pyarrow = sys.modules["pyarrow"]
    values = pyarrow.array(stored) if _is_a(stored, "pandas", "Series") else stored
    plain = pyarrow.array(map(text_in, values.to_pylist()), pyarrow.large_string())
    return plain, plain


def _is_a(value: object, module: str, name: str) -> bool:
    """Like isinstance, but imports nothing: a library that is not imported has made no objects."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _arrow_source(texts: Any) -> object:
    """Returns what may export the column's own Arrow data, or None if it has only objects."""
    if _is_a(texts, "pandas", "Series"):
        # pandas would export objects too, but that needs pyarrow and rejects surrogates.
        return texts if getattr(texts.dtype, "storage", "").startswith("pyarrow") else None
    is_column = _is_a(texts, "datasets", "Column") and _is_a(texts.source, "datasets", "Dataset")
    if is_column and texts.source.format["type"] is None:  # a transform could change the texts
        return texts.source.with_format("arrow")[texts.column_name]
    return texts


def to_list_array(pyarrow: Any, flat: FlatIds, null_rows: list[int]) -> Any:
    """Returns a large_list array that shares the ids of `flat`, which omits the null rows."""
    import numpy as np

    ids, offsets = flat
    rows = len(offsets) - 1 + len(null_rows)
    valid = None
    if null_rows:
        is_valid = np.ones(rows, bool)
        is_valid[null_rows] = False
        offsets = offsets[np.concatenate([[0], is_valid.cumsum()])]
        valid = pyarrow.py_buffer(np.packbits(is_valid, bitorder="little"))
    id_type = pyarrow.from_numpy_dtype(ids.dtype)
    build = pyarrow.Array.from_buffers
    values = build(id_type, len(ids), [None, pyarrow.py_buffer(ids)])
    buffers = [valid, pyarrow.py_buffer(offsets)]
    return build(pyarrow.large_list(id_type), rows, buffers, len(null_rows), children=[values])
