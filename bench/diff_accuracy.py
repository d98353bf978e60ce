#!/usr/bin/env python3
"""Measures how often `diff --fail-above 0` cries wolf, and how small a regression it catches, on real runs."""

import os
import random
import subprocess
import tempfile
from pathlib import Path

from harness import ROOT, run

PERFSCOPE = os.environ.get("PERFSCOPE", str(ROOT / "target/release/perfscope"))
GROWTHS = [0, 5, 10, 20, 50, 100]
RUNS, DRAWS = 10, 40
# Four functions of about equal cost. The first does argv[1] percent more.
PROGRAM = """#include <stdlib.h>
#define WORK(name) __attribute__((noipa)) void name(long n) { for (unsigned long x = 1; n--; x = x * x + 3) __asm__ volatile("" : "+r"(x)); }
WORK(first) WORK(second) WORK(third) WORK(fourth)
int main(int argc, char **argv) { for (int i = 0; i < 50; i++) first(5000 * (100 + atol(argv[1]))), second(500000), third(500000), fourth(500000); }
"""


def main() -> None:
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["cc", "-O2", "-x", "c", "-", "-o", folder / "app"], input=PROGRAM, text=True, check=True)
        pools = {pool: [folder / f"{pool}-{number}" for number in range(RUNS)] for pool in [-1, *GROWTHS]}
        for number in range(RUNS):
            for growth, paths in pools.items():
                run([PERFSCOPE, "record", "-e", "cpu-clock:u", "-F", "4000", "-o", paths[number], folder / "app", str(max(growth, 0))])
        print(f"| Runs a side | {' | '.join(f'+{growth}%' for growth in GROWTHS)} |\n|{' --- |' * (len(GROWTHS) + 1)}")
        for runs in [1, 3, 5]:
            cells = []
            for growth in GROWTHS:
                diff: list[str | Path] = [PERFSCOPE, "diff", "--fail-above", "0"]
                sides = ([*diff, "--old", *chance.sample(pools[-1], runs), "--new", *chance.sample(pools[growth], runs)] for _ in range(DRAWS))
                results = [subprocess.run(command, capture_output=True, text=True) for command in sides]
                statuses = [result.returncode for result in results]
                assert set(statuses) <= {0, 1}, [result.stderr for result in results if result.returncode > 1][0]
                cells.append(f"{sum(statuses)} of {DRAWS}")
            print(f"| {runs} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
