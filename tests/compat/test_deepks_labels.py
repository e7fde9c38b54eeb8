"""The stress, orbital and Hamiltonian labels of DeePKS-kit's develop branch and of DeePKS-L."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from deepks_systems import write_system
from fuzzing import Parser, survives_mutations
from support import assert_same

torch = pytest.importorskip("torch")
from batchloom.compat import deepks

FRAMES, ATOMS, WIDTH, K, N = 5, 3, 6, 2, 4
CONVERGED = np.array([1, 0, 1, 1, 1], bool)
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=(FRAMES, *shape))


def hermitian(imaginary=0):
    """Positive definite, too."""
    root = normal(K, N, N) + imaginary * normal(K, N, N)
    return root @ root.conj().swapaxes(-1, -2) + np.eye(N)


STRESS = {"l_s_delta": normal(6), "grad_vepsl": normal(6, ATOMS, WIDTH)}
ORBITAL = {"l_o_delta": normal(K, 1), "orbital_precalc": normal(K, 1, ATOMS, WIDTH)}
K_SPACE = {"l_h_delta": hermitian(), "v_delta_precalc": normal(K, N, N, ATOMS, WIDTH)}
BANDS = {**K_SPACE, "h_base": hermitian(), "hamiltonian": hermitian(), "overlap": hermitian()}
PROJECTIONS, GEVDM = normal(ATOMS, 2, K, N, 3), normal(ATOMS, 2, 3, 3, 3)
REAL_SPACE = {"l_hr_delta": normal(2, 2, 2, N, N), "vdr_precalc": normal(2, 2, 2, N, N, ATOMS, 6)}


@pytest.fixture
def system(tmp_path):
    def write(**files):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        return write_system(folder, FRAMES, **{"conv": CONVERGED, **files})

    return write


def labels(path, **options):
    batch = deepks.Reader(path, 2, **options).sample_all()
    return {key: value.numpy() for key, value in batch.items() if key not in ("lb_e", "eig")}


def converged(keys, *arrays):
    return {key: array[CONVERGED] for key, array in zip(keys.split(), arrays, strict=True)}


def make_newest(path, stem):
    os.utime(Path(path, f"{stem}.npy"), (2**31, 2**31))


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("files", "keys"),
    [
        (STRESS, "lb_s gvepsl"),
        (ORBITAL, "lb_o op"),
        ({"l_o_delta": normal(1), "orbital_precalc": normal(1, ATOMS, WIDTH)}, "lb_o op"),
        (K_SPACE, "lb_vd vdp"),
        ({name: 1j * array for name, array in K_SPACE.items()}, "lb_vd vdp"),
        (
            {"l_h_delta": hermitian(), "phialpha": PROJECTIONS, "grad_evdm": GEVDM},
            "lb_vd phialpha gevdm",
        ),
        (
            {"l_h_delta": hermitian(), "psialpha": PROJECTIONS, "grad_evdm": GEVDM},
            "lb_vd psialpha gevdm",
        ),
        (REAL_SPACE, "lb_vdr vdrp"),
        ({"l_hr_delta": REAL_SPACE["l_hr_delta"], "grad_evdm": GEVDM}, "lb_vdr gevdm"),
        (
            {**STRESS, **ORBITAL, **K_SPACE, "grad_ldv": normal(ATOMS, WIDTH)},
            "lb_s gvepsl lb_o op lb_vd vdp gldv",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_label_under_its_key(system, files, keys, mmap):
    assert_same(labels(system(**files), mmap=mmap), converged(keys, *files.values()))


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("group_batch", [1, 3])
def test_labels_follow_their_frames_and_leave_the_stream_alone(system, group_batch, mmap):
    numbers = {"l_e_delta": np.arange(float(FRAMES))}
    streams = []
    for files in ({}, {**STRESS, **BANDS}):
        paths = [system(**numbers, **files), system(**numbers, **files)]
        reader = deepks.GroupReader(paths, 2, group_batch, mmap=mmap)
        np.random.seed(0)
        streams.append(list(pickle.loads(pickle.dumps(reader))))
    for plain, batch in zip(*streams, strict=True):
        assert_same({key: batch[key] for key in plain}, plain)
        frames = batch["lb_e"].int().numpy().ravel()
        assert_same(batch["lb_s"].numpy(), STRESS["l_s_delta"][frames])
        bands = np.linalg.eigvalsh(BANDS["hamiltonian"][frames])
        np.testing.assert_allclose(batch["lb_band"], bands)


def test_files_of_other_names_and_flat_shapes(system):
    path = system(
        virial=STRESS["l_s_delta"].ravel(),
        slope=STRESS["grad_vepsl"].reshape(FRAMES, -1),
        gamma=K_SPACE["l_h_delta"][:, 0],
        v_delta_precalc=K_SPACE["v_delta_precalc"][:, 0],
    )
    one_point = [array[:, :1] for array in K_SPACE.values()]
    assert_same(
        labels(path, s_name="virial", gvepsl_name="slope", h_name="gamma"),
        converged("lb_s gvepsl lb_vd vdp", *STRESS.values(), *one_point),
    )


def test_a_label_without_its_gradient_is_reported(system, capsys):
    path = system(l_s_delta=STRESS["l_s_delta"], **ORBITAL)
    assert labels(path, o_name=None) == {}
    assert "l_s_delta.npy is not read without grad_vepsl.npy" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("newest", "version", "keys"),
    [
        ("v_delta_precalc", None, "vdp lb_band lb_phi lb_psi"),
        ("phialpha", "L-develop", "phialpha gevdm lb_band lb_phi"),
        ("phialpha", "kit-develop", "vdp lb_band lb_psi"),
        ("psialpha", "L-4449596", "vdp lb_band lb_phi"),
        ("psialpha", "kit-develop", "psialpha gevdm lb_band lb_psi"),
    ],
)
def test_each_version_takes_the_newest_gradient_that_it_knows(system, newest, version, keys):
    projections = "phialpha" if newest == "v_delta_precalc" else newest
    path = system(**{**BANDS, "h_base": None, projections: PROJECTIONS}, grad_evdm=GEVDM)
    make_newest(path, newest)
    assert list(labels(path, version=version)) == ["lb_vd", *keys.split()]
    assert labels(path, version="kit-master") == {}
    if version:
        with pytest.raises(ValueError, match=rf"disagree on whether .*{newest}\.npy replaces"):
            labels(path)


@pytest.mark.parametrize("newer", ["phialpha", "psialpha"])
def test_gradients_that_agree_serve_every_version(system, newer):
    projections, gevdm = normal(ATOMS, 2, K, N, 3), normal(ATOMS, 2, 3, 3, 3)  # an s and a p shell
    shells = [(gevdm[:, :, 0, :1, :1, :1], projections[:, :, 0, ..., :1])]
    shells += [(gevdm[:, :, 1], projections[:, :, 1])]
    vdp = np.concatenate([np.einsum("favmn,fakxn,fakym->fkxyav", g, p, p) for g, p in shells], -1)
    path = system(width=4, **{**BANDS, "v_delta_precalc": vdp, newer: projections}, grad_evdm=gevdm)
    make_newest(path, newer)
    assert {"vdp", newer, "gevdm", "lb_phi", "lb_psi"} <= labels(path).keys()
    vdp[-1, 0, 0, 0, 0, 0] += 1e-6
    np.save(Path(path, "v_delta_precalc.npy"), vdp)
    with pytest.raises(ValueError, match="disagree on whether"):
        labels(path)


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({}, "lb_band lb_phi lb_psi"),
        ({"read_overlap": True}, "L_inv overlap trans_matrix lb_band lb_phi lb_psi"),
        (
            {"read_overlap": True, "eigh_method": 2},
            "L_inv overlap trans_matrix lb_band lb_phi lb_psi",
        ),
        ({"read_overlap": True, "eigh_method": 2, "version": "L-4449596"}, "L_inv lb_band lb_phi"),
        ({"read_overlap": True, "version": "L-develop"}, "overlap trans_matrix lb_band lb_phi"),
    ],
)
def test_bands_solve_the_eigenproblem(system, options, keys):
    found = labels(system(**BANDS), **options)
    assert list(found) == ["lb_vd", "vdp", "h_base", *keys.split()]
    assert_same(found["h_base"], BANDS["h_base"][CONVERGED])
    hamiltonian, waves, bands = BANDS["hamiltonian"][CONVERGED], found["lb_phi"], found["lb_band"]
    overlap = BANDS["overlap"][CONVERGED] if options else np.eye(N)
    assert (np.diff(bands) > 0).all()
    assert np.allclose(hamiltonian @ waves, overlap @ waves * bands[..., None, :])
    for key in {"lb_phi", "lb_psi", "trans_matrix"} & found.keys():
        assert np.allclose(found[key].swapaxes(-1, -2) @ overlap @ found[key], np.eye(N))
    if "L_inv" in found:
        assert np.allclose(found["L_inv"] @ np.linalg.cholesky(overlap), np.eye(N))


def test_projections_of_deepks_kit_give_only_its_keys(system):
    path = system(**{**BANDS, "v_delta_precalc": None}, psialpha=PROJECTIONS, grad_evdm=GEVDM)
    assert list(labels(path, read_overlap=True))[4:] == ["L_inv", "lb_band", "lb_psi"]


def test_a_complex_overlap_asks_for_the_version(system):
    files = {**BANDS, "hamiltonian": hermitian(1j), "overlap": hermitian(1j)}
    path = system(**files)
    with pytest.raises(ValueError, match=r"disagree on the bands .*overlap\.npy; pass .* version="):
        labels(path, read_overlap=True)
    lower, upper = (labels(path, read_overlap=True, version=v) for v in ("L-4449596", "L-00e8a7b"))
    inverse = np.linalg.inv(np.linalg.cholesky(files["overlap"]))
    reduced = (inverse @ files["hamiltonian"] @ inverse.swapaxes(-1, -2))[CONVERGED]
    assert np.allclose(lower["lb_band"], np.linalg.eigvalsh(reduced, "L"))
    assert np.allclose(upper["lb_band"], np.linalg.eigvalsh(reduced, "U"))


def test_only_converged_frames_need_sound_matrices(system):
    overlap, hamiltonian = BANDS["overlap"].copy(), BANDS["hamiltonian"].copy()
    overlap[1], hamiltonian[1] = 0, np.nan
    path = system(**{**BANDS, "overlap": overlap, "hamiltonian": hamiltonian})
    assert_same(labels(path, read_overlap=True), labels(system(**BANDS), read_overlap=True))
    np.save(Path(path, "conv.npy"), np.zeros(FRAMES, bool))
    assert labels(path, read_overlap=True)["lb_band"].shape == (0, K, N)
    np.save(Path(path, "conv.npy"), np.ones(FRAMES, bool))
    with pytest.raises(ValueError, match=r"frame 1 of .*hamiltonian\.npy has a value that is not"):
        labels(path)


def test_a_singular_overlap_and_its_remedy(system):
    overlap = BANDS["overlap"].copy()
    overlap[3] = np.diag([1, 1, 1, 0])
    path = system(**{**BANDS, "overlap": overlap})
    with pytest.raises(ValueError, match=r"frame 3 of .*overlap\.npy .* eigh_method=2"):
        labels(path, read_overlap=True)
    found = labels(path, read_overlap=True, eigh_method=2, version="L-develop")
    assert np.isfinite(found["lb_band"]).all()


def test_a_gradient_of_one_cell_asks_for_the_version(system):
    near = REAL_SPACE["vdr_precalc"][:, :1]
    path = system(**{**REAL_SPACE, "vdr_precalc": near})
    with pytest.raises(ValueError, match=r"disagree on the cells of l_hr_delta\.npy"):
        labels(path)
    assert_same(labels(path, version="L-4449596")["vdrp"], near[CONVERGED])
    padded = np.concatenate([near, 0 * near], axis=1)
    assert_same(labels(path, version="L-00e8a7b")["vdrp"], padded[CONVERGED])


def test_a_gradient_that_cannot_be_broadcast_is_padded(system):
    found = labels(system(**{**REAL_SPACE, "l_hr_delta": normal(3, 2, 2, N, N)}))["vdrp"]
    near = REAL_SPACE["vdr_precalc"]
    assert_same(found, np.concatenate([near, 0 * near[:, :1]], axis=1)[CONVERGED])


THROUGH_OVERLAPS = {
    "l_hr_delta": REAL_SPACE["l_hr_delta"],
    "grad_evdm": GEVDM,
    "iR_mat": np.int32(normal(ATOMS, 2, 2, 3)),
    "phialpha_r": normal(ATOMS, 2, N, 4),
}


def test_both_kinds_of_hamiltonian_keep_their_overlaps(system):
    path = system(**BANDS, **THROUGH_OVERLAPS)
    k_space, real_space = BANDS["overlap"][CONVERGED], THROUGH_OVERLAPS["phialpha_r"][CONVERGED]
    found = labels(path, read_overlap=True)
    assert_same([found["overlap"], found["phialpha_r"]], [k_space, real_space])
    for version, expected in (("L-develop", k_space), ("L-00e8a7b", real_space)):
        assert_same(labels(path, read_overlap=True, version=version)["overlap"], expected)


def test_task_batches_are_those_of_deepks_l(system):
    theirs = pytest.importorskip("deepks.io.readers", reason="needs DeePKS-L 00e8a7b")
    paths = [system(**BANDS, **THROUGH_OVERLAPS) for _ in range(2)]

    def run(module):
        np.random.seed(0)
        reader = module.GroupReader(paths, 2, read_overlap=True)
        batches = [*reader.iter_task_batches(), *reader.sample_all_task_batches()]
        batches += [reader.sample_train_task_batch(), reader.sample_all_task_batch()]
        return [
            [type(b), b.metadata["group_key"], b.model_inputs, b.targets["vdr"]]
            + [b.context[key] for key in ("overlap", "data_shape", "iR_mat")]
            for b in batches
        ]

    assert_same(run(deepks), run(theirs))


def test_a_gevdm_that_one_version_forgets(system):
    path = system(**K_SPACE, phialpha=PROJECTIONS, **{**REAL_SPACE, **THROUGH_OVERLAPS})
    make_newest(path, "v_delta_precalc")
    make_newest(path, "grad_evdm")
    with pytest.raises(ValueError, match=r"disagree on whether .*grad_evdm\.npy replaces"):
        labels(path)
    assert list(labels(path, version="L-4449596"))[3:] == ["vdrp"]
    assert list(labels(path, version="L-00e8a7b"))[3:5] == ["gevdm", "iR_mat"]


@pytest.mark.parametrize("group_batch", [1, 2])
def test_real_space_labels_through_overlaps(system, group_batch):
    cells, overlaps = np.int32(normal(ATOMS, 2, 2, 3)), normal(ATOMS, 2, N, 6)
    gevdm = normal(ATOMS, 6, 3, 3, 3)  # s and p shells, three of each
    path = system(**REAL_SPACE, grad_evdm=gevdm, cells=cells, phialpha_r=overlaps)
    make_newest(path, "grad_evdm")
    reader = deepks.GroupReader([path, system()], 2, group_batch, iR_mat_name="cells")
    whole = reader.sample_all(0)
    expected = converged(
        "lb_vdr gevdm iR_mat overlap", REAL_SPACE["l_hr_delta"], gevdm, cells, overlaps
    )
    assert_same({key: whole[key].numpy() for key in list(whole)[2:-1]}, expected)

    np.random.seed(0)
    copy = pickle.loads(pickle.dumps(reader))
    batches = [*reader, *reader, *copy, *reader.sample_all_batch(), reader.sample_train(0)]
    batches += [reader.readers[0].t_data, deepks.concat_batch(deepks.split_batch(whole, 3))]
    moved = [{key: value.to("cpu") for key, value in batch.items()} for batch in batches]
    found = {("lb_vdr" in batch, *map(int, batch.get("data_shape", ()))) for batch in moved}
    assert found == {(False,), (True, 3, 1)}
    with pytest.raises(ValueError, match="batch 1 has another data_shape"):
        deepks.concat_batch([whole, {**whole, "data_shape": [2, 2]}])


def test_a_real_space_label_without_its_gradient_is_reported(system, capsys):
    path = system(**REAL_SPACE, grad_evdm=GEVDM)
    make_newest(path, "grad_evdm")
    assert list(labels(path)) == ["lb_vdr", "gevdm"]
    assert "l_hr_delta.npy cannot be trained on without vdr_precalc.npy" in capsys.readouterr().err
    make_newest(path, "vdr_precalc")
    assert list(labels(path)) == ["lb_vdr", "vdrp"]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("size", [2, [2, 1]])
def test_splitting_lists_arrays_and_shared_fields(size):
    batch = {"list": [1, 2, 3], "array": np.arange(3), "tensor": torch.arange(3), "unit": "eV"}
    _, last = deepks.split_batch(batch, size, global_keys={"unit"})
    assert_same(
        last, {"list": [3], "array": np.array([2]), "tensor": torch.tensor([2]), "unit": "eV"}
    )
    with pytest.raises(ValueError, match="'list' is not a tensor"):
        deepks.split_batch(batch, size, dim=1)


def test_hamiltonians_as_they_are_stored_and_cells(system):
    first, second, box = normal(2, 2), normal(3, 3), normal(9)
    path = system(a=first, b=second, box=box)
    assert_same(
        labels(path, hamiltonian_level_names=["a", "b"], hamiltonian_name="b"),
        converged("lb_ham_level_0 lb_ham_level_1 lb_hamiltonian", first, second, second),
    )
    assert_same(deepks.Reader(path, 1).atom_info["lattice"], box.reshape(-1, 3, 3)[CONVERGED])
    with pytest.raises(FileNotFoundError, match=r"c\.npy is missing"):
        labels(path, hamiltonian_name="c")


def test_labels_that_were_read_as_extra_fields_stay_so(system):
    square = normal(3, 3)
    fields = {"gvepsl": "grad_vepsl", "lb_s": "l_s_delta"}
    found = labels(system(**{**STRESS, "l_s_delta": square}), extra_fields=fields)
    assert_same(found, converged("gvepsl lb_s", STRESS["grad_vepsl"], square))


@pytest.mark.parametrize("extra_label", [True, False])
@pytest.mark.parametrize("keyword", ["orb_list", "alpha_list", "csr_hr_name"])
def test_a_keyword_that_is_not_honoured_is_refused(system, keyword, extra_label):
    path, options = system(), {"extra_label": extra_label, "version": "kit-master"}
    with pytest.raises(ValueError, match=f"^{keyword} is for .* leave it out"):
        deepks.GroupReader(path, **options, **{keyword: "x"})
    assert deepks.GroupReader(path, **options, **{keyword: None}).nframes == [4]


def test_the_simple_reader_warns_of_labels_that_it_leaves(system):
    path = system(**STRESS)
    with pytest.warns(UserWarning, match=r"l_s_delta\.npy are read only with a single d_name"):
        reader = deepks.GroupReader(path, d_name=["dm_eig"])
    with pytest.raises(ValueError, match="index_list needs extra_label=True and a single d_name"):
        reader.sample_train(0, [1])
    assert "lb_s" in deepks.GroupReader(path, extra_label=True, d_name="dm_eig").sample_train(
        0, [1]
    )


@pytest.mark.parametrize(
    ("stem", "array"),
    [
        ("l_e_delta", normal(FRAMES)),
        ("l_e_delta", normal(1)[1:]),
        ("conv", CONVERGED[1:]),
        ("atom", normal(ATOMS, 3)),
        ("l_s_delta", normal(3, 3)),
        ("grad_vepsl", normal(6, ATOMS, WIDTH + 1)),
        ("l_o_delta", normal(K, 1)[1:]),
        ("orbital_precalc", normal(K + 1, 1, ATOMS, WIDTH)),
        ("l_h_delta", normal(K, N, N + 1)),
        ("l_h_delta", normal(N * N)),
        ("v_delta_precalc", normal(K + 1, N, N, ATOMS, WIDTH)),
        ("h_base", normal(K, N, N)[1:]),
        ("hamiltonian", normal(1, N, N)),
        ("overlap", normal(K, N + 1, N + 1)),
        ("overlap", np.array(["a"])),
        ("vdr_precalc", normal(3, 2, 2, N, N, ATOMS, WIDTH)),
    ],
    ids=lambda value: getattr(value, "shape", value),
)
def test_an_error_begins_with_the_file_at_fault(system, stem, array):
    path = system(**{**STRESS, **ORBITAL, **BANDS, **REAL_SPACE, stem: array})
    with pytest.raises(ValueError, match=rf"^(cannot read )?{path}/{stem}\.npy"):
        labels(path, read_overlap=True)


def test_listed_frames_take_the_place_of_a_shuffle(system):
    reader = deepks.Reader(system(l_e_delta=np.arange(float(FRAMES)), conv=None), 2)

    def frames(reader, listed):
        return reader.sample_train(listed)["lb_e"].ravel().tolist()

    assert frames(reader, [4, 4, 0, -2, 1]) == [4, 4]
    reader = pickle.loads(pickle.dumps(reader))
    assert [frames(reader, [2]), frames(reader, [2])] == [[0, 3], [2]]
    np.random.seed(0)
    expected = np.random.RandomState(0).permutation(FRAMES).tolist()
    assert frames(reader, None) + frames(reader, None) == expected[:4]
    with pytest.raises(IndexError, match="past the 5 frames"):
        frames(reader, [5])
    with pytest.raises(ValueError, match="one or more frame numbers"):
        frames(reader, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_system_raw_from_windows(system, encoding):
    path = system(dm_eig=normal(ATOMS * WIDTH))  # whose shape does not tell
    Path(path, "system.raw").write_bytes("# é\r\n3.0\t3 24 6 \r\n\r\n".encode(encoding))
    assert deepks.Reader(path, 1).sample_train()["eig"].shape == (1, ATOMS, WIDTH)


@pytest.mark.parametrize("stem", ["l_o_delta", "l_h_delta", "l_hr_delta", "overlap"])
def test_a_mutated_label_file_is_refused_or_read(system, stem):
    files = {**ORBITAL, **BANDS, **REAL_SPACE}
    # A narrow dtype leaves more of the mutations to the header.
    path = system(**{**files, stem: files[stem].astype("f2")})
    file, keys = Path(path, f"{stem}.npy"), list(labels(path, read_overlap=True))

    def check(found, _):
        assert list(found) == keys
        assert {len(array) for array in found.values()} == {CONVERGED.sum()}

    survives_mutations(
        Parser(str(file), [file.read_bytes()], lambda _: labels(path, read_overlap=True), check)
    )
