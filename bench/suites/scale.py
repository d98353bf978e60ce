"""Each input beside one a tenth of its size, which shows whether anything grows faster than the input."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

import recordings
from harness import Bench, Case, Command, run

COMMANDS = {"`report`": ["report", "--stdio"], "`script`": ["script"]}


def cases(bench: Bench) -> Iterator[Case]:
    def crowd(what: str, count: int) -> Callable[[int], Path]:
        return lambda size: recordings.record(bench, f"{what}-{size}", 10000, ["./crowd", what, str(count * size)])

    def compressed(size: int) -> Path:
        return recordings.record(bench, f"compressed-{size}", 40000, ["./containers-unoptimised", str(size)], "-z")

    def piped(size: int) -> Path:
        convert = f"{bench.perf} inject -i {compressed(size)} -o - >"
        return bench.cached(f"{size}.pipe", lambda path: run(["sh", "-c", f"{convert}{path}"]))

    def reading(arguments: list[str], path: Path) -> Command:
        if path.suffix == ".pipe":
            return ["sh", "-c", f"cat {path} | {shlex.join([bench.perfscope, *arguments])} -i -"]
        return [bench.perfscope, *arguments, "-i", path]

    inputs: dict[str, Callable[[int], Path]] = {
        # Long runs give fewer samples each, so ten times the samples take 13.
        "deep, ten times": lambda size: recordings.large(bench, "deep", 13 if size > 1 else 1),
        "mixed, ten times": lambda size: recordings.large(bench, "mixed", size),
        "a compressed file": compressed,
        "a pipe": piped,
        "50,000 processes": crowd("processes", 5000),
        "5,000 threads": crowd("threads", 500),
        "100,000 JIT functions": crowd("functions", 10000),
    }
    for name, make in inputs.items():
        for command, arguments in COMMANDS.items():
            tenth = {"a tenth": reading(arguments, make(1))}
            yield Case(f"{command}, {name}", reading(arguments, make(10)), tenth, shows_growth=True)
