"""The proof that a recording's addresses reach neither its redacted copy nor anything made to be passed on."""

import re
import subprocess
from pathlib import Path

from leaks import Recording, found_in, unpacked

FORMATS = ["html", "svg", "folded", "pprof", "firefox", "perfetto", "parquet"]


def output(*command: str | Path, status: int = 0) -> bytes:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
    assert done.returncode == status, f"{command} exited with {done.returncode}:\n{done.stderr.decode()}"
    return done.stdout


def assert_absent(secrets: set[int], data: bytes, where: object, varints: bool = False) -> None:
    leaks = [hex(leak) for leak in found_in(data, secrets, varints)]
    assert not leaks, f"{where} holds {leaks[:5]}"


def named_samples(perfscope: str, recording: Path) -> list[bytes]:
    """The lines of every sample and its stack, without their addresses."""
    text = output(perfscope, "script", "-i", recording, "--no-itrace", "-F", "comm,tid,event,ip,sym,symoff,dso")
    text = re.sub(rb"(?m)(?:^\t|(?<=: )) *[0-9a-f]+ |0x[0-9a-f]{16}", b"", text)
    return [b" ".join(line.split()) for line in text.splitlines()]


def perf_samples(perf: str, recording: Path) -> list[bytes]:
    return output(perf, "script", "-f", "-i", recording, "--no-itrace", "-G", "-F", "comm,tid").splitlines()


def prove_redaction(perfscope: str, perfs: list[str], original: Path, copy: Path) -> Recording:
    """Redacts `original`, which each of `perfs` can read, and returns what was in it."""
    before = Recording.read(original)
    output(perfscope, "redact", "-i", original, "-o", copy)
    after = Recording.read(copy)
    assert after.samples == before.samples
    assert_absent(before.secrets, after.inflated, f"the copy of {original}")
    assert not after.kernel

    verdict = output(perfscope, "redact", "--check", "-i", original, status=int(before.samples > 0 or before.has_maps))
    assert b"physical addresses" in verdict or not before.physical
    assert b"gives away no address" in output(perfscope, "redact", "--check", "-i", copy)

    assert named_samples(perfscope, copy) == named_samples(perfscope, original)
    for perf in perfs:
        assert perf_samples(perf, copy) == perf_samples(perf, original)
    return before


def prove_showing(perfscope: str, recording: Path, secrets: set[int], folder: Path) -> None:
    """No export holds a secret by default, and no text does when it is asked not to."""
    for name in FORMATS:
        output(perfscope, "export", "-i", recording, "--no-itrace", "--format", name, "-o", folder / name)
        assert_absent(secrets, unpacked(folder / name), f"{name} of {recording}", varints=True)
    for command in [["script", "--header", "--show-mmap-events"], ["report", "--stdio"]]:
        text = output(perfscope, *command, "-i", recording, "--no-itrace", "--addresses=hashed")
        assert_absent(secrets, text, f"{command} of {recording}")
