"""The recordings that several suites read. perf 6.1 makes them, so that they favour nobody."""

from pathlib import Path

from harness import ROOT, Bench, Command, run

WORKLOADS = ROOT / "bench/workloads"
BUILDS = {
    "containers": ["g++", "-O2", "containers.cc"],
    "containers-unoptimised": ["g++", "-O0", "containers.cc"],
    "crowd": ["gcc", "-O2", "crowd.c"],
}


def programs(bench: Bench) -> Path:
    """A folder with the built workloads."""
    (bench.folder / "programs").mkdir(exist_ok=True)
    for name, build in BUILDS.items():
        bench.cached(f"programs/{name}", lambda path: run([*build, "-fno-omit-frame-pointer", "-pthread", "-o", path], WORKLOADS))
    return bench.folder / "programs"


def record(bench: Bench, name: str, frequency: int, command: Command, *flags: str) -> Path:
    """Samples of `command` with call chains."""
    recorder = [bench.perf, "record", "-N", "-g", "-e", "cpu-clock", "-F", str(frequency), "-m", "4096", *flags]
    return bench.cached(f"{name}.data", lambda path: run([*recorder, "-o", path, *command], cwd=programs(bench)))


def large(bench: Bench, workload: str, times: int = 1) -> Path:
    """Over a million samples for each time that `mixed` or `deep` runs."""
    repeat = f"for _ in $(seq {times}); do sh {WORKLOADS / workload}.sh; done"
    return record(bench, workload if times == 1 else f"{workload}-{times}", 40000, ["sh", "-c", repeat])


def mixed(bench: Bench) -> Path:
    """A compiler, Python, SQLite, a threaded C++ program and file tools, most without frame pointers."""
    return large(bench, "mixed")


def small(bench: Bench) -> Path:
    """About a thousand samples."""
    return record(bench, "small", 1000, ["./containers", "0.5"])
