"""Real Linux kernels under QEMU, for what a check may not or cannot do on the host.

    result = Guest(kernel="6.12").run("perfscope stat true", [static_build("arm64")])

`python -m guest --help`, from the checks folder, does the same from a shell.
"""

from .build import compile_c, static_build
from .machine import Arch, Guest, Result

__all__ = ["Arch", "Guest", "Result", "compile_c", "static_build"]
