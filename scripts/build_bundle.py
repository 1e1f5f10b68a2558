"""Builds the native parts of the bundle: the two Go programs and the three C libraries.

The Makefile runs it. The wheel's build hook and build_release.py import it.
"""

from __future__ import annotations

import argparse
import functools
import os
import platform
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NATIVE = ROOT / "python" / "native"
GLIBC = "2.17"
VERSION: str = runpy.run_path(str(ROOT / "python" / "treadle" / "_version.py"))["__version__"]
# Go's names of the architectures, and everyone else's.
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
C_FLAGS = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden", "-pthread"]
_LICENCE = re.compile(r"(?i)(licen[cs]e|copying|notice|patents)(?!.*\.go$)")


def this_architecture() -> str:
    for architecture, machine in MACHINES.items():
        if (platform.system(), platform.machine()) == ("Linux", machine):
            return architecture
    here = f"{platform.system()} on {platform.machine()}"
    sys.exit(f"Treadle runs on Linux, on {' or '.join(MACHINES.values())}, and this is {here}.")


def build_binary(output: Path, architecture: str) -> None:
    """Builds treadle, and treadle-nvml beside it."""
    # gRPC's trace pages use templates, which stop the linker from dropping 9 MB of unused methods.
    flags = ["-trimpath", "-tags=grpcnotrace", f"-ldflags=-s -w -X main.version={VERSION}"]
    _go("build", *flags, "-o", output, "./cmd/treadle", CGO_ENABLED="0", GOARCH=architecture)
    _build_nvml(output.with_name("treadle-nvml"), architecture)


def _build_nvml(output: Path, architecture: str) -> None:
    # go-nvml asks the linker to leave NVML's functions unresolved, an option that zig refuses.
    # So the option is dropped, and a placeholder of the library's name resolves them.
    sources = _go("list", "-f={{.Dir}}", "github.com/NVIDIA/go-nvml/pkg/nvml", CGO_ENABLED="1")
    header = (Path(sources.strip()) / "nvml.h").read_text()
    functions = sorted(set(re.findall(r"DECLDIR .*?(nvml\w+)", header)))
    compiler = _compiler(architecture)
    with tempfile.TemporaryDirectory() as name:
        source, linker = Path(name) / "nvml.c", Path(name) / "link.py"
        exported = '__attribute__((visibility("default")))'
        source.write_text("".join(f"{exported} void {each}(void) {{}}\n" for each in functions))
        placeholder = _link(architecture, Path(name) / "libnvidia-ml.so.1", source)
        # No driver has every function, so each must be bound only when it is called.
        command = [*compiler, "-Wl,-z,lazy", str(placeholder)]
        linker.write_text(
            "import os, sys\n"
            "kept = [word for word in sys.argv[1:] if '--unresolved-symbols' not in word]\n"
            f"os.execv(sys.executable, {command!r} + kept)\n"
        )
        flags = [
            "-trimpath",
            f'-ldflags=-s -w "-extld={shlex.join([sys.executable, str(linker)])}"',
        ]
        variables = {"CGO_ENABLED": "1", "GOARCH": architecture, "CC": shlex.join(compiler)}
        _go("build", *flags, "-o", output, "./cmd/treadle-nvml", **variables)


def _go(*arguments: str | Path, **variables: str) -> str:
    environment = {**os.environ, **variables}
    return subprocess.check_output(["go", *arguments], cwd=ROOT, env=environment, text=True)


def build_libraries(folder: Path, architecture: str) -> None:
    link = functools.partial(_link, architecture)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        # An empty library of TensorFlow's name makes the loader bind the ops to the real one,
        # which Python has loaded privately by then.
        (scratch / "empty.c").write_text("void treadle_placeholder(void) {}\n")
        framework = link(scratch / "libtensorflow_framework.so.2", scratch / "empty.c")
        client_sources = [NATIVE / name for name in ("client.c", "python_strings.c")]
        client = link(scratch / "libtreadle_client.so", *client_sources)
        ops = link(scratch / "libtreadle_ops.so", NATIVE / "ops.c", client, framework)
        plugin = [NATIVE / name for name in ("filesystem.c", "open_file.c", "file_client.c")]
        files = link(scratch / "libtreadle_files.so", *plugin, client, framework)
        for library in (client, files, ops):
            library.replace(folder / library.name)


def _compiler(architecture: str) -> list[str]:
    target = f"{MACHINES[architecture]}-linux-gnu.{GLIBC}"
    return [sys.executable, "-m", "ziglang", "cc", "-target", target]


def _link(architecture: str, output: Path, *inputs: Path) -> Path:
    shared = [*_compiler(architecture), "-shared", "-fPIC", "-s"]
    linker = [f"-Wl,-soname,{output.name}", "-Wl,--no-as-needed", "-Wl,-rpath,$ORIGIN"]
    subprocess.run([*shared, *C_FLAGS, *linker, "-o", output, *inputs], check=True)
    return output


def write_notices(output: Path) -> None:
    """Gathers the licences of the code in the programs, which ask to travel with any copy."""
    template = "-f={{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}"
    listed = _go("list", "-deps", "-tags=grpcnotrace", template, "./cmd/...", CGO_ENABLED="1")
    modules = dict(line.split("\t") for line in listed.splitlines() if line)
    # Some builds of Go leave its licence out. These modules are its authors', and have the same.
    modules["Go"] = next(path for name, path in modules.items() if name.startswith("golang.org/x/"))
    with output.open("wb") as notices:
        for name, folder in sorted(modules.items()):
            files = [file for file in Path(folder).iterdir() if _LICENCE.match(file.name)]
            if not files:
                sys.exit(f"{name} has no licence file in {folder}, so it cannot be shipped.")
            for file in sorted(filter(Path.is_file, files)):
                notices.write(f"==== {name}: {file.name}\n\n".encode() + file.read_bytes() + b"\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, help="where to write treadle; treadle-nvml goes beside it"
    )
    parser.add_argument("--libraries", type=Path, help="the folder for the C libraries")
    arguments = parser.parse_args()
    if arguments.binary:
        build_binary(arguments.binary.resolve(), this_architecture())
    if arguments.libraries:
        build_libraries(arguments.libraries.resolve(), this_architecture())
