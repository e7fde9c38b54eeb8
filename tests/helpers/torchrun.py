"""Real processes under torchrun, on the loopback interface."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor


def torchrun(ranks, *command, under=()):
    return _launch(_free_port(), ranks, command, under)


def on_nodes(ranks, *commands):
    """A torchrun for each command, as the nodes of one job. Each has so many ranks."""
    port, nodes = _free_port(), f"--nnodes={len(commands)}"

    def launch(node):
        return _launch(port, ranks, [nodes, f"--node-rank={node}", *commands[node]])

    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(launch, range(len(commands))))


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _launch(port, ranks, command, under=()):
    launcher = [sys.executable, *under, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    return subprocess.run(
        [*launcher, "--master-addr=127.0.0.1", f"--master-port={port}", *map(str, command)],
        capture_output=True,
        text=True,
        timeout=240,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
    )
