"""Other tools' token files: opening them in place, and exporting a store as them."""

from tokmill._store.other_tools.exporting import WRITERS, export
from tokmill._store.other_tools.finding import absolute
from tokmill._store.other_tools.opening import open_files

__all__ = ["WRITERS", "absolute", "export", "open_files"]
