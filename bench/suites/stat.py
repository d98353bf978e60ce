"""What it costs to start and stop `stat`, around a command that does nothing."""

from collections.abc import Iterator

from harness import Bench, Case


def cases(bench: Bench) -> Iterator[Case]:
    yield bench.beside_perf("`stat true`", "stat", "true")
    yield bench.beside_perf("`stat -e task-clock true`", "stat", "-e", "task-clock", "true")
    yield bench.beside_perf("`stat -r 100 true`", "stat", "-r", "100", "true")
