"""`default_collate` in C++, side by side with torch's."""

from collections import OrderedDict, UserDict, namedtuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom import _core
from batchloom.torch import DataLoader
from batchloom.torch._collate import Collate
from batchloom.torch._compare import describe, difference
from batchloom.torch._tensor_reader import TENSORS, _shortcut
from torch_passes import Made, assert_as_torch

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
Pair = namedtuple("Pair", "left right")
DTYPES = ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "complex64"]


class Other(torch.Tensor):
    pass


@st.composite
def arrays(draw):
    """A function from a row to an array, whose memory has any order."""
    shape = draw(st.lists(st.sampled_from([1, 1, 2, 3, 0]), max_size=5))
    dtype, order = draw(st.sampled_from(DTYPES)), draw(st.permutations(range(len(shape))))
    order = draw(st.sampled_from([order, sorted(order)]))
    return lambda row: (
        (np.arange(np.prod(shape, dtype=int)) + row).astype(dtype).reshape(shape).transpose(order)
    )


ODD = [
    lambda row: torch.ones(2, requires_grad=row == 1),
    lambda row: torch.ones(2, dtype=[torch.int32, torch.float32][row % 2]),
    lambda row: torch.ones(row + 1),
    lambda row: torch.full((2,), row + 1j).conj(),
    lambda row: torch.full((), row + 1j).conj().imag,
    lambda row: torch.ones(2).as_subclass(Other) if row else torch.ones(2),
    lambda row: torch.ones(2, device="meta"),
    lambda row: torch.eye(2).to_sparse(),
    lambda row: torch.full((3,), row, dtype=torch.bfloat16),
    lambda row: torch.ones(1).expand(3),
    lambda row: torch.full((3,), row, dtype=torch.uint8).view(
        getattr(torch, "float4_e2m1fn_x2", torch.int8)
    ),
    lambda row: np.arange(3)[::-1],
    lambda row: np.arange(1)[::-1],
    lambda row: np.arange(3, dtype=">i4"),
    lambda row: np.arange(3, dtype=["i4", "f4"][row % 2]),
    lambda row: np.array(["a"]),
    lambda row: np.ones(2) if row else torch.ones(2),
    lambda row: torch.ones(2) if row else np.ones(2),
    lambda row: np.ma.masked_array([row, 1], [0, 1]),
    lambda row: [np.int32(row), np.float32(0.5)][row % 2],
    lambda row: np.uint16(row),
    lambda row: 2**63 * row,
    lambda row: [1, 0.5, True][row % 3],
    lambda row: [0.5, 1][row % 2],
    lambda row: row % 2 == 0,
    lambda row: [0] * row,
    lambda row: None,
    str,
]
leaves = st.one_of(
    arrays(),
    arrays().map(lambda make: lambda row: torch.from_numpy(make(row))),
    st.sampled_from(DTYPES).map(lambda name: np.dtype(name).type),
    st.sampled_from([int, float]),
    st.sampled_from(ODD),
)
CONTAINERS = [
    tuple,
    list,
    lambda values: Pair(*values),
    *(
        lambda v, kind=kind: kind(zip("ab", v, strict=True))
        for kind in (dict, OrderedDict, UserDict)
    ),
]
samples = st.recursive(
    leaves,
    lambda inner: st.builds(
        lambda kind, one, other: lambda row: kind([one(row), other(row)]),
        st.sampled_from(CONTAINERS),
        inner,
        inner,
    ),
    max_leaves=3,
)


def outcome(collate, batch):
    try:
        collated = collate(batch)
    except Exception as error:
        return [(type(error).__name__, str(error), "")]
    return [*describe(collated), ("", "", str(getattr(collated, "requires_grad", None)))]


def assert_collates_alike(make, rows):
    batch, ours = list(map(make, range(rows))), Collate(in_worker=False, pinned=False)
    assert difference(outcome(ours, batch), outcome(data.default_collate, batch)) is None


@pytest.mark.filterwarnings("ignore")
@given(samples, st.integers(1, 4))
def test_generated_samples(make, rows):
    assert_collates_alike(make, rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", ODD)
def test_samples_that_only_torch_can_stack_or_refuse(make):
    assert_collates_alike(make, 3)


@pytest.mark.skipif(not TENSORS.works, reason="this torch shows C++ no tensors")
def test_usual_samples_need_none_of_torchs_functions(monkeypatch):
    batch = [{"a": (torch.ones(2, 3), np.ones(2), np.int8(1)), "b": [1, 0.5]}] * 3
    expected = describe(data.default_collate(batch))
    for name in ("stack", "tensor", "as_tensor"):
        monkeypatch.delattr(torch, name)
    assert describe(Collate(in_worker=False, pinned=False)(batch)) == expected


@pytest.mark.skipif(not TENSORS.works, reason="this torch shows C++ no tensors")
def test_c_plus_plus_views_only_plain_tensors():
    learned = torch.ones(2, requires_grad=True)
    with torch.inference_mode():
        plain = [torch.ones(2)]
    plain += [torch.ones(2), torch.ones(3)[1:], learned.detach(), torch.ones(2, dtype=torch.cfloat)]
    odd = [learned, learned[1:], learned * 2, torch._neg_view(torch.ones(2)), plain[-1].conj()]
    odd += [torch._efficientzerotensor(3)[1:], torch._to_functional_tensor(torch.ones(3)[1:])]
    assert [TENSORS.layout_of(each) is None for each in plain + odd] == [False] * 5 + [True] * 7


@pytest.mark.skipif(not TENSORS.works, reason="this torch shows C++ no tensors")
@pytest.mark.parametrize("place", ["rank", "memory"])
def test_torch_stacks_tensors_whose_layout_is_not_as_we_found_it(monkeypatch, place):
    found = _shortcut()
    wrong = found._replace(**{place: getattr(found, place) + 1})
    monkeypatch.setattr("batchloom.torch._tensor_reader._places", lambda: wrong)
    reader = _core.TensorReader(torch.Tensor, _shortcut())
    assert not reader.works
    assert reader.layout_of(torch.ones(2)) is None
    monkeypatch.setattr("batchloom.torch._collate.TENSORS", reader)
    assert_collates_alike(lambda row: torch.full((2,), row), 3)


@pytest.mark.skipif(not TENSORS.works, reason="this torch shows C++ no tensors")
def test_a_tensor_that_is_read_directly_is_as_torch_describes_it():
    asked, direct = TENSORS.stated_layout_of, TENSORS.layout_of
    dtypes = [each for each in vars(torch).values() if isinstance(each, torch.dtype)]
    plain = [each for each in dtypes if not any(map(str(each).__contains__, ("qint", "quint")))]
    for dtype in plain:
        whole = torch.zeros(720 * 16, dtype=torch.uint8).view(dtype)[:720].view(2, 3, 4, 5, 6)
        parts = [whole, whole[1, 2, 3, 4, 5], whole[None], whole[:0], whole[1:, :, ::2].mT]
        parts += [whole[:1].expand(7, 3, 4, 5, 6), whole[None, None][0, 0], whole.detach()]
        assert list(map(direct, parts * 2)) == list(map(asked, parts * 2)), dtype

    tensor, seen = torch.zeros(4, 4), set()
    for edit in (
        lambda: tensor.unsqueeze_(0),
        lambda: tensor.transpose_(1, 2),
        lambda: tensor.share_memory_(),
        lambda: tensor.set_(torch.ones(40)[3:]),
        lambda: setattr(tensor, "data", tensor.view(torch.int32)),
        lambda: tensor.untyped_storage().resize_(0),
    ):
        seen.add(direct(tensor))
        edit()
        assert direct(tensor) == asked(tensor)
        assert direct(tensor) not in seen


def test_large_batches_are_copied_by_several_threads_into_memory_that_is_used_again(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    images = np.random.default_rng(0).random((5, 3, 101, 307))
    loader = DataLoader(Made(40, lambda row: images[row % 5]), 5)
    kept = list(loader)
    assert len({each.data_ptr() for each in kept}) == 8
    del kept
    before = _core.buffers_allocated()
    assert all(np.array_equal(batch, images) for batch in loader)
    assert _core.buffers_allocated() == before


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "make",
    [
        lambda row: torch.full((2, 3, 4, 5), row).permute(0, 3, 1, 2),
        lambda row: torch.ones(2000, dtype=[torch.float32, torch.float64][row % 2]),
    ],
)
def test_workers_stack_contiguously_in_the_first_samples_dtype(make, workers):
    (batch,) = assert_as_torch(lambda kind: list(kind(Made(2, make), 2, num_workers=workers)))
    assert (batch.is_contiguous() and batch.dtype != torch.float64) == bool(workers)


def test_a_dataset_that_refills_one_buffer_gets_what_torch_gives_it():
    buffer = np.zeros(100_000)

    def refilled(row):
        buffer[:] = row
        return buffer

    (batch,) = assert_as_torch(lambda kind: list(kind(Made(3, refilled), 3)))
    assert batch.unique().tolist() == [2]


def test_a_default_device_applies():
    batches = iter(DataLoader(Made(2, int), 2))
    with torch.device("meta"):
        assert next(batches).is_meta
