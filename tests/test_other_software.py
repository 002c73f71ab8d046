"""Checks against packages that the test extra leaves out. They run only with `-m heavy`."""

import numpy as np
import pytest
import tokenizers
import tokmill
import torch
from oracles import both
from texts import documents, jumble, real_text

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("name", ["r50k_base", "cl100k_base"])
def test_megatron_reads_ours(tmp_path, name):
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    store = tokmill.prepare_from_iterator(documents(), tmp_path / "store", encoding=both(name)[0])
    store.export(tmp_path / "ours", "megatron")
    theirs = IndexedDataset(str(tmp_path / "ours"))
    assert theirs.document_indices.tolist() == list(range(61))
    assert [theirs[i].tolist() for i in range(len(theirs))] == [
        store.document(i).tolist() for i in range(60)
    ]


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.int64])
def test_we_read_megatrons(tmp_path, dtype):
    from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

    builder = IndexedDatasetBuilder(str(tmp_path / "theirs.bin"), dtype=dtype)
    builder.add_document(torch.tensor([1, 2, 3]), [2, 1])
    builder.add_document(torch.tensor([4, 5]), [2])
    builder.finalize(str(tmp_path / "theirs.idx"))
    store = tokmill.TokenStore(tmp_path / "theirs")
    assert [store.document(i).tolist() for i in range(store.num_documents)] == [[1, 2, 3], [4, 5]]


@pytest.mark.parametrize("name", ["r50k_base", "p50k_edit", "cl100k_base", "o200k_base", "trained"])
def test_tokenizers_1_reads_our_export(tmp_path, name):
    assert tokenizers.__version__.startswith("1.")
    ours = tokmill.train_from_iterator(documents(), 900) if name == "trained" else both(name)[0]
    ours.save(tmp_path / "out.json", "huggingface")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "out.json")).compile()
    for text in [real_text(), jumble(0, 5000), "a\n  ", " x".join(ours.special_tokens_set)]:
        ids = ours.encode(text, allowed_special="all")
        assert list(theirs.encode(text).ids) == ids
        assert theirs.decode(ids, skip_special_tokens=False) == text
