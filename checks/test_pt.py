"""Intel PT beside the true path, libipt and perf."""

import gzip
import json
import os
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from viewing import CHECKS, WORKLOADS, run

INPUT = ["-i", "perf.data", "--symfs", "root"]
ENCODINGS = {
    "default": [],
    "plain-returns": ["--retcomp", "0", "--mtc", "0"],
    "cycles-and-long-tnt": ["--cyc", "1", "--longtnt", "1"],
    "per-cpu": ["--cpus", "3", "--chunk", "2048", "--psb", "2048"],
    "snapshots": ["--snapshot", "--psb", "1024", "--chunk", "8192"],
}
HARDWARE = ["perf.data.intel_pt-4.14", "perf.data.piped.intel_pt-4.14"]


@pytest.fixture(scope="module")
def traced(pt_recorder: Path, tmp_path_factory: pytest.TempPathFactory) -> dict[str, Path]:
    """A recording of one short program in each encoding."""
    root = tmp_path_factory.mktemp("traced")
    for name, flags in ENCODINGS.items():
        program = ["wc", "/usr/share/common-licenses/BSD"]
        run(pt_recorder / "ptrecord.py", "-o", root / name, "--irq", "10007", *flags, "--", *program, env={"PATH": os.defpath})
    return {name: root / name for name in ENCODINGS}


def words(text: str) -> list[list[str]]:
    lines = [line.split() for line in text.splitlines()]
    assert lines, "no output"
    return lines


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_branches_and_instructions_are_the_true_path(perfscope: str, pt_recorder: Path, traced: dict[str, Path], encoding: str) -> None:
    found = run(pt_recorder / "ptcheck.py", traced[encoding], "perf-b", "perf-i", env=os.environ | {"PERF": perfscope})
    assert found.count(": ok") == 2


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_exact_profile_is_the_count_of_every_instruction(perfscope: str, traced: dict[str, Path], encoding: str) -> None:
    folder = traced[encoding]
    listed = Counter(run(perfscope, "script", *INPUT, "--itrace=i1i", "-F", "ip,sym", cwd=folder).split()[1::2])
    table = run(perfscope, "report", *INPUT, "--itrace=i1i", "--stdio", "-q", "-F", "period,sym", cwd=folder)
    counted: Counter[str] = Counter()
    for period, _, name in filter(None, words(table)):
        counted["[unknown]" if name.startswith("0x") else name] += int(period)
    assert counted == listed
    assert counted.total() == json.loads((folder / "truth.json").read_text())["instructions"]


@pytest.mark.parametrize(
    "flags",
    [
        "--itrace=bep --ns -F comm,pid,tid,cpu,time,period,event,flags,ip,addr,dso",
        "--itrace=p -F time,event,synth --time ,1000.0001",
        "--itrace=i1i --ns -F time,flags,ip,addr,insn,insnlen",
        "--itrace=cr -F ip,addr,flags",
        "--itrace=i997i -F period,ip,dso",
        "-F comm,tid,cpu,time,event,ip",
    ],
)
def test_script_prints_what_perf_prints(perfscope: str, traced: dict[str, Path], flags: str) -> None:
    ours, perfs = (run(tool, "script", *INPUT, *flags.split(), cwd=traced["per-cpu"]) for tool in [perfscope, "perf"])
    assert perfs and len(ours) == len(perfs)
    for line, perfs_line in zip(ours.splitlines(), perfs.splitlines(), strict=True):
        assert line == perfs_line


def test_call_stacks_are_perfs(perfscope: str, traced: dict[str, Path]) -> None:
    flags = ["script", *INPUT, "--itrace=i997ig", "-F", "period,ip"]
    ours, perfs = ([line[:1] for line in words(run(tool, *flags, cwd=traced["default"]))] for tool in [perfscope, "perf"])
    assert ours == perfs


def test_perf_reads_the_branch_stacks_that_it_would_inject_itself(perfscope: str, traced: dict[str, Path], tmp_path: Path) -> None:
    def stacks(injector: str) -> list[list[str]]:
        injected = tmp_path / Path(injector).name
        run(injector, "inject", "-i", traced["default"] / "perf.data", "-o", injected, "--itrace=i2003il32", "--strip")
        return words(run("perf", "script", "-i", injected, "-F", "ip,dso,brstack"))

    assert stacks(perfscope) == stacks("perf")


def test_random_runs_decode_alike_in_libipt(perfscope: str, pt_recorder: Path, tmp_path: Path) -> None:
    run("cargo", "run", "--quiet", "-p", "perfscope-pt", "--example", "random_run", "--", tmp_path, "40", cwd=CHECKS)
    for number in range(40):
        truth, image = (tmp_path / f"{number}.txt").read_text(), f"{number}.bin:0:10000:7f001234f000"
        assert run(pt_recorder / "ptref", "list", f"{number}.pt", image, cwd=tmp_path) == truth
        assert run(perfscope, "pt", "decode", f"{number}.pt", "--image", image, cwd=tmp_path) == truth


@pytest.mark.parametrize("name", HARDWARE)
def test_hardware_traces_have_perfs_packets(perfscope: str, perf_newest: str, shared: Path, name: str, tmp_path: Path) -> None:
    dump = run(perf_newest, "script", "-D", "-i", shared / "corpus/perf_data_converter" / name)
    buffers = re.findall(r"Intel Processor Trace data: size \d+ bytes\n((?:\.  .*\n)+)", dump)
    assert buffers
    for text in buffers:
        # perf shows padding as part of the packet before it.
        lines = re.findall(r"\.  ([0-9a-f]{8}): ((?: [0-9a-f]{2}(?= ))+) +(.*)", text)
        (tmp_path / "trace").write_bytes(bytes.fromhex("".join(data for _, data, _ in lines)))
        ours = [(line[:8], line[59:]) for line in run(perfscope, "pt", "dump", "--no-sync", tmp_path / "trace").splitlines()]
        expected = [(offset, packet) for offset, _, packet in lines if packet != "PAD"]
        assert [line for line in ours if line[1] != "PAD"] == expected != []


@pytest.mark.parametrize("name", HARDWARE)
def test_hardware_traces_have_perfs_times_and_threads(perfscope: str, perf_newest: str, shared: Path, name: str) -> None:
    flags = ["script", "-i", shared / "corpus/perf_data_converter" / name, "--itrace=p", "--ns", "-F", "tid,time,event,synth"]
    ours, perfs = ([line for line in words(run(tool, *flags)) if "psb:" in line] for tool in [perfscope, perf_newest])
    assert ours
    for (thread, time, *rest), (perfs_thread, perfs_time, *perfs_rest) in zip(ours, perfs, strict=True):
        assert (thread, rest) == (perfs_thread, perfs_rest)
        # perf leaves out an MTC packet that lies inside the PSB+.
        assert 0 <= float(time[:-1]) - float(perfs_time[:-1]) < 100e-9


@pytest.mark.parametrize("name", ["etm_perf_etm.data", "etm_perf_kernel.data"])
def test_a_coresight_trace_is_said_to_be_undecoded(perfscope: str, shared: Path, name: str) -> None:
    done = subprocess.run([perfscope, "script", "-i", shared / "corpus/simpleperf" / name], capture_output=True, text=True)
    assert done.returncode == 0 and "a CoreSight trace, which was not decoded" in done.stderr


def test_a_changed_binary_is_named(perfscope: str, traced: dict[str, Path], tmp_path: Path) -> None:
    folder = shutil.copytree(traced["default"], tmp_path / "copy")
    shutil.copy2("/usr/bin/sort", next(folder.rglob("wc")))
    done = subprocess.run([perfscope, "report", *INPUT, "--itrace=i1i"], cwd=folder, capture_output=True, text=True)
    assert re.search(r"does not match the code.*\d+ in \S*/wc \(first at offset 0x", done.stdout + done.stderr)


def slices(file: Path) -> list[list[str]]:
    """The stack at the start of each slice. Slices must nest, and time must not go back."""
    names: dict[int, str] = {}
    stacks: defaultdict[int, list[str]] = defaultdict(list)
    times: Counter[int] = Counter()
    found = []
    for packet in Trace.FromString(gzip.decompress(file.read_bytes())).packet:
        names |= {entry.iid: entry.name for entry in packet.interned_data.event_names}
        event = packet.track_event
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            stacks[event.track_uuid].append(names[event.name_iid])
            found.append(list(stacks[event.track_uuid]))
        elif event.type == TrackEvent.TYPE_SLICE_END:
            stacks[event.track_uuid].pop()
        assert packet.timestamp >= times[event.track_uuid]
        times[event.track_uuid] = packet.timestamp
    assert not any(stacks.values())
    return found


def test_the_timeline_keeps_its_depth_through_tail_calls_longjmp_and_exceptions(perfscope: str, pt_recorder: Path, tmp_path: Path) -> None:
    run("g++", "-O2", WORKLOADS / "leaps.cpp", "-o", tmp_path / "leaps")
    run(pt_recorder / "ptrecord.py", "-o", tmp_path / "run", "--irq", "10007", "--cpus", "2", "--", tmp_path / "leaps")
    run(perfscope, "export", "--format", "perfetto", *INPUT, "-o", "calls.gz", cwd=tmp_path / "run")
    stacks = Counter(" ".join(stack[stack.index("main") :]) for stack in slices(tmp_path / "run/calls.gz") if "main" in stack)
    expected = [
        "main tail_calls tail_caller",
        "main tail_calls tail_callee",
        "main tail_calls after_tail_call",
        "main jumps" + 6 * " dive_and_jump",
        "main jumps after_longjmp",
        "main throws guarded" + 6 * " dive_and_throw",
        "main throws guarded while_unwinding",
        "main throws after_exception",
    ]
    assert {stack: stacks[stack] for stack in expected} == dict.fromkeys(expected, 2)
