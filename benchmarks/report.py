"""Runs the benchmarks, and writes their tables into docs/benchmarks.md, with its chart.

Given the JSON files of `pytest benchmarks --benchmark-json=FILE` runs, it takes those instead. A
table goes after the page's comment `<!-- table: NAME -->`. One that has no such place is printed.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

ROOT = Path(__file__).parent.parent
PAGE, CHART = ROOT / "docs" / "benchmarks.md", ROOT / "docs" / "images" / "speed.png"

# The opening table: for each job, the table that it sums up, its section, and whom we race.
_FASTEST = "the fastest other tokenizer"
SUMMARY = {
    "encoding with BPE": ("bpe", "bpe", _FASTEST),
    "encoding with WordPiece or Unigram": ("word models", "wordpiece-and-unigram", _FASTEST),
    "encoding one line": ("lines", "one-line", _FASTEST),
    "starting up": ("start-up", "start-up", _FASTEST),
    "transformers' usual calls": ("transformers", "inside-transformers", "fastokens' patch"),
    "tokenizers' class, and rarer calls": ("tokenizers", "in-place-of-tokenizers", "tokenizers"),
    "training BPE": ("train", "training", "the fastest of three trainers"),
    "preparing a corpus": ("prepare", "preparing-a-corpus", "gigatoken"),
    "removing near duplicates, or test questions": ("curation", "curation", "gaoya, or dolma"),
    "drawing a batch from a disk": ("loading", "batches", "numpy, by hand"),
    "drawing a batch from a bucket": ("buckets", "buckets", "litdata"),
    "encoding conversations with masks": ("conversations", "conversations", "transformers"),
    "encoding preference pairs": ("pairs", "preference-pairs", "trl"),
    "adding a turn to a long rollout": ("rollouts", "rollouts", "transformers"),
}
CHARTED = ["o200k_base, english", "llama3, code", "deepseek-v4, chinese"]
_FIRST_HEADINGS, _LAST_HEADINGS = ["", "lead", "tokmill"], ["peak MB"]
_PLACE = re.compile(r"(<!-- table: (.*) -->)\n(\n(\|.*\n)+)?")  # with the table that is there

Row = dict[str, Any]


def rounded(value: float, digits: int = 3) -> str:
    """Keeps some significant digits, and never uses an exponent."""
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}"


def cell_of(heading: str, value: object) -> str:
    if heading == "lead" and isinstance(value, float):
        return f"**{rounded(value, 2 if value < 1 else 3)}×**"
    if isinstance(value, float):
        return rounded(value)
    return f"{value:,}" if isinstance(value, int) else str(value)


def markdown_of(rows: list[Row], aligned: str = "---:") -> str:
    present = list(dict.fromkeys(heading for row in rows for heading in row))
    middle = [each for each in present if each not in _FIRST_HEADINGS + _LAST_HEADINGS]
    headings = [each for each in (*_FIRST_HEADINGS, *middle, *_LAST_HEADINGS) if each in present]
    lines = [headings, ["---", *[aligned] * (len(headings) - 1)]]
    lines += ([cell_of(heading, row.get(heading, "")) for heading in headings] for row in rows)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def summary_of(tables: dict[str, list[Row]]) -> list[Row]:
    rows = []
    for job, (table, section, peers) in SUMMARY.items():
        leads = sorted(row["lead"] for row in tables[table] if "lead" in row)
        ends = dict.fromkeys(rounded(lead, 2) for lead in (leads[0], leads[-1]))
        lead = f"**{' to '.join(ends)}×**"
        rows.append({"": f"[{job}](#{section})", "against": peers, "lead": lead})
    return rows


def setting_of(run: Row, versions: dict[str, str]) -> list[Row]:
    machine = run["machine_info"]
    cpu = machine["cpu"]
    computer = f"{cpu['brand_raw']}, {cpu['count']} cores, {machine['system']}"
    tools = ", ".join(map(" ".join, sorted(versions.items())))
    facts = {"machine": computer, "Python": machine["python_version"], "tokenizers": tools}
    return [{"": name, "measured with": fact} for name, fact in facts.items()]


def draw_chart(rows: list[Row]) -> None:
    chart, panels = plt.subplots(1, 3, figsize=(11, 3.4), sharex=True, layout="constrained")
    by_label = {row[""]: row for row in rows}
    for panel, label in zip(panels, CHARTED, strict=True):
        row = by_label[label]
        names = [name for name in row if name != "lead" and isinstance(row[name], float)]
        names.sort(key=row.__getitem__, reverse=True)
        colours = ["#d9622b" if name == "tokmill" else "#9aa5b1" for name in names]
        bars = panel.barh(names, [row[name] for name in names], color=colours)
        panel.bar_label(bars, fmt="%.0f", padding=3)
        panel.set(title=label, xticks=[], ylim=(7.5, -0.5))
        panel.tick_params(length=0)
        panel.margins(x=0.12)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    chart.supxlabel("MB of text a second, on one core", fontsize=10)
    chart.savefig(CHART, dpi=100)


def report(paths: list[str]) -> None:
    runs = [json.loads(Path(path).read_bytes()) for path in paths]
    latest = {test["fullname"]: test["extra_info"] for run in runs for test in run["benchmarks"]}
    tables: dict[str, list[Row]] = defaultdict(list)
    versions: dict[str, str] = {}
    for result in latest.values():
        tables[result["table"]] += result["rows"]
        versions |= result.get("versions", {})
    texts = {name: markdown_of(rows) for name, rows in tables.items()}

    page = PAGE.read_text("utf-8")
    places = [found[2] for found in _PLACE.finditer(page)]
    missing = set(places) - {*texts, "summary", "setting"}
    if missing:  # The page's figures must all be of one machine and one version.
        print("The page stays as it is. There are no figures for:", ", ".join(sorted(missing)))
        places = []
    else:
        texts["summary"] = markdown_of(summary_of(tables), aligned="---")
        texts["setting"] = markdown_of(setting_of(runs[0], versions), aligned="---")
        page = re.sub(_PLACE, lambda found: f"{found[1]}\n\n{texts[found[2]]}", page)
        PAGE.write_text(page, "utf-8")
        draw_chart(tables["bpe"])
    for name in texts:
        if name not in places:
            print(f"\n{name}\n\n{texts[name]}")


def run_and_report() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        results = f"{scratch}/results.json"
        pytest = [sys.executable, "-m", "pytest", "benchmarks", "-m", "not tuning"]
        subprocess.run([*pytest, f"--benchmark-json={results}"], cwd=ROOT, check=True)
        report([results])


if __name__ == "__main__":
    if sys.argv[1:]:
        report(sys.argv[1:])
    else:
        run_and_report()
