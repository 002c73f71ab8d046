"""The WordPiece and Unigram models of the hub, against the reference for each kind of file."""

import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
import sentencepiece
import tokenizers
import tokmill
from tokmill._corpus import blocks

from tests.support import examples
from tests.support.hub import download
from tests.support.oracles import assert_cuts_change_nothing, assert_same_tokens
from tests.support.processes import ROOT
from tests.support.random_models import KNOWN, ODD, random_text
from tests.support.texts import documents, every_code_point, odd_texts, real_text

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("huggingface_hub_allowed")]

BERT, T5, XLMR = (
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
)
MPNET = "sentence-transformers/all-mpnet-base-v2"
MODELS = [BERT, "google-bert/bert-base-multilingual-cased", MPNET, T5, "google/flan-t5-small", XLMR]
TIES = ["-------", "a-------b =========== 1111111 .....", "+-----+-----+", "0000000," * 90]


def texts_to_try():
    rng = random.Random(0)
    return [*odd_texts(100), *TIES, *(random_text(rng) for _ in range(200)), real_text()]


def both(model):
    theirs = tokenizers.Tokenizer.from_file(download(model, "tokenizer.json"))
    theirs.no_truncation()
    theirs.no_padding()
    return tokmill.load_encoding(f"hf:{model}"), theirs


def folder_with(model, names, folder):
    for name in names:
        shutil.copyfile(download(model, name), folder / name)
    return folder


@pytest.mark.parametrize("model", [*MODELS, "albert/albert-base-v2"])
def test_ids_spans_words_and_text(model, tmp_path):
    ours, theirs = both(model)
    rows = assert_same_tokens(ours, theirs, texts_to_try())
    for skips in (False, True):
        assert ours.decode_batch(rows, skip_special_tokens=skips) == theirs.decode_batch(
            rows, skips
        )
    assert assert_cuts_change_nothing(ours, "".join(texts_to_try()[:40])[:2000]) > 10
    ours.save(tmp_path / "saved")
    assert_same_tokens(tokmill.load_encoding(tmp_path / "saved"), theirs, TIES)


@pytest.mark.parametrize("model", [BERT, T5])
def test_awkward_strings_at_every_block_offset(model, kernel):
    ours, theirs = both(model)
    awkward = ["".join(ODD), "".join(KNOWN), "中文，。“字”\u2003\U00020000!", "a\n\n\tb  c▁d"]
    assert_same_tokens(
        ours, theirs, ["a" * shift + text for text in awkward for shift in range(70)]
    )


@pytest.mark.parametrize("model", [BERT, XLMR])
def test_every_code_point(model):
    ours, theirs = both(model)
    blocks_of_text = every_code_point()[:52]
    expected = [each.ids for each in theirs.encode_batch_fast(blocks_of_text)]
    assert ours.encode_batch(blocks_of_text, add_special_tokens=True) == expected


def test_unigrams_three_references_each_on_its_own(tmp_path):
    from transformers import AutoTokenizer

    from_file, auto = both(T5)[1], AutoTokenizer.from_pretrained(T5)
    processor = sentencepiece.SentencePieceProcessor(download(T5, "spiece.model"))
    texts = texts_to_try()
    assert auto.encode(TIES[0]) != from_file.encode(TIES[0]).ids

    live = tokmill.load_encoding(auto.backend_tokenizer)
    assert_same_tokens(live, auto.backend_tokenizer, texts)
    live.save(tmp_path / "tokenizer.json")
    assert_same_tokens(
        live, tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")), texts
    )

    bare = tokmill.load_encoding(download(T5, "spiece.model"))
    assert bare.encode_ordinary_batch(texts) == processor.encode(texts)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (BERT, ["vocab.txt", "tokenizer_config.json", "config.json"]),
        ("google-bert/bert-base-cased", ["vocab.txt"]),
        (MPNET, ["vocab.txt", "config.json"]),
        (MPNET, ["vocab.txt", "tokenizer_config.json", "special_tokens_map.json"]),
    ],
)
def test_a_vocab_txt_gives_what_the_tokenizer_json_does(model, names, tmp_path):
    ours = tokmill.load_encoding(folder_with(model, names, tmp_path))
    # Only MPNet's tokenizer.json lists <unk> as an added token.
    texts = [text for text in texts_to_try() if "<unk>" not in text]
    assert_same_tokens(ours, both(model)[1], [*texts, "a [MASK] b <mask> c"])


def test_t5s_class_adds_its_sentinels_to_a_bare_model(tmp_path):
    names = ["spiece.model", "tokenizer_config.json", "config.json"]
    ours, text = (
        tokmill.load_encoding(folder_with(T5, names, tmp_path)),
        "The <extra_id_0> walks in <extra_id_99> park",
    )
    assert (
        ours.encode(text, allowed_special="all", add_special_tokens=True)
        == both(T5)[1].encode(text).ids
    )


def test_a_token_added_to_a_bare_t5(tmp_path):
    folder_with(T5, ["spiece.model", "tokenizer_config.json"], tmp_path)
    (tmp_path / "added_tokens.json").write_text('{"xfoo": 32100}')
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    rows = tokmill.load_encoding(tmp_path).encode_batch(["xfoo", "a xfoo b", "axfoob"])
    assert rows == [[32100], [3, 9, 32100, 3, 115], [3, 9, 32100, 3, 115]]


def test_a_bare_model_that_its_class_renumbers_is_refused(tmp_path):
    folder = folder_with(XLMR, ["sentencepiece.bpe.model", "config.json"], tmp_path)
    with pytest.raises(ValueError, match="XLMRoberta may give other ids"):
        tokmill.load_encoding(folder)


@pytest.mark.parametrize("model", [BERT, MPNET, XLMR])
def test_under_transformers(model, tmp_path):
    from transformers import AutoTokenizer

    theirs, texts = AutoTokenizer.from_pretrained(model), texts_to_try()[1:101]
    ours = tokmill.speed_up(AutoTokenizer.from_pretrained(model))
    options = {
        "truncation": "longest_first",
        "max_length": 40,
        "padding": True,
        "return_offsets_mapping": True,
    }
    expected = theirs(texts[:50], texts[50:], **options)
    assert ours(texts[:50], texts[50:], **options).data == expected.data
    assert ours.batch_decode(expected.input_ids) == theirs.batch_decode(expected.input_ids)

    tokmill.load_encoding(f"hf:{model}").save_pretrained(tmp_path)
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert (
        saved(documents()[:3], ["A pair"] * 3, **options).data
        == theirs(documents()[:3], ["A pair"] * 3, **options).data
    )


@pytest.mark.parametrize("model", [BERT, T5])
def test_threads_arrow_and_streaming_a_long_document(model, tmp_path, monkeypatch):
    ours, theirs = both(model)
    text = real_text() * 3
    expected = theirs.encode(text).ids
    for texts in ([text], pa.array([text])):
        assert (
            ours.encode_batch_flat(texts, num_threads=3, add_special_tokens=True)[0].tolist()
            == expected
        )
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 5000)
    (tmp_path / "long.txt").write_bytes(text.encode())
    store = tokmill.prepare(tmp_path / "long.txt", tmp_path / "store", encoding=ours)
    assert store[:].tolist() == expected
    assert store.encoding.encode(text, add_special_tokens=True) == expected


def test_the_manuals_page_on_retrieval():
    variables = examples.run_python_blocks(ROOT / "docs" / "retrieval.md")
    assert variables["title"] == "bread"
    assert len(variables["chunks"]) == 6
    config = json.loads(Path(download(variables["name"], "sentence_bert_config.json")).read_bytes())
    assert config["max_seq_length"] == 256


def test_the_manuals_first_model():
    bert = examples.run_python_blocks(ROOT / "docs" / "models.md")["bert"]
    assert bert.encode("Hello, world", add_special_tokens=True) == [101, 7592, 1010, 2088, 102]
