"""Running code and commands in processes of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]  # of the repository
HANG = 300  # seconds after which a process is taken to be stuck


def run_python(code, *, cwd=None, env=None):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=HANG,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def command(*arguments):
    return [sys.executable, "-m", "tokmill", *map(str, arguments)]
