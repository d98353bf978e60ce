"""Cargo keeps the crates' dependencies one way. This does the same for the modules of each crate."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

SOURCES = sorted((Path(__file__).resolve().parent.parent / "crates").glob("*/src"))


def product_code(module: Path) -> str:
    """The code of a file or a folder, without comments and tests."""
    files = [module] if module.is_file() else list(module.rglob("*.rs"))
    texts = [file.read_text() for file in files if not re.search("test", str(file.relative_to(module.parent)))]
    return re.sub(r"//.*", "", "".join(text.split("#[cfg(test)]\nmod tests {")[0] for text in texts))


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.parent.name)
def test_modules_depend_one_way(source: Path) -> None:
    modules = {path.stem: product_code(path) for path in source.iterdir()}
    root = modules.pop("lib", "") + modules.pop("main", "")
    exported = [(module, re.findall(r"\w+", items)) for module, items in re.findall(r"use (\w+)::([^;]+);", root)]
    home = {item: module for module, items in exported if module in modules for item in items} | {m: m for m in modules}

    def used_by(module: str) -> set[str]:
        words = re.findall(r"\w+", " ".join(re.findall(r"crate::(\w+|\{[^;]*\})", modules[module])))
        return {home[word] for word in words if word in home} - {module}

    uses = {module: used_by(module) for module in modules}
    assert any(uses.values())
    TopologicalSorter(uses).prepare()
