"""BPE over characters, against tokenizers and sentencepiece."""

import json
import pickle
import random

import numpy as np
import pytest
import sentencepiece
import tokenizers
import tokmill
from sentencepiece import sentencepiece_model_pb2
from tokmill.core import tokenizer_of

from tests.support import small_models
from tests.support.oracles import load, model_folder
from tests.support.texts import MARK, SAMPLES, every_code_point, odd_text, odd_texts, real_text

REAL = ["llama2", "mistral-v03", "gemma4"]


def load_model(data, folder):
    (folder / "made.model").write_bytes(data)
    theirs = sentencepiece.SentencePieceProcessor(model_proto=data)
    return tokmill.load_encoding(folder / "made.model"), theirs


def ids_of(theirs, texts, **options):
    options.setdefault("add_special_tokens", False)
    return [encoded.ids for encoded in theirs.encode_batch_fast(texts, **options)]


def check_cuts(ours, texts, allowed):
    """Wherever the core would cut a text, the halves give the ids of the whole."""
    tokenizer, cuts = tokenizer_of(ours), 0
    for text in texts:
        data = text.encode()
        for end in range(len(data), 0, -37):
            if cut := tokenizer.cut_finder(allowed)(data[:end]):
                rest = tokmill._native.Texts.of_buffer(data, [cut, len(data)], False)
                second, _ = tokenizer.encode_flat(rest, tokenizer.added(allowed))
                first = ours.encode_bytes(data[:cut], allowed_special=allowed)
                assert first + second.tolist() == ours.encode_bytes(data, allowed_special=allowed)
                cuts += 1
    assert cuts > len(texts)


def check_against_tokenizers(ours, theirs):
    texts = [*odd_texts(), odd_text(0, 12_000)]
    expected = ids_of(theirs, texts)
    assert ours.encode_batch(texts, allowed_special="all") == expected
    assert ours.encode_batch(texts[:9], allowed_special="all", add_special_tokens=True) == ids_of(
        theirs, texts[:9], add_special_tokens=True
    )
    rng = random.Random(0)
    low_and_high = [*range(600), *range(ours.n_vocab - 300, ours.n_vocab)]
    rows = expected + [rng.choices(low_and_high, k=size % 7) for size in range(600)]
    assert ours.decode_batch(rows) == theirs.decode_batch(rows, skip_special_tokens=False)
    assert ours.n_vocab == theirs.get_vocab_size()


@pytest.mark.parametrize("style", small_models.STYLES)
def test_styles_of_tokenizers(style, tmp_path):
    theirs = small_models.from_tokenizers(style)
    ours = load(theirs, tmp_path)
    check_against_tokenizers(ours, theirs)
    check_cuts(ours, [odd_text(seed, 60) for seed in range(25)], "all")

    ours.save(tmp_path / "saved")
    again = pickle.loads(pickle.dumps(tokmill.load_encoding(tmp_path / "saved")))
    again.save(tmp_path / "again.json", "huggingface")
    check_against_tokenizers(again, tokenizers.Tokenizer.from_file(str(tmp_path / "again.json")))
    texts = odd_texts(50)
    assert again.encode_batch(texts, allowed_special="all") == ids_of(theirs, texts)


@pytest.mark.parametrize("style", ["llama", "mistral", "gemma", "fused unknown", "some bytes"])
def test_offsets_and_skipping(style, tmp_path):
    theirs = small_models.from_tokenizers(style)
    ours = load(theirs, tmp_path)
    for text in odd_texts():
        expected = theirs.encode(text, add_special_tokens=False)
        starts = [start for start, _ in expected.offsets]
        assert ours.encode_with_offsets(text, allowed_special="all") == (expected.ids, starts)
        assert ours.decode(expected.ids, skip_special_tokens=True) == theirs.decode(expected.ids)


@pytest.mark.parametrize("style", ["llama", "first, split", "gemma"])
@pytest.mark.parametrize("skip", [False, True])
def test_a_stream_joins_up_to_the_whole(style, skip, tmp_path):
    ours = load(small_models.from_tokenizers(style), tmp_path)
    stream = ours.decode_stream(skip_special_tokens=skip)
    for text in odd_texts(80):
        ids = ours.encode(text, allowed_special="all", add_special_tokens=True)
        pushed = "".join(map(stream.push, ids)) + stream.flush()
        assert pushed == ours.decode(ids, skip_special_tokens=skip)


def test_a_stream_after_a_prompt_and_with_broken_bytes(tmp_path):
    ours = load(small_models.from_tokenizers("llama"), tmp_path)
    word = ours.encode("the")
    assert ours.decode_stream(context=word).push(word) == " the"
    lead, tail, plain = (ours.n_vocab - 259 + byte for byte in (0xE4, 0xB8, 0x41))
    for ids in ([*word, lead, tail], [lead, tail, *word], [tail, plain, *word, lead, tail, tail]):
        stream = ours.decode_stream()
        assert stream.push(ids) + stream.flush() == ours.decode(ids)


@pytest.mark.parametrize("style", ["llama", "bytes"])
def test_a_stream_reads_only_the_end_of_its_prompt(style, enc, tmp_path):
    ours = enc if style == "bytes" else load(small_models.from_tokenizers(style), tmp_path)
    rng, pool = random.Random(0), [*ours.encode("the 🦄中 é"), ours.n_vocab - 1, 1]
    for _ in range(300):
        prompt, reply = (rng.choices(pool, k=rng.randrange(9)) for _ in range(2))
        whole = ours.decode_stream(skip_special_tokens=True)
        whole.push(prompt)
        after = ours.decode_stream(skip_special_tokens=True, context=np.array(prompt, int))
        assert after.push(reply) + after.flush() == whole.push(reply) + whole.flush()
    no_token = ours.n_vocab  # which is an error if it is read
    assert (
        ours.decode_stream(context=[no_token, *ours.encode("it")])
        .push(ours.encode("is"))
        .endswith("is")
    )


@pytest.mark.parametrize("style", small_models.TRAINER_OPTIONS)
def test_styles_of_sentencepiece(style, tmp_path):
    ours, theirs = load_model(small_models.from_sentencepiece(style), tmp_path)
    texts = [*odd_texts(), odd_text(0, 12_000), *every_code_point()[:3]]
    assert ours.encode_ordinary_batch(texts) == theirs.encode(texts)
    check_cuts(ours, [odd_text(seed, 60) for seed in range(25)], ())
    assert (ours.n_vocab, ours.bos_token, ours.eot_token) == (1000, 1, 2)
    assert ours.pad_token == (3 if style == "symbols" else None)
    ours.save(tmp_path / "saved")
    again = pickle.loads(pickle.dumps(tokmill.load_encoding(tmp_path / "saved")))
    assert again.encode_ordinary_batch(texts[:99]) == theirs.encode(texts[:99])
    assert again.decode(again.encode("the parser", add_special_tokens=True)[1:]) == "the parser"


@pytest.mark.parametrize("style", ["as llama", "no prefix, symbols", "no bytes", "across spaces"])
def test_exporting_a_sentencepiece_model(style, tmp_path):
    ours, _ = load_model(small_models.from_sentencepiece(style), tmp_path)
    ours.save(tmp_path / "out.json", "huggingface")
    check_against_tokenizers(ours, tokenizers.Tokenizer.from_file(str(tmp_path / "out.json")))


def rescored(change):
    proto = sentencepiece_model_pb2.ModelProto.FromString(
        small_models.from_sentencepiece("across spaces")
    )
    change(proto.pieces)
    return proto.SerializeToString()


@pytest.mark.parametrize("scores", [1, 3, 40])
def test_equal_scores_merge_leftmost_first(scores, tmp_path):
    if scores == 3 and sentencepiece.__version__ == "0.2.0":
        pytest.skip("this sentencepiece takes 0.0 and -0.0 for equal")

    def tie(pieces):
        rng = random.Random(0)
        for piece in pieces:
            piece.score = rng.choice([0.0, -0.0]) if scores == 3 else -rng.randrange(scores)
        # As in extended vocabularies, a character need not be a piece itself.
        pieces.add(piece="🦄🦄", score=0)

    ours, theirs = load_model(rescored(tie), tmp_path)
    texts = [*odd_texts(), real_text(), "a🦄🦄🦄b🦄"]
    assert ours.encode_ordinary_batch(texts) == theirs.encode(texts)
    with pytest.raises(ValueError, match=r"the piece '🦄🦄' has the character.*format='tokmill'"):
        ours.save(tmp_path / "out.json", "huggingface")


def test_what_a_tokenizer_json_cannot_hold(tmp_path):
    with pytest.raises(ValueError, match="normalization rules"):
        load_model(small_models.from_sentencepiece("defaults"), tmp_path)[0].save_pretrained(
            tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()
    with pytest.raises(ValueError, match="user-defined symbol"):
        load_model(small_models.from_sentencepiece("symbols"), tmp_path)[0].save_pretrained(
            tmp_path / "out"
        )


def test_unused_pieces(tmp_path):
    ours, theirs = load_model(
        rescored(lambda pieces: pieces.add(piece="[UNUSED_0]", type=5)), tmp_path
    )
    assert ours.encode("a[UNUSED_0]") == theirs.encode("a[UNUSED_0]")
    assert ours.decode([1000]) == "[UNUSED_0]"
    with pytest.raises(ValueError, match="the unused piece 'qz'"):
        load_model(rescored(lambda pieces: pieces.add(piece="qz", type=5)), tmp_path)


@pytest.mark.heavy
@pytest.mark.parametrize("name", REAL)
def test_real_models(name):
    theirs = tokenizers.Tokenizer.from_file(str(model_folder(name) / "tokenizer.json"))
    ours = tokmill.load_encoding(model_folder(name))
    check_against_tokenizers(ours, theirs)
    texts = [*every_code_point()[:16], real_text(), "".join(SAMPLES) * 500]
    assert ours.encode_batch(texts) == ids_of(theirs, texts)
    assert ours.decode([ours.bos_token, ours.eot_token]) in ("<s></s>", "<bos><eos>")


@pytest.mark.parametrize("name", REAL[:2])
def test_real_sentencepiece_models(name, tmp_path):
    ours, theirs = load_model((model_folder(name) / "tokenizer.model").read_bytes(), tmp_path)
    runs = [f"a{' ' * size}b{' ' * size}" for size in range(70)]
    texts = [*odd_texts(), *runs, real_text(), "a[REFERENCE_DOC_1] b", *every_code_point()[:8]]
    assert ours.encode_ordinary_batch(texts) == theirs.encode(texts)
    if name == "llama2":
        ours.save(tmp_path / "out.json", "huggingface")
        exported = tokenizers.Tokenizer.from_file(str(tmp_path / "out.json"))
        assert ids_of(exported, [*runs, real_text()]) == theirs.encode([*runs, real_text()])


@pytest.mark.heavy
@pytest.mark.parametrize("longest", [31, 5])
def test_added_runs_of_line_breaks(longest, tmp_path):
    """Gemma 3 has them. They are left to merging only where that gives the same."""
    theirs = tokenizers.Tokenizer.from_file(str(model_folder("gemma4") / "tokenizer.json"))
    runs = [char * size for char in f"\n\t{MARK}" for size in range(1, longest + 1)]
    theirs.add_tokens([tokenizers.AddedToken(run, normalized=False) for run in runs if run != MARK])
    ours = load(theirs, tmp_path)
    texts = [*odd_texts(60), *("a" + "\n" * size + "\t" * size for size in range(99))]
    assert ours.encode_batch(texts, allowed_special="all") == ids_of(theirs, texts)
    tokenizer = tokenizer_of(ours)
    assert (tokenizer.pieces("a\nb", tokenizer.added()) == [b"a\nb"]) == (longest == 31)


def test_text_tools(tmp_path):
    ours = load(small_models.from_tokenizers("llama"), tmp_path)
    text = real_text()[-9000:]
    chunks = ours.chunk(text, 20)
    assert "".join(chunks) == text
    assert max(ours.count_batch(chunks)) == 20
    assert ours.truncate(text, 20) == chunks[0]
    assert ours.count(text, add_special_tokens=True) == len(ours.encode(text)) + 1
    assert ours.count(ours.truncate(text, 20, keep="end")) in range(17, 21)
    ids, _ = ours.encode_padded([text], pad_id=0, max_length=300, add_special_tokens=True)
    assert ids[0].tolist() == ours.encode(text, add_special_tokens=True)[:300]
    data = bytes(random.Random(0).choices(range(256), k=9000))
    assert ours.decode_bytes(ours.encode_bytes(data)) == data
    ids, starts = ours.encode_with_offsets("the 😀 x")
    assert ours.decode_with_offsets(ids) == ("the 😀 x", starts)
    assert ours.decode_single_token_bytes(ours.encode_single_token(b"\xf0")) == b"\xf0"


@pytest.mark.parametrize("style", ["llama", "mistral"])
def test_a_long_file_has_one_prefix_and_one_begin_token(style, tmp_path):
    ours = load(small_models.from_tokenizers(style), tmp_path)
    text = real_text().replace("\r", "") * 25
    (tmp_path / "long.txt").write_text(text, "utf-8")
    store = tokmill.prepare(
        tmp_path / "long.txt",
        tmp_path / "out",
        encoding=tokmill.load_encoding(tmp_path / "made.json", eot_token="</s>"),
        add_special_tokens=True,
    )
    store.verify()
    tokenizer = tokenizer_of(ours)
    uncut = [
        token
        for piece in tokenizer.pieces(text, tokenizer.added())
        for token in ([piece] if isinstance(piece, int) else ours._encode_single_piece(piece))
    ]
    assert store[:].tolist() == [1, *uncut, 2]
    assert store.encoding.decode(store[:], skip_special_tokens=True).startswith(text[:999])


def test_a_character_with_no_token_at_all(tmp_path):
    content = json.loads(small_models.from_tokenizers("fused unknown").to_str())
    content["model"]["unk_token"] = None
    (tmp_path / "made.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=r"no token for the character U\+1F984"):
        tokmill.load_encoding(tmp_path / "made.json").encode("a 🦄")
