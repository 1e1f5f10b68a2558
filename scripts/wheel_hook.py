"""Puts the programs and the C libraries into the wheel, so that `pip install .` is enough."""

from __future__ import annotations

import importlib
import platform
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface):
    _scratch: Path | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return  # the checkout's own bin/ and lib/ serve, which `make setup` builds
        if shutil.which("go") is None:
            sys.exit("Building Treadle needs Go, and `go` is not on the PATH.")
        sys.path.insert(0, str(Path(self.root) / "scripts"))
        bundle = importlib.import_module("build_bundle")
        self._scratch = Path(tempfile.mkdtemp(prefix="treadle-wheel-"))
        bundle.build_binary(self._scratch / "bin" / "treadle")
        bundle.build_libraries(self._scratch / "lib")
        build_data["force_include"][str(self._scratch)] = "treadle"
        build_data["pure_python"] = False
        glibc = bundle.GLIBC.replace(".", "_")
        build_data["tag"] = f"py3-none-manylinux_{glibc}_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch)
