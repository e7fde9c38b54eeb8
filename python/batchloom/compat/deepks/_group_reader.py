import os
import warnings
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._batcher.batcher import Batch
from batchloom._batcher.iterator import AnyBatchSource, BatchIterator
from batchloom._util.checks import integer
from batchloom.compat.deepks import _statistics
from batchloom.compat.deepks._batches import as_task_batch, with_data_shape
from batchloom.compat.deepks._draws import note_change
from batchloom.compat.deepks._files import Array, note
from batchloom.compat.deepks._groups import group_by_shape, group_draws, system_draws
from batchloom.compat.deepks._helpers import concat_batch
from batchloom.compat.deepks._readers import Reader, SimpleReader
from batchloom.compat.deepks._system import PICKLE_VERSION, System, checked_pickle
from batchloom.compat.deepks._versions import KIT_MASTER, disagreement, possible_versions

# Later versions of DeePKS read these whatever `extra_label` says: by keyword, the usual file.
_LATER_LABELS = {
    "s_name": "l_s_delta",
    "o_name": "l_o_delta",
    "h_name": "l_h_delta",
    "hr_name": "l_hr_delta",
    "hamiltonian_name": None,
}
# An epoch goes through these methods, if a subclass or the caller has replaced one.
_HOOKS = ("sample_idx", "sample_train", "sample_train_group", "get_train_size")
_DRAWN_BY = {"readers", "sys_prob", "group_dict", "group_prob", "batch_prob", "_group_batch"}
_CACHES = ("_draws", "_epochs", "_system_batches", "_group_batches")


class GroupReader:
    """Batches from several systems, each chosen in proportion to its frames.

    Args:
        path_list: A system's folder, or several.
        batch_size: The frames in a draw from one system.
        group_batch: How many draws, from systems of one shape, are joined into a batch.
        extra_label: If it is false, "kit-master" gives each system a `SimpleReader`, and the other
            versions pass it over. A list as `d_name` always chooses that reader.
        version: The trainer's version of DeePKS, as for `Reader`.
        kwargs: For each system's reader.

    Example:
        >>> from batchloom.compat.deepks import GroupReader
        >>> np.save("l_e_delta.npy", np.zeros(5))
        >>> np.save("dm_eig.npy", np.ones((5, 3, 18)))
        >>> reader = GroupReader(["."], batch_size=2)  # doctest: +ELLIPSIS
        # load 1 systems with fields ...
        >>> [tuple(batch["eig"].shape) for batch in reader]
        [(2, 3, 18), (2, 3, 18), (2, 3, 18)]
    """

    def __init__(
        self,
        path_list: Any,
        batch_size: int = 1,
        group_batch: int = 1,
        extra_label: bool = True,
        *,
        version: str | None = None,
        **kwargs: Any,
    ) -> None:
        paths: Any = [path_list] if isinstance(path_list, (str, os.PathLike)) else path_list
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.group_batch = group_batch
        one_descriptor = isinstance(kwargs.get("d_name", ""), str)
        versions = possible_versions(version)
        simple = not one_descriptor or (not extra_label and KIT_MASTER in versions)
        if simple and one_descriptor and len(versions) > 1:
            raise disagreement("the order and the labels under extra_label=False")
        kind = SimpleReader if simple else Reader
        self.readers: list[System] = []
        for path in paths:
            reader = kind(path, batch_size, version=version, **kwargs)
            if reader.nframes:
                self.readers.append(reader)
            else:
                note("ignore empty dataset:", path)
        if not self.readers:
            raise RuntimeError(f"no system has a converged frame, among {list(paths)}")
        forces = kwargs.get("f_name", "l_f_delta")
        if extra_label and not one_descriptor and any(each._file(forces) for each in self.readers):
            warnings.warn("d_name is a list, so the force labels are not read", stacklevel=2)
        if simple and versions != [KIT_MASTER]:
            _warn_of_unread_labels(self.readers, kwargs)

        self.path_list = [reader.data_path for reader in self.readers]
        self.nframes = [reader.nframes for reader in self.readers]
        self.nsystems = len(self.readers)
        self.ndesc = self.readers[0].ndesc
        self._train_size = sum(self.nframes)
        self.sys_prob = np.array(self.nframes) / self._train_size
        print("# load", self.nsystems, "systems with fields", set(self.readers[0]._fields))

        self.group_dict = group_by_shape(self.readers)
        self.group_prob, self.batch_prob_raw, self.batch_prob = {}, {}, {}
        for shape, members in self.group_dict.items():
            self.group_prob[shape] = sum(each.nframes for each in members) / self._train_size
            batches = self.batch_prob_raw[shape] = [
                each.nframes / each.batch_size for each in members
            ]
            self.batch_prob[shape] = np.array(batches) / np.sum(batches)
        self._tally = _core.Tally(0, self._train_size)

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key not in _CACHES}
        return {**state, "_version": PICKLE_VERSION, "_tally": self._tally.frames}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            checked_pickle(state), _tally=_core.Tally(state["_tally"], state["_train_size"])
        )

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in _DRAWN_BY or name in _HOOKS:
            note_change()

    def __iter__(self) -> Iterator[Batch]:
        """The rest of the epoch, which runs a little past the frame count."""
        if type(self).__next__ is not GroupReader.__next__:
            return self
        return self._batches(self._open_epoch)

    def __next__(self) -> Batch:
        """The next batch of the epoch."""
        return next(self._epochs)

    @property
    def group_batch(self) -> int:
        """How many draws make a batch."""
        return self._group_batch

    @group_batch.setter
    def group_batch(self, count: int) -> None:
        self._group_batch = integer("group_batch", max(count, 1))

    def sample_idx(self) -> int:
        """Draws the number of a system, in proportion to its frames."""
        return int(np.random.choice(self.nsystems, p=self.sys_prob))  # noqa: NPY002

    def sample_train(
        self, idx: int | None = None, index_list: Sequence[int] | Array | None = None
    ) -> Batch:
        """A batch of system `idx`, or of a drawn one. `index_list` is as for `Reader`."""
        if index_list is not None:
            reader = self.readers[self.sample_idx() if idx is None else idx]
            if not isinstance(reader, Reader):
                raise ValueError("index_list needs extra_label=True and a single d_name")
            return reader.sample_train(index_list)
        if idx is None:
            return next(self._system_batches)
        return self.readers[idx].sample_train()

    def sample_train_group(self) -> Batch:
        """A batch that joins `group_batch` draws from systems of one shape."""
        return next(self._group_batches)

    def sample_all(self, idx: int | None = None) -> Batch:
        """A copy of all frames of system `idx`, or of a drawn one."""
        return self.readers[self.sample_idx() if idx is None else idx].sample_all()

    def sample_all_batch(self, idx: int | None = None) -> Iterator[Batch]:
        """Each frame of system `idx`, or of all systems, once and without a draw."""
        size = self.batch_size * self.group_batch
        for reader in self.readers if idx is None else [self.readers[idx]]:
            frames = reader._frame_order()
            for first in range(0, len(frames), size):
                yield reader._take(frames[first : first + size])

    def sample_train_task_batch(
        self, idx: int | None = None, index_list: Sequence[int] | Array | None = None
    ) -> Any:
        """The result of `sample_train`, as DeePKS-L's `TaskBatch`."""
        return as_task_batch(self.sample_train(idx, index_list))

    def sample_train_group_task_batch(self) -> Any:
        """The result of `sample_train_group`, as a `TaskBatch`."""
        return as_task_batch(self.sample_train_group())

    def sample_all_task_batch(self, idx: int | None = None) -> Any:
        """The result of `sample_all`, as a `TaskBatch`."""
        return as_task_batch(self.sample_all(idx))

    def sample_all_task_batches(self, idx: int | None = None) -> Iterator[Any]:
        """The results of `sample_all_batch`, each as a `TaskBatch`."""
        return map(as_task_batch, self.sample_all_batch(idx))

    def iter_task_batches(self) -> Iterator[Any]:
        """A whole epoch of `TaskBatch`es, which counts its frames apart from `next()`."""
        frames = 0
        while frames <= self.get_train_size():
            batch = self._sample()
            frames += len(batch["eig"])
            yield as_task_batch(batch)

    def get_display_fields(self, idx: int = 0) -> tuple[str, ...]:
        """The keys of a batch of system `idx`."""
        return self.readers[idx].get_display_fields()

    def get_train_size(self) -> int:
        """The number of converged frames in all systems."""
        return self._train_size

    def get_batch_size(self) -> int:
        """The number of frames in a draw."""
        return self.batch_size

    def compute_data_stat(self, symm_sections: Sequence[int] | None = None) -> tuple[Array, Array]:
        """The mean and deviation of each descriptor, pooled in sections of these sizes."""
        return _statistics.descriptor_moments(self.readers, symm_sections)

    def compute_prefitting(
        self,
        shift: Any = None,
        scale: Any = None,
        ridge_alpha: float = 1e-8,
        symm_sections: Sequence[int] | None = None,
    ) -> tuple[Array, Any]:
        """The weights and the bias of a ridge regression of energies on scaled descriptors."""
        if shift is None or scale is None:
            mean, deviation = self.compute_data_stat(symm_sections)
            shift, scale = mean if shift is None else shift, deviation if scale is None else scale
        return _statistics.fit_energies(self.readers, shift, scale, ridge_alpha, symm_sections)

    def collect_elems(self, elem_list: Any = None) -> Any:
        """Counts these elements, or all that occur, in each frame. Returns the elements."""
        if elem_list is None:
            elem_list = np.unique(np.concatenate([np.unique(r._elements()) for r in self.readers]))
        for reader in self.readers:
            reader.collect_elems(elem_list)
        return elem_list

    def compute_elem_const(self, ridge_alpha: float = 0.0) -> tuple[Array, Array]:
        """The elements, and a fitted energy for an atom of each."""
        return self.collect_elems(), _statistics.fit_element_constants(self.readers, ridge_alpha)

    def subtract_elem_const(self, elem_const: Any) -> None:
        """Takes those energies from the labels of every system."""
        for reader in self.readers:
            reader.subtract_elem_const(elem_const)

    def revert_elem_const(self) -> None:
        """Undoes every subtraction."""
        for reader in self.readers:
            reader.revert_elem_const()

    def _sample(self) -> Batch:
        return self.sample_train() if self.group_batch == 1 else self.sample_train_group()

    def _batches(self, open_source: Any) -> Iterator[Batch]:
        batches = BatchIterator(open_source, _core.Cursor())
        shaped = any(reader._gives_data_shape for reader in self.readers)
        return map(with_data_shape, batches) if shaped else batches

    # These refer to the reader weakly, so that its arrays are freed as soon as it is dropped.
    @cached_property
    def _epochs(self) -> Iterator[Batch]:
        return self._batches(partial(GroupReader._open_epoch, weakref.proxy(self)))

    @cached_property
    def _system_batches(self) -> Iterator[Batch]:
        return self._batches(partial(GroupReader._open_system, weakref.proxy(self)))

    @cached_property
    def _group_batches(self) -> Iterator[Batch]:
        return self._batches(partial(GroupReader._open_group, weakref.proxy(self)))

    def _open_epoch(self) -> AnyBatchSource | None:
        if self._tally.frames > self.get_train_size():
            self._tally.frames = 0
            return None
        if draws := self._native_draws(grouped=self.group_batch > 1):
            return _core.FrameSource(draws, self._tally)
        batch = self._sample()
        self._tally.frames += len(batch["eig"])
        return iter([batch])

    def _open_system(self) -> AnyBatchSource:
        if draws := self._native_draws(grouped=False):
            return _core.FrameSource(draws, None)
        return iter([self.readers[self.sample_idx()].sample_train()])

    def _open_group(self) -> AnyBatchSource:
        if draws := self._native_draws(grouped=True):
            return _core.FrameSource(draws, None)
        choose, shapes = np.random.choice, list(self.group_prob)
        shape = shapes[choose(len(shapes), p=list(self.group_prob.values()))]
        members = self.group_dict[shape]
        chosen = choose(len(members), self.group_batch, p=self.batch_prob[shape])
        return iter([concat_batch([members[at].sample_train() for at in chosen])])

    def _native_draws(self, *, grouped: bool) -> _core.FrameDraws | None:
        """The draws as the reader is now, or None if they have to be made in Python."""
        if any(getattr(getattr(self, name), "__func__", None) is not _OWN[name] for name in _HOOKS):
            return None
        draws = self._draws.get(grouped)
        if draws is None or draws.outdated:
            draws = self._draws[grouped] = (
                group_draws(self.group_dict, self.group_prob, self.batch_prob, self.group_batch)
                if grouped
                else system_draws(self.readers, self.sys_prob)
            )
        return draws

    @cached_property
    def _draws(self) -> dict[bool, _core.FrameDraws | None]:
        return {}


_OWN = {name: getattr(GroupReader, name) for name in _HOOKS}


def _warn_of_unread_labels(readers: list[System], keywords: dict[str, Any]) -> None:
    stems = [keywords.get(name, usual) for name, usual in _LATER_LABELS.items()]
    stems += keywords.get("hamiltonian_level_names") or ()
    unread = [stem for stem in stems if stem not in readers[0]._extra_fields.values()]
    if path := next((path for each in readers for path in map(each._file, unread) if path), None):
        warnings.warn(f"the labels in {path} are read only with a single d_name", stacklevel=3)
