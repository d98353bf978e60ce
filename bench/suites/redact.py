"""redact, which may take at most twice as long as our own script: a ratio of 0.5 or more."""

from collections.abc import Iterator

import recordings
from harness import Bench, Case


def cases(bench: Bench) -> Iterator[Case]:
    for size, recording in [("mixed", recordings.mixed(bench)), ("small", recordings.small(bench))]:
        redact = [bench.perfscope, "redact", "-i", str(recording), "-o", str(bench.folder / "redacted.data")]
        yield Case(f"`redact`, {size}", redact, {"our `script`": [bench.perfscope, "script", "-i", recording]})
