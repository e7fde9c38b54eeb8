import os
from contextlib import closing

import pytest

from batchloom._remote import store
from object_store import Proxy, environment
from remote_sets import Bucket


@pytest.fixture(scope="session")
def server():
    pytest.importorskip("moto")
    with closing(Proxy()) as proxy:
        yield proxy


@pytest.fixture
def s3(server, monkeypatch, tmp_path):
    """A new bucket. Every client goes through the proxy, and leaves all retries to batchloom."""
    pytest.importorskip("s3fs")
    own = {"AWS_MAX_ATTEMPTS": "1", "BATCHLOOM_CACHE": str(tmp_path / "default")}
    for name, value in (environment(server.port) | own).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(store, "FIRST_PAUSE", 0.001)
    monkeypatch.chdir(tmp_path)
    server.reset()
    return Bucket(server, f"bucket-{os.urandom(4).hex()}")
