"""report -b and script -F brstack, on 8 million branch entries of SQLite's true path."""

import json
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Case, run

from suites import pt

SAMPLES, DEPTH = 250_000, 32


def sample_branches(bench: Bench, path: Path) -> None:
    tools = bench.cached("pt-recorder", lambda folder: pt.build_tools(bench, folder))
    trace = bench.cached("pt-corpus", lambda folder: pt.record_corpus(tools, folder)) / "sqlite"
    period = json.loads((trace / "truth.json").read_text())["instructions"] // SAMPLES
    run([bench.perf, "inject", "-i", trace / "perf.data", "-o", path, f"--itrace=i{period}il{DEPTH}", "--strip"])


def cases(bench: Bench) -> Iterator[Case]:
    recording = bench.cached("branches.data", lambda path: sample_branches(bench, path))
    yield bench.beside_perf("`report -b`", "report", "--stdio", "-b", "-i", recording)
    yield bench.beside_perf("`script -F ip,brstack`", "script", "-F", "ip,brstack", "-i", recording)
