"""Pairs of NameNodes and ResourceManagers. With no ZooKeeper, the sandbox picks the active ones."""

from __future__ import annotations

from . import kerberos, processes
from .mode import NAME_NODE, RESOURCE_MANAGER, role_of
from .state import Folder, State
from .users import HDFS_USER, YARN_USER

NAME_SERVICE = "sandbox"
PAIRED_ROLES = (NAME_NODE, RESOURCE_MANAGER)


def id_of(daemon: str) -> str:
    """Return Hadoop's name for one of a pair, such as nn1 or rm2."""
    return ("nn" if role_of(daemon) == NAME_NODE else "rm") + daemon[-1]


def client_settings(state: State) -> dict[str, object]:
    def ids(role: str) -> str:
        return ",".join(map(id_of, state.mode.daemons(role)))

    return {
        "fs.defaultFS": f"hdfs://{NAME_SERVICE}",
        "dfs.nameservices": NAME_SERVICE,
        f"dfs.ha.namenodes.{NAME_SERVICE}": ids(NAME_NODE),
        f"dfs.client.failover.proxy.provider.{NAME_SERVICE}": (
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
        "dfs.replication": 2,
        "yarn.resourcemanager.ha.enabled": "true",
        "yarn.resourcemanager.ha.automatic-failover.enabled": "false",
        "yarn.resourcemanager.ha.rm-ids": ids(RESOURCE_MANAGER),
        "yarn.resourcemanager.cluster-id": NAME_SERVICE,
    }


def daemon_settings(daemon: str, folder: Folder) -> dict[str, object]:
    if role_of(daemon) == NAME_NODE:
        return {
            "dfs.ha.namenode.id": id_of(daemon),
            "dfs.namenode.shared.edits.dir": f"file://{folder.shared}/edits",
        }
    if role_of(daemon) == RESOURCE_MANAGER:
        return {"yarn.resourcemanager.ha.id": id_of(daemon)}
    return {}


def promote(folder: Folder, state: State, daemon: str) -> None:
    """Make a standby active, as its administrator would. Its partner must not be."""
    user, command = YARN_USER, [str(folder.bin / "yarn"), "rmadmin"]
    if role_of(daemon) == NAME_NODE:
        user, command = HDFS_USER, [str(folder.bin / "hdfs"), "haadmin"]
    login = kerberos.variables(folder, user) if state.mode.kerberos else {"HADOOP_USER_NAME": user}
    # It asks the partner first, which may be dead.
    no_retries = ["-D", "ipc.client.connect.max.retries=0"]
    command += [*no_retries, "-transitionToActive", "--forceactive", id_of(daemon)]
    processes.run(command, login, f"making {daemon} active")
