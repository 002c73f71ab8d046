import pytest
from tokmill import CharTokenizer, WordTokenizer


def test_words():
    words = WordTokenizer.from_text('Hello, world. Is this-- a "test"?')
    tokens = [
        '"',
        ",",
        "--",
        ".",
        "?",
        "Hello",
        "Is",
        "a",
        "test",
        "this",
        "world",
        "<|unk|>",
        "<|endoftext|>",
    ]
    assert words.vocab == {token: index for index, token in enumerate(tokens)}
    assert words.n_vocab == 13
    assert (
        words.decode(words.encode("Hello , moon.<|endoftext|>Is\nthis"))
        == "Hello, <|unk|>. <|endoftext|> Is this"
    )


def test_full_width_punctuation():
    words = WordTokenizer.from_text("你好，世界。", add_specials=False)
    assert list(words.vocab) == ["。", "世界", "你好", "，"]
    assert words.decode(words.encode("世界，你好。")) == "世界， 你好。"


def test_characters():
    characters = CharTokenizer.from_text("ba\n")
    assert characters.vocab == {"\n": 0, "a": 1, "b": 2, "<|unk|>": 3, "<|endoftext|>": 4}
    assert characters.decode(characters.encode("ab?<|endoftext|>")) == "ab<|unk|><|endoftext|>"


@pytest.mark.parametrize("kind", [WordTokenizer, CharTokenizer])
def test_unknown_tokens_without_specials(kind):
    with pytest.raises(KeyError, match="'z'"):
        kind.from_text("a b", add_specials=False).encode("a z")
    with pytest.raises(KeyError, match="7"):
        kind({"a": 5}).decode([5, 7])
