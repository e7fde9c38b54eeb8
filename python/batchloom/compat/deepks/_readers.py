from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
import torch

from batchloom.compat.deepks._system import Array, System


class Reader(System):
    """One system's converged frames, with forces and further labels where their files exist.

    Args:
        extra_fields: Further labels, as `{key in the batch: file stem}`, of any rank and dtype.
        mmap: Whether to leave the arrays on disk.
    """

    _reshuffles_in_place = False

    def __init__(
        self,
        data_path: str,
        batch_size: int,
        e_name: str = "l_e_delta",
        d_name: str = "dm_eig",
        f_name: str = "l_f_delta",
        gvx_name: str = "grad_vx",
        eg_name: str = "eg_base",
        gveg_name: str = "grad_veg",
        gldv_name: str = "grad_ldv",
        conv_name: str = "conv",
        atom_name: str = "atom",
        *,
        extra_fields: Mapping[str, str] | None = None,
        mmap: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_path, batch_size, extra_fields, mmap)
        self._descriptor_names = [d_name]
        self._label_names = e_name, conv_name, atom_name
        self._stems = {
            "lb_f": f_name,
            "gvx": gvx_name,
            "eg0": eg_name,
            "gveg": gveg_name,
            "gldv": gldv_name,
        }
        self.e_path, self.c_path, self.a_path = map(self._file, self._label_names)
        optional = map(self._file, self._stems.values())
        self.f_path, self.gvx_path, self.eg_path, self.gveg_path, self.gldv_path = optional
        self.d_path = self._file(d_name)
        self.load_meta()
        self.prepare()

    def prepare(self) -> None:
        stored = self._load_labels(*self._label_names)
        descriptor = (self.natm, self.ndesc)
        self._add_field("eig", self._read(self._descriptor_names[0], stored, *descriptor))
        # A label is of use only together with its gradient.
        for shapes in (
            {"lb_f": (-1, 3), "gvx": (-1, 3, *descriptor)},
            {"eg0": (-1,), "gveg": (*descriptor, -1)},
            {"gldv": descriptor},
        ):
            if all(self._file(self._stems[key]) for key in shapes):
                for key, shape in shapes.items():
                    self._add_field(key, self._read(self._stems[key], stored, *shape))
        if "eg0" in self._fields:
            self.neg = self._fields["eg0"][0].shape[-1]
        self._finish_loading(stored)

    @property
    def data_ec(self) -> Array:
        return self._energies

    @property
    def data_dm(self) -> Array:
        return self._values("eig")

    @property
    def t_data(self) -> Mapping[str, torch.Tensor]:
        """The store itself, unless it is on disk. Change the tensors in place, or not at all."""
        if self._mmap:
            return MappingProxyType(self.sample_all())
        return MappingProxyType({key: torch.from_numpy(self._values(key)) for key in self._fields})

    @property
    def idx_queue(self) -> Array:
        return self._queue.order[self._queue.used :]


class SimpleReader(System):
    """One system's energies and descriptors, which may come from several files.

    Its first pass is in file order, and each later one shuffles the order before it.
    """

    _reshuffles_in_place = True

    def __init__(
        self,
        data_path: str,
        batch_size: int,
        e_name: str = "l_e_delta",
        d_name: str | Sequence[str] = "dm_eig",
        conv_filter: bool = True,
        conv_name: str = "conv",
        *,
        atom_name: str = "atom",
        extra_fields: Mapping[str, str] | None = None,
        mmap: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_path, batch_size, extra_fields, mmap)
        self.e_name, self.c_filter, self.c_name = e_name, conv_filter, conv_name
        self.d_name = self._descriptor_names = [d_name] if isinstance(d_name, str) else d_name
        self._atom_name = atom_name
        self.load_meta()
        self.prepare()

    def prepare(self) -> None:
        conv_name = self.c_name if self.c_filter else None
        stored = self._load_labels(self.e_name, conv_name, self._atom_name)
        blocks = [self._read(name, stored, self.natm, -1) for name in self.d_name]
        self._add_field("eig", blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1))
        self.ndesc = sum(block.shape[-1] for block in blocks)
        self._finish_loading(stored)

    @property
    def data_ec(self) -> Array:
        return self._in_current_order("lb_e")

    @property
    def data_dm(self) -> Array:
        return self._in_current_order("eig")

    @property
    def index_count_all(self) -> int:
        return self._queue.used

    def _in_current_order(self, key: str) -> Array:
        copy: Array = self._values(key)[self._frame_order()]
        copy.flags.writeable = False  # since a change to it would be lost
        return copy
