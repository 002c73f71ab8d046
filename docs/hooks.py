"""Hooks for MkDocs, so that pages which are written for a code host read well in the manual."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The README is the first page. It and the changelog lie above the other pages."""
    for source, page in {"README.md": "index.md", "CHANGELOG.md": "CHANGELOG.md"}.items():
        text = (ROOT / source).read_text("utf-8")
        text = text.replace("](docs/", "](").replace("](NOTICE)", "](NOTICE.txt)")
        files.append(File.generated(config, page, content=text))
    files.append(File.generated(config, "NOTICE.txt", abs_src_path=str(ROOT / "NOTICE")))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Within a table's code, GitHub needs a backslash before a bar, and MkDocs would show it."""
    lines = markdown.splitlines(keepends=True)
    return "".join(line.replace("\\|", "|") if line.startswith("|") else line for line in lines)
