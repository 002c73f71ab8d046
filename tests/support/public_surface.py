"""Describes the installed package's public names, arguments and flags."""

import importlib
import inspect
from pathlib import Path

import click
import tokmill
from tokmill._cli import main

MODULES = ["tokmill", "tokmill.core", "tokmill.load", "tokmill.model", "tokmill.registry"]

# Private in tiktoken too, but other software reads them.
BORROWED = [
    "_encode_bytes",
    "_encode_only_native_bpe",
    "_encode_single_piece",
    "_mergeable_ranks",
    "_pat_str",
    "_special_tokens",
]
PROTOCOLS = ["__array__", "__getitem__", "__getitems__", "__iter__", "__len__"]


def parameters_of(function):
    return [
        {"name": parameter.name, "kind": parameter.kind.name}
        | ({} if parameter.default is parameter.empty else {"default": repr(parameter.default)})
        for parameter in inspect.signature(function).parameters.values()
    ]


def instances():
    """An object of each public class, since some attributes exist only on those."""
    encoding = tokmill.get_encoding("gpt2")
    store = Path(__file__).parents[1] / "frozen" / "store-1"
    return {
        "DocumentDataset": tokmill.DocumentDataset(store, 64),
        "DocumentLoader": tokmill.DocumentLoader(store, 1, 64),
        "Encoding": encoding,
        "DecodeStream": encoding.decode_stream(),
        "CharTokenizer": tokmill.CharTokenizer.from_text("a"),
        "WordTokenizer": tokmill.WordTokenizer.from_text("a"),
        "Mixture": tokmill.Mixture([range(9)]),
        "TokenStore": tokmill.TokenStore.__new__(tokmill.TokenStore),
        "WindowDataset": tokmill.WindowDataset(range(9), 2),
        "WindowLoader": tokmill.WindowLoader(range(9), 1, 2),
    }


def names():
    """Returns each name with its parameters, or with None if it is not for calling."""
    found = {"tokmill.InputEmbedding": tokmill.InputEmbedding}
    found["InputEmbedding.forward"] = tokmill.InputEmbedding(1, 1, 1).forward
    for module in map(importlib.import_module, MODULES):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for kind, instance in instances().items():
        for name in dir(instance):
            if not name.startswith("_") or name in BORROWED + PROTOCOLS:
                is_property = isinstance(getattr(type(instance), name, None), property)
                found[f"{kind}.{name}"] = None if is_property else getattr(instance, name)
    return {name: parameters_of(it) if callable(it) else None for name, it in found.items()}


def flag_details(option):
    default = option.default if isinstance(option.default, (str, int, float, list)) else None
    return {
        "takes_value": not getattr(option, "is_flag", False),
        "repeats": option.multiple or option.nargs == -1,
        "required": option.required,
        "default": default or None,
        "choices": sorted(getattr(option.type, "choices", [])),
    }


def flags():
    found = {}
    for name, command in main.commands.items():
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        found |= {f"{name} argument {i}": flag_details(p) for i, p in enumerate(arguments)}
        for option in (p for p in command.params if p not in arguments):
            for flag in option.opts + option.secondary_opts:
                found[f"{name} {flag}"] = flag_details(option)
    return found
