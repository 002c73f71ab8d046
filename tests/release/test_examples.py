"""The examples that each release documented go on working.

One may be changed only together with an upgrade step in CHANGELOG.md.
"""

import json
import shutil

import pytest

from tests.support import examples
from tests.support.frozen_recipes import FROZEN, RELEASES
from tests.support.needs import posix_only
from tests.support.processes import ROOT

pytest.importorskip("torch")

FOLDERS = [release / "examples" for release in RELEASES if (release / "examples").exists()]
DOCSTRINGS = [
    pytest.param(name, text, id=f"{folder.parent.name}, {name}")
    for folder in FOLDERS
    for name, text in json.loads((folder / "docstrings.json").read_bytes()).items()
]


def each_page_with(language):
    return pytest.mark.parametrize(
        ("folder", "page"),
        [
            pytest.param(folder, page, id=page.relative_to(FROZEN).as_posix())
            for folder in FOLDERS
            for page in examples.pages_in(folder)
            if examples.blocks(page, language)
        ],
    )


@pytest.fixture
def among_its_pages(folder, in_empty_folder):
    """Some examples take the manual's own pages as their corpus."""
    shutil.copytree(folder, in_empty_folder, dirs_exist_ok=True)


@each_page_with("pycon")
def test_python_examples(page, among_its_pages):
    examples.run_doctest(examples.blocks(page, "pycon"), page.name, {})


@posix_only
@each_page_with("console")
def test_commands(page, among_its_pages):
    """A summary may be worded anew, so what was not shown need only be there."""
    for line, shown in examples.commands(page):
        printed = examples.shell(line)
        if shown:
            assert examples.is_as_shown(printed, shown), line
        else:
            assert bool(printed) != ("| cmp" in line), line


@pytest.mark.parametrize(("name", "text"), DOCSTRINGS)
def test_docstrings(name, text, in_empty_folder):
    examples.run_docstring(name, text)


@pytest.mark.heavy
@each_page_with("python")
def test_programs(page, among_its_pages, huggingface_hub_allowed):
    today = ROOT / "docs" / page.name
    if today.exists() and examples.blocks(today, "python") == examples.blocks(page, "python"):
        pytest.skip("today's manual has the same program, and its test runs it")
    examples.run_python_blocks(page)
