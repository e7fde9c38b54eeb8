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
from batchloom.compat.deepks._readers import Reader, SimpleReader
from batchloom.compat.deepks._system import PICKLE_VERSION, Array, System, checked_pickle, note


class _Sampler(NamedTuple):
    """The same draws, counted towards an epoch or not."""

    epochs: Iterator[Batch]
    uncounted: Iterator[Batch]

    @classmethod
    def of(cls, draws: Draws, tally: _core.Tally) -> "_Sampler":
        return cls(epochs_of_batches(draws, tally), endless_batches(draws))


class GroupReader:
    """Batches from several systems, each chosen in proportion to its frames.

    With `group_batch` above 1, a batch joins that many draws from systems of one shape. Further
    keywords go to each system's reader.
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
        return next(self._epochs())

    @property
    def group_batch(self) -> int:
        return self._group_batch

    @group_batch.setter
    def group_batch(self, count: int) -> None:
        self._group_batch = integer("group_batch", max(count, 1))
        self._forget_group_sampler()

    def sample_idx(self) -> int:
        return int(np.random.choice(self.nsystems, p=self.sys_prob))  # noqa: NPY002

    def sample_train(self, idx: int | None = None) -> Batch:
        if idx is None:
            return next(self._system_sampler.uncounted)
        return self.readers[idx].sample_train()

    def sample_train_group(self) -> Batch:
        return next(self._group_sampler.uncounted)

    def sample_all(self, idx: int | None = None) -> Batch:
        return self.readers[self.sample_idx() if idx is None else idx].sample_all()

    def sample_all_batch(self, idx: int | None = None) -> Iterator[Batch]:
        size = self.batch_size * self.group_batch
        for reader in self.readers if idx is None else [self.readers[idx]]:
            frames = reader._frame_order()
            for first in range(0, len(frames), size):
                yield reader._take(frames[first : first + size])

    def get_train_size(self) -> int:
        return self._train_size

    def get_batch_size(self) -> int:
        return self.batch_size

    def compute_data_stat(self, symm_sections: Sequence[int] | None = None) -> tuple[Array, Array]:
        return _statistics.descriptor_moments(self.readers, symm_sections)

    def compute_prefitting(
        self,
        shift: Any = None,
        scale: Any = None,
        ridge_alpha: float = 1e-8,
        symm_sections: Sequence[int] | None = None,
    ) -> tuple[Array, Any]:
        if shift is None or scale is None:
            mean, deviation = self.compute_data_stat(symm_sections)
            shift, scale = mean if shift is None else shift, deviation if scale is None else scale
        return _statistics.fit_energies(self.readers, shift, scale, ridge_alpha, symm_sections)

    def collect_elems(self, elem_list: Any = None) -> Any:
        if elem_list is None:
            elem_list = np.unique(np.concatenate([np.unique(r._elements()) for r in self.readers]))
        for reader in self.readers:
            reader.collect_elems(elem_list)
        return elem_list

    def compute_elem_const(self, ridge_alpha: float = 0.0) -> tuple[Array, Array]:
        return self.collect_elems(), _statistics.fit_element_constants(self.readers, ridge_alpha)

    def subtract_elem_const(self, elem_const: Any) -> None:
        for reader in self.readers:
            reader.subtract_elem_const(elem_const)
        self._forget_group_sampler()

    def revert_elem_const(self) -> None:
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
            (groups, makers, _cumulative(self.sys_prob, len(groups)), 0), self._tally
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
        return _Sampler.of((groups, makers, chances, self.group_batch), self._tally)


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
