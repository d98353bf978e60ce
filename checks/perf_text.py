"""Runs perf and perfscope alike, and reads their text into values that can be compared."""

import re
import subprocess
from collections import Counter
from pathlib import Path

def output(tool: str, *arguments: str | Path, stdin: bytes | None = None) -> str:
    """The standard output of a run that must succeed."""
    result = subprocess.run([tool, *arguments], input=stdin or b"", capture_output=True, timeout=120)
    assert result.returncode == 0, f"{tool} {arguments}: {result.stderr.decode(errors='replace')[-2000:]}"
    return result.stdout.decode(errors="replace")


def fields(text: str) -> list[list[str]]:
    """The words of each line, since the two perfs pad differently."""
    return [line.split() for line in text.splitlines()]


def first_difference(ours: list[list[str]], theirs: list[list[str]]) -> str | None:
    """The first pair of lines that differ, which says more than a diff of two long lists."""
    return next((f"{a} != {b}" for a, b in zip([*ours, None], [*theirs, None]) if a != b), None)


def rows(report: str) -> Counter[tuple[str, ...]]:
    """The rows of each table with its title, in any order, since perf orders ties by chance."""
    found: Counter[tuple[str, ...]] = Counter()
    title = ""
    for line in report.splitlines():
        if line.startswith("# Samples:"):
            title = line.split(" (time slices")[0]
        elif re.match(r" +\d", line):
            found[(title, *line.split())] += 1
    return found


def graphs(report: str) -> dict[str, list[str]]:
    """The lines under each row, sorted and without their rails, since perf orders ties by chance."""
    found: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in report.splitlines():
        if re.match(r" +\d+\.\d\d% .* \[[.k]\] ", line):
            lines = found.setdefault(" ".join(line.split()), [])
        elif (text := line.strip(" |-")) and not line.startswith("#"):
            # perf shows an unnamed caller's address where we show its offset, and misnames PLT stubs.
            lines.append(re.sub(r"\b0x[0-9a-f]+\b|[^ ;]*@plt", "?", text))
    return {row: sorted(lines) for row, lines in found.items() if not re.search(" 0x| 0000|@plt", row)}


def record_counts(stats: str) -> dict[str, int]:
    """The figures of `report --stats` for the whole recording."""
    aggregated = re.split(r"^\S.* stats:$", stats, flags=re.MULTILINE)[1]
    return {name: int(count) for name, count in re.findall(r"^ *(\w+) events: +(\d+)", aggregated, re.MULTILINE)}
