"""Counting, cutting, offsets and streaming."""

import numpy as np
import pytest
import tokmill
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.oracles import BYTES, both, build_both
from tests.support.texts import any_text, real_text, tricky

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


@pytest.mark.parametrize("name", FAMILIES)
@given(text=any_text, limit=st.integers(4, 30))
def test_keeping_the_end(name, text, limit):
    enc, _ = both(name)
    kept = enc.truncate(text, limit, keep="end")
    assert text.endswith(kept)
    assert enc.count(kept) <= limit
    if kept != text:
        start = len(text) - len(kept)
        earlier = max(edge for edge in enc.encode_with_offsets(text)[1] if edge < start)
        assert enc.count(text[earlier:]) > limit


def test_keeping_the_end_reads_only_what_it_needs():
    without_z = {token: rank for token, rank in BYTES.items() if token != b"z"}
    enc, _ = build_both(tokmill.get_encoding("gpt2")._pat_str, without_z)
    assert enc.truncate("z" + "a" * 100_000, 5, keep="end") == "aaaaa"
    with pytest.raises(ValueError, match="too small for the character at index 1"):
        enc.truncate("a👍", 3, keep="end")
    with pytest.raises(ValueError, match="`keep`"):
        enc.truncate("a", 1, keep="left")


@pytest.mark.parametrize("boundary", ["word", "sentence", "paragraph"])
@given(text=tricky, limit=st.integers(4, 20), overlap=st.integers(0, 3))
def test_chunks_at_boundaries_fit_and_cover(enc, boundary, text, limit, overlap):
    spans = enc.chunk_spans(text, limit, overlap, boundary=boundary)
    assert [text[start:end] for start, end in spans] == enc.chunk(
        text, limit, overlap, boundary=boundary
    )
    covered = 0
    for start, end in spans:
        assert start <= covered < end
        assert overlap or start == covered
        assert enc.count(text[start:end]) <= limit
        covered = end
    assert covered == len(text)


@pytest.mark.parametrize(
    ("boundary", "limit", "chunks"),
    [
        ("word", 4, ["an unhappiness,", " a", " antidisestablishmentarian", "ism"]),
        ("sentence", 14, ['He said "no."', " Dr. Lee paid 3.5 euros, e.g. for", " tea."]),
        ("sentence", 7, ["One two!\r\n", "Three four five six?"]),
        ("sentence", 26, ["今天天气很好。", "我们去公园散步吧！"]),
        ("sentence", 11, ["「はい。」", "そうですか？", "わかりました。"]),
        ("paragraph", 9, ["One.\n \n", "Two. Three.\nFour.", " Five six seven."]),
    ],
)
def test_where_chunks_end(enc, boundary, limit, chunks):
    assert enc.chunk("".join(chunks), limit, boundary=boundary) == chunks


def test_an_overlap_starts_at_a_boundary_and_no_added_token_is_cut(enc):
    text = "One two three. Four five. Six seven eight."
    assert enc.chunk(text, 8, 5, boundary="sentence") == [
        "One two three. Four five.",
        " Four five. Six seven eight.",
    ]
    more = enc.with_special_tokens(["<a. b>"])
    assert (
        more.chunk("x<a. b>yy,zz", 3, boundary="sentence", allowed_special="all")[0] == "x<a. b>yy"
    )


def test_an_overlap_that_leaves_no_room_gives_way_by_tokens():
    enc, _ = both("o200k_base")
    text = " " * 20_000 + "𓀀𓀁𓀂"
    spans = enc.chunk_spans(text, 100, 99)
    starts = set(enc.encode_with_offsets(text)[1])
    assert spans[-1][1] == len(text)
    assert all(start in starts for start, _ in spans)


@given(
    texts=st.lists(tricky, max_size=5),
    most=st.none() | st.sampled_from([4, 8, 400]),
    left=st.booleans(),
)
def test_padded_rows(enc, texts, most, left):
    texts = [text * 40 for text in texts]
    rows = [enc.encode_ordinary(text)[:most] for text in texts]
    width = -(-max(map(len, rows), default=0) // 4) * 4

    def padded(row, filler):
        padding = [filler] * (width - len(row))
        return padding + row if left else row + padding

    ids, mask = enc.encode_padded(
        texts, max_length=most, multiple=4, side="left" if left else "right"
    )
    assert (ids.dtype, mask.dtype, ids.shape) == (np.int64, np.int64, (len(texts), width))
    assert ids.tolist() == [padded(row, 50256) for row in rows]
    assert mask.tolist() == [padded([1] * len(row), 0) for row in rows]


def test_padding_stops_once_a_text_has_enough():
    without_z = {token: rank for token, rank in BYTES.items() if token != b"z"}
    enc, _ = build_both(tokmill.get_encoding("gpt2")._pat_str, without_z)
    texts = ["a " * 200_000 + "z", ""] * 3
    assert (
        enc.encode_padded(texts, max_length=2, pad_id=-100)[0].tolist()
        == [[97, 32], [-100, -100]] * 3
    )
    with pytest.raises(ValueError, match="give `pad_id=`"):
        enc.encode_padded(["a"])
    with pytest.raises(ValueError, match="no multiple"):
        enc.encode_padded(["a"], max_length=5, multiple=4, pad_id=0)


@given(text=any_text)
def test_counting_a_line(enc, text):
    assert enc.count(text) == len(enc.encode_ordinary(text))


def test_counting_a_long_text(enc):
    assert enc.count(real_text() * 3) == len(enc.encode_ordinary(real_text() * 3))


@settings(max_examples=400)
@given(
    text=st.text("ab 👍", max_size=20),
    stops=st.lists(st.text("ab 👍", min_size=1, max_size=4), max_size=3),
)
def test_a_stream_ends_before_its_first_stop(enc, text, stops):
    ids = enc.encode(text)
    stream, emitted = enc.decode_stream(stop=stops), ""
    for count, token in enumerate(ids, 1):
        emitted += stream.push(token)
        so_far = enc.decode(ids[:count], errors="ignore")
        found = [so_far.find(stop) for stop in stops if stop in so_far]
        assert stream.stopped == bool(found)
        if found:
            assert emitted == so_far[: min(found)]
            assert (stream.push(64), stream.flush(), stream.stopped) == ("", "", True)
            return
        may_begin = (
            at for at in range(len(so_far)) if any(s.startswith(so_far[at:]) for s in stops)
        )
        assert emitted == so_far[: next(may_begin, len(so_far))]
    assert emitted + stream.flush() == text


def test_a_stream_takes_a_context_and_several_ids(enc):
    torch = pytest.importorskip("torch")
    stream = enc.decode_stream(stop="o w", context=torch.tensor([31373, 41840]))
    assert stream.push(np.int64(235)) + stream.push(torch.tensor([995, 0])) == "👍 world!"
    assert enc.decode_stream(stop="o w", context=[31373]).push([995]) == " world"
    with pytest.raises(ValueError, match="empty"):
        enc.decode_stream(stop=[""])
