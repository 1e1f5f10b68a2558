"""Questions and requests to the daemons over HTTP, so that none has to start a JVM."""

from __future__ import annotations

import json
import urllib.parse
import urllib.request
from typing import Any

from . import settings
from .mode import NAME_NODE, RESOURCE_MANAGER, role_of
from .state import State
from .users import HDFS_USER, YARN_USER, ordinary_users

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _request(address: str, path: str, method: str = "GET", body: Any = None, **query: str) -> Any:
    url = f"http://{address}{urllib.parse.quote(path)}?{urllib.parse.urlencode(query)}"
    request = urllib.request.Request(url, method=method, headers={"Accept": "application/json"})
    if body is not None:
        request.data = json.dumps(body).encode()
        request.add_header("Content-Type", "application/json")
    with _DIRECT.open(request, timeout=30) as response:
        return json.loads(response.read() or "null")


def address_of(state: State, daemon: str) -> str:
    service = {NAME_NODE: "http-address", RESOURCE_MANAGER: "webapp.address"}
    return state.address(f"{daemon}.{service.get(role_of(daemon), 'http.address')}")


def _bean(state: State, daemon: str, name: str) -> dict[str, Any]:
    beans = _request(address_of(state, daemon), "/jmx", qry=f"Hadoop:name={name},*")["beans"]
    return dict(beans[0]) if beans else {}


def ha_state(state: State, daemon: str) -> str:
    """Return "active" or "standby" for a NameNode or ResourceManager that has started."""
    if role_of(daemon) == NAME_NODE:
        return str(_bean(state, daemon, "NameNodeStatus").get("State"))
    info = _request(address_of(state, daemon), "/ws/v1/cluster/info")["clusterInfo"]
    return str(info["haState"]).lower() if info["state"] == "STARTED" else "starting"


def active(state: State, role: str) -> str | None:
    """Return the NameNode or ResourceManager that serves clients, if one does."""
    return next((name for name in state.running(role) if ha_state(state, name) == "active"), None)


def left_safe_mode(state: State, name_node: str) -> bool:
    return _bean(state, name_node, "FSNamesystemState").get("FSState") == "Operational"


def serves(state: State, data_node: str, name_nodes: list[str]) -> bool:
    """Tell whether each of these NameNodes can place blocks on a DataNode."""
    links = json.loads(_bean(state, data_node, "DataNodeInfo").get("BPServiceActorInfo") or "[]")
    if sum(link["ActorState"] == "RUNNING" for link in links) < len(name_nodes):
        return False
    address = state.address(f"{data_node}.address")
    for name in name_nodes:
        live = json.loads(_bean(state, name, "NameNodeInfo").get("LiveNodes") or "{}")
        # Capacity comes with the first heartbeat.
        if not any(node["xferaddr"] == address and node["remaining"] for node in live.values()):
            return False
    return True


def gpus_by_node(state: State, manager: str, since: float = 0) -> dict[int, int]:
    """Return the GPUs of each running NodeManager, by its port.

    Only those count that have checked their health since a time, which tells a restarted one from
    the ResourceManager's memory of the last.
    """
    address = address_of(state, manager)
    nodes = _request(address, "/ws/v1/cluster/nodes", states="RUNNING")["nodes"] or {}
    return {
        int(node["id"].rpartition(":")[2]): sum(
            resource["value"]
            for part in ("usedResource", "availableResource")
            if part in node  # It is absent until the scheduler has heard of the node.
            for resource in node[part]["resourceInformations"]["resourceInformation"]
            if resource["name"] == settings.GPU
        )
        for node in nodes.get("node", [])
        if node["lastHealthUpdate"] >= since * 1000
    }


def create_label(state: State, manager: str) -> None:
    """Create the node label, and put it on no node."""
    if state.mode.settings.get("yarn.node-labels.enabled") == "false":
        return
    address = address_of(state, manager)
    labels = {"nodeLabelInfo": [{"name": settings.LABEL, "exclusivity": True}]}
    query = {"user.name": YARN_USER}
    _request(address, "/ws/v1/cluster/add-node-labels", "POST", labels, **query)


def create_folders(state: State, name_node: str) -> None:
    """Create the HDFS folders that an administrator would."""
    folders = [
        ("/tmp", HDFS_USER, "supergroup", "1777"),
        (settings.AGGREGATED_LOGS, YARN_USER, "hadoop", "1777"),
        *((f"/user/{user}", user, "users", "755") for user in ordinary_users()),
    ]
    for path, owner, group, mode in folders:
        for operation in (
            {"op": "MKDIRS"},
            {"op": "SETPERMISSION", "permission": mode},
            {"op": "SETOWNER", "owner": owner, "group": group},
        ):
            query = {"user.name": HDFS_USER, **operation}
            _request(address_of(state, name_node), f"/webhdfs/v1{path}", "PUT", **query)
