"""Counting, cutting, offsets and streaming."""

import pytest
import tokmill
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import BYTES, both, build_both
from texts import any_text, real_text, tricky

FAMILIES = ["r50k_base", "o200k_base"]


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=300)
@given(text=any_text, limit=st.integers(4, 30))
def test_chunks(name, text, limit):
    enc, _ = both(name)
    chunks = enc.chunk(text, limit)
    assert "".join(chunks) == text
    assert all(0 < enc.count(chunk) <= limit for chunk in chunks)
    assert enc.truncate(text, limit) == "".join(chunks[:1])
    for chunk in chunks[:-1]:
        edges = [*enc.encode_with_offsets(text)[1], len(text)]
        assert enc.count(text[: min(edge for edge in edges if edge > len(chunk))]) > limit
        text = text[len(chunk) :]


@given(text=tricky, limit=st.integers(4, 20), overlap=st.integers(1, 19))
def test_overlapping_chunks_cover_the_text(enc, text, limit, overlap):
    ends = {0}
    for chunk in enc.chunk(text, limit, min(overlap, limit - 1)):
        assert enc.count(chunk) <= limit
        starts = [at for at in range(len(text)) if text.startswith(chunk, at)]
        ends = {
            at + len(chunk) for at in starts if any(at <= end < at + len(chunk) for end in ends)
        }
    assert len(text) in ends


def test_examples(enc):
    text = "one two three four five six"
    assert enc.truncate(text, 2) == "one two"
    assert enc.truncate(text, 0) == enc.truncate("", 5) == ""
    assert enc.truncate(text, 10**30) == text
    assert enc.chunk(text, 3, overlap=1) == ["one two three", " three four five", " five six"]
    assert enc.truncate("a<|endoftext|>b", 2, allowed_special="all") == "a<|endoftext|>"
    assert enc.padded_n_vocab() == 50304
    assert enc.padded_n_vocab(1) == 50257


def test_long_texts(enc):
    assert "".join(enc.chunk(real_text(), 100)) == real_text()
    assert enc.chunk("a" * 2_000_000, 100) == ["a" * 400] * 5000


def test_limits_that_cannot_work(enc):
    with pytest.raises(ValueError, match="too small for the character at index 1"):
        enc.chunk("a👍", 1)
    with pytest.raises(ValueError, match="too small"):
        enc.truncate("👍", 1)
    with pytest.raises(ValueError, match="overlap"):
        enc.chunk("a", 2, 2)
    with pytest.raises(ValueError, match="max_tokens"):
        enc.truncate("a", -1)


def test_truncate_reads_only_what_it_needs():
    without_z = {token: rank for token, rank in BYTES.items() if token != b"z"}
    enc, _ = build_both(tokmill.get_encoding("gpt2")._pat_str, without_z)
    assert enc.truncate("a" * 100_000 + "z", 5) == "aaaaa"


@pytest.mark.parametrize("name", FAMILIES)
@given(text=tricky, repeat=st.sampled_from([1, 1, 1, 400]))
def test_offsets(name, text, repeat):
    ours, theirs = both(name)
    text = (text + "<|endoftext|>") * repeat
    ids = theirs.encode(text, allowed_special="all")
    assert ours.encode_with_offsets(text, allowed_special="all") == (
        ids,
        theirs.decode_with_offsets(ids)[1],
    )


def test_offsets_point_into_the_text_as_given(enc):
    assert enc.encode_with_offsets("\ud83d\udc4d a")[1] == [0, 0, 2]
    assert build_both("[a-z]+", BYTES)[0].encode_with_offsets("é a,b") == ([97, 98], [2, 4])


@given(ids=st.lists(st.integers(90, 260) | st.integers(0, 50256)))
def test_streaming_equals_decoding(enc, ids):
    stream = enc.decode_stream()
    assert "".join(map(stream.push, ids)) + stream.flush() == enc.decode(ids)


def test_streaming_holds_back_half_a_character(enc):
    stream = enc.decode_stream()
    assert [stream.push(41840), stream.push(235), stream.push(41840), stream.flush()] == [
        "",
        "👍",
        "",
        "\ufffd",
    ]
    assert stream.push(64) == "a"
