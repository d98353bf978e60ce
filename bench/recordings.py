"""The recordings that several suites read. perf 6.1 makes them, so that they favour nobody."""

from pathlib import Path

from harness import ROOT, Bench, run

WORKLOADS = ROOT / "bench/workloads"


def programs(bench: Bench) -> Path:
    """A folder with the built workloads."""

    def build(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        run(["g++", "-O2", "-fno-omit-frame-pointer", "-pthread", WORKLOADS / "containers.cc", "-o", folder / "containers"])

    return bench.cached("programs", build)


def mixed(bench: Bench) -> Path:
    """Over a million samples with call chains: a compiler, Python, SQLite, a threaded C++ program, file tools."""
    record = [bench.perf, "record", "-N", "-g", "-e", "cpu-clock", "-F", "40000", "-m", "4096"]
    return bench.cached("mixed.data", lambda path: run([*record, "-o", path, "sh", WORKLOADS / "mixed.sh"], cwd=programs(bench)))


def small(bench: Bench) -> Path:
    """About a thousand samples with call chains."""
    record = [bench.perf, "record", "-N", "-g", "-e", "cpu-clock", "-F", "1000"]
    return bench.cached("small.data", lambda path: run([*record, "-o", path, programs(bench) / "containers", "0.5"]))
