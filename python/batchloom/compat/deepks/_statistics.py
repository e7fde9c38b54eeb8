"""Statistics and linear fits over several systems, a chunk of frames at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from batchloom.compat.deepks._files import Array
from batchloom.compat.deepks._system import System


def descriptor_moments(
    systems: Sequence[System], sections: Sequence[int] | None
) -> tuple[Array, Array]:
    """The mean and standard deviation of each descriptor, pooled within each section."""
    sizes = _section_sizes(systems, sections)
    atoms = sum(system.nframes * system.natm for system in systems)

    def average(term: Callable[[Array], Array]) -> Array:
        chunks = (chunk for system in systems for chunk in system._descriptor_chunks())
        total = sum(term(chunk.astype(np.float64, copy=False)).sum(axis=(0, 1)) for chunk in chunks)
        return np.repeat(_section_sums(np.asarray(total), sizes) / (atoms * sizes), sizes)

    mean = average(lambda chunk: chunk)
    deviation = np.sqrt(average(lambda chunk: np.square(chunk - mean)))
    dtype = np.result_type(np.float16, *(system._fields["eig"][0].dtype for system in systems))
    return mean.astype(dtype), deviation.astype(dtype)


def fit_energies(
    systems: Sequence[System], shift: Any, scale: Any, ridge: float, sections: Sequence[int] | None
) -> tuple[Array, Any]:
    """A ridge regression of the energy on its atoms' summed descriptors and their number."""
    sizes = _section_sizes(systems, sections)
    # A constant descriptor says nothing, and its deviation is zero or only rounding.
    scale = np.where(np.abs(scale) <= 1e-14 * np.abs(shift), np.inf, scale)
    features = np.concatenate(
        [
            np.c_[
                _section_sums(((chunk - shift) / scale).sum(axis=1), sizes),
                np.full(len(chunk), s.natm),
            ]
            for s in systems
            for chunk in s._descriptor_chunks()
        ]
    )
    energies = np.concatenate([system._required_energies() for system in systems])
    used = features.any(axis=0)
    penalties = np.r_[np.full(len(sizes), ridge), 0]  # none on the bias
    fitted = np.zeros(len(penalties))
    fitted[used] = _ridge(
        features if used.all() else features[:, used], energies, penalties[used]
    ).ravel()
    return np.repeat(fitted[:-1], sizes), fitted[-1]


def fit_element_constants(systems: Sequence[System], ridge: float) -> Array:
    """An energy for each element, from the mean energy of each composition."""
    counts = np.concatenate([system.atom_info["nelem"] for system in systems])
    energies = np.concatenate([system._required_energies() for system in systems]).ravel()
    compositions, which = np.unique(counts, axis=0, return_inverse=True)
    means = np.bincount(which.ravel(), energies) / np.bincount(which.ravel())
    if ridge > 0:
        return _ridge(compositions, means, np.full(counts.shape[1], ridge))
    return np.asarray(np.linalg.lstsq(compositions, means, rcond=None)[0])


def _ridge(features: Array, targets: Array, penalties: Array) -> Array:
    return np.linalg.solve(features.T @ features + np.diag(penalties), features.T @ targets)


def _section_sizes(systems: Sequence[System], sections: Sequence[int] | None) -> Array:
    width = systems[0].ndesc
    for system in systems:
        if system.ndesc != width:
            raise ValueError(f"{system.data_path} has {system.ndesc} descriptors, not {width}")
    sizes = np.ones(width, int) if sections is None else np.asarray(sections)
    if sizes.sum() != width or sizes.min() < 1:
        raise ValueError(f"symm_sections must be positive and add up to {width}, not {sections}")
    return sizes


def _section_sums(values: Array, sizes: Array) -> Array:
    return np.add.reduceat(values, sizes.cumsum() - sizes, axis=-1)
