"""A long text is encoded in slices. Where it is cut must change nothing."""

import pytest
from tokenizers import AddedToken, normalizers
from tokmill.core import tokenizer_of

from tests.support import small_models
from tests.support.oracles import assert_cuts_change_nothing, byte_encoding, load
from tests.support.texts import MARK

SLICE = 16 << 10
END = "<|endoftext|>"


def test_a_refused_token_is_seen_wherever_a_slice_would_end(enc):
    for before in range(SLICE - len(END), SLICE + 1):
        with pytest.raises(ValueError, match="endoftext"):
            enc.encode(("word " * SLICE)[:before] + END + " word" * 9)


def test_a_refusal_leaves_nothing_behind_for_the_next_call():
    fresh = byte_encoding(r" ?\w+|.", {END: 256})
    with pytest.raises(ValueError, match="endoftext"):
        fresh.encode("some" + " words" * SLICE + " new" + END)
    assert fresh.encode("other text") == list(b"other text")


def test_a_token_whose_end_has_not_been_read_yet():
    token = "a b c d e f g h"
    tokenizer = tokenizer_of(byte_encoding(r" ?\w+|.", {token: 256}))
    data, find_cut = b"words " * 9 + token.encode(), tokenizer.cut_finder("all")
    cuts = {find_cut(data[:end]) for end in range(len(data))}
    assert 0 < max(cuts) <= len(data) - len(token)


@pytest.mark.parametrize(
    ("token", "text"),
    [
        (AddedToken("<x>", rstrip=True), "<x>" + "\n \t" * 30),
        (AddedToken("<x>", lstrip=True), "\n \t" * 30 + "<x>"),
        (AddedToken("xy 7"), "x" + "\x01" * 200 + "y 7"),
    ],
    ids=["it strips the right", "it strips the left", "its middle is normalized away"],
)
def test_a_token_that_takes_in_more_than_its_own_text(token, text, tmp_path):
    theirs = small_models.from_tokenizers("gemma")
    theirs.normalizer = normalizers.Sequence(
        [normalizers.Replace("\x01", ""), normalizers.Replace(" ", MARK)]
    )
    theirs.add_tokens([token])
    around = "the 1 cat\n" * 30
    assert assert_cuts_change_nothing(load(theirs, tmp_path), around + text + around) > 0


def test_a_document_of_many_tasks_gets_one_end(enc):
    ids, _ = enc.encode_batch_flat(["word " * 500_000], eot="after")
    assert (ids == enc.eot_token).nonzero()[0].tolist() == [len(ids) - 1]


def test_a_start_that_is_read_in_steps_gets_one_prefix(tmp_path):
    ours = load(small_models.from_tokenizers("llama"), tmp_path)
    text = ("7" + max(ours.token_byte_values(), key=len).decode() * 3) * 300
    ids, _ = ours.encode_padded([text], max_length=400, pad_id=0)
    assert ids[0].tolist() == ours.encode(text)[:400]
