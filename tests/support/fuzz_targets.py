"""What must hold for any bytes given to the parsers that are written in Python.

A damaged file may be refused with a ValueError, and nothing else may go wrong. `fuzz.py` searches
for bytes that break this, starting from `fuzz_seeds.py`.
"""

import json
import shutil
from contextlib import suppress
from functools import cached_property, reduce
from itertools import islice
from operator import or_
from unittest import mock

import tokmill
from tokmill import _native
from tokmill._corpus import blocks
from tokmill._corpus.json_values import JsonValues
from tokmill._corpus.sampling import sample_of
from tokmill._patterns import engine, oniguruma, tree
from tokmill._patterns.parser import parse
from tokmill._patterns.properties import only
from tokmill._patterns.scanner import Syntax
from tokmill._patterns.slow_path import slow_split

from tests.support.frozen_recipes import FROZEN

TEXT = "It's the 12 lowest\n\n中文 "
ENDINGS = [".txt", ".jsonl", ".json", ".csv", ".tsv", ".tar", ".zip", ".jsonl.gz"]
NEWEST_STORE = FROZEN / "unreleased" / "stores" / "columns"
NEWEST_FILES = ["manifest.json", *sorted(p.name for p in NEWEST_STORE.glob("shard-00000-*"))]
STORE_FILES = ["manifest.json", "inputs.tokmill", "moves.json"]
ORDERS = ["random", "shuffled", "sequential"]
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}>\n{{ m.content | trim }}"
    "{{ m.tool_calls | tojson if m.tool_calls }}<|endoftext|>\n{% endfor %}"
)


def chosen(choices, data):
    """The first byte chooses, and the rest is the file."""
    return choices[data[0] % len(choices) if data else 0], data[1:]


def is_small(root):
    """Respelling may write every range out, which for Unicode's classes takes long."""
    return sum(len(node.members) for node in tree.walk(root) if isinstance(node, tree.Chars)) < 99


def narrowed(node, alphabet):
    """The same pattern for texts in that alphabet, which `regex` compiles far sooner."""
    match node:
        case tree.Chars():
            return node.replace(members=node.members & alphabet)
        case tree.Sequence():
            return node.replace(items=tuple(narrowed(item, alphabet) for item in node.items))
        case tree.Choice():
            return node.replace(options=tuple(narrowed(item, alphabet) for item in node.options))
        case tree.Wrapper():
            return node.replace(item=narrowed(node.item, alphabet))
    return node


def replace_file(path, data):
    path.unlink(missing_ok=True)  # the old one may still be mapped
    path.write_bytes(data)


def read_store(path):
    with suppress(ValueError):
        store = tokmill.TokenStore(path)
        assert len(store[:]) == len(store)
        assert sum(len(store.document(i)) for i in range(store.num_documents)) <= len(store)
        store.verify()


class Targets:
    NAMES = (
        "pattern",
        "json_array",
        "corpus_file",
        "conversation",
        "tokenizer_file",
        "gguf_file",
        "store_file",
        "newest_store",
        "token_file",
        "loader_state",
    )

    def __init__(self, folder):
        self.folder = folder

    def pattern(self, data):
        """The general engine splits as the `regex` module does. A NUL ends the pattern."""
        source, _, text = data.decode("utf-8", "replace").partition("\0")
        text = (text or TEXT)[:12]  # `regex` can take exponential time
        with suppress(ValueError):
            if is_small(parse(source, Syntax.ONIGURUMA)):
                oniguruma.to_oniguruma(oniguruma.from_oniguruma(source, False), False)
        try:
            ours = engine.compile_split(source)
            root = narrowed(parse(source), reduce(or_, (only(ord(char)) for char in text)))
            theirs = slow_split(root, _native.Behavior.ISOLATED, False, None)
        except ValueError:
            return
        nothing = _native.AddedTokens(_native.AddedTokenSet([]))
        found, expected = (_native.Pipeline([], [s]).pieces(text, nothing) for s in (ours, theirs))
        assert found == expected

    def json_array(self, data):
        """However the bytes are cut into blocks, a valid array gives json's items."""
        found = None
        with suppress(ValueError):
            cut = [data[at : at + 3] for at in range(0, len(data), 3)]
            found = [item for _, item, _ in JsonValues(cut, "x").items()]
        try:
            expected = json.loads(data.decode())
        except (ValueError, RecursionError):
            return
        if isinstance(expected, list) and all(isinstance(item, (str, dict)) for item in expected):
            assert len(found) == len(expected)
            assert all(a == b for a, b in zip(found, expected, strict=True) if isinstance(b, str))

    def corpus_file(self, data):
        """The size of the blocks changes neither the text nor whether it is refused."""
        ending, content = chosen(ENDINGS, data)
        path = self.folder / f"corpus{ending}"
        replace_file(path, content)

        def read():
            with suppress(ValueError):
                return "".join(sample_of(path, {}, 1 << 16))

        whole = read()
        with mock.patch.object(blocks, "BLOCK_SIZE", 23):
            assert read() == whole or len(whole.encode()) > 1 << 15

    def conversation(self, data):
        """No text of a message becomes the token that ends a turn."""
        template, content = chosen(["plain", TEMPLATE], data)
        enc = tokmill.get_encoding("r50k_base")
        try:
            messages = json.loads(content)
        except (ValueError, RecursionError):
            return
        if not isinstance(messages, list):
            return
        with suppress(ValueError):
            ids, mask = tokmill.encode_chat(enc, messages, chat_template=template)
            assert len(ids) == len(mask)
            assert ids.count(enc.eot_token) <= len(messages)

    def tokenizer_file(self, data):
        """What loads can be saved, and then gives the same ids."""
        replace_file(self.folder / "tokenizer", data)
        is_rank_file = not data.lstrip().startswith(b"{") and b"\0" not in data
        try:
            pattern = "r50k_base" if is_rank_file else None
            loaded = tokmill.load_encoding(self.folder / "tokenizer", pattern=pattern)
            ids = loaded.encode_ordinary(TEXT)
        except ValueError:
            return
        loaded.decode(ids)
        loaded.save(self.folder / "again")
        assert tokmill.load_encoding(self.folder / "again").encode_ordinary(TEXT) == ids

    def gguf_file(self, data):
        """The same, for the bytes that follow GGUF's magic and version."""
        self.tokenizer_file(b"GGUF\3\0\0\0" + data)

    def store_file(self, data):
        """A store that is in the middle of a commit is read, and then appended to."""
        name, content = chosen(STORE_FILES, data)
        store = self.folder / "store"
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(FROZEN / "store-3-incoming", store)
        replace_file(store / "tokmill-incoming" / name, content)
        read_store(store)
        if name != "manifest.json":
            with suppress(ValueError, FileExistsError):  # a changed move can undo the store
                tokmill.prepare(FROZEN / "inputs" / "corpus.jsonl", store, eot=None, append=True)

    def newest_store(self, data):
        """One file of a store with columns and origins is replaced."""
        store = self.folder / "store"
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(NEWEST_STORE, store)
        name, content = chosen(NEWEST_FILES, data)
        replace_file(store / name, content)
        read_store(store)
        with suppress(ValueError):
            opened = tokmill.TokenStore(store)
            for number in range(opened.num_documents):
                opened.origin(number)
            for column in map(opened.column, opened.columns):
                assert len(list(column)) == opened.num_documents

    def token_file(self, data):
        """As a file of its own, and as the index of a Megatron pair."""
        replace_file(self.folder / "pair.bin", bytes(range(120)))
        for name in ("alone", "pair.idx"):
            replace_file(self.folder / name, data)
            read_store(self.folder / name)

    @cached_property
    def _mixture(self):
        return tokmill.Mixture([FROZEN / "store-1", range(300, 340)], [0.7, 0.3])

    def loader(self, order, batch_size=4):
        return tokmill.WindowLoader(self._mixture, batch_size, 3, order=order, seed=7)

    def loader_state(self, data):
        """A state that loads can be saved again, and both go on alike."""
        order, content = chosen(ORDERS, data)
        first, second = self.loader(order), self.loader(order)
        try:
            state = json.loads(content)
            if not isinstance(state, dict):
                return
            first.load_state_dict(state, strict=False)
        except (ValueError, RecursionError):
            return
        second.load_state_dict(first.state_dict())
        found, expected = ([x.tolist() for x, _ in islice(each, 2)] for each in (second, first))
        assert found == expected
