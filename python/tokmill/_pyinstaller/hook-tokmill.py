"""What a frozen program needs, and PyInstaller cannot see: data, and what is imported by name."""

import sys

from PyInstaller.utils.hooks import collect_data_files

datas = collect_data_files("tokmill")

# It sees our own lazy modules, through the imports that are there for type checkers.
hiddenimports = ["tokmill.load", "bz2", "gzip", "lzma", "zlib"]
hiddenimports.append("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

# These are large, so they are bundled only if the program imports them itself.
excludedimports = ["torch", "transformers"]
