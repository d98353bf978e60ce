"""Each way of getting perfscope gives one that does the main job. It builds four times, so CI leaves it out.

    pytest checks/release.py       before a release, with everything committed

The builds share CARGO_TARGET_DIR, or else target/, so that the dependencies are built once.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from guest import Arch, Guest, compile_c

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
WORKLOAD = ROOT / "crates/perfscope/tests/cli/programs/hot.c"
# Nothing but the two programs, a place for temporary files, and the kernel's own file systems.
IN_AN_EMPTY_ROOT = """set -e
mkdir -p root/proc root/sys root/tmp
cp {binary} root/perfscope
cp hot root
mount --rbind /proc root/proc
mount --rbind /sys root/sys
chroot root /perfscope profile -- /hot 300
"""


def run(*command: str | Path, cwd: Path) -> str:
    """What it printed to standard error."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def workload(arch: Arch, folder: Path) -> Path:
    return compile_c(arch, WORKLOAD.read_text(), folder / "hot", "-O1", "-fomit-frame-pointer", "-pthread")


def assert_profiled(remarks: str, page: str) -> None:
    hottest = re.search(r"Self +Total +Function\n +([\d.]+)% +[\d.]+%  spin\b", remarks)
    assert hottest and float(hottest[1]) > 50, remarks
    assert sum(map(float, re.findall(r"\(([\d.]+)%\) \w+ cut short", remarks))) < 10, remarks
    assert "hot 300</h1>" in page and "spin" in page


def install_and_profile(folder: Path, *source: str | Path, cwd: Path) -> None:
    # Cargo would take what it built from one copy of our sources for another's, before and afterwards.
    forget: list[str | Path] = ["cargo", "clean", "--release", "--workspace", "--target-dir", TARGET]
    run(*forget, cwd=ROOT)
    try:
        run("cargo", "install", "--locked", "--root", folder, "--target-dir", TARGET, *source, cwd=cwd)
    finally:
        run(*forget, cwd=ROOT)
    remarks = run(folder / "bin/perfscope", "profile", "--", workload("amd64", folder), "300", cwd=folder)
    assert_profiled(remarks, (folder / "profile.html").read_text())


@pytest.fixture(scope="module")
def dist() -> Path:
    run(ROOT / "release/build", cwd=ROOT)
    return ROOT / "dist"


def test_the_x86_64_binary_runs_in_an_empty_root(dist: Path, tmp_path: Path) -> None:
    workload("amd64", tmp_path)
    script = IN_AN_EMPTY_ROOT.format(binary=dist / "perfscope-x86_64")
    remarks = run("unshare", "--map-root-user", "--mount", "sh", "-c", script, cwd=tmp_path)
    assert_profiled(remarks, (tmp_path / "root/profile.html").read_text())


def test_the_arm64_binary_runs_in_an_empty_root(dist: Path, tmp_path: Path) -> None:
    script = IN_AN_EMPTY_ROOT.format(binary="perfscope-aarch64") + "cp root/profile.html out"
    result = Guest().run(script, [dist / "perfscope-aarch64", workload("arm64", tmp_path)]).check()
    assert_profiled(result.stderr, result.text("profile.html"))


def test_an_install_from_git(tmp_path: Path) -> None:
    install_and_profile(tmp_path, "--git", ROOT.as_uri(), "perfscope", cwd=tmp_path)


def test_an_install_from_the_packages(tmp_path: Path) -> None:
    run("cargo", "package", "--locked", "--workspace", "--no-verify", "--target-dir", tmp_path, cwd=ROOT)
    unpacked = {}
    for package in (tmp_path / "package").glob("*.crate"):
        run("tar", "--extract", "--file", package, cwd=tmp_path)
        folder = unpacked[package.stem.rpartition("-")[0]] = tmp_path / package.stem
        assert "Permission is hereby granted" in (folder / "LICENSE-MIT").read_text()
        assert (folder / "LICENSE-APACHE").exists() and (folder / "README.md").exists()
    command = unpacked.pop("perfscope")
    # The libraries are in no registry before they are published, so their entries in the lock file must change.
    patches = [f"--config=patch.crates-io.{name}.path='{folder}'" for name, folder in unpacked.items()]
    run("cargo", "update", "--workspace", *patches, cwd=command)
    install_and_profile(tmp_path, "--path", command, *patches, cwd=tmp_path)
