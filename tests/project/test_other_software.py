"""Checks against packages that the test extra leaves out. They run only with `-m heavy`."""

import json
from importlib.resources import files

import numpy as np
import pytest
import tokenizers
import tokmill

from tests.support.oracles import both, model_folder
from tests.support.texts import documents, jumble, odd_text, odd_texts, real_text

pytest.importorskip("torch")

import torch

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


@pytest.mark.parametrize(
    "name", ["llama2", "mistral-v03", "gemma4", "llama3", "qwen2", "deepseek-v4", "prefix", "split"]
)
def test_we_read_what_tokenizers_1_saves(tmp_path, name):
    assert tokenizers.__version__.startswith("1.")
    if name in ("prefix", "split"):
        original = tmp_path / "original.json"
        tokmill.load_encoding(model_folder("mistral-v03") if name == "split" else "gpt2").save(
            original, "huggingface"
        )
        content = json.loads(original.read_bytes())
        content["pre_tokenizer"] |= (
            {"split": True} if name == "split" else {"add_prefix_space": True}
        )
        original.write_text(json.dumps(content))
    else:
        original = model_folder(name) / "tokenizer.json"
    theirs = tokenizers.Tokenizer.from_file(str(original))
    theirs.save(str(tmp_path / "saved.json"))
    assert json.loads((tmp_path / "saved.json").read_bytes())["version"] == "2.0"
    ours, compiled = tokmill.load_encoding(tmp_path / "saved.json"), theirs.compile()
    for text in [real_text(), *odd_texts(60)]:
        ids = ours.encode(text, allowed_special="all", add_special_tokens=True)
        assert ids == list(compiled.encode(text).ids)


@pytest.mark.parametrize("name", ["tekken_240718.json", "tekken_240911.json"])
def test_mistral_commons_tekken(name):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    path = files("mistral_common") / "data" / name
    ours, theirs = tokmill.load_encoding(path), Tekkenizer.from_file(path)
    for text in [real_text(), jumble(0, 5000), "[INST]<s>"]:
        ids = ours.encode(text, disallowed_special=(), add_special_tokens=True)
        assert ids == theirs.encode(text, bos=True, eos=False)
    assert (ours.n_vocab, ours.eot_token, ours.pad_token) == (
        theirs.n_words,
        theirs.eos_id,
        theirs.pad_id,
    )
    assert ours.decode(range(1000)) == "".join(map(theirs.id_to_piece, range(1000)))


@pytest.mark.parametrize("version", ["v2", "v3", "v7", "v7m1"])
def test_mistral_commons_sentencepiece_models(version):
    from mistral_common.tokens.tokenizers.sentencepiece import SentencePieceTokenizer

    (path,) = (files("mistral_common") / "data").glob(f"*.model.{version}")
    ours, theirs = tokmill.load_encoding(path), SentencePieceTokenizer(path)
    for text in [real_text(), odd_text(0, 5000), "[INST][REFERENCE_DOC_3] a"]:
        ids = ours.encode(text, disallowed_special=(), add_special_tokens=True)
        assert ids == theirs.encode(text, bos=True, eos=False)
