"""A program written against a released version's names, arguments and flags keeps working."""

import json

import pytest

from tests.support import public_surface
from tests.support.frozen_recipes import FROZEN
from tests.support.needs import needs_torch

RECORDS = [FROZEN / "surface-1.json", *sorted(FROZEN.glob("*/surface.json"))]
RELEASED = [entry for path in RECORDS for entry in json.loads(path.read_text()).items()]
NAMES = [(name, details) for name, details in RELEASED if " " not in name]
FLAGS = [(name, details) for name, details in RELEASED if " " in name]

# Defaults that have changed since, each with an upgrade step in CHANGELOG.md.
NEW_DEFAULTS = {
    ("Encoding.save", "format"): "None",
    ("WindowLoader", "drop_last"): "None",
    **{(call, "add_special_tokens"): "None" for call in ("prepare", "prepare_from_iterator")},
    **{(call, "validation_by"): "'content'" for call in ("prepare", "prepare_from_iterator")},
    **{(kind, "packing"): "'pad'" for kind in ("DocumentDataset", "DocumentLoader")},
    **{(kind, "too_long"): "None" for kind in ("DocumentDataset", "DocumentLoader")},
    **{
        (f"{kind}.state_dict", "batches_consumed"): "None"
        for kind in ("WindowLoader", "DocumentLoader")
    },
}
NEW_FLAG_DEFAULTS = {"prepare --validation-by": None, "prepare --add-special-tokens": None}


def as_it_should_be(name, parameter):
    default = NEW_DEFAULTS.get((name.removeprefix("tokmill."), parameter["name"]))
    return parameter if default is None else parameter | {"default": default}


def positional(parameters):
    return [p["name"] for p in parameters if p["kind"].startswith("POSITIONAL")]


@needs_torch
def test_names_and_arguments():
    today = public_surface.names()
    assert len(NAMES) > 100
    for name, released in NAMES:
        assert name in today
        if released is None:
            continue
        released = [as_it_should_be(name, parameter) for parameter in released]
        assert positional(today[name])[: len(positional(released))] == positional(released), name
        assert [p for p in released if p not in today[name]] == [], name
        for added in (p for p in today[name] if p not in released):
            assert "default" in added or added["kind"].startswith("VAR"), name


def test_commands_and_flags():
    today = public_surface.flags()
    assert len(FLAGS) > 100
    for flag, released in FLAGS:
        now = today[flag]
        assert (now["takes_value"], now["default"]) == (
            released["takes_value"],
            NEW_FLAG_DEFAULTS.get(flag, released["default"]),
        ), flag
        assert now["repeats"] >= released["repeats"], flag
        assert now["required"] <= released["required"], flag
        assert set(now["choices"]) >= set(released["choices"]), flag
    commands = {flag.split()[0] for flag, _ in FLAGS}
    added = today.keys() - dict(FLAGS).keys()
    assert not [flag for flag in added if flag.split()[0] in commands and today[flag]["required"]]


@pytest.mark.parametrize("function", ["prepare", "train"])
def test_reading_options_are_still_taken(function, tmp_path):
    """They arrive as **keywords, so no signature shows them."""
    (tmp_path / "a").write_text("abab\n")
    options = {"format": "text", "field": None, "per_line": True, "separator": None}
    options |= {"charset": "utf-8", "errors": "strict", "keep_newlines": False, "skip_bad": False}
    second = tmp_path / "out" if function == "prepare" else 258
    assert getattr(public_surface.tokmill, function)(tmp_path / "a", second, **options)
