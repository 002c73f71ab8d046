"""Prints the package's requirements with those of some extras, so they install with no build."""

import re
import sys
from pathlib import Path

import tomllib

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


def requirements_of(extras: list[str]) -> list[str]:
    """An extra may name others, as tokmill[data]."""
    found = []
    for extra in extras:
        for requirement in PROJECT["optional-dependencies"][extra]:
            own = re.fullmatch(r"tokmill\[(.*)\]", requirement)
            found += requirements_of(own[1].split(",")) if own else [requirement]
    return found


print(*PROJECT["dependencies"], *requirements_of(sys.argv[1:]), sep="\n")
