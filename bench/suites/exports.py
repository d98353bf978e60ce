"""Each export of the large recording, beside the `perf script` that any other route to it begins with."""

from collections.abc import Iterator

import recordings
from harness import Bench, Case, Command

FORMATS = ["folded", "svg", "html", "pprof", "firefox", "perfetto", "parquet"]


def cases(bench: Bench) -> Iterator[Case]:
    recording = recordings.mixed(bench)
    script = bench.beside_perf("script", "script", "-i", recording).peers
    for name in FORMATS:
        ours: Command = [bench.perfscope, "export", "--format", name, "-o", "-", "-i", recording]
        yield Case(f"`export --format {name}` beside `script`", ours, script)
