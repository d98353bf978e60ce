"""What the checks of branch records share."""

import re
import struct
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
Entry = tuple[int, int, int]
"""A branch's source, target and flags."""


def compile_here(name: str, output: Path, *flags: str) -> Path:
    """Builds a C file of this folder, optimised and without frame pointers."""
    command = ["cc", "-O2", "-g", "-fomit-frame-pointer", "-w", *flags, "-o", str(output), str(HERE / name)]
    subprocess.run(command, check=True)
    return output


def output(*command: str | Path) -> str:
    """What a command that must succeed prints."""
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    return done.stdout


def record(pt_recorder: Path, folder: Path, itrace: str, *flags: str) -> None:
    """Leaves `program` and samples of its true path in `folder`."""
    program = compile_here("collatz.c", folder / "program", "-Wl,-z,noseparate-code", *flags)
    output(pt_recorder / "ptrecord.py", "-o", folder / "trace", "--", program, "1000")
    output("perf", "inject", "-i", folder / "trace/perf.data", "-o", folder / "perf.data", f"--itrace={itrace}", "--strip")


def parse_entries(line: str) -> list[Entry]:
    """The entries in a line of `script -F brstack`, with their prediction and cycles."""
    found = re.findall(r"0x(\w+)/0x(\w+)/([-MP])/././(\d+)", line)
    return [(int(source, 16), int(target, 16), "-MP".index(mark) | int(cycles) << 4) for source, target, mark, cycles in found]


def pack(entries: list[Entry]) -> bytes:
    """Entries as the kernel lays them out."""
    return b"".join(struct.pack("<QQQ", *entry) for entry in entries)


def assert_capture_comes_first(translated: bytes, kallsyms: str) -> None:
    """No branch can be taken before the snapshot, except the call that older kernels need for the CPU's number."""
    addresses = {name: int(address, 16) for address, _, name, *_ in map(str.split, kallsyms.splitlines())}
    callees = {address - addresses["__bpf_call_base"]: name for name, address in addresses.items()}
    zero_registers: set[int] = set()
    for opcode, registers, _, number in struct.iter_unpack("<BBhi", translated):
        register = registers & 15
        if opcode == 0x85:
            # A kernel that inlines the helper calls its provider, which without hardware returns 0.
            if re.search("branch_snapshot|snapshot.*branch_stack|static_call_return0", callees[number]):
                return
            assert callees[number] == "bpf_get_smp_processor_id"
            zero_registers.clear()
        elif opcode & 7 in (5, 6):
            assert (opcode, number) == (0x55, 0) and register in zero_registers, "a jump precedes the capture"
        elif (opcode, number) == (0xB7, 0):
            zero_registers.add(register)
        else:
            zero_registers.discard(register)
    raise AssertionError("the program takes no snapshot")
