"""Checks an installed package with no extras: train, prepare and sample, offline, elsewhere.

With --frozen, it first makes a program of the command with PyInstaller.
"""

import bz2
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


def freeze(folder: str) -> list[str]:
    Path(folder, "program.py").write_text(OFFLINE_COMMAND)
    build = [sys.executable, "-m", "PyInstaller", "--log-level=WARN", "program.py"]
    subprocess.run(build, cwd=folder, check=True)
    return [os.path.join(folder, "dist", "program", "program")]


with tempfile.TemporaryDirectory() as folder:
    program = freeze(folder) if "--frozen" in sys.argv else [sys.executable, "-c", OFFLINE_COMMAND]

    def run(line: str) -> str:
        environment = os.environ | {"PYTHONPATH": ""}
        return subprocess.check_output(
            program + line.split(), cwd=folder, env=environment, text=True
        )

    Path(folder, "a.jsonl.bz2").write_bytes(
        bz2.compress(b'{"text": "the cat sat on the mat"}\n' * 9)
    )
    assert run("encode unhappiness") == "403 71 42661\n"
    assert "Saved 262 tokens" in run(
        r"train a.jsonl.bz2 --vocab-size 262 -o mine --pattern \p{L}+|\P{L}"
    )
    assert "9 documents" in run("prepare a.jsonl.bz2 -e mine -o store")
    assert "shape (B, T) = (4, 12)" in run("sample store")
    print(run("--version").strip(), "works on Python", sys.version.split()[0])
