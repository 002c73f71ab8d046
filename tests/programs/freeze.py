"""Records a release: `python -m tests.programs.freeze tests/frozen/NAME`.

The installed tokmill writes a small file of everything that it can store, and beside them goes what
it reads from each. Its documented examples and public names are recorded too. Every later release
must read the same, which tests/release checks.

The folder `unreleased` has the format versions that no release has written yet. It gets no
examples, and is made again when one of those versions changes.
"""

import doctest
import inspect
import io
import json
import os
import pickle
import re
import shutil
import sys
import tempfile
import warnings
from base64 import b64decode, b64encode
from itertools import product
from pathlib import Path
from unittest import mock

import sentencepiece
import tokenizers
import tokmill
import transformers
from tokmill._patterns import known
from tokmill.core import definition_of
from torchdata.stateful_dataloader import StatefulDataLoader

from tests.support import examples, observed, public_surface, small_models
from tests.support.frozen_recipes import INPUTS
from tests.support.processes import ROOT

CORPUS = [json.loads(line)["text"] for line in (INPUTS / "corpus.jsonl").read_text().splitlines()]
CHATS = (INPUTS / "chat.jsonl").read_text().splitlines(keepends=True)
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)


def write_json(path, entries):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_pickle(path, value):
    Path(path).write_bytes(pickle.dumps(value, protocol=4))


# Tokenizers.


def model_folder(name, content, **config):
    Path(name).mkdir()
    Path(name, "tokenizer.json").write_text(json.dumps(content))
    Path(name, "tokenizer_config.json").write_text(json.dumps(config))
    return tokmill.load_encoding(name)


def over_characters(style):
    content = json.loads(small_models.from_tokenizers(style).to_str())
    merges = [["l", "o"], ["lo", "w"], ["▁", "low"], ["e", "s"], ["es", "t"]]
    names = ["<unk>", "<s>", "</s>", *"▁Tacdefhilnorstuw", *map("".join, merges)]
    if content["model"]["byte_fallback"]:
        names += small_models.BYTE_NAMES
    content["model"] |= {"vocab": {name: i for i, name in enumerate(names)}, "merges": merges}
    return content


def roberta():
    made = tokenizers.Tokenizer.from_file(str(INPUTS / "tokenizer.json"))
    made.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
    ends = [(text, made.token_to_id(text)) for text in ("<|end|>", "<mask>")]
    made.post_processor = tokenizers.processors.RobertaProcessing(*ends)
    return json.loads(made.to_str())


def tekken():
    tokens = [*(bytes([byte]) for byte in range(256)), b"lo", b"low"]
    vocab = [{"rank": i, "token_bytes": b64encode(t).decode()} for i, t in enumerate(tokens)]
    (pattern,) = known.NAMED["tekken"].patterns()
    config = {"pattern": pattern, "version": "v3", "default_num_special_tokens": 20}
    config["default_vocab_size"] = len(tokens) + 20
    Path("tekken.json").write_text(json.dumps({"config": config, "vocab": vocab}))
    return tokmill.load_encoding("tekken.json")


def sentencepiece_with_rules():
    Path("rules.tsv").write_text("FF46\t66\n65 301\tE9\n")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=(model := io.BytesIO()),
        model_type="bpe",
        vocab_size=70,
        normalization_rule_tsv="rules.tsv",
        user_defined_symbols=["<tool>"],
        minloglevel=2,
    )
    Path("rules.model").write_bytes(model.getvalue())
    return tokmill.load_encoding("rules.model")


def with_words(model, normalizer, pre_tokenizer, decoder):
    made = tokenizers.Tokenizer(model)
    made.normalizer = tokenizers.normalizers.Sequence(normalizer)
    made.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(pre_tokenizer)
    made.decoder = decoder
    made.add_special_tokens([tokenizers.AddedToken("</s>", single_word=True)])
    return tokmill.load_encoding(made, eot_token="</s>")


def word_models():
    """Between them, they have every stage that only such models use."""
    from tokenizers import decoders, models, normalizers
    from tokenizers import pre_tokenizers as pre

    chars = list("▁acdefhilnorstuw")
    pieces = ["[UNK]", *chars, "lo", "low", *(f"##{char}" for char in chars), "w</w>", "low</w>"]
    vocab = {name: i for i, name in enumerate(pieces)}
    cleaning = [normalizers.Nmt(), normalizers.NFKD(), normalizers.StripAccents()]
    squeezing = [normalizers.Strip(), normalizers.Replace(tokenizers.Regex(" {2,}"), " ")]
    rules = definition_of(sentencepiece_with_rules()).normalizers[0].char_map
    return {
        "wordpiece": with_words(
            models.WordPiece(vocab),
            [normalizers.NFD(), normalizers.BertNormalizer()],
            [pre.BertPreTokenizer()],
            decoders.WordPiece(),
        ),
        "unigram": with_words(
            models.Unigram([(name, -1 - i / 7) for name, i in vocab.items()], 0),
            [normalizers.Precompiled(b64decode(rules)), *cleaning, *squeezing],
            [pre.WhitespaceSplit(), pre.Metaspace()],
            decoders.Metaspace(),
        ),
        "suffix": with_words(
            models.BPE(
                vocab, [("l", "o"), ("lo", "w</w>")], unk_token="[UNK]", end_of_word_suffix="</w>"
            ),
            [normalizers.NFKC(), normalizers.Lowercase(), normalizers.ByteLevel()],
            [pre.UnicodeScripts()],
            decoders.BPEDecoder(),
        ),
    }


def make_encodings():
    settings = {"chat_template": TEMPLATE, "model_max_length": 99, "padding_side": "left"}
    roles = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<unk>"}
    llama = model_folder("llama-chat", over_characters("llama"), **roles, **settings)
    return {
        "tiktoken": tokmill.train_from_iterator(CORPUS, 270, pattern="cl100k_base"),
        "deepseek": tokmill.train_from_iterator(CORPUS, 270, pattern="deepseek"),
        "superwords": tokmill.train_from_iterator(CORPUS, 300, superwords_from=290),
        "tekken": tekken(),
        "roberta": model_folder("roberta-chat", roberta(), eos_token="<|end|>", **settings),
        "falcon": tokmill.load_encoding(INPUTS / "chain.json", eot_token="<|end|>"),
        "llama": llama,
        "extended": tokmill.train_from_iterator(CORPUS, llama.n_vocab + 9, base=llama),
        "mistral": model_folder("mistral", over_characters("mistral"), **roles),
        "gemma": model_folder("gemma", over_characters("gemma"), **roles),
        "replacements": model_folder("replacements", over_characters("replacements"), **roles),
        "unknown": model_folder("unknown", over_characters("fused unknown"), **roles),
        "sentencepiece": sentencepiece_with_rules(),
        **word_models(),
    }


def freeze_encodings(encodings, folder):
    folder.mkdir()
    for name, encoding in encodings.items():
        encoding.save(folder / f"{name}.tokmill")
        write_pickle(folder / f"{name}.pickle", encoding)
    seen = {name: observed.of_encoding(encoding) for name, encoding in encodings.items()}
    write_json(folder / "expected.json", seen)


# Stores.


def grown_store(out, first, second, **options):
    """Returns the options that a later append needs."""
    Path("first.jsonl").write_text("".join(first))
    Path("second.jsonl").write_text("".join(second))
    options |= {"validation": 0.3, "validation_by": "position", "add_special_tokens": False}
    tokmill.prepare("first.jsonl", out, **options)
    tokmill.prepare("second.jsonl", out, append=True, **options)
    return {name: value for name, value in options.items() if name != "encoding"}


def freeze_stores(encodings, folder):
    texts = [json.dumps({"text": text}) + "\n" for text in CORPUS]
    records = [
        json.dumps({"text": text, "id": number, "meta": {"tags": ["é", None]}}) + "\n"
        for number, text in enumerate(CORPUS)
    ]
    kept = {"encoding": "r50k_base", "keep": ["id", "meta.tags"], "filters": [("id", "!=", 1)]}
    empty_texts = ['{"text": ""}\n'] * 4
    kinds = {
        "bytes": (texts[:5], texts[5:], {"encoding": encodings["tiktoken"]}),
        "characters": (texts[:5], texts[5:], {"encoding": encodings["llama"]}),
        "columns": (records[:5], records[5:], kept | {"part_size": 200}),
        "empty-shard": (texts, empty_texts, {"encoding": "r50k_base", "eot": None}),
    }
    chats = {"bytes": encodings["roberta"], "characters": encodings["llama"]}
    options = {}
    for name, (first, second, given) in kinds.items():
        options[name] = grown_store(folder / name, first, second, **given)
    for name, encoding in chats.items():
        options[f"{name}-chat"] = grown_store(
            folder / f"{name}-chat", CHATS[:5], CHATS[5:], encoding=encoding, chat_template="model"
        )
    seen = {
        name: {"options": given, "seen": observed.of_store(tokmill.TokenStore(folder / name))}
        for name, given in options.items()
    }
    write_json(folder / "expected.json", seen)


def freeze_other_kinds(encoding, folder):
    """The stores of post-training, a curated one, and a rollout."""
    question, answer = observed.CHAT
    several_turns = [answer, question, answer]
    records = {
        "preference": [
            {"prompt": [question], "chosen": several_turns, "rejected": [answer], "margin": 1.5},
            {"prompt": "the", "chosen": " lowest", "rejected": " low"},
        ],
        "unpaired": [
            {"prompt": [question], "completion": [answer], "label": label}
            for label in (True, False)
        ],
        "prompt": [{"prompt": [question]}, {"prompt": "the lowest"}],
    }
    stores = {
        kind: tokmill.prepare_from_iterator(each, folder / kind, encoding=encoding)
        for kind, each in records.items()
    }
    page, item = "the low road is the slowest of all the roads", "which is the shortest road"
    texts = [page, page, page.upper(), item, "the end"]
    raw = tokmill.prepare_from_iterator(texts, "raw", encoding="r50k_base")
    options = {"decontaminate": [{"question": item}], "min_words": 4, "shuffle": True}
    stores["curated"] = tokmill.curate(raw, folder / "curated", "near", **options)
    seen = {name: observed.of_store(store) for name, store in stores.items()}
    write_json(folder / "expected.json", seen)

    rollout = tokmill.Rollout(encoding, [question])
    rollout.add_sampled([*encoding.encode("lower"), rollout.stop_ids[0]])
    before = pickle.dumps(rollout, protocol=4)
    rollout.add_messages([question])
    write_pickle(folder / "rollout.pickle", (before, rollout.ids, rollout.mask))


# Loaders and datasets.


def loader_recipes():
    """Every argument that decides the batches is given, so a later default changes none."""
    sources = {
        "texts": {"stores": ["stores/characters"]},
        "chats": {"stores": ["stores/characters-chat"]},
        "mixture": {
            "stores": [
                "stores/characters",
                "stores/characters/validation",
                "stores/characters-chat",
            ],
            "weights": [0.5, 0.2, 0.3],
        },
    }
    classes = {
        "WindowLoader": {"drop_last": True},
        "DocumentLoader": {"drop_last": False, "packing": "best_fit", "too_long": "split"},
    }
    orders = ["random", "shuffled", "sequential", "epoch"]
    for source, kind, order in product(sources, classes, orders):
        if (source, order) != ("mixture", "epoch"):
            arguments = {"batch_size": 2, "context_length": 32, "order": order, "seed": 5}
            recipe = {"class": kind, **sources[source], "arguments": arguments | classes[kind]}
            yield f"{kind}, {source}, {order}", recipe
    by_step = [[[0, 0.9], [3, 0.1]], [[0, 0.1], [3, 0.9]]]
    arguments = {"batch_size": 4, "context_length": 8, "order": "shuffled", "seed": 5}
    stores = ["stores/characters", "stores/characters/validation"]
    recipe = {"class": "WindowLoader", "stores": stores, "weights by step": by_step}
    yield "WindowLoader, weights by step", recipe | {"arguments": arguments | {"drop_last": True}}


def loaders_midway():
    """Yields each loader's name and recipe, and the loader after its first batch."""
    for name, recipe in loader_recipes():
        loader = observed.make_loader(recipe)
        next(iter(loader))
        yield name, recipe, loader
        if "weights" in recipe:
            smaller = recipe | {"stores": recipe["stores"][:2], "weights": [0.4, 0.6]}
            changed = observed.make_loader(smaller)
            changed.load_state_dict(loader.state_dict(), strict=False)
            next(iter(changed))
            yield f"{name}, after a store has left", smaller, changed


def under_workers():
    """torchdata keeps a state for each worker."""
    recipe = dict(loader_recipes())["WindowLoader, texts, shuffled"]
    data = StatefulDataLoader(observed.make_loader(recipe), batch_size=None, num_workers=2)
    batches = iter(data)
    observed.of_batches(batches)
    return {"recipe": recipe, "state": data.state_dict(), "next": observed.of_batches(batches)}


def freeze_batches():
    """Works in the release's folder. A pickle is to hold a store's path within that."""
    states, pickles = {}, {}
    with mock.patch.object(Path, "absolute", lambda path: path):
        for name, recipe, loader in loaders_midway():
            state, pickles[name] = loader.state_dict(), pickle.dumps(loader, protocol=4)
            following = observed.of_batches(pickle.loads(pickles[name]))
            states[name] = {"recipe": recipe, "state": state, "next": following}
        store = tokmill.TokenStore("stores/characters-chat")
        datasets = {
            "WindowDataset": tokmill.WindowDataset("stores/characters", 8, stride=3),
            "DocumentDataset": tokmill.DocumentDataset(store, 32, too_long="split"),
            "DocumentDataset, defaults": tokmill.DocumentDataset("stores/characters", 160),
        }
        rows = {name: (data, observed.of_batches(data)) for name, data in datasets.items()}
        write_pickle("datasets.pickle", rows)
        write_pickle("mixture.pickle", tokmill.Mixture(["stores/characters", store], [3, 1]))
    write_json("loaders.json", states)
    write_pickle("loaders.pickle", pickles)
    write_pickle("torchdata.pickle", under_workers())


# Programs.


def freeze_examples(folder):
    shutil.copytree(ROOT / "docs" / "examples", folder / "docs" / "examples")
    shutil.rmtree(folder / "docs" / "examples" / "__pycache__", ignore_errors=True)
    for page in examples.pages_in(ROOT):
        fenced = re.findall(r"(?s)```(?:pycon|python|console)\n.*?```\n", page.read_text("utf-8"))
        if fenced:
            (folder / page.relative_to(ROOT)).write_text("\n".join(fenced), "utf-8")
    docstrings = {}
    for name, call in sorted(examples.public_calls().items()):
        found = doctest.DocTestParser().get_examples(inspect.getdoc(call))
        docstrings[name] = "".join(f">>> {each.source}{each.want}" for each in found)
    write_json(folder / "docstrings.json", docstrings)


def main(folder):
    warnings.simplefilter("ignore")
    folder.mkdir()
    # A store's list of inputs has their full paths, so they lie in a folder that names nobody.
    with tempfile.TemporaryDirectory(prefix="corpus-") as scratch:
        os.chdir(scratch)
        encodings = make_encodings()
        freeze_encodings(encodings, folder / "encodings")
        freeze_stores(encodings, folder / "stores")
        freeze_other_kinds(encodings["llama"], folder / "other-kinds")
        tokenizer = tokmill.speed_up(transformers.AutoTokenizer.from_pretrained("llama-chat"))
        write_pickle(folder / "sped-up.pickle", (tokenizer, tokenizer(observed.TEXT).input_ids))
        os.chdir(folder)
    freeze_batches()
    if folder.name != "unreleased":
        freeze_examples(folder / "examples")
        surface = public_surface.names() | public_surface.flags()
        write_json("surface.json", dict(sorted(surface.items())))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
