"""Kernel names on a real kernel: under each restriction, and after a restart has moved it."""

import itertools
from pathlib import Path

import pytest
from guest import Guest, Result

GUEST = Guest(arch="amd64")
SETTINGS = list(itertools.product(range(3), (1, 2), ("root", "user")))
WORK = "-e cpu-clock -c 1000000 -- dd if=/dev/zero of=/dev/null bs=1M count=400"


def export(name: str, label: str) -> str:
    return f"perfscope export -f --format folded -i {name}.data -o - >out/{label} 2>&1"


@pytest.fixture(scope="module")
def first_boot(perfscope: str) -> Result:
    script = [
        f"perfscope record -q -o out/stored.data {WORK}",
        f"perfscope record -q --no-names -o out/bare.data {WORK}",
        "chmod -R a+rwX out",
    ]
    for restriction, paranoid, user in SETTINGS:
        label = f"{restriction}-{paranoid}-{user}"
        script += [
            f"sysctl -qw kernel.kptr_restrict={restriction} kernel.perf_event_paranoid={paranoid}",
            f"su {user} -c 'PATH=/job:$PATH; cd /job; {export('out/bare', label)}'",
        ]
    script += ["sysctl -qw kernel.kptr_restrict=2", f"perfscope record -q -o hidden.data {WORK}"]
    script += ["sysctl -qw kernel.kptr_restrict=0", export("hidden", "hidden"), export("out/stored", "stored")]
    return GUEST.run("\n".join(["set -e", *script]), [perfscope]).check()


def test_names_appear_exactly_where_the_kernel_shows_addresses(first_boot: Result) -> None:
    for restriction, paranoid, user in SETTINGS:
        text = first_boot.text(f"{restriction}-{paranoid}-{user}")
        is_real = restriction < 2 if user == "root" else (restriction, paranoid) == (0, 1)
        assert (is_named(text), "shows zeros" in text) == (is_real, not is_real), (restriction, paranoid, user, text)


def test_a_recording_made_blind_is_not_named_later(first_boot: Result) -> None:
    assert not is_named(first_boot.text("hidden")) and "hid its address" in first_boot.text("hidden")


def test_after_a_restart_only_stored_names_are_used(first_boot: Result, perfscope: str, tmp_path: Path) -> None:
    first_boot.save(tmp_path)
    script = [export("bare", "bare"), export("stored", "stored")]
    # Without KASLR the second boot's base is one that KASLR all but never picks.
    guest = Guest(arch="amd64", boot_options="nokaslr")
    second = guest.run("\n".join(script), [perfscope, tmp_path / "bare.data", tmp_path / "stored.data"]).check()
    assert not is_named(second.text("bare")) and "another boot" in second.text("bare")
    assert is_named(second.text("stored")) and second.text("stored") == first_boot.text("stored")


def is_named(folded: str) -> bool:
    """Whether the function that fills dd's buffer, under any of its names, is there."""
    return any(name in folded for name in (";read_zero ", "clear_user", "rep_stos"))
