"""One attempt of test_tokenizers.py, in a process of its own."""

import copy
import hashlib
import json
import sys
import tempfile
import time
import timeit

import tokenizers
import tokmill
from tokmill._bench.worker import _inputs
from transformers import AutoTokenizer


def some(work, count):
    texts = _inputs(work, corpus)
    return texts[:: len(texts) // count][:count]


def plain_tokenizer():
    text = AutoTokenizer.from_pretrained(model).backend_tokenizer.to_str()
    if way == "tokmill":
        from tokmill.tokenizers import Tokenizer

        return Tokenizer.from_str(text)
    return tokenizers.Tokenizer.from_str(text)


def auto_tokenizer():
    tok = AutoTokenizer.from_pretrained(model)
    tok.pad_token = tok.pad_token or tok.eos_token
    return tokmill.speed_up(tok) if way == "tokmill" else tok


# Each of these returns what to time, which returns what to compare.


def documents():
    tokenizer, texts = plain_tokenizer(), some("batch", 2000)
    return lambda: [encoding.ids for encoding in tokenizer.encode_batch(texts)]


def lines():
    encode, texts = plain_tokenizer().encode, some("line", 50_000)

    def serve():
        for text in texts:
            encoding = encode(text)
            last = encoding.ids, encoding.offsets
        return last

    return serve


def stride():
    tok, questions, contexts = auto_tokenizer(), some("line", 1000), some("batch", 1000)
    options = {"truncation": "only_second", "max_length": 384, "stride": 128}
    options |= {"return_overflowing_tokens": True, "return_offsets_mapping": True}

    def serve():
        for at in range(0, len(contexts), 50):
            batch = tok(questions[at : at + 50], contexts[at : at + 50], **options)
            last = dict(batch), list(map(batch.sequence_ids, range(len(batch.input_ids))))
        return last

    return serve


def words():
    tok, sentences = auto_tokenizer(), [line.split() or ["a"] for line in some("line", 50_000)]

    def serve():
        for at in range(0, len(sentences), 1000):
            batch = tok(sentences[at : at + 1000], is_split_into_words=True, truncation=True)
            last = dict(batch), list(map(batch.word_ids, range(1000)))
        return last

    return serve


def sglang_step():
    """Its detokenizer decodes the last few ids of each request twice, with and without the new."""
    tok = auto_tokenizer()
    rows = tok(some("batch", 64), add_special_tokens=False).input_ids
    steps = [[row[at - 5 : end] for row in rows] for at in range(5, 500) for end in (at, at + 1)]
    options = {"skip_special_tokens": True, "spaces_between_special_tokens": True}
    return lambda: [tok.batch_decode(step, **options) for step in steps]


def adding_words():
    tok, new = auto_tokenizer(), list(dict.fromkeys("".join(some("batch", 5)).split()))[:1000]
    return lambda: [len(tok.tokenize(word)) > 1 and tok.add_tokens([word]) for word in new]


CALLS = """
    tok(text); tok([text] * 8); tok(text, text); tok(text=text); tok(text, return_tensors="np")
    tok([text] * 8, padding=True, truncation=True, max_length=64); tok(text).word_ids()
    tok(text, return_offsets_mapping=True); tok(text.split(), is_split_into_words=True)
    tok(text).char_to_token(2); tok(text).tokens(); tok.encode(text); tok.tokenize(text)
    tok.encode(text, truncation=True, max_length=8); tok.decode(ids); tok.decode(ids[0])
    tok.decode(ids, skip_special_tokens=True); tok.decode([ids, ids]); tok.batch_decode(ids)
    tok.batch_decode([ids] * 8); tok.decode(token_ids=ids); tok.convert_ids_to_tokens(ids)
    tok.convert_tokens_to_ids(tokens); tok.convert_tokens_to_string(tokens)
    tok.clean_up_tokenization(text); tok.pad({"input_ids": [ids, ids[:1]]})
    tok.get_special_tokens_mask(ids, already_has_special_tokens=True)
    tok.apply_chat_template([{"role": "user", "content": text}], chat_template="{{ messages }}")
"""
CALLS_WITH_NO_TEXT = """
    len(tok); tok.get_vocab(); tok.get_added_vocab(); tok.num_special_tokens_to_add()
    tok.all_special_ids; tok.add_tokens([tok.pad_token], True); copy.copy(tok)("a")
    tok.add_special_tokens({"pad_token": tok.pad_token}); tok.save_pretrained(folder)
    copy.deepcopy(tok)("a")
"""


def sweep():
    """Returns, for each call, our time over the original's. They take turns, warm."""
    theirs = auto_tokenizer()
    both, ratios = (tokmill.speed_up(copy.deepcopy(theirs)), theirs), {}
    cases = [("a word", "hello", CALLS), ("8 KB", some("batch", 1)[0], CALLS)]
    for size, text, calls in [*cases, ("no text", "", CALLS_WITH_NO_TEXT)]:
        names = {"text": text, "ids": theirs.encode(text), "tokens": theirs.tokenize(text)}
        for call in filter(None, map(str.strip, calls.replace("\n", ";").split(";"))):
            with tempfile.TemporaryDirectory() as folder:
                names |= {"copy": copy, "folder": folder}
                timers = [timeit.Timer(call, globals=names | {"tok": tok}) for tok in both]
                number = max(1, int(0.005 / timers[1].timeit(1)))
                turns = [[timer.timeit(number) for timer in timers] for _ in range(5)]
            our_time, their_time = map(min, zip(*turns, strict=True))
            ratios[f"`{call}`, {size}"] = our_time / their_time
    return ratios


way, call, model, corpus = sys.argv[1:]
if call == "sweep":
    print("\n" + json.dumps(sweep()))
else:
    works = (documents, lines, stride, words, sglang_step, adding_words)
    work = {each.__name__: each for each in works}[call]()
    started = time.perf_counter()
    output = work()
    seconds = time.perf_counter() - started
    digest = hashlib.sha256(json.dumps(output).encode()).hexdigest()
    print("\n" + json.dumps({"seconds": seconds, "digest": digest}))
