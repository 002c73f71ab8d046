"""Hooks for MkDocs, so that pages which are written for a code host read well in the manual."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The README is the first page."""
    readme = (ROOT / "README.md").read_text("utf-8")
    readme = readme.replace("](docs/", "](").replace("](NOTICE)", "](NOTICE.txt)")
    files.append(File.generated(config, "index.md", content=readme))
    files.append(File.generated(config, "CHANGELOG.md", abs_src_path=str(ROOT / "CHANGELOG.md")))
    files.append(File.generated(config, "NOTICE.txt", abs_src_path=str(ROOT / "NOTICE")))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Within a table's code, GitHub needs a backslash before a bar, and MkDocs would show it."""
    lines = markdown.splitlines(keepends=True)
    return "".join(line.replace("\\|", "|") if line.startswith("|") else line for line in lines)
