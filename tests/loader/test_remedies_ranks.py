"""The advice about process groups, followed. on_a_mesh.py does so on several ranks."""

import pytest

from remedies import advises, rows

distributed = pytest.importorskip("torch.distributed")
from torch.distributed.device_mesh import init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore


@pytest.fixture
def mesh():
    """Rank 2 of 4, in torch's process group that talks to nobody."""
    distributed.init_process_group("fake", store=FakeStore(), rank=2, world_size=4)
    yield init_device_mesh("cpu", (2, 2), mesh_dim_names=("rack", "host"))
    distributed.destroy_process_group()


def test_a_mesh_with_unknown_names(mesh):
    group = mesh["rack"].get_group()
    with advises("pass the data-parallel ranks' group, or their rank and world_size"):
        rows([5, 6])
    with advises("for a mesh, pass mesh[name].get_group()"):
        rows([5, 6], group=mesh["rack"])
    with advises("leave out those, or group"):
        rows([5, 6], group=group, world_size=2)
    assert rows([5, 6], group=group) == rows([5, 6], rank=1, world_size=2) == [6]
