"""script on recordings that hold copies of the stack: of a Rust program with debug information, and of rustc."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import recordings
from harness import ROOT, Bench, Case, run


def record(bench: Bench, path: Path, megabytes: int, frequency: int, script: str) -> None:
    """Repeats a shell command under perf 6.1 until the file is large enough. Each sample takes 16 KiB."""
    flags = ["-N", "-e", "cpu-clock", "-m", "16M", "--call-graph", "dwarf,16384"]
    repeat = f"while [ $(stat -c %s {path}) -lt {megabytes}000000 ]; do {script} || exit; done"
    run([bench.perf, "record", *flags, "-F", str(frequency), "-o", path, "sh", "-c", repeat], cwd=ROOT)


def rust_program(bench: Bench) -> Path:
    """About 20,000 samples of perfscope itself, optimised and with debug information."""

    def build(path: Path) -> None:
        with tempfile.TemporaryDirectory() as target:
            options = ["--release", "--package", "perfscope", "--config", "profile.release.debug=true"]
            # perf gives up early on most stacks of a program that lld links, which would be less work.
            linker = ["-C", "link-arg=-fuse-ld=bfd"]
            run(["cargo", "rustc", *options, "--bin", "perfscope", "--target-dir", target, "--", *linker], cwd=ROOT)
            shutil.copy(Path(target) / "release/perfscope", path)

    program, profile = bench.cached("perfscope-with-dwarf", build), recordings.small(bench)
    commands = f"{program} report --stdio -s srcline -i {profile} && {program} script -i {profile}"
    return bench.cached("rust-dwarf.data", lambda path: record(bench, path, 328, 2000, commands))


def rustc(bench: Bench) -> Path:
    """The compiler, optimising one of this project's crates and its dependencies."""
    with tempfile.TemporaryDirectory() as target:
        build = f"RUSTC_WRAPPER= cargo build --release --package perfscope-format --target-dir {target}"
        return bench.cached("rustc-dwarf.data", lambda path: record(bench, path, 50, 499, f"rm -rf {target}/* && {build}"))


def cases(bench: Bench) -> Iterator[Case]:
    for name, recording in [("Rust program", rust_program(bench)), ("rustc", rustc(bench))]:
        for flag in ["--no-inline", "--inline"]:
            arguments: list[str | Path] = ["script", flag, "-i", recording]
            # perf's inlines of rustc take many minutes.
            peers = {} if (name, flag) == ("rustc", "--inline") else {"perf 6.1": [bench.perf, *arguments]}
            yield Case(f"`script {flag}`, DWARF stacks of {name}", [bench.perfscope, *arguments], peers)
