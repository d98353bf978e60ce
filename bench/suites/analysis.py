"""report and script, on a large recording and on a small one."""

from collections.abc import Iterator

import recordings
from harness import Bench, Case

COMMANDS = {
    "`report --no-children -g none`": ["report", "--stdio", "--no-children", "-g", "none"],
    "`report`": ["report", "--stdio"],
    "`script`": ["script"],
}


def cases(bench: Bench) -> Iterator[Case]:
    for size, recording in [("large", recordings.mixed(bench)), ("small", recordings.small(bench))]:
        for name, arguments in COMMANDS.items():
            yield bench.beside_perf(f"{name}, {size}", *arguments, "-i", recording)
