"""Trainer and accelerate, in two processes on loopback. They run only with `-m heavy`."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import tokmill

from tests.support.processes import HANG, ROOT

pytestmark = pytest.mark.heavy


def run_two_ranks(folder):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    env = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    env |= {"GLOO_SOCKET_IFNAME": "lo", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.programs.two_ranks", folder]
    ranks = [
        subprocess.Popen(command, cwd=ROOT, env=env | {"RANK": n, "LOCAL_RANK": n}) for n in "01"
    ]
    try:
        assert [rank.wait(HANG) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [json.loads((folder / f"{n}.json").read_text()) for n in "01"]


def test_each_pass_has_everything_once(tmp_path):
    lengths = np.random.default_rng(4).integers(2, 17, 30)
    pairs = [([n] * size, [1] * size) for n, size in enumerate(lengths)]
    store = tokmill.prepare_from_iterator(pairs, tmp_path / "store")
    assert (
        len(tokmill.DocumentDataset(store, 16, packing="best_fit")) % 4 == 1
    )  # so one rank ends with only padding
    first, second = run_two_ranks(tmp_path)

    resumed = [seen.pop("Trainer, loader, resumed") for seen in (first, second)]
    assert resumed == [first["Trainer, loader"][7:], second["Trainer, loader"][7:]]
    for way in first:
        steps = [a + b for a, b in zip(first[way], second[way], strict=True)]
        for one_pass in (steps[: len(steps) // 2], steps[len(steps) // 2 :]):
            seen = sorted(number for step in one_pass for number in step)
            assert seen == list(range(16 if "windows" in way else 30)), way
        if "loader" in way:
            assert first[way] == first["alone, loader"], way
