"""Hadoop's configuration for the sandbox."""

from __future__ import annotations

import os
import pwd
import random
import socket
from pathlib import Path
from xml.sax.saxutils import escape

from . import REPOSITORY, SandboxError
from .state import State

HDFS_USER = "hdfs"
YARN_USER = "yarn"
CLIENT_USER = "trainer"
NODE_MANAGERS = ("nodemanager1", "nodemanager2")
GPU = "yarn.io/gpu"
GPUS_PER_NODE = 2
LABEL = "fast"
AGGREGATED_LOGS = "/app-logs"

_NODE_MEMORY_MB = 8192
_NODE_VCORES = 8
_RM_SERVICES = ("address", "scheduler.address", "resource-tracker.address", "admin.address")
_NM_SERVICES = ("address", "localizer.address", "webapp.address")

# File name without ".xml" -> key -> value.
Sites = dict[str, dict[str, object]]


def ordinary_users() -> list[str]:
    """Return the users who get a home in HDFS."""
    try:
        return sorted({CLIENT_USER, pwd.getpwuid(os.getuid()).pw_name})
    except KeyError:
        return [CLIENT_USER]


def choose_ports() -> dict[str, int]:
    """Find a free port for each service whose address is written in the configuration."""
    services = [
        "namenode.rpc-address",
        "namenode.http-address",
        *(f"resourcemanager.{service}" for service in (*_RM_SERVICES, "webapp.address")),
        *(f"{node}.{service}" for node in NODE_MANAGERS for service in _NM_SERVICES),
    ]
    # Below Linux's ephemeral range, or an outgoing connection could take one before its daemon.
    free = filter(_is_free, random.sample(range(20000, 32768), 1000))
    ports = dict(zip(services, free))
    if len(ports) < len(services):
        raise SandboxError("too few ports are free on 127.0.0.1 between 20000 and 32767")
    return ports


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def for_clients(state: State, classpath: str) -> Sites:
    """Return what clients and daemons share."""
    return {
        "core-site": {"fs.defaultFS": f"hdfs://{state.address('namenode.rpc-address')}"},
        "hdfs-site": {
            "dfs.namenode.http-address": state.address("namenode.http-address"),
            "dfs.permissions.enabled": "true",
            "dfs.replication": 1,
        },
        "yarn-site": {
            "yarn.resourcemanager.hostname": "127.0.0.1",
            **{
                f"yarn.resourcemanager.{service}": state.address(f"resourcemanager.{service}")
                for service in (*_RM_SERVICES, "webapp.address")
            },
            "yarn.application.classpath": classpath,
            "yarn.log-aggregation-enable": "true",
            "yarn.nodemanager.remote-app-log-dir": AGGREGATED_LOGS,
        },
        "resource-types": {"yarn.resource-types": GPU},
    }


def for_daemon(name: str, data: Path, state: State, classpath: str) -> Sites:
    """Return one daemon's configuration. It keeps its files under `data`."""
    sites = for_clients(state, classpath)
    groups = {"dr.who": "", YARN_USER: "hadoop", HDFS_USER: "supergroup"}
    groups.update(dict.fromkeys(ordinary_users(), "users"))
    sites["core-site"].update(
        {
            "hadoop.tmp.dir": data,
            # These users have no accounts to look up.
            "hadoop.user.group.static.mapping.overrides": ";".join(
                f"{user}={group}" for user, group in groups.items()
            ),
            # The daemons start together, and each waits for another.
            "ipc.client.connect.retry.interval": 100,
            "ipc.client.connect.max.retries": 100,
        }
    )
    if name == "resourcemanager":
        sites["yarn-site"].update(_RESOURCE_MANAGER)
        sites["yarn-site"]["yarn.node-labels.fs-store.root-dir"] = f"file://{data}/node-labels"
        sites["capacity-scheduler"] = _CAPACITY_SCHEDULER
    elif name in NODE_MANAGERS:
        sites["yarn-site"].update(_node_manager(name, data, state))
        sites["node-resources"] = {f"yarn.nodemanager.resource-type.{GPU}": GPUS_PER_NODE}
    else:
        sites["hdfs-site"].update(_HDFS_DAEMONS)
    return sites


_HDFS_DAEMONS: dict[str, object] = {
    "dfs.datanode.address": "127.0.0.1:0",
    "dfs.datanode.http.address": "127.0.0.1:0",
    "dfs.datanode.ipc.address": "127.0.0.1:0",
    "dfs.datanode.hostname": "127.0.0.1",
    "dfs.heartbeat.interval": 1,
    "dfs.namenode.datanode.registration.ip-hostname-check": "false",
    "dfs.namenode.edits.noeditlogchannelflush": "true",
    # Lets a test make a file of many blocks out of little data.
    "dfs.namenode.fs-limits.min-block-size": 512,
    "dfs.namenode.safemode.extension": 0,
}

_PREEMPTION = {
    "monitoring_interval": 500,
    "max_wait_before_kill": 500,
    # Take all that is wanted in one round, however little that is.
    "total_preemption_per_round": 1,
    "natural_termination_factor": 1,
    "max_ignored_over_capacity": 0,
}

_RESOURCE_MANAGER: dict[str, object] = {
    "yarn.node-labels.enabled": "true",
    "yarn.resourcemanager.placement-constraints.handler": "scheduler",
    "yarn.resourcemanager.scheduler.monitor.enable": "true",
    **{
        f"yarn.resourcemanager.monitor.capacity.preemption.{key}": value
        for key, value in _PREEMPTION.items()
    },
    # Long enough for a NodeManager that a busy machine starves for some seconds.
    "yarn.nm.liveness-monitor.expiry-interval-ms": 15_000,
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
    "yarn.resourcemanager.client.thread-count": 8,
    "yarn.resourcemanager.scheduler.client.thread-count": 8,
    "yarn.resourcemanager.resource-tracker.client.thread-count": 4,
    # Until this has passed, the largest allocation is not capped at the largest node.
    "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": 0,
    "yarn.scheduler.include-port-in-node-name": "true",
    "yarn.scheduler.minimum-allocation-mb": 256,
    "yarn.scheduler.maximum-allocation-mb": _NODE_MEMORY_MB,
    "yarn.scheduler.maximum-allocation-vcores": _NODE_VCORES,
}

# So that `default` is guaranteed the whole cluster, the other queues are guaranteed nothing.
_UNGUARANTEED = {
    "capacity": 0,
    # YARN derives these limits from the guarantee.
    "maximum-applications": 1000,
    "user-limit-factor": 1000,
    # A space means none.
    "accessible-node-labels": " ",
}

_QUEUES: dict[str, dict[str, object]] = {
    "default": {
        "capacity": 100,
        "accessible-node-labels": LABEL,
        f"accessible-node-labels.{LABEL}.capacity": 100,
    },
    "small": {
        **_UNGUARANTEED,
        "maximum-capacity": 25,
        # YARN lets the first master in, whatever this limit.
        "maximum-am-resource-percent": 0.001,
        "disable_preemption": "true",
    },
    "spare": {**_UNGUARANTEED, "maximum-capacity": 100},
}

_CAPACITY_SCHEDULER: dict[str, object] = {
    "yarn.scheduler.capacity.resource-calculator": (
        "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
    ),
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
    "yarn.scheduler.capacity.root.queues": ",".join(_QUEUES),
    f"yarn.scheduler.capacity.root.accessible-node-labels.{LABEL}.capacity": 100,
    **{
        f"yarn.scheduler.capacity.root.{queue}.{key}": value
        for queue, keys in _QUEUES.items()
        for key, value in keys.items()
    },
}


def _node_manager(name: str, data: Path, state: State) -> dict[str, object]:
    settings = {
        **{service: state.address(f"{name}.{service}") for service in _NM_SERVICES},
        "hostname": "127.0.0.1",
        "local-dirs": data / "local",
        "log-dirs": data / "container-logs",
        "resource.memory-mb": _NODE_MEMORY_MB,
        "resource.cpu-vcores": _NODE_VCORES,
        # TensorFlow maps far more than it uses.
        "vmem-check-enabled": "false",
        "disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        "resourcemanager.connect.retry-interval.ms": 200,
        "admin-env": f"MALLOC_ARENA_MAX=4,{state.marker},{state.node_marker(name)}",
        # Containers do not inherit the NodeManager's PATH: bash's built-in one takes precedence.
        "admin-env.PATH": f"{REPOSITORY / '.venv' / 'bin'}:{os.environ.get('PATH', os.defpath)}",
    }
    return {f"yarn.nodemanager.{key}": value for key, value in settings.items()}


def write(folder: Path, sites: Sites, log_level: str) -> None:
    """Write a Hadoop configuration folder whose processes log to stderr."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, settings in sites.items():
        properties = "".join(
            f"  <property><name>{escape(key)}</name>"
            f"<value>{escape(str(value))}</value></property>\n"
            for key, value in settings.items()
        )
        (folder / f"{name}.xml").write_text(
            f'<?xml version="1.0"?>\n<configuration>\n{properties}</configuration>\n', "utf-8"
        )
    (folder / "log4j.properties").write_text(
        f"log4j.rootLogger={log_level},stderr\n"
        "log4j.appender.stderr=org.apache.log4j.ConsoleAppender\n"
        "log4j.appender.stderr.target=System.err\n"
        "log4j.appender.stderr.layout=org.apache.log4j.PatternLayout\n"
        "log4j.appender.stderr.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n\n"
        "log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR\n"
    )
