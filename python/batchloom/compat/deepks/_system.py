"""What both readers of one system share: its files, its frames and its element constants."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from batchloom import _core
from batchloom._batcher.batcher import Batch, Batcher
from batchloom._batcher.targets.torch import TARGET
from batchloom._util.checks import checked_fields, flag, integer, naming
from batchloom.columns import Table
from batchloom.compat.deepks._batches import DATA_SHAPE, as_task_batch, with_data_shape
from batchloom.compat.deepks._draws import endless_batches, note_change, thread_count
from batchloom.compat.deepks._files import Array, FrameArray, SystemFiles, mapped, note
from batchloom.io._internal import numbered_lines

PICKLE_VERSION = 1
_CHUNK_BYTES = 16 << 20
# Keywords of DeePKS-L's reader. Others that we do not know are passed over, as it does.
_UNSUPPORTED = {
    "orb_list": "computing overlaps from orbital files",
    "alpha_list": "computing overlaps from orbital files",
    "csr_hr_name": "reading sparse Hamiltonians",
}
_FIRST_KEYS = ("lb_e", "eig", "lb_f", "gvx", "eg0", "gveg", "gldv")  # which no extra field replaces
_CACHES = ("_batcher", "_sampler", "_threads")


def refuse_unsupported(keywords: Mapping[str, Any]) -> None:
    for name, purpose in _UNSUPPORTED.items():
        if keywords.get(name) is not None:
            raise ValueError(f"{name} is for {purpose}, which is not supported; leave it out")


def checked_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """A reader's fields. The first release gave them no version, and they are the same."""
    fields = dict(state)
    with naming("cannot unpickle this reader"):
        checked_fields({"version": fields.pop("_version", 1)}, PICKLE_VERSION, ())
    return fields


class System:
    _reshuffles_in_place: bool
    _descriptor_names: Sequence[str]
    _fields: dict[str, tuple[Array, Array | None]]  # with the rows to use, if it is mapped
    _energies: Array | None  # the array of `lb_e`, until a subtraction widens that one's dtype
    _gives_data_shape = False
    _is_private = False  # whether no one else can reach the arrays, so batches may be copied ahead

    def __init__(
        self, data_path: str, batch_size: int, extra_fields: Mapping[str, str] | None, mmap: bool
    ) -> None:
        if os.path.isfile(os.fspath(data_path)):  # noqa: PTH113
            raise FileNotFoundError(
                f"{data_path} is a file, not a system folder; if it lists folders, pass those"
            )
        if not os.path.isdir(os.fspath(data_path)):  # noqa: PTH112
            raise FileNotFoundError(f"the system folder {data_path} does not exist")
        self.data_path = data_path
        self._batch_size = integer("batch_size", batch_size, minimum=1)
        self._extra_fields = dict(extra_fields or {})
        self._mmap = flag("mmap", mmap)

    def __getstate__(self) -> dict[str, Any]:
        self._share()  # with a shallow copy, or with a pickle's buffers
        state = {key: value for key, value in vars(self).items() if key not in _CACHES}
        return {
            **state,
            "_version": PICKLE_VERSION,
            "_queue": (self._queue.order, self._queue.used),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(checked_pickle(state))
        self._start_queue(*state["_queue"])

    @property
    def batch_size(self) -> int:
        """The number of frames in a batch, which is at most `nframes`."""
        return self._batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self._batch_size = min(integer("batch_size", size, minimum=1), self.nframes)
        self._queue.batch_size = self._batch_size

    def check_exist(self, fname: str | None) -> str | None:
        """The path of this file in the folder, or None if there is none."""
        path = None if fname is None else os.path.join(self.data_path, fname)  # noqa: PTH118
        return path if path is not None and os.path.exists(path) else None  # noqa: PTH110

    def load_meta(self) -> None:
        """Reads `natm` and `nproj` from system.raw, or else from the descriptors' shape."""
        numbers = self._read_system_raw()
        if not numbers:
            lack = "no usable" if self.check_exist("system.raw") else "no"
            note(self.data_path, f"{lack} system.raw, infer meta from data")
            path = SystemFiles(self.data_path, self._file).path(self._descriptor_names[0])
            numbers = list(mapped(path).shape[1:])
            if len(numbers) != 2:
                raise ValueError(
                    f"with {lack} system.raw, {path} must have the shape "
                    f"(frames, atoms, projections), not {mapped(path).shape}"
                )
        self.natm, self.nproj = numbers[0], numbers[-1]
        self.ndesc = self.nproj

    def sample_train(self) -> Batch:
        """The next batch."""
        return next(self._sampler)

    def sample_all(self) -> Batch:
        """A copy of all frames."""
        return self._take(self._frame_order())

    def sample_all_task_batch(self) -> Any:
        """A copy of all frames, as DeePKS-L's `TaskBatch`."""
        return as_task_batch(self.sample_all())

    def get_display_fields(self) -> tuple[str, ...]:
        """The keys of a batch."""
        return (*self._fields, *[DATA_SHAPE] * self._gives_data_shape)

    def get_train_size(self) -> int:
        """The number of converged frames."""
        return self.nframes

    def get_batch_size(self) -> int:
        """The same as `batch_size`."""
        return self.batch_size

    def get_nframes(self) -> int:
        """The number of converged frames."""
        return self.nframes

    def collect_elems(self, elem_list: Sequence[int] | Array) -> Array:
        """The number of atoms of each of these elements, in each frame."""
        info, wanted = self.atom_info, np.asarray(elem_list)
        if "elem_list" in info:
            if not np.array_equal(wanted, info["elem_list"]):
                raise ValueError(
                    f"the elements were counted as {info['elem_list']}, not {elem_list}"
                )
        else:
            unknown = np.setdiff1d(self._elements(), wanted)
            if unknown.size:
                raise ValueError(
                    f"{self.data_path} has element {unknown[0]}, which is not in {elem_list}"
                )
            info["nelem"] = (self._elements()[:, :, None] == wanted).sum(axis=1)
            info["elem_list"] = elem_list
        return np.asarray(info["nelem"])

    def subtract_elem_const(self, elem_const: Any) -> None:
        """Takes an energy for each atom from the labels, by the elements of `collect_elems`."""
        if "nelem" not in self.atom_info:
            raise ValueError("call collect_elems before subtract_elem_const")
        offsets = (self.atom_info["nelem"] @ elem_const).reshape(-1, 1)
        self._subtractions.append((offsets, self._required_energies().copy()))
        labels = self._fields["lb_e"][0]
        if (dtype := np.result_type(labels, offsets)) != labels.dtype:
            self._fields["lb_e"] = labels.astype(dtype), None
            self._forget_batches()
        for energies in self._energy_arrays():
            energies -= offsets
        note_change()
        self.atom_info["elem_const"] = elem_const

    def revert_elem_const(self) -> None:
        """Undoes every subtraction."""
        for energies in self._energy_arrays() if self._subtractions else ():
            offsets, before = self._subtractions[0]
            # Adding rounds as DeePKS-kit does, which can undo only one.
            energies[:] = energies + offsets if len(self._subtractions) == 1 else before
        note_change()
        self._subtractions.clear()
        self.atom_info.pop("elem_const", None)

    def _share(self) -> None:
        """Called before the arrays are handed out, since an edit through them cannot be seen."""
        if vars(self).pop("_is_private", False):
            note_change()

    def _required_energies(self) -> Array:
        if self._energies is None:
            raise ValueError(f"{self.data_path} was read without energy labels")
        return self._energies

    def _energy_arrays(self) -> list[Array]:
        energies, labels = self._required_energies(), self._fields["lb_e"][0]
        return [energies] if labels is energies else [energies, labels]

    def _read_system_raw(self) -> list[int]:
        path = self.check_exist("system.raw")
        if path is None:
            return []
        try:
            lines = [line.partition("#")[0] for _, line in numbered_lines(path)]
            numbers = [int(float(word)) for line in lines for word in line.split()]
        except (ValueError, OverflowError):
            return []
        return numbers if len(numbers) > 1 and min(numbers[0], numbers[-1]) > 0 else []

    def _file(self, stem: str | None) -> str | None:
        return None if stem is None else self.check_exist(f"{stem}.npy")

    def _open_files(self, e_name: str | None) -> SystemFiles:
        """The files, with the sizes that all must agree on. Frames may be converged or not."""
        files, d_name = SystemFiles(self.data_path, self._file), self._descriptor_names[0]
        origin = "system.raw" if self._read_system_raw() else f"{d_name}.npy"
        files.set_size("atoms", self.natm, origin)
        files.set_size("descriptors", self.nproj, origin)
        if e_name is None:
            files.read(d_name, "frames", "atoms", "descriptors")
            return files
        energies, descriptors = mapped(files.path(e_name)), mapped(files.path(d_name))
        stacked = descriptors.ndim == 3 and descriptors.shape[1] == self.natm
        if stacked and len(descriptors) != energies.size:
            raise ValueError(
                f"{files.path(e_name)} must have one energy for each frame, but it has the shape "
                f"{energies.shape}, and {d_name}.npy has {len(descriptors)} frames"
            )
        files.read(e_name, "frames", 1)
        return files

    def _load_labels(
        self, files: SystemFiles, e_name: str | None, conv_name: str | None, atom_name: str | None
    ) -> None:
        stored = files.sizes["frames"]
        converged = files.read(conv_name, "frames") if self._file(conv_name) else None
        self._kept = np.arange(stored) if converged is None else np.flatnonzero(converged)
        self._subtractions: list[tuple[Array, Array]] = []
        self._energies, self._fields = None, {}
        if e_name is not None:
            self._energies = np.asarray(files.read(e_name, "frames", 1))[self._kept]
            self._fields["lb_e"] = self._energies, None
        self.nframes = len(self._kept)
        if self.nframes < self.batch_size:
            self._batch_size = self.nframes
            note(self.data_path, f"reset batch size to {self.nframes}")
        self.atom_info: dict[str, Any] = {}
        if self._file(atom_name):
            atoms = np.asarray(files.read(atom_name, "frames", "atoms", 4))[self._kept]
            if not (np.abs(atoms[..., 0]) < 2**31).all():
                raise ValueError(f"{self._file(atom_name)} has an element that is not an integer")
            self.atom_info = {"elems": np.rint(atoms[..., 0]).astype(int), "coords": atoms[..., 1:]}

    def _add_field(self, key: str, field: FrameArray) -> None:
        stored = field.array
        if field.converged:
            self._fields[key] = np.ascontiguousarray(stored), None
        elif self._mmap:
            self._fields[key] = stored, None if len(stored) == self.nframes else self._kept
        else:
            self._fields[key] = np.ascontiguousarray(np.asarray(stored)[self._kept]), None

    def _finish_loading(self, files: SystemFiles) -> None:
        for key, stem in self._extra_fields.items():
            if key in self._fields and key in _FIRST_KEYS:
                raise ValueError(f"the extra field {key!r} needs a new name")
            self._add_field(key, FrameArray(files.read_frames(stem)))
        self._is_private = not self._mmap
        self._forget_batches()
        self._start_queue(np.arange(self.nframes), 0 if self._reshuffles_in_place else self.nframes)

    def _forget_batches(self) -> None:
        """Drops whatever was built on the arrays and the queue, here and in any group."""
        for cached in _CACHES:
            vars(self).pop(cached, None)
        note_change()

    def _start_queue(self, order: Array, used: int) -> None:
        self._queue = _core.FrameQueue(
            self.nframes, order.tolist(), used, self.batch_size, self._reshuffles_in_place
        )

    def _table(self) -> Table:
        columns = {key: array for key, (array, _) in self._fields.items()}
        return Table(columns, {key: rows for key, (_, rows) in self._fields.items()})

    def _values(self, key: str) -> Array:
        array, rows = self._fields[key]
        return array if rows is None else array[rows]

    def _frame_order(self) -> Array:
        return self._queue.order if self._reshuffles_in_place else np.arange(self.nframes)

    def _take(self, frames: Array) -> Batch:
        if len(frames):
            batch = _core.take_frames(self._batcher.maker(), frames.tolist(), self._threads)
        else:
            batch = {key: torch.tensor(self._values(key)) for key in self._fields}
        return with_data_shape(batch) if self._gives_data_shape else batch

    def _descriptor_chunks(self) -> Iterator[Array]:
        array, rows = self._fields["eig"]
        step = _CHUNK_BYTES // (array[:1].nbytes + 1) + 1
        for first in range(0, self.nframes, step):
            yield array[first : first + step] if rows is None else array[rows[first : first + step]]

    def _elements(self) -> Array:
        if "elems" not in self.atom_info:
            raise FileNotFoundError(f"{self.data_path} has no atom file to take the elements from")
        return np.asarray(self.atom_info["elems"])

    @cached_property
    def _batcher(self) -> Batcher:
        return Batcher(self._table(), TARGET)

    @cached_property
    def _threads(self) -> int:
        return thread_count()

    @cached_property
    def _sampler(self) -> Iterator[Batch]:
        if self.nframes == 0:
            raise ValueError(f"{self.data_path} has no converged frames")
        group = _core.SystemGroup([self._queue], [0], [1.0])
        batches = endless_batches(group, self._batcher.maker())
        return map(with_data_shape, batches) if self._gives_data_shape else batches
