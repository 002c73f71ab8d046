"""Long texts are checked and copied a block at a time, and give what Python's own code does."""

import json
import random

import pytest
from tokmill import _native

CHARS = 'ab \n\t"\\/\x7f\x80\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff'
EDGE_BYTES = bytes.fromhex("00 1f 22 5c 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 ed ef f0 f4 f5 ff")


def random_text(rng):
    weights = [rng.random() ** 8 for _ in CHARS]
    return "".join(rng.choices(CHARS, weights, k=rng.randrange(600)))


def damaged(data, rng):
    at = rng.randrange(len(data) + 1)
    return data[:at] + bytes(rng.choices(EDGE_BYTES, k=rng.randrange(5))) + data[at + 1 :]


def test_the_valid_start_of_damaged_utf8():
    rng = random.Random(0)
    for _ in range(5000):
        data = damaged(random_text(rng).encode(), rng)
        try:
            valid = len(data.decode().encode())
        except UnicodeDecodeError as error:
            valid = error.start
        assert _native.valid_utf8_prefix(data) == valid


@pytest.mark.usefixtures("kernel")
def test_a_json_string_is_read_as_python_does_or_left_to_it():
    rng = random.Random(0)
    for number in range(3000):
        line = json.dumps({"text": random_text(rng)}, ensure_ascii=number % 5 == 0).encode()
        line = damaged(line, rng) if number % 2 else line
        try:
            expected = json.loads(line.decode())["text"].encode()
        except (ValueError, KeyError):
            expected = None
        (data, _), _, _, consumed, _ = _native.extract_json_field([line], "text")
        assert (data.tobytes() if consumed else None) == expected
