"""Which labels a system's folder gives, under which keys and in which order."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path

import numpy as np

from batchloom.compat.deepks import _bands
from batchloom.compat.deepks._batches import REAL_SPACE_OVERLAP
from batchloom.compat.deepks._files import Array, FrameArray, SystemFiles, note
from batchloom.compat.deepks._versions import (
    L_00E8A7B,
    L_4449596,
    L_DEVELOP,
    LATER_LABELS,
    Version,
    disagreement,
)

_DESCRIPTOR = ("atoms", "descriptors")
_MATRICES = ("frames", "k-points", "orbitals", "orbitals")
_K_SPACE_SOURCES = ("vdp", "phialpha", "psialpha")


class Labels:
    """A system's labels, each together with the gradient that predicts it.

    A trainer drops a loss term whose key it misses. So the fields are those of all the possible
    versions, and if no one batch can serve them all, the caller is asked for the version.

    Args:
        stems: The files, by their key in a batch.
        kept: The converged frames.
        left_out: Labels that the caller reads as extra fields.
    """

    def __init__(
        self,
        files: SystemFiles,
        stems: Mapping[str, str | None],
        kept: Array,
        left_out: Container[str],
        versions: Sequence[Version],
    ) -> None:
        self._files, self._stems, self._kept, self._versions = files, stems, kept, versions
        self._present = {key for key, stem in stems.items() if files.find(stem)}
        self._present -= {key for key in LATER_LABELS if key in left_out or not self._reading(key)}
        self.fields: dict[str, FrameArray] = {}
        self.superseded: set[str] = set()  # files that gave way to a newer one
        self.nlocal: int | None = None
        self.needs_data_shape = False

    def read(self, read_overlap: bool, eigh_method: int) -> None:
        if self._has("lb_f", "gvx"):
            self._add("lb_f", "frames", "any", 3)
            self._add("gvx", "frames", "any", 3, *_DESCRIPTOR)
        if self._has("lb_s", "gvepsl"):
            self._add("lb_s", "frames", 6)
            self._add("gvepsl", "frames", 6, *_DESCRIPTOR)
        if self._has("lb_o", "op"):
            self._add_orbitals()
        if self._has("lb_vd") and (sources := self._k_space_sources()):
            self._add_k_space(set(sources.values()))
            if self._has("h_ref"):
                self._add_bands(list(sources), read_overlap, eigh_method)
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

    def _k_space_sources(self) -> dict[Version, str]:
        """For each version that can predict the Hamiltonian, the file from which it does."""
        sources = {
            version: self._newest("vdp", *[version.projections] * self._has("gevdm"))
            for version in self._reading("lb_vd")
        }
        return {version: source for version, source in sources.items() if source}

    def _add_k_space(self, sources: set[str]) -> None:
        self.superseded.update(set(_K_SPACE_SOURCES) - sources)
        shape = self._files.read_frames(self._stems["lb_vd"], 3).shape
        if shape[-1] != shape[-2]:
            raise ValueError(f"{self._path('lb_vd')} must hold square matrices, not {shape}")
        self.nlocal = shape[-1]
        self._files.set_size("orbitals", shape[-1], f"{self._stems['lb_vd']}.npy, of shape {shape}")
        self._add("lb_vd", *_MATRICES)
        if "vdp" in sources:
            self._add("vdp", *_MATRICES, *_DESCRIPTOR)
        for source in sorted(sources - {"vdp"}):
            shape = self._files.read_frames(self._stems[source], 5).shape
            for axis, size in (("shells", shape[2]), ("projectors in a shell", shape[-1])):
                self._files.set_size(axis, size, f"{self._stems[source]}.npy, of shape {shape}")
            shells, width = ("frames", "atoms", "shells"), "projectors in a shell"
            self._add(source, *shells, "k-points", "orbitals", width)
            self._add("gevdm", *shells, width, width, width)
            # Every trainer prefers `vdp`, also one whose own reader would have left it out.
            if "vdp" in sources and not self._predicts_as_vdp(source):
                raise disagreement(
                    f"whether {self._path(source)} replaces the older {self._stems['vdp']}.npy, "
                    "which cannot stand in for it"
                )
        if self._has("h_base"):
            self._add("h_base", *_MATRICES)

    def _predicts_as_vdp(self, source: str) -> bool:
        """Whether `vdp` is the product of these projections and `gevdm` in each converged frame."""
        vdp, projections, gevdm = (self.fields[key].array for key in ("vdp", source, "gevdm"))
        if any(map(np.iscomplexobj, (vdp, projections, gevdm))):
            return False  # DeePKS-L's trainers fail on a complex `vdp`
        shells, width = gevdm.shape[2:4]
        momenta = (width + 1) // 2
        sizes = np.repeat(2 * np.arange(momenta) + 1, shells // momenta)
        if len(sizes) != shells or sizes.sum() != vdp.shape[-1]:
            return False
        used = np.arange(width) < sizes[:, None]  # the rest of each shell is padding
        # One arbitrary gradient of the energy tells, and needs no second array of vdp's size.
        slopes = np.random.default_rng(0).random((vdp.shape[-2], shells, width)) * used
        for frame in self._kept:
            own = projections[frame] * used[:, None, None, :]
            mixed = own @ np.einsum("asv,asvmn->asnm", slopes, gevdm[frame])[:, :, None]
            found = np.einsum("askxm,askym->kxy", mixed, own)
            expected = np.tensordot(vdp[frame], slopes[:, used])
            if not np.allclose(found, expected, rtol=0, atol=1e-10 * np.abs(expected).max()):
                return False
        return True

    def _add_bands(self, versions: list[Version], read_overlap: bool, eigh_method: int) -> None:
        hamiltonian = self._converged_matrices("h_ref")
        derived: dict[str, Array] = {}
        if read_overlap and self._has("overlap"):
            overlap, path = self._converged_matrices("overlap"), self._path("overlap")
            keys, solutions = {version.basis for version in versions}, []
            if "L_inv" in keys:
                basis = _bands.orthogonaliser(overlap, 1, path, self._kept)
                derived["L_inv"] = basis.swapaxes(-1, -2)
                solutions.append(_bands.solve(hamiltonian, basis, "L"))
            if "trans_matrix" in keys:
                basis = _bands.orthogonaliser(overlap, eigh_method, path, self._kept)
                derived |= {"overlap": overlap, "trans_matrix": basis}
                solutions.append(_bands.solve(hamiltonian, basis, "U"))
            if len(solutions) > 1 and not _bands.agree(*solutions):
                raise disagreement(f"the bands and wave functions under {path}")
            derived["lb_band"], waves = solutions[-1]
        else:
            if read_overlap:
                note(self._files.folder, f"has no {self._stems['overlap']}.npy for read_overlap")
            derived["lb_band"], waves = _bands.solve(hamiltonian, None, "U")
        derived |= dict.fromkeys(sorted(version.waves for version in versions), waves)
        self.fields |= {key: FrameArray(array, converged=True) for key, array in derived.items()}

    def _add_real_space(self) -> None:
        label = self._add_as_stored("lb_vdr")
        self.nlocal = label.shape[-1]
        source = self._real_space_source()
        self.superseded.update({"vdrp", "gevdm"} - {source, *self.fields})
        if source == "vdrp":
            self._fit_cells(self._add_as_stored(source), label)
        elif source == "gevdm":
            self._add_as_stored(source, least_axes=5)
        if source == "gevdm" and self._has("iR_mat", "phialpha_r"):
            self._add_as_stored("iR_mat")
            taken = "overlap" in self.fields and L_DEVELOP in self._versions
            overlaps = self._files.read_frames(self._stems["phialpha_r"])
            self.fields[REAL_SPACE_OVERLAP if taken else "overlap"] = FrameArray(overlaps)
            self.needs_data_shape = True
        elif source != "vdrp":
            wanted = [
                f"{self._stems[key]}.npy" for key in ("vdrp", "gevdm", "iR_mat", "phialpha_r")
            ]
            note(
                self._path("lb_vdr"),
                f"cannot be trained on without {wanted[0]}, or a newer {' and '.join(wanted[1:])}",
            )

    def _real_space_source(self) -> str | None:
        source = self._newest("vdrp", "gevdm")
        # 4449596 forgets `gevdm` once `vdp` has won over `phialpha`.
        forgotten = self._has("lb_vd", "phialpha") and self._newest("vdp", "phialpha") == "vdp"
        if source == "gevdm" and forgotten and self._has("vdrp") and L_4449596 in self._versions:
            if L_00E8A7B in self._versions and self._has("iR_mat", "phialpha_r"):
                raise disagreement(
                    f"whether {self._path('gevdm')} replaces the older {self._stems['vdrp']}.npy"
                )
            return "vdrp"
        return source

    def _fit_cells(self, gradient: Array, label: Array) -> None:
        """Where the label reaches more cells, 00e8a7b pads with zeros and 4449596 broadcasts."""
        cells = list(zip(gradient.shape[1:4], label.shape[1:4], strict=False))
        if gradient.shape[1:4] == label.shape[1:4]:
            return
        pads = L_00E8A7B in self._versions and all(size <= wanted for size, wanted in cells)
        spreads = L_4449596 in self._versions and all(1 in c or c[0] == c[1] for c in cells)
        subject = f"{self._path('vdrp')} has the shape {gradient.shape}"
        target = f"{self._stems['lb_vdr']}.npy, of shape {label.shape}"
        if len(cells) < 3 or not (pads or spreads):
            raise ValueError(f"{subject}, whose cells do not fit those of {target}")
        if spreads and len(self._versions) > 1:
            raise disagreement(f"the cells of {target}, since {subject}")
        if pads:
            padding = [(0, 0), *((0, wanted - size) for size, wanted in cells)]
            padded = np.pad(gradient[self._kept], padding + [(0, 0)] * (gradient.ndim - 4))
            self.fields["vdrp"] = FrameArray(padded, converged=True)

    def _reading(self, label: str) -> list[Version]:
        return [version for version in self._versions if label in version.labels]

    def _newest(self, *keys: str) -> str | None:
        """The key whose file is the newest; the first, if they are equally old."""
        found = filter(self._has, keys)
        return max(found, key=lambda key: Path(self._path(key)).stat().st_mtime, default=None)

    def _has(self, *keys: str) -> bool:
        return self._present.issuperset(keys)

    def _path(self, key: str) -> str:
        return self._files.path(self._stems[key])

    def _add(self, key: str, *axes: int | str) -> None:
        self.fields[key] = FrameArray(self._files.read(self._stems[key], *axes))

    def _add_as_stored(self, key: str, least_axes: int = 1) -> Array:
        self.fields[key] = FrameArray(self._files.read_frames(self._stems[key], least_axes))
        return self.fields[key].array

    def _converged_matrices(self, key: str) -> Array:
        matrices = self._files.read(self._stems[key], *_MATRICES)
        return _bands.finite(matrices, self._path(key), self._kept)
