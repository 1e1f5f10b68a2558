"""Running Hadoop's classes: the daemons, and the commands for the user's PATH."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import PACKAGE
from .settings import HDFS_USER, NODE_MANAGERS, YARN_USER
from .state import Folder

_FLAGS = (
    # Java 8 does not know the --add flags.
    "-XX:+IgnoreUnrecognizedVMOptions",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-exports=java.base/sun.net.dns=ALL-UNNAMED",
    "--add-exports=java.base/sun.net.util=ALL-UNNAMED",
    # Five JVMs start at once on as few as two cores.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xms64m",
    "-Xmx512m",
    "-Djava.net.preferIPv4Stack=true",
)


@dataclass(frozen=True)
class Daemon:
    name: str
    main_class: str
    user: str


NAME_NODE = Daemon("namenode", "org.apache.hadoop.hdfs.server.namenode.NameNode", HDFS_USER)
HDFS_DAEMONS = (
    NAME_NODE,
    Daemon("datanode", "org.apache.hadoop.hdfs.server.datanode.DataNode", HDFS_USER),
)
RESOURCE_MANAGER = Daemon(
    "resourcemanager", "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager", YARN_USER
)
YARN_DAEMONS = (
    RESOURCE_MANAGER,
    *(
        Daemon(name, "org.apache.hadoop.yarn.server.nodemanager.NodeManager", YARN_USER)
        for name in NODE_MANAGERS
    ),
)


@dataclass(frozen=True)
class Runtime:
    java_home: Path
    jars: Path

    @property
    def classpath(self) -> str:
        return f"{self.jars}/*"

    def start(self, daemon: Daemon, folder: Folder, *arguments: str) -> subprocess.Popen[bytes]:
        """Start a daemon, detached from the terminal, with its configuration already written."""
        home = folder.daemons / daemon.name
        (home / "tmp").mkdir(exist_ok=True)
        command = [
            str(self.java_home / "bin" / "java"),
            *_FLAGS,
            f"-Djava.io.tmpdir={home / 'tmp'}",
            f"-Dhadoop.log.dir={folder.logs}",
            "-cp",
            f"{home / 'conf'}:{self.classpath}",
            daemon.main_class,
            *arguments,
        ]
        # Nothing else is passed on: the caller's Hadoop variables may belong to another cluster.
        environment = {
            "HADOOP_USER_NAME": daemon.user,
            "JAVA_HOME": str(self.java_home),
            "LANG": "C.UTF-8",
            "PATH": os.environ.get("PATH", os.defpath),
        }
        with (folder.logs / f"{daemon.name}.log").open("ab") as log:
            return subprocess.Popen(
                command,
                cwd=home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def install_commands(self, folder: Folder) -> None:
        """Write the `hadoop`, `hdfs` and `yarn` commands."""
        folder.bin.mkdir()
        java = [str(self.java_home / "bin" / "java"), *_FLAGS]
        (folder.bin / "java-command").write_text("".join(f"{word}\n" for word in java))
        (folder.bin / "jars").symlink_to(self.jars)
        for name in ("hadoop", "hdfs", "yarn"):
            shutil.copyfile(PACKAGE / "command.sh", folder.bin / name)
            (folder.bin / name).chmod(0o755)
