"""Band energies and wave functions, from the Hamiltonians of shape (frames, k, n, n).

DeePKS's trainers solve for their predictions by the same steps, so the labels follow them even
where a complex matrix is transposed without being conjugated.
"""

import numpy as np
import torch
from torch import Tensor

from batchloom.compat.deepks._files import Array

_LEAST_EIGENVALUE = 1e-16  # of an overlap matrix, in DeePKS-L's second method


def finite(matrices: Array, path: str, frames: Array) -> Array:
    """A copy of these frames of the matrices, which must be finite."""
    chosen: Array = np.asarray(matrices)[frames]
    unsound = ~np.isfinite(chosen).all(axis=(1, 2, 3))
    if unsound.any():
        raise ValueError(f"frame {frames[unsound][0]} of {path} has a value that is not finite")
    return chosen.astype(np.result_type(chosen.dtype, np.float32), copy=False)


def orthogonaliser(overlap: Array, method: int, path: str, frames: Array) -> Array:
    """The matrices whose columns are an orthonormal basis under each overlap matrix."""
    matrices = torch.from_numpy(overlap)
    if method == 2:
        weights, vectors = torch.linalg.eigh(matrices)
        scales = 1 / weights.clamp(min=_LEAST_EIGENVALUE).sqrt()
        return _array((vectors * scales[..., None, :]).contiguous())
    factors, failures = torch.linalg.cholesky_ex(matrices)
    if failures.any():
        raise ValueError(
            f"frame {frames[int(failures.nonzero()[0, 0])]} of {path} is not positive definite; "
            "eigh_method=2 takes such an overlap, with version='L-develop' or 'L-00e8a7b'"
        )
    return _array(torch.linalg.inv(factors).mT)


def solve(hamiltonian: Array, basis: Array | None, triangle: str) -> tuple[Array, Array]:
    """The energies in rising order, and their wave functions as columns."""
    if basis is None:
        energies, waves = torch.linalg.eigh(torch.from_numpy(hamiltonian), triangle)
        return _array(energies), _array(waves)
    dtype = np.result_type(hamiltonian.dtype, basis.dtype)
    matrices, columns = (
        torch.from_numpy(each.astype(dtype, copy=False)) for each in (hamiltonian, basis)
    )
    energies, waves = torch.linalg.eigh(columns.mT @ matrices @ columns, triangle)
    return _array(energies), _array(columns @ waves)


def agree(one: tuple[Array, Array], other: tuple[Array, Array]) -> bool:
    """Whether two results of `solve` are the same, but for rounding and the waves' signs."""
    signs = np.sign((one[1].conj() * other[1]).real.sum(axis=-2, keepdims=True))
    for own, theirs in ((one[0], other[0]), (one[1], signs * other[1])):
        rounding = np.finfo(own.dtype).eps ** 0.5 * np.abs(own).max(initial=0)
        if not np.allclose(own, theirs, rtol=0, atol=rounding):
            return False
    return True


def _array(tensor: Tensor) -> Array:
    """The tensor as an array with its strides, on which the last bits of a product depend."""
    return tensor.resolve_conj().numpy()
