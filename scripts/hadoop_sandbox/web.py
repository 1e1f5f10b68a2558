"""Questions and requests to the daemons over HTTP, which spares starting a JVM for each."""

from __future__ import annotations

import json
import urllib.parse
import urllib.request
from typing import Any

from . import settings
from .state import State

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _request(address: str, path: str, method: str = "GET", body: Any = None, **query: str) -> Any:
    url = f"http://{address}{urllib.parse.quote(path)}?{urllib.parse.urlencode(query)}"
    request = urllib.request.Request(url, method=method, headers={"Accept": "application/json"})
    if body is not None:
        request.data = json.dumps(body).encode()
        request.add_header("Content-Type", "application/json")
    with _DIRECT.open(request, timeout=30) as response:
        return json.loads(response.read() or "null")


def _name_node_bean(state: State, name: str) -> dict[str, Any]:
    address = state.address("namenode.http-address")
    beans = _request(address, "/jmx", qry=f"Hadoop:service=NameNode,name={name}")["beans"]
    return dict(beans[0]) if beans else {}


def left_safe_mode(state: State) -> bool:
    return _name_node_bean(state, "FSNamesystemState").get("FSState") == "Operational"


def has_data_node(state: State) -> bool:
    # Capacity comes with the first heartbeat, and until then no block can be placed.
    return bool(_name_node_bean(state, "FSNamesystemState").get("CapacityRemaining"))


def gpus_by_node(state: State, since: float = 0) -> dict[int, int]:
    """Return the GPUs of each running NodeManager, by its port.

    Only those count that have checked their health since a time, which tells a restarted one from
    the ResourceManager's memory of the last.
    """
    address = state.address("resourcemanager.webapp.address")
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


def create_label(state: State) -> None:
    """Create the node label, and put it on no node."""
    address = state.address("resourcemanager.webapp.address")
    labels = {"nodeLabelInfo": [{"name": settings.LABEL, "exclusivity": True}]}
    query = {"user.name": settings.YARN_USER}
    _request(address, "/ws/v1/cluster/add-node-labels", "POST", labels, **query)


def create_folders(state: State) -> None:
    """Create the HDFS folders that an administrator would."""
    folders = [
        ("/tmp", settings.HDFS_USER, "supergroup", "1777"),
        (settings.AGGREGATED_LOGS, settings.YARN_USER, "hadoop", "1777"),
        *((f"/user/{user}", user, "users", "755") for user in settings.ordinary_users()),
    ]
    for path, owner, group, mode in folders:
        for operation in (
            {"op": "MKDIRS"},
            {"op": "SETPERMISSION", "permission": mode},
            {"op": "SETOWNER", "owner": owner, "group": group},
        ):
            query = {"user.name": settings.HDFS_USER, **operation}
            _request(state.address("namenode.http-address"), f"/webhdfs/v1{path}", "PUT", **query)
