import pickle
import weakref

import numpy as np
import pytest

from deepks_systems import write_system
from originals import load_original
from support import assert_same, numpy_random_state

torch = pytest.importorskip("torch")
from batchloom.compat import deepks

SIMPLE = {"extra_label": False, "version": "kit-master"}

pytestmark = pytest.mark.filterwarnings("ignore:__array_wrap__")


@pytest.fixture(scope="module")
def original():
    return load_original("deepks_reader")


@pytest.fixture(params=["water", "integral", "generated"])
def paths(request, reference, tmp_path):
    if request.param == "water":
        return sorted(map(str, reference.glob("data/deepks/water_cluster/*")))
    if request.param == "integral":
        return [str(reference / "data/deepks/integral")]
    shapes = [(40, 3), (1, 3), (17, 4), (9, 3), (25, 4)]
    return [
        write_system(
            tmp_path / str(seed),
            frames,
            atoms,
            seed=seed,
            forces=True,
            conv=np.arange(frames) % 7 != 1,
            grad_ldv=np.full((frames, atoms, 6), seed, "f4"),
        )
        for seed, (frames, atoms) in enumerate(shapes)
    ]


def stream(module, paths, count, **options):
    np.random.seed(7)
    reader = module.GroupReader(paths, unknown_keyword=1, **options)
    events = []
    while len(events) < count:
        for step, batch in enumerate(reader):
            events.append({key: value[..., :2].clone() for key, value in batch.items()})
            if len(events) % 5 == 0:
                events.append(np.random.randint(1000))
            if step == 2 and len(events) % 3 == 0:
                break
        events += [reader.sample_train()["lb_e"].clone(), reader.sample_train(0)["lb_e"].clone()]
        events += [reader.sample_all()["lb_e"].clone(), int(reader.sample_idx())]
    return [events, list(reader.sample_all_batch()), numpy_random_state()]


@pytest.mark.parametrize(("batch_size", "group_batch"), [(16, 1), (1, 16), (1, 1), (4, 3)])
@pytest.mark.parametrize("options", [{}, SIMPLE, {"mmap": True}], ids=str)
def test_the_same_stream(original, paths, batch_size, group_batch, options):
    options = {"batch_size": batch_size, "group_batch": group_batch, **options}
    assert_same(stream(deepks, paths, 400, **options), stream(original, paths, 400, **options))


@pytest.mark.parametrize("mmap", [False, True])
def test_every_attribute_and_method(original, paths, mmap):
    ours, theirs = deepks.GroupReader(paths, 4, 2, mmap=mmap), original.GroupReader(paths, 4, 2)
    for name in vars(theirs).keys() - {"readers", "group_dict", "_sample_used"}:
        np.testing.assert_equal(getattr(ours, name), getattr(theirs, name))
    for mine, other in zip(ours.readers, theirs.readers, strict=True):
        for name in vars(other).keys() - {"t_data"}:
            np.testing.assert_equal(getattr(mine, name), getattr(other, name))
        assert_same(dict(mine.t_data), other.t_data)

    for sections in (None, [1, 2, ours.ndesc - 3]):
        statistics = theirs.compute_data_stat(sections)
        np.testing.assert_allclose(ours.compute_data_stat(sections), statistics, rtol=1e-12)
        for given in (statistics, (None, None)):
            found, expected = (r.compute_prefitting(*given, 0.1, sections) for r in (ours, theirs))
            np.testing.assert_allclose(np.r_[found], np.r_[expected], rtol=1e-7, atol=1e-10)
    for ridge in (0.0, 0.5):
        elements, constants = theirs.compute_elem_const(ridge)
        assert_same(ours.compute_elem_const(ridge)[0], elements)
        np.testing.assert_allclose(ours.compute_elem_const(ridge)[1], constants, atol=1e-12)
    for step in (lambda r: r.subtract_elem_const(constants), lambda r: r.revert_elem_const()):
        batches = []
        for reader in (ours, theirs):
            step(reader)
            np.random.seed(0)
            batches.append(
                [
                    reader.sample_train_group(),
                    reader.sample_all(0),
                    list(reader.sample_all_batch(0)),
                ]
            )
        assert_same(*batches)


def edit_chances(reader, chances):
    """In place, through whichever attributes the reader draws by."""
    reader.sys_prob[:] = chances
    if reader.group_batch > 1:
        reader.batch_prob[3, None][:] = np.divide(chances[:2], sum(chances[:2]))


def subtract(reader):
    reader.collect_elems()
    reader.subtract_elem_const(np.array([0.1, 0.7]))


EDITS = {
    "chances in place": lambda r: edit_chances(r, [0.01, 0.9, 0.09]),
    "chances as a list": lambda r: setattr(r, "sys_prob", [0.0, 0.0, 1.0]),
    "a group's chance": lambda r: getattr(r, "group_prob", {}).update({(3, None): 0, (4, None): 1}),
    "group_batch": lambda r: setattr(r, "group_batch", 1),
    "sample_idx": lambda r: setattr(r, "sample_idx", lambda: 2),
    "labels in place": lambda r: r.readers[0].t_data["lb_e"].zero_(),
    "constants": subtract,
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("group_batch", [1, 3])
@pytest.mark.parametrize("dtypes", ["ddd", "fff", "fdd"])
def test_an_edit_in_mid_epoch_reaches_the_next_batch(original, tmp_path, edit, group_batch, dtypes):
    paths = [
        write_system(tmp_path / str(n), 9, atoms, l_e_delta=np.arange(9, dtype=dtype) + n / 3)
        for n, (atoms, dtype) in enumerate(zip([3, 3, 4], dtypes, strict=True))
    ]

    def run(module):
        np.random.seed(0)
        reader = module.GroupReader(paths, 1, group_batch)
        epoch = iter(reader)
        batches = [next(epoch), next(reader), reader.sample_train()]
        EDITS[edit](reader)
        return [*batches, *epoch, next(reader), reader.sample_train(), numpy_random_state()]

    assert_same(run(deepks), run(original))


def test_an_epoch_goes_through_a_subclass_and_a_replaced_system(tmp_path):
    class Doubled(deepks.GroupReader):
        def sample_train(self):
            return {key: 2 * value for key, value in super().sample_train().items()}

    class Negated(deepks.Reader):
        def sample_train(self):
            return {key: -value for key, value in super().sample_train().items()}

    path = counted(tmp_path / "a", 5, 1)
    assert [labels(batch) for batch in Doubled(path)] == [[10], [10]]
    reader = deepks.GroupReader(path)
    reader.readers[0] = Negated(path, 1)
    assert [labels(batch) for batch in reader] == [[-5], [-5]]


def test_files_that_are_read_again_reach_the_group(tmp_path):
    reader = deepks.GroupReader(counted(tmp_path / "a", 5, 1))
    assert labels(next(reader)) == [5]
    np.save(tmp_path / "a/l_e_delta.npy", [7.0])
    reader.readers[0].prepare()
    assert labels(next(reader)) == [7]


def test_a_reader_is_freed_once_it_is_dropped(tmp_path):
    reader = deepks.GroupReader(write_system(tmp_path / "a"), 1, 2)
    next(reader), reader.sample_train(), reader.sample_train_group(), list(reader)
    watcher = weakref.ref(reader)
    del reader
    assert watcher() is None


def test_extra_label_asks_for_the_version(tmp_path):
    path = write_system(tmp_path / "a", forces=True)
    with pytest.raises(ValueError, match=r"disagree on the order .* version=, one of 'kit-master'"):
        deepks.GroupReader(path, extra_label=False)
    np.random.seed(0)
    expected = list(deepks.GroupReader(path))
    np.random.seed(0)
    assert_same(list(deepks.GroupReader(path, extra_label=False, version="kit-develop")), expected)
    with pytest.raises(ValueError, match=r"version must be .*'L-00e8a7b'"):
        deepks.GroupReader(path, version="latest")


@pytest.mark.parametrize("options", [{"e_name": None}, {"version": "L-00e8a7b"}], ids=str)
def test_a_system_without_energies(tmp_path, options):
    path = write_system(tmp_path / "a", forces=True, l_e_delta=None, conv=np.arange(7) > 0)
    with pytest.raises(FileNotFoundError, match=r"l_e_delta\.npy is missing"):
        deepks.GroupReader(path)
    reader = deepks.GroupReader(path, 2, **options)
    assert [len(batch["lb_f"]) for batch in reader] == [2] * 4
    assert (reader.get_display_fields(), reader.readers[0].data_ec) == (
        ("eig", "lb_f", "gvx"),
        None,
    )
    with pytest.raises(ValueError, match="was read without energy labels"):
        reader.compute_prefitting()


def test_the_helpers(original):
    batch = {"a": torch.arange(10).view(5, 2), "b": torch.ones(5, 2)}
    for dim in (0, 1):
        assert_same(deepks.split_batch(batch, 2, dim), original.split_batch(batch, 2, dim))
        assert_same(deepks.concat_batch([batch] * 2, dim), original.concat_batch([batch] * 2, dim))


def counted(folder, first, frames, **options):
    return write_system(
        folder, frames, l_e_delta=np.arange(first, first + frames, dtype=float), **options
    )


def labels(batch):
    return batch["lb_e"].int().ravel().tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 2}, [[4, 2], [12, 11], [11, 12], [1, 3], [11, 10]]),
        ({"batch_size": 1, "group_batch": 3}, [[10, 1, 3], [4, 12, 0], [11, 2, 2]]),
        ({"batch_size": 2, **SIMPLE}, [[0, 1], [10, 11], [2, 3], [2, 0], [4, 3]]),
    ],
)
def test_pinned_streams(tmp_path, options, expected):
    paths = [counted(tmp_path / "a", 0, 5), counted(tmp_path / "b", 10, 3)]
    np.random.seed(0)
    reader = deepks.GroupReader(paths, **options)
    assert [labels(batch) for batch in reader] == expected
    state, twin = np.random.get_state(), pickle.loads(pickle.dumps(reader))
    following = list(reader)
    np.random.set_state(state)
    assert_same(list(twin), following)


@pytest.mark.parametrize("dtype", [int, float])
def test_a_numeric_conv_is_a_mask(tmp_path, dtype):
    path = counted(tmp_path / "a", 0, 4, conv=np.array([1, 0, 1, 1], dtype))
    assert labels(deepks.Reader(path, 2).sample_all()) == [0, 2, 3]


def test_path_list_leaves_out_skipped_systems(tmp_path):
    paths = [write_system(tmp_path / "a", conv=np.zeros(7, bool)), write_system(tmp_path / "b")]
    assert deepks.GroupReader(paths).path_list == paths[1:]


def test_systems_with_other_fields_or_shapes_are_never_grouped(tmp_path):
    kinds = [{}, {"forces": True}, {"width": 5}]
    paths = [counted(tmp_path / str(n), 10 * n, 5, **kind) for n, kind in enumerate(kinds)]
    reader = deepks.GroupReader(paths, 1, 4)
    assert {frozenset(n // 10 for n in labels(reader.sample_train_group())) for _ in range(99)} == {
        frozenset([n]) for n in range(3)
    }


@pytest.mark.parametrize("kind", [deepks.Reader, deepks.SimpleReader])
def test_a_one_frame_system_keeps_its_store(tmp_path, kind):
    reader = kind(counted(tmp_path / "a", 5, 1), 1)
    batch = reader.sample_train()
    batch["lb_e"].zero_()
    batch["eig"].requires_grad_()
    batch["more"] = None
    again = reader.sample_train()
    assert (labels(again), again["eig"].requires_grad, list(again)) == ([5], False, ["lb_e", "eig"])


@pytest.mark.parametrize("options", [{}, SIMPLE], ids=str)
def test_subtracting_twice_and_reverting_without_a_conv_file(tmp_path, options):
    reader = deepks.GroupReader(write_system(tmp_path / "a", conv=None), **options)
    before = reader.sample_all(0)
    reader.compute_elem_const()
    reader.subtract_elem_const(np.array([1.0, 0.0]))
    reader.subtract_elem_const(np.array([0.0, 0.3]))
    torch.testing.assert_close(reader.sample_all(0)["lb_e"], before["lb_e"] - 2.3)
    reader.revert_elem_const()
    assert_same(reader.sample_all(0), before)


@pytest.mark.parametrize("constant", [0.0, 0.1])
def test_a_constant_descriptor_gets_no_weight(tmp_path, constant):
    descriptors = np.random.default_rng(0).random((30, 3, 6))
    descriptors[..., 2] = constant
    weights, bias = deepks.GroupReader(
        write_system(tmp_path / "a", 30, dm_eig=descriptors)
    ).compute_prefitting()
    assert np.isfinite([*weights, bias]).all()
    assert weights[2] == 0


def test_sizes_can_be_changed_between_batches(tmp_path):
    reader = deepks.GroupReader(write_system(tmp_path / "a", 99), 2, 2)
    sizes = [len(next(reader)["eig"])]
    reader.readers[0].batch_size, reader.group_batch = 4, 3
    assert [*sizes, len(next(reader)["eig"])] == [4, 12]


def test_sizes_are_python_integers(tmp_path):
    reader = deepks.GroupReader(write_system(tmp_path / "a"), 99)
    system = reader.readers[0]
    sizes = [reader.ndesc, reader.get_train_size(), *reader.nframes, system.natm, system.batch_size]
    assert set(map(type, sizes)) == {int}


def test_several_descriptor_files_warn_of_unused_forces(tmp_path):
    path = write_system(tmp_path / "a", forces=True, more=np.ones((7, 3, 2)))
    with pytest.warns(UserWarning, match="force labels are not read"):
        reader = deepks.GroupReader(path, 7, d_name=["dm_eig", "more"])
    assert (reader.ndesc, next(reader)["eig"][0, 0, 6:].tolist()) == (8, [1, 1])


@pytest.mark.parametrize("mmap", [False, True])
def test_extra_fields(tmp_path, mmap):
    hamiltonian = np.arange(4)[:, None, None, None] * np.full((2, 3, 3), 1j)
    path = counted(tmp_path / "a", 0, 4, conv=np.array([1, 0, 1, 1]), l_h=hamiltonian)
    reader = deepks.GroupReader(path, 1, 5, extra_fields={"h": "l_h"}, mmap=mmap)
    batch = next(reader)
    assert_same(batch["h"].numpy(), hamiltonian[labels(batch)])
    assert isinstance(reader.readers[0]._fields["h"][0], np.memmap) == mmap


def test_bad_input_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        deepks.GroupReader("nowhere")
    with pytest.raises(FileNotFoundError, match=r"dm_eig\.npy is missing"):
        deepks.Reader(write_system(tmp_path / "a", dm_eig=None), 1)
    with pytest.raises(ValueError, match=r"dm_eig\.npy as \(7, 3, 6\)"):
        deepks.Reader(write_system(tmp_path / "b", dm_eig=np.ones((7, 3, 5))), 1)
    with pytest.raises(ValueError, match="batch_size must be at least 1"):
        deepks.Reader(write_system(tmp_path / "c"), 0)
    with pytest.raises(ValueError, match="has element 8"):
        deepks.GroupReader(str(tmp_path / "c")).collect_elems([1, 6])
