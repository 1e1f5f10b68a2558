"""Hadoop's configuration for the sandbox."""

from __future__ import annotations

import random
import socket
from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import escape

from . import REPOSITORY, SandboxError, ha, kerberos
from .mode import DATA_NODE, KDC, NAME_NODE, NODE_MANAGER, RESOURCE_MANAGER, Mode, role_of
from .state import Folder, State
from .users import HDFS_USER, YARN_USER, ordinary_users

GPU = "yarn.io/gpu"
GPUS_PER_NODE = 2
LABEL = "fast"
AGGREGATED_LOGS = "/app-logs"

_NODE_MEMORY_MB = 8192
_NODE_VCORES = 8
_SERVICES = {
    NAME_NODE: ("rpc-address", "http-address"),
    DATA_NODE: ("address", "http.address", "ipc.address"),
    RESOURCE_MANAGER: (
        "address",
        "scheduler.address",
        "resource-tracker.address",
        "admin.address",
        "webapp.address",
    ),
    NODE_MANAGER: ("address", "localizer.address", "webapp.address"),
}

# A key goes into the first file whose prefix it has.
_FILES = {
    "yarn.scheduler.capacity.": "capacity-scheduler",
    "yarn.resource-types": "resource-types",
    "yarn.nodemanager.resource-type.": "node-resources",
    "yarn.": "yarn-site",
    "dfs.": "hdfs-site",
    "": "core-site",
}

Settings = dict[str, object]


def choose_ports(mode: Mode) -> dict[str, int]:
    """Find a free port for each service whose address is written in the configuration."""
    services = [f"{name}.{service}" for name in mode.jvms for service in _SERVICES[role_of(name)]]
    services += [KDC] if mode.kerberos else []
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


def _addresses(state: State, daemon: str, key: str) -> Settings:
    """Return a daemon's addresses, each under `key` with the service's name for its braces."""
    services = _SERVICES[role_of(daemon)]
    return {key.format(service): state.address(f"{daemon}.{service}") for service in services}


def for_clients(state: State, classpath: str) -> Settings:
    """Return what clients and daemons share."""
    mode = state.mode
    settings: Settings = {
        "treadle.task.path": REPOSITORY / ".venv" / "bin",
        "yarn.resourcemanager.hostname": "127.0.0.1",
        "yarn.application.classpath": classpath,
        "yarn.log-aggregation-enable": "true",
        "yarn.nodemanager.remote-app-log-dir": AGGREGATED_LOGS,
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        "yarn.resource-types": GPU,
    }
    if mode.ha:
        settings |= ha.client_settings(state)
        for name in mode.daemons(NAME_NODE):
            key = f"dfs.namenode.{{}}.{ha.NAME_SERVICE}.{ha.id_of(name)}"
            settings |= _addresses(state, name, key)
        for name in mode.daemons(RESOURCE_MANAGER):
            settings[f"yarn.resourcemanager.hostname.{ha.id_of(name)}"] = "127.0.0.1"
            settings |= _addresses(state, name, f"yarn.resourcemanager.{{}}.{ha.id_of(name)}")
    else:
        settings |= {
            "fs.defaultFS": f"hdfs://{state.address('namenode.rpc-address')}",
            "dfs.namenode.http-address": state.address("namenode.http-address"),
            "dfs.replication": 1,
            **_addresses(state, RESOURCE_MANAGER, "yarn.resourcemanager.{}"),
        }
    if mode.kerberos:
        settings |= kerberos.client_settings(state)
    return {**settings, **mode.settings}


def for_daemon(name: str, folder: Folder, state: State, classpath: str) -> Settings:
    """Return one daemon's configuration."""
    data = folder.daemons / name / "data"
    groups = {"dr.who": "", YARN_USER: "hadoop", HDFS_USER: "supergroup"}
    groups.update(dict.fromkeys(ordinary_users(), "users"))
    settings = for_clients(state, classpath) | {
        "hadoop.tmp.dir": data,
        # These users have no accounts to look up.
        "hadoop.user.group.static.mapping.overrides": ";".join(
            f"{user}={group}" for user, group in groups.items()
        ),
        # The daemons start together, and each waits for another.
        "ipc.client.connect.retry.interval": 100,
        "ipc.client.connect.max.retries": 100,
    }
    role = role_of(name)
    if role == RESOURCE_MANAGER:
        settings |= _RESOURCE_MANAGER | _CAPACITY_SCHEDULER | _recovery(folder.shared)
    elif role == NODE_MANAGER:
        settings |= _node_manager(name, data, state)
    elif role == DATA_NODE:
        settings |= _HDFS_DAEMONS | _addresses(state, name, "dfs.datanode.{}")
    else:
        settings |= _HDFS_DAEMONS
    if state.mode.ha:
        settings |= ha.daemon_settings(name, folder)
    if state.mode.kerberos:
        settings |= kerberos.daemon_settings(folder)
    return {**settings, **state.mode.settings}


_HDFS_DAEMONS: Settings = {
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

_RESOURCE_MANAGER: Settings = {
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

_QUEUES: dict[str, Settings] = {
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

_CAPACITY_SCHEDULER: Settings = {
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


def _recovery(shared: Path) -> Settings:
    """Return what lets a ResourceManager take over from the last, with the containers running."""
    return {
        "yarn.resourcemanager.recovery.enabled": "true",
        "yarn.resourcemanager.store.class": (
            "org.apache.hadoop.yarn.server.resourcemanager.recovery.FileSystemRMStateStore"
        ),
        "yarn.resourcemanager.fs.state-store.uri": f"file://{shared}/applications",
        "yarn.node-labels.fs-store.root-dir": f"file://{shared}/node-labels",
    }


def _node_manager(name: str, data: Path, state: State) -> Settings:
    settings = {
        **_addresses(state, name, "{}"),
        "hostname": "127.0.0.1",
        "local-dirs": data / "local",
        "log-dirs": data / "container-logs",
        "resource.memory-mb": _NODE_MEMORY_MB,
        "resource.cpu-vcores": _NODE_VCORES,
        f"resource-type.{GPU}": GPUS_PER_NODE,
        # TensorFlow maps far more than it uses.
        "vmem-check-enabled": "false",
        "resourcemanager.connect.retry-interval.ms": 200,
        "admin-env": f"MALLOC_ARENA_MAX=4,{state.marker},{state.node_marker(name)}",
        # Bigtop's list. Like most sites', it has neither PATH nor LANG.
        "env-whitelist": (
            "JAVA_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_CONF_DIR,"
            "CLASSPATH_PREPEND_DISTCACHE,HADOOP_YARN_HOME,HADOOP_MAPRED_HOME"
        ),
    }
    return {f"yarn.nodemanager.{key}": value for key, value in settings.items()}


def write(folder: Path, settings: Mapping[str, object], log_level: str) -> None:
    """Write a Hadoop configuration folder whose processes log to stderr."""
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, str] = {}
    for key, value in settings.items():
        name = next(name for prefix, name in _FILES.items() if key.startswith(prefix))
        files[name] = files.get(name, "") + (
            f"  <property><name>{escape(key)}</name>"
            f"<value>{escape(str(value))}</value></property>\n"
        )
    for name, properties in files.items():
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
