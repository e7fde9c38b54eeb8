"""One JAX sharding, fitted to each key of a batch, whose parts may come from several processes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._batcher.targets.target import Split
from batchloom._schema.fields import Field
from batchloom._util.optional import require

jax = require("jax", "to='jax'", "jax")


class BatchSharding:
    """A `NamedSharding` whose spec begins with the batch's axis."""

    def __init__(self, sharding: Any) -> None:
        self._sharding, self._spec = sharding, (*sharding.spec, None)
        count = self._parts(self._spec[0])
        held: dict[int, set[int]] = {}  # by process, its parts of the batch's axis
        for device, (part,) in self._with([self._spec[0]]).devices_indices_map((count,)).items():
            held.setdefault(device.process_index, set()).add(part.start or 0)
        shares = sorted({tuple(sorted(parts)) for parts in held.values()})
        own = tuple(sorted(held.get(jax.process_index(), ())))
        if any(len(share) * len(shares) != count for share in shares) or not own:
            raise ValueError(
                f"the processes, this one included, need equal shares of the batch, but under "
                f"{sharding.spec} they hold its parts {shares!s:.80}; lay the mesh out otherwise"
            )
        self.split = Split(shares.index(own), len(shares), len(own), len(held) > 1)
        self._interleaved = [part for share in shares for part in share] != [*range(count)]

    def put(self, field: Field, array: NDArray[Any]) -> Any:
        """This process's share of a key, as its part of a global array."""
        axis, (share, shares, devices, _) = field.batch_axis, self.split
        if shares > 1 and field.extent is not None:
            array = self._counted_on(field, array, share * (field.extent or int(array[-1])))
        if shares > 1 and array.shape[axis] % devices:
            raise ValueError(
                f"{field.name!r} has {array.shape[axis]:,} entries, which this process cannot "
                f"share among {devices} devices; make each of pad_to a multiple of {devices}"
            )
        shape = self.global_shape(field, array.shape)
        names = [*self._spec, *[None] * array.ndim]
        names[0], names[axis] = names[axis], names[0]
        # An axis that its devices do not divide is whole on each of them.
        fitted = [None if n % self._parts(a) else a for a, n in zip(names, shape, strict=False)]
        return jax.make_array_from_process_local_data(self._with(fitted), array, shape)

    def put_whole(self, field: Field, array: NDArray[Any]) -> Any:
        """An array that has no axis to split, on every device."""
        if self.split.shares > 1:
            raise ValueError(
                f"the sparse batches of {field.name!r} cannot be joined across processes; "
                "give Sparse dense=True"
            )
        return jax.make_array_from_process_local_data(self._with([]), array, array.shape)

    def global_shape(self, field: Field, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of all processes' shares together."""
        axis, (_, shares, devices, _) = field.batch_axis, self.split
        size = shape[axis] + (-shape[axis] % devices if shares > 1 else 0)
        return (*shape[:axis], size * shares, *shape[axis + 1 :])

    def _counted_on(self, field: Field, array: NDArray[Any], first: int) -> NDArray[Any]:
        """Positions in this process's share, as positions in the whole batch."""
        if self._interleaved:
            raise ValueError(
                f"{field.name!r} counts through the batch, so each process needs one stretch of "
                "that; make the mesh from jax.devices() in their own order"
            )
        if field.extent == 0:  # bounds, which may end in empty segments
            array = np.pad(array, (0, -len(array) % self.split.devices), "edge")
        if first + int(array.max(initial=0)) > np.iinfo(array.dtype).max:
            raise ValueError(f"{field.name!r} does not fit {array.dtype}; use smaller batches")
        moved: NDArray[Any] = array + first
        return moved

    def _parts(self, names: str | tuple[str, ...] | None) -> int:
        names = (names,) if isinstance(names, str) else names or ()
        return math.prod(self._sharding.mesh.shape[name] for name in names)

    def _with(self, names: list[Any]) -> Any:
        while names and names[-1] is None:
            names.pop()
        spec, own = jax.sharding.PartitionSpec(*names), self._sharding
        return jax.sharding.NamedSharding(own.mesh, spec, memory_kind=own.memory_kind)
