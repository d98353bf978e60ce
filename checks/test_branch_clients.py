"""BOLT and llvm-profgen make the same profiles whether `perf` is the real one or perfscope."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from branches import record

# BOLT decides what to do by the name that it is run under, so Debian's perf2bolt-19 will not do.
PERF2BOLT = ["/usr/lib/llvm-19/bin/perf2bolt", "program", "-p", "perf.data", "-o"]
PROFGEN = ["llvm-profgen-14", "--binary=program", "--perfdata=perf.data", "--format=text", "--output"]


def profile(client: list[str], perf: str, folder: Path) -> list[str]:
    """What a client writes when `perf` is the only perf on its PATH."""
    tools = folder / f"with-{Path(perf).name}"
    tools.mkdir()
    (tools / "perf").symlink_to(perf)
    command = [shutil.which(client[0]) or client[0], *client[1:], str(tools / "profile")]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": str(tools)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return (tools / "profile").read_text().splitlines()


@pytest.mark.parametrize(
    "client, itrace, linking",
    [
        pytest.param(PERF2BOLT, "i211il32", "-no-pie", id="perf2bolt"),
        pytest.param(PERF2BOLT, "i211il32", "-pie", id="perf2bolt, position-independent"),
        pytest.param([*PERF2BOLT[:-1], "-nl", "-o"], "i211i", "-no-pie", id="perf2bolt, without branches"),
        pytest.param(PROFGEN, "i211il32", "-no-pie", id="llvm-profgen"),
    ],
)
def test_same_profile(perfscope: str, pt_recorder: Path, tmp_path: Path, client: list[str], itrace: str, linking: str) -> None:
    record(pt_recorder, tmp_path, itrace, linking)
    theirs, ours = (profile(client, perf, tmp_path) for perf in [shutil.which("perf") or "perf", perfscope])
    assert len(theirs) >= 10 and all(any(name in line for line in theirs) for name in ["length", "digits", "main"])
    assert ours == theirs
