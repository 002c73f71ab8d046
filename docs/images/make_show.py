"""Draws show.svg, the README's picture of `tokmill show`."""

import io
from pathlib import Path

import tokmill
from rich.console import CONSOLE_SVG_FORMAT, Console
from tokmill._cli.show import print_tokens

TEXT = "Tokenizers turn unhappiness into 3 numbers: 中文"

console = Console(record=True, width=86, file=io.StringIO(), markup=False, highlight=False)
console.print(f'$ tokmill show "{TEXT}"\n')
print_tokens(console, tokmill.get_encoding("r50k_base"), TEXT)
console.print()

# Without rich's web fonts, the picture fetches nothing.
start, end = CONSOLE_SVG_FORMAT.index("@font-face"), CONSOLE_SVG_FORMAT.index(".{unique_id}-matrix")
template = CONSOLE_SVG_FORMAT[:start] + CONSOLE_SVG_FORMAT[end:]
console.save_svg(str(Path(__file__).with_name("show.svg")), title="", code_format=template)
