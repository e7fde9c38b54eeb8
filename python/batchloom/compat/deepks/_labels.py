"""Which labels a system's folder gives, under which keys and in which order."""

import os
import warnings
from collections.abc import Container, Mapping

import numpy as np

from batchloom._batcher.batcher import Batch
from batchloom.compat.deepks import _bands
from batchloom.compat.deepks._files import Array, Field, Files, note

DATA_SHAPE = "data_shape"

_DESCRIPTOR = ("atoms", "descriptors")
_MATRICES = ("frames", "k-points", "orbitals", "orbitals")


def with_data_shape(batch: Batch) -> Batch:
    """Adds the projectors' number of radial functions and highest angular momentum, if needed."""
    if "iR_mat" in batch and "gevdm" in batch:
        shells, *_, width = batch["gevdm"].shape[-4:]
        momentum = (width - 1) // 2
        batch[DATA_SHAPE] = [shells // (momentum + 1), momentum]
    return batch


class Labels:
    """Each label comes only together with the gradient that predicts it.

    Args:
        stems: The files, by their key in a batch.
        kept: The converged frames.
        left_out: Labels that the caller reads as extra fields.
    """

    def __init__(
        self, files: Files, stems: Mapping[str, str | None], kept: Array, left_out: Container[str]
    ) -> None:
        self._files, self._stems, self._kept = files, stems, kept
        self._present = {key for key, stem in stems.items() if files.find(stem)}
        self._present -= {key for key in ("lb_s", "lb_o", "lb_vd", "lb_vdr") if key in left_out}
        self.fields: dict[str, Field] = {}
        self.superseded: set[str] = set()  # files that gave way to a newer one
        self.nlocal: int | None = None
        self.needs_data_shape = False

    def read(self, read_overlap: bool, eigh_method: int | None) -> None:
        if self._has("lb_f", "gvx"):
            self._add("lb_f", "frames", "any", 3)
            self._add("gvx", "frames", "any", 3, *_DESCRIPTOR)
        if self._has("lb_s", "gvepsl"):
            self._add("lb_s", "frames", 6)
            self._add("gvepsl", "frames", 6, *_DESCRIPTOR)
        if self._has("lb_o", "op"):
            self._add_orbitals()
        if self._has("lb_vd") and self._add_k_space() and self._has("h_ref"):
            self._add_bands(read_overlap, eigh_method)
        if self._has("lb_vdr"):
            self._add_real_space()
        if self._has("eg0", "gveg"):
            self._add("eg0", "frames", "any")
            self._add("gveg", "frames", *_DESCRIPTOR, "any")
        if self._has("gldv"):
            self._add("gldv", "frames", *_DESCRIPTOR)
        for label, gradient in (("lb_s", "gvepsl"), ("lb_o", "op"), ("lb_vd", "vdp")):
            if self._has(label) and label not in self.fields:
                note(self._path(label), f"is not read without {self._stems[gradient]}.npy")

    def _add_orbitals(self) -> None:
        for key in ("lb_o", "op"):  # whose shapes differ between versions of ABACUS
            self._add_as_stored(key)
        self._files.read(self._stems["lb_o"], "frames", "band gaps")
        self._files.read(self._stems["op"], "frames", "band gaps", *_DESCRIPTOR)

    def _add_k_space(self) -> bool:
        sources = ["vdp", *(["phialpha", "psialpha"] if self._has("gevdm") else [])]
        source = self._newest(*sources)
        if source is None:
            return False
        shape = self._files.read_frames(self._stems["lb_vd"], 3).shape
        if shape[-1] != shape[-2]:
            raise ValueError(f"{self._path('lb_vd')} must hold square matrices, not {shape}")
        self.nlocal = shape[-1]
        self._files.set_size("orbitals", shape[-1], f"{self._stems['lb_vd']}.npy, of shape {shape}")
        self._add("lb_vd", *_MATRICES)
        if source == "vdp":
            self._add("vdp", *_MATRICES, *_DESCRIPTOR)
        else:
            shape = self._files.read_frames(self._stems[source], 5).shape
            for axis, size in (("shells", shape[2]), ("projectors in a shell", shape[-1])):
                self._files.set_size(axis, size, f"{self._stems[source]}.npy, of shape {shape}")
            shells, width = ("frames", "atoms", "shells"), "projectors in a shell"
            self._add(source, *shells, "k-points", "orbitals", width)
            self._add("gevdm", *shells, width, width, width)
        if self._has("h_base"):
            self._add("h_base", *_MATRICES)
        return True

    def _add_bands(self, read_overlap: bool, eigh_method: int | None) -> None:
        """A trainer drops a term whose key it misses, and the versions' keys differ.

        So a batch has those of every version that the files and arguments leave possible.
        """
        for_kit = eigh_method is None and "phialpha" not in self.fields
        for_l = eigh_method is not None or "psialpha" not in self.fields
        derived: dict[str, Array] = {}
        basis = None
        if read_overlap and self._has("overlap"):
            overlap = self._converged_matrices("overlap")
            path = self._path("overlap")
            basis = _bands.orthogonaliser(overlap, eigh_method or 1, path, self._kept)
            if eigh_method is None:
                derived["L_inv"] = basis.swapaxes(-1, -2)
            if for_l:
                derived |= {"overlap": overlap, "trans_matrix": basis}
            if "L_inv" in derived and for_l and overlap.dtype.kind == "c" and overlap.imag.any():
                warnings.warn(
                    f"{path} is complex, for which the versions of DeePKS give different bands; "
                    "if your trainer reads trans_matrix and not L_inv, pass eigh_method=1",
                    stacklevel=5,
                )
        elif read_overlap:
            note(self._files.folder, f"has no {self._stems['overlap']}.npy for read_overlap")
        triangle = "L" if "L_inv" in derived else "U"
        derived["lb_band"], waves = _bands.solve(self._converged_matrices("h_ref"), basis, triangle)
        derived |= {key: waves for key, used in (("lb_phi", for_l), ("lb_psi", for_kit)) if used}
        self.fields |= {key: Field(array, converged=True) for key, array in derived.items()}

    def _add_real_space(self) -> None:
        label = self._add_as_stored("lb_vdr")
        self.nlocal = label.shape[-1]
        source = self._newest("vdrp", "gevdm")
        if source == "vdrp":
            gradient = self._add_as_stored(source)
            if gradient.shape[1:4] != label.shape[1:4]:
                self.fields[source] = Field(self._padded_to_cells(gradient, label), converged=True)
        elif source == "gevdm":
            self._add_as_stored(source, least_axes=5)
        if source == "gevdm" and self._has("iR_mat", "phialpha_r"):
            self._add_as_stored("iR_mat")
            self.fields["overlap"] = Field(self._files.read_frames(self._stems["phialpha_r"]))
            self.needs_data_shape = True
        elif source != "vdrp":
            wanted = [
                f"{self._stems[key]}.npy" for key in ("vdrp", "gevdm", "iR_mat", "phialpha_r")
            ]
            note(
                self._path("lb_vdr"),
                f"cannot be trained on without {wanted[0]}, or a newer {' and '.join(wanted[1:])}",
            )

    def _padded_to_cells(self, gradient: Array, label: Array) -> Array:
        """The label may reach more neighbouring cells than its gradient, which is zero there."""
        cells = zip(gradient.shape[1:4], label.shape[1:4], strict=False)
        padding = [(0, wanted - size) for size, wanted in cells]
        if len(padding) < 3 or min(after for _, after in padding) < 0:
            raise ValueError(
                f"{self._path('vdrp')} has the shape {gradient.shape}, whose cells are not among "
                f"those of {self._stems['lb_vdr']}.npy, of shape {label.shape}"
            )
        return np.pad(gradient[self._kept], [(0, 0), *padding, *[(0, 0)] * (gradient.ndim - 4)])

    def _newest(self, *keys: str) -> str | None:
        """Of files that serve one purpose; the first, if they are equally old."""
        found = [key for key in keys if self._has(key)]
        newest = max(found, key=lambda key: os.path.getmtime(self._path(key)), default=None)  # noqa: PTH204
        self.superseded.update(key for key in found if key != newest)
        return newest

    def _has(self, *keys: str) -> bool:
        return (self._present - self.superseded).issuperset(keys)

    def _path(self, key: str) -> str:
        return self._files.path(self._stems[key])

    def _add(self, key: str, *axes: int | str) -> None:
        self.fields[key] = Field(self._files.read(self._stems[key], *axes))

    def _add_as_stored(self, key: str, least_axes: int = 1) -> Array:
        self.fields[key] = Field(self._files.read_frames(self._stems[key], least_axes))
        return self.fields[key].array

    def _converged_matrices(self, key: str) -> Array:
        matrices = self._files.read(self._stems[key], *_MATRICES)
        return _bands.finite(matrices, self._path(key), self._kept)
