"""Which ranks need the same batches, as the program's device meshes tell.

Lightning, Accelerate, transformers and torch itself all split a model along a `DeviceMesh`.
"""

import gc
import sys
import weakref
from typing import Any

# The usual names of dimensions along which each rank has rows of its own,
_DATA = {
    *("batch", "data", "data_parallel", "ddp", "dp", "dp_replicate", "dp_shard", "fsdp"),
    *("replicate", "shard"),
}
# and of those along which the ranks hold parts of one model, or of one sequence.
_MODEL = {
    *("context", "context_parallel", "cp", "model", "model_parallel", "mp", "pipeline"),
    *("pipeline_parallel", "pp", "sequence_parallel", "sp", "tensor", "tensor_parallel", "tp"),
}


class _Instances:
    """The live instances of a class, which only the garbage collector can list."""

    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name
        self._references = self._count = 0  # at the last search
        self._found: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def __call__(self) -> list[Any]:
        kind = getattr(sys.modules.get(self._module), self._name, None)
        if kind is None:
            return []
        # A search walks the heap. Each instance refers to its class, which tells when one is due.
        references = sys.getrefcount(kind)
        if references != self._references or len(self._found) != self._count:
            # Earlier finds are kept, since a search misses whatever `gc.freeze` has set aside.
            self._found.update({id(x): x for x in gc.get_referrers(kind) if type(x) is kind})
            self._references, self._count = references, len(self._found)
        return list(self._found.values())


_live_meshes = _Instances("torch.distributed.device_mesh", "DeviceMesh")
_live_dtensors = _Instances("torch.distributed.tensor", "DTensor")


def data_parallel_place(world_size: int) -> tuple[int, int] | None:
    """This process's data-parallel rank and their number, or None if no mesh splits a model."""
    meshes = _live_meshes()
    whole = [mesh for mesh in meshes if mesh.size() == world_size]
    # Beside a mesh whose names tell, those that do not are further views, such as for experts.
    if splitting := [mesh for mesh in meshes if _MODEL & _dimensions(mesh).keys()]:
        places = {_place_in(mesh) for mesh in splitting if mesh.size() == world_size} - {None}
        if len(places) != 1:
            raise _refusal(splitting)
        return places.pop()
    if not any(_dimensions(mesh).keys() <= _DATA for mesh in whole):
        unclear = [mesh for mesh in whole if len(_dimensions(mesh)) > 1 or _splits_weights(mesh)]
        if unclear:
            raise _refusal(unclear)
    return None


def _refusal(meshes: list[Any]) -> ValueError:
    shapes = " and ".join(sorted({str(_dimensions(mesh)) for mesh in meshes}))
    return ValueError(
        f"cannot tell which ranks need the same batches under the device mesh {shapes}; "
        "pass the data-parallel ranks' group, or their rank and world_size"
    )


def _splits_weights(mesh: Any) -> bool:
    """Whether parameters lie on the mesh without FSDP, as `parallelize_module` leaves them."""
    sharded = getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", None)
    if sharded is not None and sharded.__subclasses__():  # `fully_shard` makes one
        return False
    parameter = sys.modules["torch"].nn.Parameter
    return any(isinstance(x, parameter) and x.device_mesh == mesh for x in _live_dtensors())


def _dimensions(mesh: Any) -> dict[str | int, int]:
    """The sizes of a mesh's dimensions that have several ranks, by name or else by number."""
    names = mesh.mesh_dim_names or range(mesh.ndim)
    return {name: size for name, size in zip(names, mesh.shape, strict=True) if size > 1}


def _place_in(mesh: Any) -> tuple[int, int] | None:
    rank, ranks = 0, 1
    for name, size in _dimensions(mesh).items():
        if name in _DATA:
            rank, ranks = rank * size + mesh.get_local_rank(name), ranks * size
        elif name not in _MODEL:
            return None
    return rank, ranks
