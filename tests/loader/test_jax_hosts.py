"""Real JAX processes on loopback, which make global arrays from their shares."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import ROOT, run_python


def test_two_hosts_make_global_batches():
    if find_spec("jax") is None:
        pytest.skip("needs jax")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    path = os.pathsep.join([str(ROOT / "tests/helpers"), *filter(None, [os.getenv("PYTHONPATH")])])

    def host(number):
        devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
        script = Path(__file__).with_name("on_jax_hosts.py")
        run_python(script, address, str(number), timeout=400, PYTHONPATH=path, **devices)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(host, range(2)))
