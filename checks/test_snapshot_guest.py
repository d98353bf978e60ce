"""`perfscope snapshot` with kernel probes, and on the whole system, in real kernels under QEMU."""

import json
import lzma
from pathlib import Path
from typing import Any

import pytest
from branches import assert_capture_comes_first, compile_here
from guest import Guest, Result
from guest.debian import Archive

PROBES = ["kprobe", "kretprobe", "fentry", "fexit"]
FUNCTION = "do_sys_openat2"

SCRIPT = f"""
take() {{
    name=$1; shift
    BRANCH_DUMP=out/$name.program LD_PRELOAD=/job/hardware.so perfscope snapshot --json "$@" >out/$name 2>out/$name.said
}}
for probe in kprobe fentry; do take $probe --$probe {FUNCTION} -- validate 1 2 /; done
for probe in kretprobe fexit; do take $probe --$probe {FUNCTION} --when error -- validate 1 2 /; done
take everything --fexit do_mkdirat --when ret=-17 -a -- sh -c 'mkdir /tmp; mkdir /tmp/new; su user -c "mkdir /tmp"'
insmod dummy.ko
take module --fexit dummy_dev_init -- ip link add extra type dummy
take void --fexit schedule --when error -- true
take unknown --kprobe do_sys_opnat2 -- true

# A call of the function, a jump within it, its return into the trampoline, and the way to the helper.
start=0x$(grep -m1 ' {FUNCTION}$' /proc/kallsyms | cut -d' ' -f1)
word() {{ for shift in 0 8 16 24 32 40 48 56; do printf "\\\\$(printf %o $(($1 >> shift & 255)))"; done; }}
entry() {{ word $((start + $1)); word $((start + $2)); word 0; }}
{{ entry 0x200010 0x300000; entry 0x100010 0x200000; entry 0x30 0x100000; entry 0x10 0x20; entry -0x100 5; }} >entries
BRANCH_ENTRIES=entries take trimmed --fexit {FUNCTION} --when error -- validate 1

grep -E 'bpf_call_base|snapshot|static_call_return0|bpf_get_smp' /proc/kallsyms >out/kallsyms
sleep 1
grep -c _perfscope /proc/kallsyms >out/left
cat /sys/kernel/tracing/kprobe_events >>out/left
"""


@pytest.fixture(scope="module", params=["6.1", "6.12"])
def guest(request: pytest.FixtureRequest, perfscope: str, tmp_path_factory: pytest.TempPathFactory) -> Result:
    folder = tmp_path_factory.mktemp("snapshot")
    program = compile_here("validate.c", folder / "validate", "-static", "-pthread")
    hardware = compile_here("hardware.c", folder / "hardware.so", "-shared", "-fPIC")
    module = Archive("amd64").module(request.param, "dummy").read_bytes()
    (folder / "dummy.ko").write_bytes(module if module.startswith(b"\x7fELF") else lzma.decompress(module))
    files: list[str | Path] = [perfscope, program, hardware, folder / "dummy.ko"]
    return Guest(arch="amd64", kernel=request.param).run(SCRIPT, files).check()


def taken(guest: Result, name: str) -> Any:
    assert guest.text(name), guest.text(f"{name}.said")
    return json.loads(guest.text(name))


@pytest.mark.parametrize("probe", PROBES)
def test_hits_come_with_their_values_and_stacks(guest: Result, probe: str) -> None:
    result = taken(guest, probe)
    (path,) = result["paths"]
    expected = (2, -2) if probe in ["kretprobe", "fexit"] else (3, None)
    assert [(thread["hits"], thread["value"]) for thread in path["threads"]] == [expected]
    assert (result["calls"], result["dropped"]) == (3, 0)
    stack = [frame["function"] for frame in path["stack"]]
    assert stack[0] == ("__x64_sys_openat" if probe == "kretprobe" else FUNCTION)
    assert stack.index("do_syscall_64") < stack.index("main")
    assert [finding["kind"] for finding in result["trust"]["findings"]] == ["no_branch_snapshot"]


@pytest.mark.parametrize("probe", PROBES)
def test_the_capture_comes_first(guest: Result, probe: str) -> None:
    assert_capture_comes_first(guest.files[f"{probe}.program"], guest.text("kallsyms"))


def test_the_whole_system(guest: Result) -> None:
    result = taken(guest, "everything")
    threads = [(thread["comm"], thread["value"]) for path in result["paths"] for thread in path["threads"]]
    assert (threads, result["calls"]) == ([("mkdir", -17)] * 2, 3)


def test_the_way_from_the_function_to_the_helper_is_trimmed(guest: Result) -> None:
    (path,) = taken(guest, "trimmed")["paths"]
    inside = [[step[end][0]["function"] == FUNCTION for end in ["from", "to"]] for step in path["branches"]]
    assert inside == [[False, True], [True, True], [True, False]]


def test_a_function_of_a_module(guest: Result) -> None:
    (path,) = taken(guest, "module")["paths"]
    assert (path["stack"][0]["function"], path["threads"][0]["value"]) == ("dummy_dev_init", 0)


def test_mistakes_are_explained(guest: Result) -> None:
    assert "has no return value to test" in guest.text("void.said")
    assert f"did you mean {FUNCTION}" in guest.text("unknown.said")


def test_nothing_is_left(guest: Result) -> None:
    assert guest.text("left") == "0\n"
