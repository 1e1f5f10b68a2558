"""Builds the native parts of the bundle: the Go binary and the two C libraries.

The Makefile runs it, and the wheel's build hook imports it.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NATIVE = ROOT / "python" / "native"
GLIBC = "2.17"
C_FLAGS = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden", "-pthread"]


def build_binary(output: Path) -> None:
    # gRPC's trace pages use templates, which stop the linker from dropping 9 MB of unused methods.
    flags = ["-trimpath", "-tags=grpcnotrace", "-ldflags=-s -w"]
    subprocess.run(
        ["go", "build", *flags, "-o", output, "./cmd/treadle"],
        cwd=ROOT,
        env={**os.environ, "CGO_ENABLED": "0"},
        check=True,
    )


def build_libraries(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        # An empty library of TensorFlow's name makes the loader bind the ops to the real one,
        # which Python has loaded privately by then.
        (scratch / "empty.c").write_text("void treadle_placeholder(void) {}\n")
        framework = _link(scratch / "libtensorflow_framework.so.2", scratch / "empty.c")
        client = _link(scratch / "libtreadle_client.so", NATIVE / "client.c")
        ops = _link(scratch / "libtreadle_ops.so", NATIVE / "ops.c", client, framework)
        for library in (client, ops):
            library.replace(folder / library.name)


def _link(output: Path, *inputs: Path) -> Path:
    compiler = [sys.executable, "-m", "ziglang", "cc"]
    target = ["-target", f"{platform.machine()}-linux-gnu.{GLIBC}", "-shared", "-fPIC", "-s"]
    linker = [f"-Wl,-soname,{output.name}", "-Wl,--no-as-needed", "-Wl,-rpath,$ORIGIN"]
    subprocess.run([*compiler, *target, *C_FLAGS, *linker, "-o", output, *inputs], check=True)
    return output


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="where to write the treadle binary")
    parser.add_argument("--libraries", type=Path, help="the folder for the C libraries")
    arguments = parser.parse_args()
    if arguments.binary:
        build_binary(arguments.binary.resolve())
    if arguments.libraries:
        build_libraries(arguments.libraries.resolve())
