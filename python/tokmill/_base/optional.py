"""Imports what an extra provides, or says which extra that is."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str, purpose: str, package: str = "") -> Any:
    """`package` is the name to install, if the module does not start with it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = package or module.partition(".")[0]
        raise ModuleNotFoundError(
            f"{purpose} needs {package}: pip install {package}, or tokmill's '{extra}' extra",
            name=package,
        ) from error
