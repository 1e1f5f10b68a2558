"""Finding Java, and resolving Hadoop's jars with Maven."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from . import PACKAGE, REPOSITORY, SandboxError
from .files import last_lines, locked

_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
_MAVEN_TIMEOUT_S = 1200


def find_java_home(hadoop_version: str) -> Path:
    """Return the Java installation to run this version of Hadoop with."""
    configured = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(configured, "bin")) if configured else None)
    if java is None and configured:
        raise SandboxError(f"JAVA_HOME is {configured}, which has no bin/java; correct or unset it")
    if java is None:
        raise SandboxError("java is not on PATH; install a JDK (17 works) or set JAVA_HOME")

    # The java on PATH may be a version manager's script, so its location says nothing.
    settings = subprocess.run(
        [java, "-XshowSettings:properties", "-version"],
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    ).stderr
    home = re.search(r"java\.home = (.+)", settings)
    release = re.search(r"java\.specification\.version = (\d+)", settings)
    if home is None or release is None:
        raise SandboxError(f"{java} does not run; install a JDK (17 works) or set JAVA_HOME")
    # Older Hadoop calls Subject.getSubject, which throws from Java 23 on.
    if int(release[1]) >= 23 and tuple(map(int, hadoop_version.split("."))) < (3, 4, 3):
        raise SandboxError(
            f"Hadoop {hadoop_version} cannot run on Java {release[1]}; set JAVA_HOME to a JDK 17"
        )
    return Path(home[1])


def fetch(version: str) -> Path:
    """Return the folder of a Hadoop version's jars, resolving them if need be."""
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise SandboxError(f"{version!r} is not a Hadoop version such as 3.3.6")
    folder = REPOSITORY / ".tools" / "hadoop" / version
    digest_file = folder / "pom.sha256"
    digest = hashlib.sha256((PACKAGE / "pom.xml").read_bytes()).hexdigest()
    with locked(folder):
        if not (digest_file.exists() and digest_file.read_text() == digest):
            digest_file.unlink(missing_ok=True)
            _resolve(version, folder)
            digest_file.write_text(digest)
    return folder / "lib"


def _resolve(version: str, folder: Path) -> None:
    java_home = find_java_home(version)
    maven = shutil.which("mvn")
    if maven is None:
        raise SandboxError("mvn is not on PATH; install Maven, which fetches Hadoop's jars")
    print(f"Fetching Hadoop {version} with Maven", file=sys.stderr)
    shutil.rmtree(folder / "lib", ignore_errors=True)
    # Maven writes beside the POM, so it gets a copy.
    shutil.copyfile(PACKAGE / "pom.xml", folder / "pom.xml")
    log = folder / "maven.log"
    command = [
        maven,
        "--batch-mode",
        _COPY_DEPENDENCIES,
        f"-Dhadoop.version={version}",
        "-DincludeScope=runtime",
        "-DoutputDirectory=lib",
    ]
    try:
        with log.open("wb") as output:
            subprocess.run(
                command,
                cwd=folder,
                env={**os.environ, "JAVA_HOME": str(java_home)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=_MAVEN_TIMEOUT_S,
                check=True,
            )
    except subprocess.SubprocessError as error:
        raise SandboxError(f"Maven could not fetch Hadoop {version}\n{last_lines(log)}") from error

    # Some releases bring a second logging back end, of which SLF4J would complain on every start.
    for jar in [*folder.glob("lib/slf4j-log4j12-*.jar"), *folder.glob("lib/log4j-1.*.jar")]:
        jar.unlink()
