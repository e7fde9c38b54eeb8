import os
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from batchloom import _core
from batchloom._batcher.batcher import Batch, Batcher
from batchloom._batcher.targets.torch import TARGET
from batchloom._util.checks import integer
from batchloom.columns._table import Table
from batchloom.compat.deepks import _statistics
from batchloom.compat.deepks._draws import Draws, endless_batches, epochs_of_batches
from batchloom.compat.deepks._files import Array, note
from batchloom.compat.deepks._labels import with_data_shape
from batchloom.compat.deepks._readers import Reader, SimpleReader
from batchloom.compat.deepks._system import PICKLE_VERSION, System, checked_pickle

# Later versions of DeePKS read these whatever `extra_label` says: by keyword, the usual file.
_LATER_LABELS = {
    "s_name": "l_s_delta",
    "o_name": "l_o_delta",
    "h_name": "l_h_delta",
    "hr_name": "l_hr_delta",
    "hamiltonian_name": None,
}


class _Sampler(NamedTuple):
    """The same draws, counted towards an epoch or not."""

    epochs: Iterator[Batch]
    uncounted: Iterator[Batch]

    @classmethod
    def of(cls, draws: Draws, tally: _core.Tally, readers: list[System]) -> "_Sampler":
        both = epochs_of_batches(draws, tally), endless_batches(draws)
        if any(reader._gives_data_shape for reader in readers):
            return cls(*(map(with_data_shape, batches) for batches in both))
        return cls(*both)


class GroupReader:
    """Batches from several systems, each chosen in proportion to its frames.

    Args:
        path_list: A system's folder, or several.
        batch_size: The frames in a draw from one system.
        group_batch: How many draws, from systems of one shape, are joined into a batch.
        extra_label: Whether each system gets a `Reader`, and not a `SimpleReader`. A list as
            `d_name` also chooses the latter.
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
        **kwargs: Any,
    ) -> None:
        paths: Any = [path_list] if isinstance(path_list, (str, os.PathLike)) else path_list
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.group_batch = group_batch
        one_descriptor = isinstance(kwargs.get("d_name", ""), str)
        kind = Reader if extra_label and one_descriptor else SimpleReader
        self.readers: list[System] = []
        for path in paths:
            reader = kind(path, batch_size, **kwargs)
            if reader.nframes:
                self.readers.append(reader)
            else:
                note("ignore empty dataset:", path)
        if not self.readers:
            raise RuntimeError(f"no system has a converged frame, among {list(paths)}")
        forces = kwargs.get("f_name", "l_f_delta")
        if extra_label and not one_descriptor and any(each._file(forces) for each in self.readers):
            warnings.warn("d_name is a list, so the force labels are not read", stacklevel=2)
        if kind is SimpleReader:
            _warn_of_unread_labels(self.readers, kwargs, one_descriptor)

        self.path_list = [reader.data_path for reader in self.readers]
        self.nframes = [reader.nframes for reader in self.readers]
        self.nsystems = len(self.readers)
        self.ndesc = self.readers[0].ndesc
        self._train_size = sum(self.nframes)
        self.sys_prob = np.array(self.nframes) / self._train_size
        print("# load", self.nsystems, "systems with fields", set(self.readers[0]._fields))

        self.group_dict = _group_by_shape(self.readers)
        self.group_prob, self.batch_prob_raw, self.batch_prob = {}, {}, {}
        for shape, members in self.group_dict.items():
            self.group_prob[shape] = sum(each.nframes for each in members) / self._train_size
            batches = self.batch_prob_raw[shape] = [
                each.nframes / each.batch_size for each in members
            ]
            self.batch_prob[shape] = np.array(batches) / np.sum(batches)
        self._tally = _core.Tally(0, self._train_size)

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if not key.endswith("_sampler")}
        return {**state, "_version": PICKLE_VERSION, "_tally": self._tally.frames}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            checked_pickle(state), _tally=_core.Tally(state["_tally"], state["_train_size"])
        )

    def __iter__(self) -> Iterator[Batch]:
        """The rest of the epoch, which runs a little past the frame count."""
        return self._epochs() if type(self).__next__ is GroupReader.__next__ else self

    def __next__(self) -> Batch:
        """The next batch of the epoch."""
        return next(self._epochs())

    @property
    def group_batch(self) -> int:
        """How many draws make a batch."""
        return self._group_batch

    @group_batch.setter
    def group_batch(self, count: int) -> None:
        self._group_batch = integer("group_batch", max(count, 1))
        self._forget_group_sampler()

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
            return next(self._system_sampler.uncounted)
        return self.readers[idx].sample_train()

    def sample_train_group(self) -> Batch:
        """A batch that joins `group_batch` draws from systems of one shape."""
        return next(self._group_sampler.uncounted)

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
        self._forget_group_sampler()

    def revert_elem_const(self) -> None:
        """Undoes every subtraction."""
        for reader in self.readers:
            reader.revert_elem_const()
        self._forget_group_sampler()

    def _epochs(self) -> Iterator[Batch]:
        return (self._system_sampler if self.group_batch == 1 else self._group_sampler).epochs

    def _forget_group_sampler(self) -> None:
        """It may hold promoted copies of the labels."""
        vars(self).pop("_group_sampler", None)

    @cached_property
    def _system_sampler(self) -> _Sampler:
        groups = [_core.SystemGroup([reader._queue], [0], [1.0]) for reader in self.readers]
        makers = [reader._batcher.maker() for reader in self.readers]
        return _Sampler.of(
            (groups, makers, _cumulative(self.sys_prob, len(groups)), 0), self._tally, self.readers
        )

    @cached_property
    def _group_sampler(self) -> _Sampler:
        groups, makers = [], []
        for shape, members in self.group_dict.items():
            first_rows = list(accumulate((each.nframes for each in members), initial=0))
            chances = _cumulative(self.batch_prob[shape], len(members))
            groups.append(_core.SystemGroup([each._queue for each in members], first_rows, chances))
            makers.append(Batcher(_joined_table(members), TARGET).maker())
        chances = _cumulative(list(self.group_prob.values()), len(groups))
        return _Sampler.of((groups, makers, chances, self.group_batch), self._tally, self.readers)


def _warn_of_unread_labels(
    readers: list[System], keywords: dict[str, Any], one_descriptor: bool
) -> None:
    stems = [keywords.get(name, usual) for name, usual in _LATER_LABELS.items()]
    stems += keywords.get("hamiltonian_level_names") or ()
    unread = [stem for stem in stems if stem not in readers[0]._extra_fields.values()]
    if path := next((path for each in readers for path in map(each._file, unread) if path), None):
        remedy = "extra_label=True" if one_descriptor else "extra_label=True and a single d_name"
        warnings.warn(f"the labels in {path} are read only with {remedy}", stacklevel=3)


def _group_by_shape(readers: list[System]) -> dict[tuple[Any, ...], list[System]]:
    """By (atoms, gradient size), and by a third number too where the fields still differ."""
    groups: dict[tuple[Any, ...], list[System]] = {}
    keys: dict[object, tuple[Any, ...]] = {}
    for reader in readers:
        layout = tuple((name, array.shape[1:]) for name, (array, _) in reader._fields.items())
        key = (reader.natm, getattr(reader, "neg", None))
        keys.setdefault(layout, (*key, len(groups)) if key in groups else key)
        groups.setdefault(keys[layout], []).append(reader)
    return groups


def _joined_table(members: list[System]) -> Table:
    dtypes = {
        key: np.result_type(*(member._fields[key][0].dtype for member in members))
        for key in members[0]._fields
    }
    return Table.concat([member._table(dtypes) for member in members])


def _cumulative(chances: Any, count: int) -> list[float]:
    sums = np.cumsum(chances, dtype=np.float64)
    if len(sums) != count or not (np.min(chances) >= 0 and 0 < sums[-1] < np.inf):
        raise ValueError(f"expected {count} probabilities, not {chances}")
    return [float(each) for each in sums / sums[-1]]
