"""The rules of docs/architecture.md that import-linter cannot see."""

import ast
import re
from pathlib import Path

import pytest
import tokmill

from tests.support.processes import ROOT

PACKAGE = Path(tokmill.__file__).parent
CORE = ROOT / "csrc"
MODULES = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
CORE_LAYERS = (
    "base unicode simd json stage regex pretokenize normalize vocab model bpe split encode "
    "layout train corpus curate rows bindings"
)


def nodes_of(module, kind):
    return [
        node for node in ast.walk(ast.parse(MODULES[module].read_bytes())) if type(node) is kind
    ]


def test_only_core_reads_an_encodings_private_attributes(enc):
    private = {name for name in dir(enc) if re.match("_[a-z]", name)}
    assert {"_pat_str", "_tokenizer", "_mergeable_ranks"} <= private
    readers = {
        module
        for module in MODULES
        for node in nodes_of(module, ast.Attribute)
        if node.attr in private and ast.unparse(node.value) != "self" and module != "core.py"
    }
    # transformers has a _tokenizer too.
    assert all(module.startswith("_transformers/") for module in readers)


def test_no_layer_imports_through_the_package_itself():
    taken = {
        alias.name
        for module in MODULES
        for node in nodes_of(module, ast.ImportFrom)
        if node.module == "tokmill" and not module.startswith("_bench/")
        for alias in node.names
    }
    assert taken == {"_native", "__version__"}
    for module in (module for module in MODULES if not module.startswith("_bench/")):
        imported = [alias.name for node in nodes_of(module, ast.Import) for alias in node.names]
        assert not [name for name in imported if name.startswith("tokmill")], module


def test_no_test_file_imports_another():
    for path in (ROOT / "tests").rglob("*.py"):
        imports = re.findall(r"(?m)^\s*(?:from|import) .*", path.read_text("utf-8"))
        assert not [line for line in imports if re.search(r"\b(test_\w+|conftest)\b", line)], path


def test_only_the_command_speaks_of_flags():
    for module in (module for module in MODULES if not module.startswith("_cli/")):
        texts = [node.value for node in nodes_of(module, ast.Constant) if type(node.value) is str]
        assert not [text for text in texts if re.search(r"(^|\s|\()--[a-z]", text)], module


@pytest.mark.parametrize("folder", sorted(path.name for path in CORE.iterdir()))
def test_a_folder_of_the_core_includes_only_those_before_it(folder):
    layers = CORE_LAYERS.split()
    sources = "".join(path.read_text("utf-8") for path in (CORE / folder).rglob("*.[hc]*"))
    included = set(re.findall(r'#include "(\w+)/', sources))
    assert included <= set(layers[: layers.index(folder) + 1])
