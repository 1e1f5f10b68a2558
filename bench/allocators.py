"""Finds tcmalloc, which can double tf.data's speed, and puts an allocator under a process."""

import ctypes.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

GLIBC = "glibc"
TCMALLOC = "tcmalloc"
TCMALLOC_PACKAGE = "libtcmalloc-minimal4"

_APT_TIMEOUT_SECONDS = 300


def available() -> list[str]:
    """Installs tcmalloc first, if it is missing and this is root on Debian."""
    if not _tcmalloc_library() and os.geteuid() == 0 and shutil.which("apt-get"):
        _install_tcmalloc()
    return [GLIBC, TCMALLOC] if _tcmalloc_library() else [GLIBC]


def environment(allocator: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    if allocator == TCMALLOC:
        return {**inherited, "LD_PRELOAD": _tcmalloc_library() or ""}
    return inherited


def require_loaded(allocator: str) -> None:
    """The loader only warns of a library that it cannot preload."""
    if allocator == TCMALLOC and "libtcmalloc" not in Path("/proc/self/maps").read_text():
        raise RuntimeError("tcmalloc was not preloaded")


def _tcmalloc_library() -> str | None:
    return ctypes.util.find_library("tcmalloc_minimal")


def _install_tcmalloc() -> None:
    print(f"Installing {TCMALLOC_PACKAGE}", file=sys.stderr)
    for arguments in ["update"], ["install", "-y", TCMALLOC_PACKAGE]:
        try:
            subprocess.run(
                ["apt-get", "-qq", *arguments],
                env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                timeout=_APT_TIMEOUT_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError as failure:
            print(failure, file=sys.stderr)
