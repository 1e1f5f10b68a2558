"""Running Hadoop's classes: the daemons, and the commands for the user's PATH."""

from __future__ import annotations

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import PACKAGE, processes
from .mode import DATA_NODE, NAME_NODE, NODE_MANAGER, RESOURCE_MANAGER, role_of
from .state import Folder
from .users import HDFS_USER, YARN_USER

_FLAGS = (
    # Java 8 does not know the --add flags.
    "-XX:+IgnoreUnrecognizedVMOptions",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-exports=java.base/sun.net.dns=ALL-UNNAMED",
    "--add-exports=java.base/sun.net.util=ALL-UNNAMED",
    # Five or more JVMs start at once on as few as two cores.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xms64m",
    "-Xmx512m",
    "-Djava.net.preferIPv4Stack=true",
)

# These shorten a daemon's start, most of which is loading classes.
_DAEMON_FLAGS = (
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    # Below this size, loaded classes set off no full collection.
    "-XX:MetaspaceSize=128m",
)

_USERS_AND_CLASSES = {
    NAME_NODE: (HDFS_USER, "hdfs.server.namenode.NameNode"),
    DATA_NODE: (HDFS_USER, "hdfs.server.datanode.DataNode"),
    RESOURCE_MANAGER: (YARN_USER, "yarn.server.resourcemanager.ResourceManager"),
    NODE_MANAGER: (YARN_USER, "yarn.server.nodemanager.NodeManager"),
}


@dataclass(frozen=True)
class Runtime:
    java_home: Path
    jars: Path

    @property
    def classpath(self) -> str:
        return f"{self.jars}/*"

    def _java(self, folder: Folder) -> list[str]:
        java = [str(self.java_home / "bin" / "java"), *_FLAGS]
        if folder.krb5_conf.exists():
            java.append(f"-Djava.security.krb5.conf={folder.krb5_conf}")  # It ignores KRB5_CONFIG.
        return java

    def start(self, daemon: str, folder: Folder, *arguments: str) -> subprocess.Popen[bytes]:
        """Start a daemon whose configuration is already written."""
        user, main_class = _USERS_AND_CLASSES[role_of(daemon)]
        home = folder.daemons / daemon
        (home / "tmp").mkdir(exist_ok=True)
        command = [
            *self._java(folder),
            *_DAEMON_FLAGS,
            f"-Djava.io.tmpdir={home / 'tmp'}",
            f"-Dhadoop.log.dir={folder.logs}",
            "-cp",
            f"{home / 'conf'}:{self.classpath}",
            f"org.apache.hadoop.{main_class}",
            *arguments,
        ]
        variables = {"HADOOP_USER_NAME": user, "JAVA_HOME": str(self.java_home)}
        return processes.start(command, home, variables, folder.log(daemon))

    def install_commands(self, folder: Folder) -> None:
        """Write the `hadoop`, `hdfs` and `yarn` commands."""
        folder.bin.mkdir()
        java = self._java(folder)
        (folder.bin / "java-command").write_text("".join(f"{word}\n" for word in java))
        (folder.bin / "jars").symlink_to(self.jars)
        for name in ("hadoop", "hdfs", "yarn"):
            shutil.copyfile(PACKAGE / "command.sh", folder.bin / name)
            (folder.bin / name).chmod(0o755)
