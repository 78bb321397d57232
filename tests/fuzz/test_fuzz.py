"""A few cases of each kind, in a process whose time and memory are capped. FUZZ_TIMES=100 runs a hundred times more."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

CASES = {"programs": 80, "models": 60, "recordings": 400, "labels": 300, "hosts": 100, "checkpoints": 12}


@pytest.mark.parametrize("kind", CASES)
def test_a_damaged_file_gives_a_right_result_or_one_message(kind):
    count = CASES[kind] * int(os.environ.get("FUZZ_TIMES", "1"))
    command = [sys.executable, "-m", "tests.fuzz", kind, "0", str(count)]
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "RUST_BACKTRACE": "0",
    }  # the cap on memory counts threads' stacks
    ended = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True, errors="replace"
    )
    lines = ended.stdout.splitlines()
    assert ended.returncode == 0, f"case {lines[-1:]} ended the process: {ended.stderr[-2000:]}"
    assert not [line for line in lines if "FAILED" in line], ended.stderr[-4000:]
    outcomes = Counter(line.split()[1] for line in lines)
    print(kind, dict(outcomes))
    assert outcomes["read"] and outcomes["refused"] and outcomes.total() == count
    assert outcomes["read-poorly"] <= count / 50  # `compile` told of these, but they must stay rare
