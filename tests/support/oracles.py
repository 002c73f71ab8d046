"""The real tiktoken and tokenizers, and plain versions of what the C++ core does quickly."""

import os
from itertools import accumulate, pairwise
from pathlib import Path

import tiktoken
import tokenizers
import tokmill
from tokmill._formats import builtin, downloads
from tokmill._tokenizer.alphabet import from_printable, to_printable
from tokmill.core import tokenizer_of

from tests.support.needs import lack


def both(name):
    """Returns our encoding of that name and tiktoken's, or skips if they would need a download."""
    vocabulary = builtin.BUILTIN_ENCODINGS[name].vocabulary
    url = builtin.rank_file_url(vocabulary)
    if not Path(os.environ["TIKTOKEN_CACHE_DIR"], downloads.cache_name(url)).exists():
        lack("openai", f"{vocabulary}, and tests download nothing from OpenAI")
    # tiktoken builds gpt2 from two other files, with the same result.
    return tokmill.get_encoding(name), tiktoken.get_encoding(
        "r50k_base" if name == "gpt2" else name
    )


def build_both(pattern, ranks, specials=None):
    arguments = {"pat_str": pattern, "mergeable_ranks": ranks, "special_tokens": specials or {}}
    return tokmill.Encoding("ours", **arguments), tiktoken.Encoding("theirs", **arguments)


BYTES = {bytes([byte]): byte for byte in range(256)}


def pieces(encoding, text, allowed=()):
    tokenizer = tokenizer_of(encoding)
    return tokenizer.pieces(text, tokenizer.added(allowed))


def byte_encoding(pattern, specials=None):
    return tokmill.Encoding(
        "", pat_str=pattern, mergeable_ranks=BYTES, special_tokens=specials or {}
    )


def tiktoken_pieces(pattern, text):
    """With every stretch of the text a token, each piece is one."""
    data = text.encode()
    edges = [0, *accumulate(len(char.encode()) for char in text)]
    tokens = dict.fromkeys([*BYTES, *(data[a:b] for a in edges for b in edges if a < b)])
    ranks = {token: rank for rank, token in enumerate(tokens)}
    theirs = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return theirs.decode_tokens_bytes(theirs.encode_ordinary(text))


def load_pre_tokenizer(pre_tokenizer, path):
    """Returns our encoding for a tokenizer.json with that pre-tokenizer, and no merges."""
    vocab = {to_printable(token): rank for token, rank in BYTES.items()}
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, []))
    theirs.pre_tokenizer = pre_tokenizer
    theirs.save(str(path))
    return tokmill.load_encoding(path)


def their_pieces(pre_tokenizer, text):
    return [from_printable(piece) for piece, _ in pre_tokenizer.pre_tokenize_str(text)]


def exported(encoding, path):
    """Returns the pre-tokenizer that tokenizers finds in our export."""
    encoding.save(path, "huggingface")
    return tokenizers.Tokenizer.from_file(str(path)).pre_tokenizer


def model_folder(name):
    """Returns the folder of a real model's tokenizer files, or skips."""
    folder = Path(os.environ.get("TOKMILL_TEST_TOKENIZERS", ""), name)
    if "TOKMILL_TEST_TOKENIZERS" not in os.environ or not folder.is_dir():
        lack("models", f"the files of {name}")
    return folder


def learned_tokens(encoding):
    ranks = encoding._mergeable_ranks
    return sorted(ranks, key=ranks.get)[256:]


def load(theirs, folder):
    theirs.save(str(folder / "made.json"))
    return tokmill.load_encoding(folder / "made.json")


def assert_cuts_change_nothing(encoding, text):
    """Returns how many cuts there were. The slices go in as a file's are streamed."""
    tokenizer, data = tokenizer_of(encoding), text.encode()
    pipeline, added = tokenizer.engine.pipeline(), tokenizer.added()
    cuts = sorted({pipeline.last_cut(data[:end], added) for end in range(len(data) + 1)})
    slices = [(data[start:end], start == 0) for start, end in pairwise([*cuts, len(data)])]
    in_slices = [piece for each, first in slices for piece in pipeline.pieces(each, added, first)]
    assert in_slices == pipeline.pieces(data, added)
    return len(cuts) - 1


def assert_same_tokens(ours, theirs, texts):
    """Compares ids, spans and word ids, by each call that gives them. Returns the ids."""
    options = {"allowed_special": "all", "add_special_tokens": True}
    expected = [(each.ids, each.offsets, each.word_ids) for each in theirs.encode_batch(texts)]
    rows, flat = ours.encode_batch(texts, **options), ours.encode_batch_spans(texts, **options)
    for i, (text, (ids, spans, words)) in enumerate(zip(texts, expected, strict=True)):
        assert rows[i] == ids, text[:200]
        assert ours.encode_with_spans(text, **options) == (ids, spans, words), text[:200]
        own = slice(*flat.offsets[i : i + 2])
        assert flat.ids[own].tolist() == ids
        assert flat.spans[own].tolist() == list(map(list, spans))
        assert flat.word_ids[own].tolist() == [-1 if word is None else word for word in words]
    return rows
