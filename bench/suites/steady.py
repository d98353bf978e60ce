"""Whether memory holds steady: ten minutes and an hour of `top` and of a rotating `record`, twenty times as fast.

The hour has 16 million samples, 36,000 processes, 3,600 binaries, and 1,800 intervals. A file is switched at each
of those unless the one before is still being finished.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Case, run
from recordings import WORKLOADS

EVERY_FAULT = ["-e", "page-faults", "-c", "1"]
# A copy of the stack for every fault would be a test of the rings.
UNWOUND = ["-e", "page-faults", "-c", "20", "--call-graph", "auto,4096"]
TOP = ["top", "--stdio", "-d", "0.1"]


def cases(bench: Bench) -> Iterator[Case]:
    churn = bench.cached("churn", lambda path: run(["cc", "-O1", "-g", WORKLOADS / "churn.c", "-o", path]))
    for name, command in [
        ("`top -g`", [*TOP, "-g", *EVERY_FAULT]),
        ("`top --call-graph auto`", [*TOP, *UNWOUND]),
        ("`record -g --switch-output`", ["record", "-q", "-g", *EVERY_FAULT, "--switch-output=100ms", "--switch-max-files=2"]),
    ]:
        for span, seconds in [("ten minutes", 600), ("an hour", 3600)]:
            with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
                workload = [str(churn), str(seconds), folder]
                yield Case(f"{name}, {span}", [bench.perfscope, *command, "--", *workload], {}, Path(folder))
