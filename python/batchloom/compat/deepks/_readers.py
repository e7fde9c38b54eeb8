from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
import torch

from batchloom._batcher.batcher import Batch
from batchloom._util.checks import flag, optional_integer
from batchloom.compat.deepks._batches import as_task_batch, with_data_shape
from batchloom.compat.deepks._files import Array, FrameArray, mapped
from batchloom.compat.deepks._labels import Labels
from batchloom.compat.deepks._system import System, refuse_unsupported
from batchloom.compat.deepks._versions import L_00E8A7B, possible_versions

# The attribute with a file's path is named after its key, or else as here.
_PATH_NAMES = {"lb_f": "f", "lb_s": "s", "lb_o": "o", "lb_vd": "h", "lb_vdr": "hr", "eg0": "eg"}


class Reader(System):
    """One system's converged frames, with each further label whose files exist.

    A `*_name` is the stem of an .npy file in the folder, or None to leave that file unread. The
    arguments and keys are those of DeePKS-kit's master and develop branches and of DeePKS-L.

    Args:
        data_path: The system's folder.
        batch_size: The frames in a batch.
        e_name: Energies, `lb_e`.
        d_name: Descriptors, `eig`.
        f_name: Forces, `lb_f`, with their gradient `gvx_name`.
        eg_name: The energy's gradient, `eg0`, with the descriptors' gradient `gveg_name`.
        gldv_name: The gradient of the density loss, `gldv`.
        conv_name: Which frames have converged. Without this file, all have.
        atom_name: The element and position of each atom, for `atom_info`.
        s_name: Stress, `lb_s`, with its gradient `gvepsl_name`.
        o_name: Band gaps, `lb_o`, with their gradient `op_name`.
        h_name: The Hamiltonian's correction, `lb_vd`. It needs `vdp_name`, or else `gevdm_name`
            with `phialpha_name` or `psialpha_name`, whichever is newer.
        h_base_name: The Hamiltonian without that correction, `h_base`.
        h_ref_name: The reference Hamiltonian, from which `lb_band` and the wave functions `lb_phi`
            (`lb_psi` in DeePKS-kit) are computed.
        read_overlap: Whether those are computed under the overlap matrix in `overlap_name`.
        eigh_method: How that matrix is factorised: 1 by Cholesky, or 2 by its eigenvectors, in the
            versions that have `trans_matrix`.
        hr_name: The correction in real space, `lb_vdr`, with `vdrp_name`; or, if `gevdm_name` is
            newer, with that, `iR_mat_name` and `phialpha_r_name`. The last is `overlap` in a batch,
            which then also has `data_shape`.
        box_name: The cells, for `atom_info["lattice"]`.
        hamiltonian_name: A label `lb_hamiltonian`, as it is stored.
        hamiltonian_level_names: Labels `lb_ham_level_0` and so on, as they are stored.
        version: The trainer's version of DeePKS: "kit-master", "kit-develop", "L-develop",
            "L-4449596" or "L-00e8a7b". Without it a batch serves them all, and a folder on which
            they disagree is refused.
        extra_fields: Further labels, as `{key in the batch: file stem}`, of any rank and dtype.
        mmap: Whether to leave the arrays on disk.
        kwargs: Passed over, as by DeePKS. Its `orb_list`, `alpha_list` and `csr_hr_name` are
            refused.

    Example:
        >>> from batchloom.compat.deepks import Reader
        >>> np.save("l_e_delta.npy", np.zeros(5))
        >>> np.save("dm_eig.npy", np.ones((5, 3, 18)))
        >>> np.save("l_s_delta.npy", np.zeros((5, 6)))
        >>> np.save("grad_vepsl.npy", np.ones((5, 6, 3, 18)))
        >>> batch = Reader(".", batch_size=2).sample_train()
        >>> {key: tuple(value.shape) for key, value in batch.items()}
        {'lb_e': (2, 1), 'eig': (2, 3, 18), 'lb_s': (2, 6), 'gvepsl': (2, 6, 3, 18)}
    """

    _reshuffles_in_place = False
    _trainer: str | None = None  # the name of its version

    def __init__(
        self,
        data_path: str,
        batch_size: int,
        e_name: str | None = "l_e_delta",
        d_name: str = "dm_eig",
        f_name: str | None = "l_f_delta",
        gvx_name: str | None = "grad_vx",
        eg_name: str | None = "eg_base",
        gveg_name: str | None = "grad_veg",
        gldv_name: str | None = "grad_ldv",
        conv_name: str | None = "conv",
        atom_name: str | None = "atom",
        *,
        s_name: str | None = "l_s_delta",
        gvepsl_name: str | None = "grad_vepsl",
        o_name: str | None = "l_o_delta",
        op_name: str | None = "orbital_precalc",
        h_name: str | None = "l_h_delta",
        vdp_name: str | None = "v_delta_precalc",
        phialpha_name: str | None = "phialpha",
        psialpha_name: str | None = "psialpha",
        gevdm_name: str | None = "grad_evdm",
        h_base_name: str | None = "h_base",
        h_ref_name: str | None = "hamiltonian",
        read_overlap: bool = False,
        overlap_name: str | None = "overlap",
        eigh_method: int | None = None,
        hr_name: str | None = "l_hr_delta",
        vdrp_name: str | None = "vdr_precalc",
        iR_mat_name: str | None = "iR_mat",
        phialpha_r_name: str | None = "phialpha_r",
        box_name: str | None = "box",
        hamiltonian_name: str | None = None,
        hamiltonian_level_names: Sequence[str] | None = None,
        version: str | None = None,
        extra_fields: Mapping[str, str] | None = None,
        mmap: bool = False,
        **kwargs: Any,
    ) -> None:
        refuse_unsupported(kwargs)
        super().__init__(data_path, batch_size, extra_fields, mmap)
        for level, stem in enumerate(hamiltonian_level_names or ()):
            self._extra_fields[f"lb_ham_level_{level}"] = stem
        if hamiltonian_name:
            self._extra_fields["lb_hamiltonian"] = hamiltonian_name
        self.read_overlap = flag("read_overlap", read_overlap)
        self.eigh_method = optional_integer("eigh_method", eigh_method, minimum=1, maximum=2) or 1
        self._trainer = version
        if possible_versions(version) == [L_00E8A7B] and not self._file(e_name):
            e_name = None  # only that version does without the file
        self._descriptor_names = [d_name]
        self._label_names = e_name, conv_name, atom_name
        self._stems = {
            "lb_f": f_name,
            "gvx": gvx_name,
            "lb_s": s_name,
            "gvepsl": gvepsl_name,
            "lb_o": o_name,
            "op": op_name,
            "lb_vd": h_name,
            "vdp": vdp_name,
            "phialpha": phialpha_name,
            "psialpha": psialpha_name,
            "gevdm": gevdm_name,
            "h_base": h_base_name,
            "h_ref": h_ref_name,
            "overlap": overlap_name,
            "lb_vdr": hr_name,
            "vdrp": vdrp_name,
            "iR_mat": iR_mat_name,
            "phialpha_r": phialpha_r_name,
            "eg0": eg_name,
            "gveg": gveg_name,
            "gldv": gldv_name,
        }
        self.e_path, self.c_path, self.a_path = map(self._file, self._label_names)
        self.d_path, self.b_path = self._file(d_name), self._file(box_name)
        self.load_meta()
        self.prepare()

    def __setstate__(self, state: dict[str, Any]) -> None:
        newer = {"read_overlap": False, "eigh_method": 1, "b_path": None}  # than some pickles
        super().__setstate__(newer | state)

    def prepare(self) -> None:
        """Reads the files, as the constructor has done."""
        files = self._open_files(self._label_names[0])
        descriptors = files.read(self._descriptor_names[0], "frames", "atoms", "descriptors")
        self._load_labels(files, *self._label_names)
        self._add_field("eig", FrameArray(descriptors))
        # Only DeePKS-L reads the cells, so for the other versions this file may have any shape.
        if self.b_path and (cells := mapped(self.b_path)).size == 9 * len(descriptors):
            self.atom_info["lattice"] = np.asarray(cells).reshape(-1, 3, 3)[self._kept]
        versions = possible_versions(self._trainer)
        labels = Labels(files, self._stems, self._kept, self._extra_fields, versions)
        labels.read(self.read_overlap, self.eigh_method)
        for key, field in labels.fields.items():
            self._add_field(key, field)
        for key, stem in self._stems.items():
            path = None if key in labels.superseded else self._file(stem)
            setattr(self, f"{_PATH_NAMES.get(key, key)}_path", path)
        self._gives_data_shape = labels.needs_data_shape
        if labels.nlocal is not None:
            self.nlocal = labels.nlocal
        if "eg0" in self._fields:
            self.neg = self._fields["eg0"][0].shape[-1]
        self._finish_loading(files)

    def sample_train(self, index_list: Sequence[int] | Array | None = None) -> Batch:
        """The next batch. Once less than one is left, `index_list` takes the place of a shuffle."""
        if index_list is None or self.nframes == 1 or len(self.idx_queue) >= self.batch_size:
            return super().sample_train()
        frames = np.asarray(index_list)
        if frames.ndim != 1 or frames.dtype.kind not in "iu" or len(frames) == 0:
            raise ValueError("index_list must be a list of one or more frame numbers")
        if not -self.nframes <= frames.min() <= frames.max() < self.nframes:
            raise IndexError(f"index_list goes past the {self.nframes} frames of {self.data_path}")
        frames = frames.astype(np.int64) % self.nframes
        self._queue.refill(frames[self.batch_size :].tolist())
        return self._take(frames[: self.batch_size])

    def sample_train_task_batch(self, index_list: Sequence[int] | Array | None = None) -> Any:
        """The next batch, as DeePKS-L's `TaskBatch`."""
        return as_task_batch(self.sample_train(index_list))

    @property
    def data_ec(self) -> Array | None:
        """The energy labels, of shape (frames, 1), or None if there are none."""
        self._share()
        return self._energies

    @property
    def data_dm(self) -> Array:
        """The descriptors, of shape (frames, atoms, descriptors)."""
        self._share()
        return self._values("eig")

    @property
    def t_data(self) -> Mapping[str, torch.Tensor]:
        """The store itself, whose tensors may be changed in place. With `mmap`, copies of it."""
        if self._mmap:
            return MappingProxyType(self.sample_all())
        self._share()
        store = {key: torch.from_numpy(self._values(key)) for key in self._fields}
        return MappingProxyType(with_data_shape(store) if self._gives_data_shape else store)

    @property
    def idx_queue(self) -> Array:
        """The frames that are left before the next shuffle."""
        return self._queue.order[self._queue.used :]


class SimpleReader(System):
    """One system's energies and descriptors, which may come from several files.

    Its first pass is in file order, and each later one shuffles the order before it. The other
    arguments are those of `Reader`.

    Args:
        d_name: The stem of the descriptors' file, or several, which are joined on the last axis.
        conv_filter: Whether to keep only the frames that `conv_name` marks as converged.

    Example:
        >>> from batchloom.compat.deepks import SimpleReader
        >>> np.save("l_e_delta.npy", np.arange(5.0))
        >>> np.save("dm_eig.npy", np.ones((5, 3, 18)))
        >>> SimpleReader(".", batch_size=2).sample_train()["lb_e"].tolist()
        [[0.0], [1.0]]
    """

    _reshuffles_in_place = True

    def __init__(
        self,
        data_path: str,
        batch_size: int,
        e_name: str | None = "l_e_delta",
        d_name: str | Sequence[str] = "dm_eig",
        conv_filter: bool = True,
        conv_name: str = "conv",
        *,
        atom_name: str = "atom",
        extra_fields: Mapping[str, str] | None = None,
        mmap: bool = False,
        **kwargs: Any,
    ) -> None:
        refuse_unsupported(kwargs)
        super().__init__(data_path, batch_size, extra_fields, mmap)
        self.e_name, self.c_filter, self.c_name = e_name, conv_filter, conv_name
        self.d_name = self._descriptor_names = [d_name] if isinstance(d_name, str) else list(d_name)
        if not self.d_name:
            raise ValueError("d_name must name at least one file")
        self._atom_name = atom_name
        self.load_meta()
        self.prepare()

    def prepare(self) -> None:
        """Reads the files, as the constructor has done."""
        conv_name = self.c_name if self.c_filter else None
        files = self._open_files(self.e_name)
        blocks = [files.read(name, "frames", "atoms", "any") for name in self.d_name]
        self._load_labels(files, self.e_name, conv_name, self._atom_name)
        joined = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1)
        self._add_field("eig", FrameArray(joined))
        self.ndesc = sum(block.shape[-1] for block in blocks)
        self._finish_loading(files)

    @property
    def data_ec(self) -> Array | None:
        """The energy labels, of shape (frames, 1), or None if there are none."""
        return None if self._energies is None else self._in_current_order("lb_e")

    @property
    def data_dm(self) -> Array:
        """The descriptors, of shape (frames, atoms, descriptors)."""
        return self._in_current_order("eig")

    @property
    def index_count_all(self) -> int:
        """How many frames have been handed out since the last shuffle."""
        return self._queue.used

    def _in_current_order(self, key: str) -> Array:
        copy: Array = self._values(key)[self._frame_order()]
        copy.flags.writeable = False  # since a change to it would be lost
        return copy
