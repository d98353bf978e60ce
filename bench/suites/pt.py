"""Intel PT, on traces of real programs that were run under QEMU and encoded."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Case

ONE_CORE = ["env", "RAYON_NUM_THREADS=1"]
INPUT = ["-i", "perf.data", "--symfs", "root"]
EXACT = ["report", "--stdio", "--itrace=i1i", *INPUT]
WRAP = "import perfdata, sys; perfdata.write(sys.argv[1], 'python3', dict(cpus=1, cyc=0, retcomp=1, mtc=1, psb=16384), False)"


def build_tools(bench: Bench, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for source in (bench.shared / "tools/pt-recorder").iterdir():
        shutil.copyfile(source, folder / source.name)
        (folder / source.name).chmod(0o755)
    subprocess.run(["make", "--silent", "-C", folder], check=True)


def record_corpus(tools: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([tools / "corpus.sh", folder], check=True)


def repeat_to_a_gigabyte(tools: Path, source: Path, folder: Path) -> None:
    shutil.copytree(source, folder, dirs_exist_ok=True)
    trace = (source / "cpu0.pt").read_bytes()
    with open(folder / "cpu0.pt", "wb") as out:
        while out.tell() < 1e9:
            out.write(trace)
    subprocess.run([sys.executable, "-c", WRAP, folder], cwd=tools, check=True)
    (folder / "cpu0.pt").unlink()


def cases(bench: Bench) -> Iterator[Case]:
    tools = bench.cached("pt-recorder", lambda folder: build_tools(bench, folder))
    corpus = bench.cached("pt-corpus", lambda folder: record_corpus(tools, folder))
    exact = [bench.perfscope, *EXACT]

    for program in ["gzip", "sqlite", "python", "cc1"]:
        folder = corpus / program
        images = (folder / "images.txt").read_text().split()
        libipt = {"libipt's blocks": [str(tools / "ptref"), "block", "cpu0.pt", *images]}
        counts = [bench.perfscope, "pt", "decode", "cpu0.pt", "--count", "--image", *images]
        yield Case(f"PT: `pt decode --count` of {program}, one core", [*ONE_CORE, *counts], libipt, folder)
        yield Case(f"PT: `pt decode --count` of {program}, all cores", counts, {"one core": [*ONE_CORE, *counts]}, folder)
        # These programs are stripped, so the table has a row for each address that has no symbol.
        yield Case(f"PT: `report --itrace=i1i` of {program}, one core", [*ONE_CORE, *exact], libipt, folder)

    # perf takes minutes for every instruction of the larger traces.
    for letters, program in [("b", "cc1"), ("i1i", "small-default")]:
        arguments = ["script", f"--itrace={letters}", *INPUT]
        peers = {"perf 6.1": [bench.perf, *arguments], "perf 7.3": [bench.perf_newest, *arguments]}
        yield Case(f"PT: `script --itrace={letters}` of {program}", [bench.perfscope, *arguments], peers, corpus / program)

    large = bench.cached("pt-gigabyte", lambda folder: repeat_to_a_gigabyte(tools, corpus / "python", folder))
    yield Case("PT: exact profile of a 1 GB trace", exact, {}, large)
