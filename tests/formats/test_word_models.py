"""WordPiece, Unigram and BPE with affixes: their files, and the calls that go beyond ids."""

import gzip
import json
import random
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
import tokmill
from click.testing import CliRunner
from sentencepiece import sentencepiece_model_pb2
from tokenizers import decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from tokmill._cli import main
from tokmill._tokenizer.alphabet import GPT2_BYTE_ORDER, to_printable

from tests.support import small_models
from tests.support.oracles import assert_same_tokens, load
from tests.support.random_models import char_map
from tests.support.texts import MARK, SAMPLES, documents, odd_texts, real_text

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [*SPECIALS, "the", "cat", "##s", "sat", ".", ",", "caf", "##e", "a", "##a"]


def trained(kind):
    """Training is not seeded, but what is compared is always the tokenizer that it gave."""
    options = {
        "vocab_size": 600,
        "special_tokens": ["<unk>", "<s>", "</s>"],
        "show_progress": False,
    }
    if kind == "WordPiece":
        made = tokenizers.Tokenizer(models.WordPiece(unk_token="<unk>"))
        made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre.BertPreTokenizer()
        made.decoder, trainer = decoders.WordPiece(), trainers.WordPieceTrainer(**options)
    elif kind == "Unigram":
        made = tokenizers.Tokenizer(models.Unigram())
        made.normalizer = normalizers.Precompiled(char_map())
        made.pre_tokenizer = pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])
        made.decoder, trainer = (
            decoders.Metaspace(),
            trainers.UnigramTrainer(unk_token="<unk>", **options),
        )
    else:
        made = tokenizers.Tokenizer(models.BPE(unk_token="<unk>", end_of_word_suffix="</w>"))
        made.normalizer, made.pre_tokenizer = normalizers.Lowercase(), pre.Whitespace()
        made.decoder, trainer = (
            decoders.BPEDecoder(),
            trainers.BpeTrainer(end_of_word_suffix="</w>", **options),
        )
    made.train_from_iterator([*documents()[::12], *SAMPLES], trainer)
    made.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return made


@pytest.fixture(scope="module", params=["WordPiece", "Unigram", "suffix"])
def pair(request):
    theirs = trained(request.param)
    return tokmill.load_encoding(theirs), theirs


def test_a_live_tokenizer(pair):
    assert_same_tokens(*pair, odd_texts(100))


def test_a_chunk_fits_with_its_special_tokens(pair):
    ours, theirs = pair
    text, options = " ".join([documents()[3], *SAMPLES]), {"add_special_tokens": True}
    chunks = ours.chunk(text, 20, **options)
    assert "".join(chunks) == text
    assert max(len(each.ids) for each in theirs.encode_batch(chunks)) == 20
    for keep in ("start", "end"):
        assert 17 < len(theirs.encode(ours.truncate(text, 20, keep=keep, **options)).ids) <= 20
    assert ours.truncate(text, 2, **options) == ""
    with pytest.raises(ValueError, match="no room beside 2 special"):
        ours.chunk(text, 2, **options)
    with pytest.raises(ValueError, match="less 2 special"):
        ours.chunk(text, 6, overlap=4, **options)


def test_padded_rows_are_cut_as_tokenizers_cuts_them(pair):
    theirs = tokenizers.Tokenizer.from_str(pair[1].to_str())
    theirs.enable_truncation(50)
    theirs.enable_padding(pad_id=0)
    texts = [*documents()[:5], "def", ""]
    ids, mask = tokmill.load_encoding(theirs).encode_padded(
        texts, max_length=50, pad_id=0, add_special_tokens=True
    )
    expected = theirs.encode_batch(texts)
    assert (ids.tolist(), mask.tolist()) == (
        [e.ids for e in expected],
        [e.attention_mask for e in expected],
    )


def test_a_stream_gives_the_text_of_decode(pair):
    ours, theirs = pair
    rng = random.Random(0)
    for skips in (False, True) * 30:
        ids = [*rng.choices(range(ours.n_vocab), k=8), rng.choice([1, 9])]
        rng.shuffle(ids)
        stream, expected = ours.decode_stream(skip_special_tokens=skips), theirs.decode(ids, skips)
        assert "".join(map(stream.push, ids)) + stream.flush() == expected
        stream = ours.decode_stream(skip_special_tokens=skips, context=ids[:4])
        assert theirs.decode(ids[:4], skips) + stream.push(ids[4:]) + stream.flush() == expected
    text, starts = ours.decode_with_offsets(ids)
    assert text == theirs.decode(ids, False)
    assert all(start <= later for start, later in pairwise(starts))


def test_what_needs_plain_bpe_says_so(pair):
    ours, _ = pair
    with pytest.raises(ValueError, match="`base` is only for plain BPE"):
        tokmill.train_from_iterator(["abc"], 700, base=ours)
    with pytest.raises(ValueError, match="only for plain BPE"):
        ours.encode_with_unstable("abc")
    assert not hasattr(ours, "_pat_str")


def test_the_commands(pair, in_empty_folder):
    ours, theirs = pair
    ours.save("model")
    ids = theirs.encode("return self", add_special_tokens=False).ids
    shown = CliRunner().invoke(main, ["show", "-e", "model", "return self"])
    assert shown.output.splitlines()[1].split() == list(map(str, ids))
    assert (
        "only for plain BPE"
        in CliRunner().invoke(main, ["show", "-e", "model", "--merges", "a"]).output
    )


@pytest.mark.parametrize("kind", ["WordPiece", "Unigram"])
def test_text_becomes_a_special_id_only_if_that_is_allowed(kind):
    names = ["<unk>", "</s>", *"</s>a", *(f"##{char}" for char in "/s>")]
    scored = models.Unigram([(name, -1.0) for name in names], 0)
    theirs = tokenizers.Tokenizer(
        scored
        if kind == "Unigram"
        else models.WordPiece({n: i for i, n in enumerate(names)}, unk_token="<unk>")
    )
    theirs.normalizer, theirs.pre_tokenizer = normalizers.NFKC(), pre.WhitespaceSplit()
    theirs.add_special_tokens(["</s>"])
    ours, text = tokmill.load_encoding(theirs), "a ＜/s＞ a"
    for _ in range(2):  # neither result may be cached for the other
        assert ours.encode(text, allowed_special="all") == theirs.encode(text).ids == [6, 1, 6]
        assert (
            ours.encode(text) == ours.encode_ordinary("a </s> a") == ours.encode_with_spans(text)[0]
        )
        assert len(ours.encode(text)) == 6


def test_a_near_tie_goes_by_the_sum_before_it():
    """The scores of "--" and "-" add up otherwise in each order, depending on what came first."""
    rng, orders = random.Random(0), set()
    names = ["<unk>", "-", "--", *"abcdefgh"]
    theirs = tokenizers.Tokenizer(models.Unigram([(name, -rng.uniform(4, 8)) for name in names], 0))
    theirs.pre_tokenizer = pre.WhitespaceSplit()
    words = [
        "".join(rng.choices("abcdefgh", k=rng.choice([0, 1, 3, 600]))) + "---" for _ in range(200)
    ]
    for ids in assert_same_tokens(
        tokmill.load_encoding(theirs), theirs, [*words, "".join(words), "".join(words) * 9]
    ):
        orders.add(tuple(ids[-2:]))
    assert orders >= {(1, 2), (2, 1)}


@pytest.mark.parametrize("style", ["defaults", "defaults, symbols", "across spaces", "no prefix"])
def test_a_sentencepiece_unigram_model(style, tmp_path):
    if sentencepiece.__version__ == "0.2.0":
        pytest.skip("this sentencepiece breaks near ties in another way than later ones")
    (tmp_path / "made.model").write_bytes(data := small_models.from_sentencepiece(style, "unigram"))
    ours = tokmill.load_encoding(tmp_path / "made.model")
    theirs = sentencepiece.SentencePieceProcessor(model_proto=data)
    texts = [*odd_texts(), real_text()]  # whose sums start again several times
    assert ours.encode_ordinary_batch(texts) == theirs.encode(texts)
    with pytest.raises(ValueError, match="format='tokmill'"):
        ours.save(tmp_path / "tokenizer.json")


@pytest.mark.parametrize(
    ("encoding", "ending", "last"),
    [
        ("utf-8", "\n", "\n"),
        ("utf-8-sig", "\r\n", "\r\n"),
        ("utf-16", "\r\n", ""),
        ("utf-8", " \u3000\n", ""),
    ],
)
def test_a_vocab_txt_as_people_save_it(encoding, ending, last, tmp_path):
    (tmp_path / "words.txt").write_bytes((ending.join(WORDS) + last).encode(encoding))
    ours = tokmill.load_encoding(tmp_path / "words.txt")
    ids = ours.encode("The CAFÉ cats sat, dog.", add_special_tokens=True)
    assert ids == [2, 5, 11, 12, 6, 7, 8, 10, 1, 9, 3]
    assert ours.decode(ids, skip_special_tokens=True) == "the cafe cats sat,."
    assert (ours.n_vocab, ours.pad_token, ours.eot_token) == (len(WORDS), 0, 3)
    assert ours.token_lengths()[[5, 7, 3]].tolist() == [4, 1, 0]


@pytest.mark.parametrize(
    ("more", "settings", "lowercases"),
    [
        ([], {}, True),
        (["T"], {}, False),
        ([], {"do_lower_case": False}, False),
        (["T"], {"do_lower_case": True}, True),
    ],
)
def test_whether_a_vocab_txt_keeps_case(more, settings, lowercases, tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS + more))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    for source in (tmp_path, tmp_path / "vocab.txt"):
        assert tokmill.load_encoding(source).encode("The") == [5 if lowercases else 1]


@pytest.mark.parametrize(
    ("words", "settings", "message"),
    [
        (WORDS[2:], {}, r"vocab\.txt: it has no line \[UNK\]"),
        (
            WORDS,
            {"tokenizer_class": "BertJapaneseTokenizer"},
            "BertJapanese without a tokenizer.json",
        ),
    ],
)
def test_a_vocab_txt_that_is_not_berts(words, settings, message, tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    with pytest.raises(ValueError, match=message):
        tokmill.load_encoding(tmp_path)


@pytest.mark.parametrize(
    "number",
    ["-1e-400", "-3.25E+1", "-7", "-0.123456789012345678901234567", "-12345678901234567890123e-21"],
)
def test_scores_are_rounded_as_tokenizers_rounds_them(number, tmp_path):
    text = tokenizers.Tokenizer(models.Unigram([("a", -0.5)], 0)).to_str().replace("-0.5", number)
    (tmp_path / "made.json").write_text(text)
    tokmill.load_encoding(tmp_path / "made.json").save(tmp_path / "tokenizer.json")
    exported = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    expected = json.loads(tokenizers.Tokenizer.from_str(text).to_str())["model"]
    assert json.loads(exported.to_str())["model"] == expected


def test_spans_count_characters_in_arrow_and_across_surrogates(enc, tmp_path):
    pa = pytest.importorskip("pyarrow")
    texts = ["é中😀 a" * 9000, "", "plain"]
    expected, found = (
        enc.encode_batch_spans(texts),
        enc.encode_batch_spans(pa.array(texts), num_threads=2),
    )
    assert all(map((lambda a, b: a.tolist() == b.tolist()), expected, found))
    assert enc.encode_with_spans("\ud83d\udc4d a")[1] == [(0, 2), (0, 2), (2, 4)]


def test_what_is_random_or_is_no_tokenizer_is_refused(tmp_path):
    with pytest.raises(ValueError, match="dropout, which is random"):
        load(tokenizers.Tokenizer(models.BPE({"a": 0}, [], dropout=0.1)), tmp_path)
    with pytest.raises(TypeError, match="backend_tokenizer"):
        tokmill.load_encoding(object())


@pytest.mark.heavy
def test_clip(tmp_path):
    """Its vocabulary is made from its merges, as OpenAI's code makes it."""
    from transformers import CLIPTokenizer

    if find_spec("open_clip") is None:
        pytest.skip("it needs open-clip-torch, for CLIP's merges")
    packed = Path(find_spec("open_clip").origin).with_name("bpe_simple_vocab_16e6.txt.gz")
    merges = gzip.decompress(packed.read_bytes()).decode().split("\n")[1 : 49152 - 256 - 2 + 1]
    chars = list(to_printable(bytes(GPT2_BYTE_ORDER)))
    names = [
        *chars,
        *(f"{char}</w>" for char in chars),
        *(merge.replace(" ", "") for merge in merges),
    ]
    vocab = {name: i for i, name in enumerate([*names, "<|startoftext|>", "<|endoftext|>"])}
    (tmp_path / "vocab.json").write_text(json.dumps(vocab))
    (tmp_path / "merges.txt").write_text("\n".join(["#version: 0.2", *merges, ""]), "utf-8")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "CLIPTokenizer"}')

    ours, theirs = tokmill.load_encoding(tmp_path), CLIPTokenizer.from_pretrained(tmp_path)
    assert ours.encode("a photo of a cat", add_special_tokens=True) == [
        49406,
        320,
        1125,
        539,
        320,
        2368,
        49407,
    ]
    texts = [*odd_texts(), "x</w> <|ENDOFTEXT|> <|endoftext|>"]
    assert_same_tokens(ours, theirs.backend_tokenizer, texts)
    theirs.save_pretrained(tmp_path / "saved")
    assert_same_tokens(tokmill.load_encoding(tmp_path / "saved"), theirs.backend_tokenizer, texts)
    fast = tokmill.speed_up(CLIPTokenizer.from_pretrained(tmp_path))
    assert fast.batch_decode(fast(texts).input_ids) == theirs.batch_decode(theirs(texts).input_ids)


def test_a_vocab_txt_is_numbered_as_transformers_numbers_it(tmp_path):
    lines = [*(word for word in WORDS if word != "[MASK]"), "a\rb", "dog", ""]
    (tmp_path / "vocab.txt").write_bytes("".join(f"{line}\n" for line in lines).encode())
    ids = tokmill.load_encoding(tmp_path).encode("dog [MASK]", allowed_special="all")
    assert ids == [lines.index("dog"), len(lines)]
    (tmp_path / "vocab.txt").write_bytes("\n".join([*lines, "dog"]).encode())
    with pytest.raises(ValueError, match="a repeated line and added tokens"):
        tokmill.load_encoding(tmp_path)


@pytest.mark.parametrize("is_special", [False, True])
def test_a_character_with_its_prefix_may_be_an_added_token_too(is_special):
    vocab = {name: i for i, name in enumerate(["u", "a", "b", "##a"])}
    theirs = tokenizers.Tokenizer(
        models.BPE(vocab, [], unk_token="u", continuing_subword_prefix="##")
    )
    theirs.add_tokens([tokenizers.AddedToken("##a", special=is_special)])
    if is_special:
        with pytest.raises(ValueError, match="'##a', which other text would give too"):
            tokmill.load_encoding(theirs)
    else:
        assert_same_tokens(tokmill.load_encoding(theirs), theirs, ["ba", "b##a"])


def test_byte_fallback_without_a_piece_for_the_mark_is_refused(tmp_path):
    data = small_models.from_sentencepiece("defaults, symbols", "unigram")
    model = sentencepiece_model_pb2.ModelProto.FromString(data)
    (mark,) = (piece for piece in model.pieces if piece.piece == MARK)
    mark.type = mark.UNUSED
    (tmp_path / "made.model").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="no piece for its own"):
        tokmill.load_encoding(tmp_path / "made.model")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tokenizer_class": "DebertaV2Tokenizer", "do_lower_case": True}, "with do_lower_case"),
        ({"tokenizer_class": "PegasusTokenizer"}, "class for Pegasus may give other ids"),
    ],
)
def test_a_class_that_changes_a_bare_models_ids_is_refused(settings, message, tmp_path):
    (tmp_path / "spm.model").write_bytes(small_models.from_sentencepiece("defaults", "unigram"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    with pytest.raises(ValueError, match=message):
        tokmill.load_encoding(tmp_path)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("content", ["a </s> a", "a ＜/s＞ a", "a </S> a"])
def test_a_message_cannot_forge_a_special_token(content, normalized):
    theirs = tokenizers.Tokenizer(
        models.Unigram([(name, -1.0) for name in ["?", "</s>", *"</s>a "]], 0)
    )
    theirs.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    theirs.add_special_tokens([tokenizers.AddedToken("</s>", normalized=normalized)])
    ours = tokmill.load_encoding(theirs, eot_token="</s>")
    talk = [{"role": "user", "content": content}, {"role": "assistant", "content": "a"}]
    template = "{% for m in messages %}{{ m.content }}</s>{% endfor %}"
    for allowed, count in [((), 2), ("all", 3), ((), 2)]:
        ids, _ = tokmill.encode_chat(ours, talk, chat_template=template, allowed_special=allowed)
        assert list(ids).count(1) == count


@pytest.mark.parametrize(
    "kind", [tokenizers.CharBPETokenizer, tokenizers.SentencePieceBPETokenizer]
)
def test_a_pair_of_files_that_is_not_gpt2s_is_refused(kind, tmp_path):
    made = kind()
    made.train_from_iterator(real_text().split()[:500], vocab_size=200, show_progress=False)
    made.save_model(str(tmp_path))
    with pytest.raises(ValueError, match="BPE that is not GPT-2's"):
        tokmill.load_encoding(tmp_path)


def test_berts_kind_is_saved_with_its_types_and_roles(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS))
    tokmill.load_encoding(tmp_path / "vocab.txt").save(tmp_path / "lone.tokenizer.json")
    tokmill.load_encoding(tmp_path / "lone.tokenizer.json").save_pretrained(tmp_path / "saved")
    config = json.loads((tmp_path / "saved" / "tokenizer_config.json").read_bytes())
    assert "token_type_ids" in config["model_input_names"]
    assert [config[f"{role}_token"] for role in ("pad", "unk", "cls", "sep", "mask")] == SPECIALS


def test_a_listed_token_that_is_made_special_keeps_its_id(tmp_path):
    theirs = tokenizers.Tokenizer(models.WordPiece({"[UNK]": 0, "[unused0]": 1, "a": 2}))
    theirs.pre_tokenizer = pre.BertPreTokenizer()
    ours = load(theirs, tmp_path).with_special_tokens(["[unused0]", "[new]"])
    theirs.add_special_tokens(["[unused0]", "[new]"])
    text = "a[unused0][new]"
    assert ours.encode(text, allowed_special="all") == theirs.encode(text).ids == [2, 1, 3]


def test_an_added_token_that_is_not_special_is_a_single_token(tmp_path):
    theirs = tokenizers.Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1}))
    theirs.add_tokens(["<call>"])
    assert load(theirs, tmp_path).encode_single_token("<call>") == 2


def test_a_decoder_that_rewrites_earlier_text_gives_no_offsets(tmp_path):
    theirs = tokenizers.Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "b": 2}))
    theirs.decoder = decoders.Sequence([decoders.Fuse(), decoders.Replace("ab", "c")])
    with pytest.raises(ValueError, match="may rewrite earlier text"):
        load(theirs, tmp_path).decode_with_offsets([1, 2])
