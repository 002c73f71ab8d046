"""Runs every benchmark, then rewrites the figures in docs/benchmarks.md and the README's chart.

Given the JSON files of earlier `pytest benchmarks --benchmark-json=FILE` runs, it uses those, and
keeps each row for which they have no figures.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

ROOT = Path(__file__).parent.parent
MARKER = "<!-- benchmarks/report.py writes everything below. -->"
ENCODERS = [
    "tokmill",
    "earlier",
    "tiktoken",
    "gigatoken",
    "tokenizers",
    "fastokens",
    "snaptokens",
    "splintr-rs",
    "toktok-rs",
    "nanotoken",
]
OURS = ["tokmill", "earlier"]
TRAINERS = ["tokmill", "earlier", "gigabpe", "gigatoken", "rustbpe"]
WORK = {
    "batch": "batch, {corpus}, {threads} core(s), MB/s",
    "string": "one string, {threads} cores, MB/s",
    "lists": "a list for each document, MB/s",
    "padded": "32 documents cut to 128 ids and padded, MB/s",
    "line": "one line, µs",
    "decode": "decode from lists, MB/s",
    "startup": "import, load and first call, ms",
    "train": "{corpus}, s (peak MB)",
    "prepare": "{corpus}, s (peak MB)",
}

Row = dict[str, Any]


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    rule = ["---"] + ["---:"] * (len(headings) - 1)
    head, body = (
        "".join(f"| {' | '.join(r)} |\n" for r in part) for part in ([headings, rule], rows)
    )
    return f"### {title}\n\n{head}{body}" if body else ""


def figure(work: str, result: Row) -> str:
    seconds = result["seconds"]
    if work in ("train", "prepare"):
        return f"{seconds:.2f} ({result['peak_memory'] / 1e6:.0f})"
    if work == "startup":
        return f"{seconds * 1e3:.0f}"
    shown = (
        f"{seconds / result['calls'] * 1e6:.2f}"
        if work == "line"
        else f"{result['bytes'] / seconds / 1e6:.0f}"
    )
    return shown if result["same_ids"] else f"{shown} (other ids)"


def race_table(title: str, races: list[Row], names: list[str]) -> str:
    entered = {result["name"] for race in races for result in race["results"]}
    entered.update(*(race["failures"] for race in races))
    names, rows = [name for name in names if name in entered], []
    for race in races:
        figures = {result["name"]: figure(race["work"], result) for result in race["results"]}
        figures |= dict.fromkeys(race["failures"], "fails")
        ratios = {r["name"]: r["ratio"] for r in race["results"] if r["same_ids"] is not False}
        if "earlier" in ratios:
            figures["earlier"] += f", {ratios['earlier']:.2f}×"
        lead = min(ratio for name, ratio in ratios.items() if name not in OURS)
        label = WORK[race["work"]].format(**race).replace("1 core(s)", "1 core").replace("(s)", "s")
        rows.append([label, *(figures.get(name, "") for name in names), f"**{lead:.2f}×**"])
    return table(title, ["", *names, "lead"], rows)


def tables(rows: list[Row]) -> Iterable[str]:
    def of(kind: str) -> list[Row]:
        return [row for row in rows if row["table"] == kind]

    encoding = [race for race in of("races") if race["work"] not in ("train", "prepare")]
    for name in dict.fromkeys(race["encoding"] for race in encoding):
        yield race_table(name, [race for race in encoding if race["encoding"] == name], ENCODERS)
    for work, title, names in [
        ("train", "Training 32,768 tokens", TRAINERS),
        ("prepare", "Preparing a store", ENCODERS),
    ]:
        yield race_table(f"{title}, 2 cores", [r for r in of("races") if r["work"] == work], names)

    spans = (
        [
            f"{row['encoding']}, {row['corpus']}",
            *(f"{row['bytes'] / row[work] / 1e6:.0f}" for work in ("batch", "spans")),
            f"{row['batch'] / row['spans']:.2f}×",
        ]
        for row in of("spans")
    )
    yield table("Spans and word ids: 1 core, MB/s", ["", "ids alone", "with both", "ratio"], spans)

    yield from training_tables(of("extending"), of("superwords"))
    yield from corpus_tables(of("second core"), of("serial"), of("corpora"))
    yield from store_tables(of("records"), of("buckets"), of("opening"))
    yield from call_tables(of("lines"), of("arrow"), of("free threads"))
    yield sweep_table(of("beside tiktoken"))
    yield threads_table(of("threads"))
    yield from transformers_tables(of("transformers"))
    yield from tokenizers_tables(of("tokenizers"), of("transformers' methods"))
    yield from model_tables(of("added"), races=encoding)
    yield from pattern_tables(rows)
    yield from fine_tuning_tables(of("templates"), of("packing"), of("much packing"))

    loading = {row["cache"]: row["times"] for row in of("loading")}
    times = (
        [way, *(f"{t[way] * 1e6:,.0f}" if way in t else "" for t in loading.values())]
        for way in loading.get("warm", ())
    )
    yield table("One batch, B=32, T=1024, µs", ["", *(f"{c} page cache" for c in loading)], times)

    worst = (
        [
            f"{row['encoding']}, {row['case']}",
            f"{row['seconds']:.2f}",
            f"{row['tiktoken']:.2f}" if row["tiktoken"] else "fails",
            f"{row['seconds'] / row['small']:.1f}×",
        ]
        for row in of("worst")
    )
    yield table(
        "Worst cases: 10 MB, 1 core, s", ["", "tokmill", "tiktoken", "time over 1 MB's"], worst
    )
    growth = (
        [
            r["work"],
            f"{r['bytes'] / 1e6:,.0f}",
            f"{r['seconds']:.2f}",
            f"{r['peak_memory'] / 1e6:.0f}",
        ]
        for r in of("growth")
    )
    yield table("Growth with the input, 2 cores", ["", "input MB", "s", "peak MB"], growth)
    memory = ([row["case"], f"{row['growth'] / 1e6:.1f}"] for row in of("memory"))
    yield table("Memory", ["", "growth of the process, MB"], memory)


def training_tables(extending: list[Row], superwords: list[Row]) -> Iterable[str]:
    def cost(result: Row, fastest: Row) -> list[str]:
        return [figure("train", result), f"{result['seconds'] / fastest['seconds']:.1f}×"]

    lines = [
        [way, *cost(result, row["results"]["tokmill"]), f"{result['tokens']:,}"]
        for row in extending
        for way, result in row["results"].items()
    ]
    headings = ["", "s (peak MB)", "over ours", "tokens of the corpus afterwards"]
    yield table("8,000 more tokens for GPT-2, from chinese, 2 cores", headings, lines)
    lines = []
    for row in superwords:
        plain = row["results"]["plain"]
        for way, result in row["results"].items():
            tokens = (f"{result[text] / plain[text]:.1%}" for text in ("kept back", "book"))
            lines.append([way, *cost(result, plain), *tokens])
    headings = ["", "s (peak MB)", "over plain", "tokens of the other tenth", "tokens of book"]
    yield table("50,000 tokens from nine tenths of english, 2 cores", headings, lines)


def corpus_tables(cores: list[Row], serial: list[Row], cases: list[Row]) -> Iterable[str]:
    gains = (
        [r["kind"], f"{r['one']:.2f}", f"{r['seconds']:.2f}", f"**{r['one'] / r['seconds']:.2f}×**"]
        for r in cores
    )
    yield table("Preparing english from 16 files, s", ["", "1 core", "2 cores", "gain"], gains)
    shares = (
        ["JSON Lines", f"{r['cpu']:.1f}", f"{r['gil']:.1%}", f"{r['chain']:.1%}"] for r in serial
    )
    headings = ["", "CPU s", "holding the GIL, at most", "one shard's writing and checksum"]
    yield table("Preparing 1 GB: what cores cannot share", headings, shares)
    costs = (
        [r["case"], f"{r['plan']:.2f}", f"{r['seconds']:.2f}", f"{r['peak'] / 1e6:.0f}"]
        for r in cases
    )
    yield table(
        "Preparing other shapes of input, 2 cores",
        ["", "planning, s", "in all, s", "peak MB"],
        costs,
    )


def store_tables(records: list[Row], buckets: list[Row], opening: list[Row]) -> Iterable[str]:
    def beside(times: Row, way: str, other: str) -> str:
        return f"{times[way]:.2f}" + (
            f", {times[other] / times[way]:.2f}×" if other in times else ""
        )

    costs = (
        [
            r["case"],
            f"{r['times']['earlier']:.2f}" if "earlier" in r["times"] else "",
            beside(r["times"], "plain", "earlier"),
            beside(r["times"], "steps", "plain"),
            f"{r['origin']:.2f}",
            f"{r['peak'] / 1e6:.0f}",
        ]
        for r in records
    )
    headings = ["", "earlier, s", "tokmill, s", "with two fields and a filter, s"]
    yield table("Records", [*headings, "bytes of an origin", "peak MB"], costs)
    speeds = (
        [
            name,
            f"{32 * 2048 / r['seconds'] / 1e6:.2f}",
            f"{r['first']:.2f}",
            f"{r['peak'] / 1e6:.0f}",
        ]
        for row in buckets
        for name, r in row["found"].items()
    )
    yield table("Buckets", ["", "million tokens a second", "first batch, s", "peak MB"], speeds)
    times = (
        [place, f"{r['seconds']:.2f}", f"{r['again']:.2f}", f"{r['peak'] / 1e6:.0f}"]
        for row in opening
        for place, r in row["found"].items()
    )
    yield table(
        "Opening 10,000 shards", ["", "in a fresh process, s", "again, s", "peak MB"], times
    )


def call_tables(lines: list[Row], arrow: list[Row], free_threads: list[Row]) -> Iterable[str]:
    def compared(row: Row, other: str) -> list[str]:
        speeds = (f"{row['bytes'] / row[key] / 1e6:.0f}" for key in (other, "seconds"))
        return [row["case"], *speeds, f"**{row[other] / row['seconds']:.2f}×**"]

    costs = (
        [f"`{way}`", f"{time * 1e6:.2f}", f"{time / row['times']['encode(line)']:.2f}×"]
        for row in lines
        for way, time in row["times"].items()
    )
    headings = ["", "µs for each line", "over plain `encode`"]
    yield table("Ways to encode a line: cl100k_base, batches of eight", headings, costs)
    yield table(
        "An Arrow column: r50k_base, 1 core, MB/s",
        ["", "list", "Arrow", "gain"],
        (compared(row, "list") for row in arrow),
    )
    yield table(
        "Lines on free-threaded Python, MB/s",
        ["", "1 thread", "2 threads", "gain"],
        (compared(row, "one") for row in free_threads),
    )


def sweep_table(rows: list[Row]) -> str:
    sizes = list(dict.fromkeys(size for row in rows for size in row["ratios"]))
    lines = (
        [
            f"`{row['call']}`",
            *(f"{row['ratios'][s]:.2g}" if s in row["ratios"] else "" for s in sizes),
        ]
        for row in rows
    )
    return table("Each of tiktoken's calls: our time over its time, warm", ["", *sizes], lines)


def threads_table(rows: list[Row]) -> str:
    lines = (
        [
            row["case"],
            *(f"{row['bytes'] / row[key] / 1e6:.0f}" for key in ("processes", "seconds")),
            f"**{row['processes'] / row['seconds']:.0%}**",
            f"{row['serial']:.1%}",
        ]
        for row in rows
    )
    headings = ["", "2 processes", "2 threads", "share of their speed", "serial share of 1 GB"]
    return table("Threads beside processes: cl100k_base, MB/s", headings, lines)


def transformers_tables(rows: list[Row]) -> Iterable[str]:
    calls = {
        "documents": ("`tok(documents)`, MB/s", lambda r: r["bytes"] / r["seconds"] / 1e6),
        "line": ("`tok(line)`, µs", lambda r: r["seconds"] / r["calls"] * 1e6),
        "padded": (
            "32 documents, padded and cut to 1,024, as tensors, ms",
            lambda r: r["seconds"] / r["calls"] * 1e3,
        ),
        "batch_decode": ("`batch_decode`, MB/s", lambda r: r["bytes"] / r["seconds"] / 1e6),
    }
    ways, lines = ["tokmill", "fastokens", "as it comes"], []
    for row in rows:
        (label, measure), results = calls[row["call"]], row["results"]
        lead = results["fastokens"]["seconds"] / row["seconds"]
        lines.append([label, *(f"{measure(results[way]):.1f}" for way in ways), f"**{lead:.2f}×**"])
    yield table("Inside transformers: Llama 3, 2 cores", ["", *ways, "lead"], lines)


def tokenizers_tables(calls: list[Row], sweeps: list[Row]) -> Iterable[str]:
    times = (
        [
            row["call"],
            *(f"{row[key] * 1e3:,.0f}" for key in ("seconds", "original")),
            f"**{row['original'] / row['seconds']:.1f}×**",
        ]
        for row in calls
    )
    yield table(
        "In place of tokenizers: 2 cores, ms", ["", "tokmill", "as it comes", "lead"], times
    )
    slowest = []
    for row in sweeps:
        call, ratio = max(row["ratios"].items(), key=lambda item: item[1])
        slowest.append([row["model"], str(len(row["ratios"])), call, f"{ratio:.2f}×"])
    headings = ["", "calls tried", "the slowest", "time over the original's"]
    yield table("Every method of a sped-up tokenizer", headings, slowest)


def fine_tuning_tables(templates: list[Row], packing: list[Row], much: list[Row]) -> Iterable[str]:
    ways, lines = ["tokmill", "one at a time", "in batches"], []
    for row in templates:
        ours, *theirs = (row["results"][way]["seconds"] / row["count"] * 1e6 for way in ways)
        times = (f"{time:,.0f}" for time in (ours, *theirs))
        lines.append([row["template"], *times, f"**{min(theirs) / ours:.2f}×**"])
    headings = ["template", "`prepare`", *(f"`apply_chat_template`, {way}" for way in ways[1:])]
    yield table("A 3 KB conversation with its mask: 2 cores, µs", [*headings, "lead"], lines)
    lines = []
    for row in packing:
        for way, result in row["results"].items():
            padding = 1 - result["tokens"] / (result["rows"] * 2048)
            times = [
                f"{result['seconds'] * 1e3:,.1f}",
                f"{result['seconds'] / row['seconds']:.0f}×",
            ]
            lines.append([way, *times, f"{padding:.3%}"])
    yield table("Best-fit packing of 100,000 documents", ["", "ms", "over ours", "padding"], lines)
    sizes = (
        [f"{r['count']:,}", f"{r['seconds']:.2f}", f"{r['growth'] / r['count']:.1f}"] for r in much
    )
    yield table("Packing at scale", ["documents", "s", "peak bytes for each"], sizes)


def model_tables(added: list[Row], races: list[Row]) -> Iterable[str]:
    def speeds(row: Row) -> list[str]:
        return [f"{row['bytes'] / row[key] / 1e6:.0f}" for key in ("without", "seconds")]

    costs = ([r["corpus"], *speeds(r), f"{r['seconds'] / r['without'] - 1:+.1%}"] for r in added)
    yield table("Gemma's added tokens: 1 core, MB/s", ["", "without", "with", "time"], costs)
    peaks = []
    for race in (
        r for r in races if r["work"] == "startup" and not r["encoding"].endswith("_base")
    ):
        peak = {result["name"]: result["peak_memory"] for result in race["results"]}
        peaks.append(
            [race["encoding"], *(f"{peak[name] / 1e6:.0f}" for name in ("tokmill", "tokenizers"))]
        )
    yield table("Peak memory of loading a tokenizer.json, MB", ["", "tokmill", "tokenizers"], peaks)


def pattern_tables(rows: list[Row]) -> Iterable[str]:
    def speed(row: Row, key: str) -> str:
        return f"{row['bytes'] / row[key] / 1e6:.0f}"

    general, cores, runs, compiling = [], [], [], []
    for row in rows:
        seconds = row["seconds"]
        if row["table"] == "general":
            speeds = [speed(row, "seconds"), speed(row, "kernel"), f"{row['kernel'] / seconds:.2f}"]
            general.append([f"{row['pattern']}, {row['corpus']}", *speeds])
        elif row["table"] == "cores":
            speeds = [speed(row, "one"), speed(row, "seconds"), f"{row['one'] / seconds:.2f}×"]
            work = "documents" if row["work"] == "batch" else "one string"
            cores.append([f"{row['encoding']}, {work}", *speeds])
        elif row["table"] == "runs":
            runs.append([repr(row["char"]), f"{seconds:.2f}", f"{seconds / row['small']:.1f}×"])
        elif row["table"] == "compiling":
            times = (row[key] for key in ("seconds", "respelled", "changed"))
            compiling.append([row["name"], *(f"{time * 1e3:.1f}" for time in times)])
    yield table(
        "Patterns with no kernel: 1 core, MB/s",
        ["", "general engine", "cl100k_base", "share"],
        general,
    )
    yield table("A second core: english, MB/s", ["", "1 core", "2 cores", "gain"], cores)
    yield table(
        "10 MB of one character, with digits in thousands, s",
        ["", "tokmill", "time over 1 MB's"],
        runs,
    )
    yield table(
        "Compiling a pattern in a fresh process, ms",
        ["", "as spelled", "respelled", "changed"],
        compiling,
    )


def with_new_rows(texts: Iterable[str]) -> list[str]:
    """A later table's rows replace those of an earlier one with its title and its columns."""
    found: dict[str, tuple[list[str], dict[str, str]]] = {}
    for text in filter(None, texts):
        title, _, headings, rule, *lines = text.strip().splitlines()
        head = [title, "", headings, rule]
        if title not in found or found[title][0] != head:
            found[title] = head, {}
        # The growth table has a row for each size.
        cells = 2 if "input MB" in headings else 1
        found[title][1].update({"|".join(line.split("|")[: cells + 1]): line for line in lines})
    return ["\n".join([*head, *rows.values(), ""]) for head, rows in found.values()]


def draw_chart(races: list[Row], machine: str) -> None:
    chart, panels = plt.subplots(1, 3, figsize=(11, 3.6), sharex=True, layout="constrained")
    shown = [("r50k_base", "english"), ("o200k_base", "code"), ("deepseek-v4", "chinese")]
    for panel, (encoding, corpus) in zip(panels, shown, strict=True):
        wanted = {"encoding": encoding, "corpus": corpus, "work": "batch", "threads": 1}
        results = next((r["results"] for r in races if wanted.items() <= r.items()), None)
        if results is None:  # a part of the suite, which leaves the chart as it is
            return
        results = [result for result in results if result["name"] != "earlier"]
        names = [result["name"] for result in results]
        speeds = [result["bytes"] / result["seconds"] / 1e6 for result in results]
        colours = ["#d9622b" if name == "tokmill" else "#9aa5b1" for name in names]
        panel.bar_label(panel.barh(names, speeds, color=colours), fmt="%.0f", padding=3)
        panel.set(title=f"{encoding}, {corpus}", xticks=[], ylim=(len(ENCODERS) - 1.5, -0.5))
        panel.tick_params(length=0)
        panel.margins(x=0.12)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    chart.supxlabel(f"MB/s, cold, one core of an {machine}", fontsize=10)
    chart.savefig(ROOT / "docs" / "images" / "speed.png", dpi=100)


def main(paths: list[str]) -> None:
    runs = [json.loads(Path(path).read_bytes()) for path in paths]
    latest = {test["fullname"]: test for run in runs for test in run["benchmarks"]}
    rows = [test["extra_info"] | {"seconds": test["stats"]["min"]} for test in latest.values()]
    races = [row for row in rows if row["table"] == "races"]
    page = ROOT / "docs" / "benchmarks.md"
    method, _, figures = page.read_text("utf-8").partition(MARKER)
    old_setting, *old_tables = re.split(r"(?m)^(?=### )", figures)
    versions = dict(re.findall(r"([\w-]+) (\d[\w.]*\w)", old_setting.strip().partition("\n")[2]))
    versions |= {r["name"]: r["version"] for race in races for r in race["results"]}
    machine = runs[0]["machine_info"]
    cpu = machine["cpu"]["brand_raw"]
    setting = f"{cpu}, {machine['cpu']['count']} cores, {machine['system']}, "
    setting += f"Python {machine['python_version']}.\n"
    setting += f"{', '.join(map(' '.join, sorted(versions.items())))}.\n"
    merged = with_new_rows([*old_tables, *tables(rows)])
    page.write_text("\n".join([f"{method}{MARKER}\n", setting, *merged]), "utf-8")
    draw_chart(races, cpu)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = sys.argv[1:] or [f"{scratch}/results.json"]
        if not sys.argv[1:]:
            pytest = [
                sys.executable,
                "-m",
                "pytest",
                "benchmarks",
                f"--benchmark-json={results[0]}",
            ]
            subprocess.run(pytest, cwd=ROOT, check=True)
        main(results)
