"""Embedders, rerankers, taggers and chunkers, put on tokmill. They run only with `-m heavy`."""

from pathlib import Path

import pytest
import tokenizers
import tokmill
import tokmill.tokenizers

from tests.support.hub import download
from tests.support.processes import run_python
from tests.support.texts import SAMPLES

pytest.importorskip("transformers")

import torch
import transformers

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("huggingface_hub_allowed")]

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TAGGER = "dslim/bert-base-NER"
READER = "distilbert/distilbert-base-cased-distilled-squad"

STORY = (
    "Zoë Müller grinds rye at the old mill in Düsseldorf 😀.  She sells it to Siemens,\tand to a "
    "baker from 北京.\n\nHer brother Wolfgang moved to São Paulo in 1998. He works for the United "
    "Nations, and writes to Angela Merkel every week."
)
QUESTION = "Where did Wolfgang move?"
TEXTS = [STORY, "", " ", "a [SEP] b [MASK]", "cafe\u0301\x00 " + "x" * 120, *SAMPLES]


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    """onnxruntime reports from compiled code, which the network guard does not see."""
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture(autouse=True)
def restore_the_decode_stream(monkeypatch):
    """`speed_up` replaces it when given a `tokenizers.Tokenizer`."""
    monkeypatch.setattr(tokenizers.decoders, "DecodeStream", tokenizers.decoders.DecodeStream)


@pytest.fixture
def forbid_the_backend(monkeypatch):
    """From the call on, only tokmill can encode and decode."""

    def forbid():
        for name in ("encode", "encode_batch", "encode_batch_fast", "decode", "decode_batch"):
            monkeypatch.setattr(tokenizers.Tokenizer, name, None)

    return forbid


@pytest.fixture(params=["speed_up", "patch_transformers"])
def compare(request, forbid_the_backend):
    """Does the work with and without tokmill. What `load` returns must have a `tokenizer`."""

    def compare(load, work):
        user = load()
        expected = work(user)
        if request.param == "speed_up":
            tokmill.speed_up(user.tokenizer)
        else:
            tokmill.patch_transformers()
            user = load()
        forbid_the_backend()
        assert work(user) == expected
        return expected

    return compare


def test_sentence_transformers(compare):
    library = pytest.importorskip("sentence_transformers")

    def embed(model):
        model.max_seq_length = 32
        return [
            model.encode(TEXTS, batch_size=4).tolist(),
            model.encode(QUESTION, prompt="query: ").tolist(),
            model.encode(STORY, output_value="token_embeddings").tolist(),
        ]

    vectors, _, of_tokens = compare(
        lambda: library.SentenceTransformer(EMBEDDER, device="cpu"), embed
    )
    assert (len(vectors), len(of_tokens)) == (len(TEXTS), 32)


def test_a_cross_encoder(compare):
    library = pytest.importorskip("sentence_transformers")
    ranking = compare(
        lambda: library.CrossEncoder(RERANKER, device="cpu", max_length=64),
        lambda model: model.rank(QUESTION, TEXTS, batch_size=4),
    )
    assert TEXTS[ranking[0]["corpus_id"]] == STORY


def test_a_pipeline_that_finds_names_with_a_stride(compare):
    def find(pipeline):
        pipeline.tokenizer.model_max_length = 32
        return [pipeline(STORY, aggregation_strategy=how, stride=8) for how in ("simple", "max")]

    found = compare(
        lambda: transformers.pipeline("token-classification", TAGGER, device="cpu"), find
    )
    names = {STORY[entity["start"] : entity["end"]] for entity in found[1]}
    assert names >= {"Düsseldorf", "São Paulo", "Angela Merkel"}


class Reader:
    """The usual recipe for extractive answers, for which transformers 5 has no pipeline."""

    def __init__(self):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(READER)
        self.model = transformers.AutoModelForQuestionAnswering.from_pretrained(READER)

    @torch.no_grad()
    def answers(self, questions, context):
        """Returns the best answer in each window: its question, score, text and first token."""
        batch = self.tokenizer(
            questions,
            [context] * len(questions),
            truncation="only_second",
            max_length=40,
            stride=12,
            padding="max_length",
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
            return_tensors="pt",
        )
        logits = self.model(batch["input_ids"], attention_mask=batch["attention_mask"])
        found = []
        for row, question in enumerate(batch["overflow_to_sample_mapping"].tolist()):
            inside = [i for i, sequence in enumerate(batch.sequence_ids(row)) if sequence == 1]
            starts, ends = logits.start_logits[row].tolist(), logits.end_logits[row].tolist()
            score, first, last = max(
                (starts[i] + ends[j], i, j) for i in inside for j in inside if i <= j
            )
            offsets = batch["offset_mapping"][row].tolist()
            start, end = offsets[first][0], offsets[last][1]
            found.append((question, score, context[start:end], batch.char_to_token(row, start, 1)))
        return found


def test_extractive_answers_with_a_stride(compare):
    questions = [QUESTION, "What does Zoë grind?"]
    found = compare(Reader, lambda reader: reader.answers(questions, STORY))
    assert len(found) > len(questions)
    assert max(answer for answer in found if answer[0] == 0)[2] == "São Paulo"


@pytest.mark.parametrize("model", [READER, "openai-community/gpt2"])
@pytest.mark.parametrize("kind", ["transformers", "speed_up", "our class"])
def test_the_chunkers_of_chonkie(kind, model, forbid_the_backend):
    chonkie = pytest.importorskip("chonkie")
    texts = [STORY * 2, "\n".join(TEXTS)]

    def chunks(tokenizer):
        chunkers = [
            chonkie.TokenChunker(tokenizer, chunk_size=24, chunk_overlap=5),
            chonkie.SentenceChunker(tokenizer, chunk_size=40, chunk_overlap=10),
            chonkie.RecursiveChunker(tokenizer, chunk_size=12),
        ]
        found = [chunker.chunk(text) for chunker in chunkers for text in texts]
        found += chunkers[0].chunk_batch(texts, show_progress_bar=False)
        found += [chonkie.OverlapRefinery(tokenizer, context_size=4)(chunkers[2].chunk(STORY))]
        return [[(c.text, c.start_index, c.end_index, c.token_count) for c in cut] for cut in found]

    library = transformers.AutoTokenizer if kind == "transformers" else tokenizers.Tokenizer
    theirs = library.from_pretrained(model)
    expected = chunks(theirs)
    if kind == "our class":
        ours = tokmill.tokenizers.Tokenizer.from_pretrained(model)
    else:
        ours = tokmill.speed_up(theirs)
    forbid_the_backend()
    assert chunks(ours) == expected
    assert min(map(len, expected)) > 1


@pytest.mark.parametrize("model", [EMBEDDER, RERANKER])
def test_fastembed_loads_its_tokenizer(model):
    pytest.importorskip("fastembed")
    for name in ("config", "special_tokens_map", "tokenizer_config", "tokenizer"):
        folder = Path(download(model, f"{name}.json")).parent
    texts = [*TEXTS, STORY * 12]
    inputs = [texts, [(QUESTION, text) for text in texts]]

    def described(patch):
        return run_python(f"""
            import pathlib, tokmill
            {patch}
            from fastembed.common.preprocessor_utils import load_tokenizer
            tokenizer, special = load_tokenizer(pathlib.Path({str(folder)!a}))
            rows = [row for batch in {inputs!a} for row in tokenizer.encode_batch(batch)]
            print({{type(row).__module__ for row in rows}})
            print(sorted(special.items()), tokenizer.truncation, tokenizer.padding)
            for row in rows:
                print(row.ids, row.type_ids, row.attention_mask, row.offsets, ascii(row.tokens))
        """).splitlines()

    ours, theirs = described("tokmill.patch_tokenizers()"), described("")
    assert (ours[0], theirs[0]) == ("{'tokmill.tokenizers'}", "{'tokenizers'}")
    assert ours[1:] == theirs[1:]
