"""Checks an installed package with no extras: train, prepare and sample, offline, elsewhere."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

OFFLINE_COMMAND = """
import sys
def refuse(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), "the network was used"
sys.addaudithook(refuse)
from tokmill._cli import main
main()
"""


def run(line: str, folder: str) -> str:
    command = [sys.executable, "-c", OFFLINE_COMMAND, *line.split()]
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": ""}, text=True
    )


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "a.jsonl").write_text('{"text": "the cat sat on the mat"}\n' * 9)
    assert run("encode unhappiness", folder) == "403 71 42661\n"
    assert "Saved 262 tokens" in run("train a.jsonl --vocab-size 262 -o mine", folder)
    assert "9 documents" in run("prepare a.jsonl -e mine -o store", folder)
    assert "shape (B, T) = (4, 12)" in run("sample store", folder)
    print(run("--version", folder).strip(), "works on Python", sys.version.split()[0])
