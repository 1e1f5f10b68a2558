"""treadle.network.interface, on the one interface that every machine has."""

import json
import socket

import pytest

SCRIPT = """
    import json, os, socket, treadle
    task = treadle.task()
    config = json.loads(os.environ["TF_CONFIG"])
    host, _, port = config["cluster"]["worker"][task.index].rpartition(":")
    address = (host.strip("[]"), int(port))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family) as other:
        try:
            other.bind(address)
        except OSError:
            socket.create_server(address, family=family).close()
            names = [name for name in os.environ if name.startswith(("NCCL_", "GLOO_", "TP_"))]
            print(json.dumps({"held on": host, **{name: os.environ[name] for name in names}}))
"""


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize(("choice", "host"), [("absent*,lo", "127.0.0.1"), ("::1/128", "[::1]")])
def test_the_interface_gives_the_address_and_the_variables(yarn, choice, host):
    if ":" in host and not has_ipv6():
        pytest.skip("this machine has no IPv6")
    own = {"NCCL_IB_HCA": "=mlx5_0:1,mlx5_1:1", "NCCL_IB_DISABLE": "0", "TP_SOCKET_IFNAME": "own"}
    flags = [f"--shell_env={name}={value}" for name, value in own.items()]
    job = yarn.start_script(SCRIPT, f"--conf=treadle.network.interface={choice}", *flags, worker=1)
    job.finish()
    chosen = {"held on": host, "NCCL_SOCKET_IFNAME": "=lo", "GLOO_SOCKET_IFNAME": "lo"}
    assert json.loads(job.said("worker:0")[0]).items() >= {**chosen, **own}.items()


def test_a_node_without_the_interface_lists_its_own_but_a_local_job_runs(yarn, local):
    flags = ["--executes=true", "--conf=treadle.network.interface=absent0"]
    job = yarn.start(*flags, worker=1)
    local.start(*flags, worker=1).finish()
    job.finish(255)
    assert "is absent0, which matches no interface" in job.summary
    assert "lo (127.0.0.1" in job.summary
