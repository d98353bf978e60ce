#!/usr/bin/env python3
"""Measures how long Chromium takes to show the flame graph of each recording that is named."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, run

sys.path.append(str(ROOT / "checks"))
from viewing import chromium, opened

PERFSCOPE = os.environ.get("PERFSCOPE", str(ROOT / "target/release/perfscope"))
RUNS = 5


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for recording in sys.argv[1:]:
            file, times = Path(folder) / "profile.html", []
            run([PERFSCOPE, "export", "-i", recording, "-o", file])
            for _ in range(RUNS):
                start = time.perf_counter()
                with opened(browser, file) as page:
                    page.locator("#flame [aria-label^='all, ']").wait_for()
                    times.append(time.perf_counter() - start)
            print(f"{recording}: {file.stat().st_size / 1e6:.1f} MB, a new tab shows it in {statistics.median(times):.2f} s")


if __name__ == "__main__":
    main()
