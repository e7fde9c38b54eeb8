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


class _LiveMeshes:
    """The meshes that exist. torch lists them nowhere, so the garbage collector is asked."""

    def __init__(self) -> None:
        self._references = 0
        self._found: list[weakref.ref[Any]] = []

    def __call__(self) -> list[Any]:
        kind = getattr(sys.modules.get("torch.distributed.device_mesh"), "DeviceMesh", None)
        if kind is None:
            return []
        # A search walks the heap. Each instance refers to its class, which tells when one is due.
        references, meshes = sys.getrefcount(kind), [each() for each in self._found]
        if references != self._references or any(mesh is None for mesh in meshes):
            meshes = [each for each in gc.get_referrers(kind) if type(each) is kind]
            self._references, self._found = references, list(map(weakref.ref, meshes))
        return meshes


_live_meshes = _LiveMeshes()


def data_parallel_place(world_size: int) -> tuple[int, int] | None:
    """This process's data-parallel rank and their number, or None if no mesh splits a model."""
    whole = [mesh for mesh in _live_meshes() if mesh.size() == world_size]
    # Any others are further views of the same ranks, such as one for a mixture's experts.
    splitting = [mesh for mesh in whole if _MODEL & _dimensions(mesh).keys()]
    telling = splitting or [mesh for mesh in whole if len(_dimensions(mesh)) > 1]
    places = set(map(_place_in, telling))
    if None in places or len(places) > 1:
        shapes = " and ".join(sorted({str(_dimensions(mesh)) for mesh in telling}))
        raise ValueError(
            f"cannot tell which ranks need the same batches under the device mesh {shapes}; "
            "pass the data-parallel ranks' group, or their rank and world_size"
        )
    return places.pop() if places else None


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
