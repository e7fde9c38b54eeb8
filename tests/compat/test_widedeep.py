import numpy as np
import pytest

from originals import load_original
from support import assert_same

torch = pytest.importorskip("torch")
from batchloom.compat.widedeep import WideDeepLoader
from batchloom.torch import DataLoader
from torch_passes import assert_as_torch

RANDOM = np.random.default_rng(0)
DATA = {
    "wide": RANDOM.integers(2, size=(23, 9)).astype("f4"),
    "deep_dense": RANDOM.random((23, 4)),
    "deep_text": RANDOM.integers(99, size=(23, 6), dtype="i4"),
    "deep_img": RANDOM.integers(256, size=(23, 4, 5, 3), dtype="u1"),
    "target": RANDOM.integers(3, size=23),
}


def noisy(image):
    return torch.from_numpy(image).permute(2, 0, 1) + torch.rand(())


def batches(loader_kind, dataset, **options):
    torch.manual_seed(0)
    loader = loader_kind(dataset, batch_size=5, shuffle=True, **options)
    return [list(loader), list(loader), len(loader.dataset), loader.batch_size, torch.rand(1)]


@pytest.mark.parametrize("mode", ["train", "test"])
@pytest.mark.parametrize("deep", [[], ["deep_dense"], ["deep_img", "deep_text", "deep_dense"]])
def test_the_same_batches(mode, deep):
    data = {name: DATA[name] for name in ["wide", "target", *deep]}
    expected = batches(
        torch.utils.data.DataLoader, load_original("wide_deep").WideDeepLoader(data, noisy, mode)
    )
    dataset = WideDeepLoader(data, noisy, mode)
    assert DataLoader(dataset).explain().startswith("C++ gather")
    assert_same(batches(DataLoader, dataset), expected)
    assert_same(batches(torch.utils.data.DataLoader, dataset), expected)


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
def test_a_transform_draws_in_workers_as_under_torch():
    dataset = WideDeepLoader(DATA, noisy)
    assert DataLoader(dataset, num_workers=2).explain().startswith("C++ gather")
    assert_as_torch(lambda kind: list(kind(dataset, 4, shuffle=True, num_workers=2)))


def test_mode_is_compared_by_value_and_checked():
    assert len(WideDeepLoader(DATA, mode="TRAIN".lower())[0]) == 2
    with pytest.raises(ValueError, match="mode must be one of 'train', 'test'"):
        WideDeepLoader(DATA, mode="eval")


def test_images_need_no_transform():
    inputs, _ = next(iter(DataLoader(WideDeepLoader(DATA), 23)))
    assert_same(inputs[3].numpy(), (DATA["deep_img"] / 255).astype("f4"))


@pytest.mark.parametrize("form", ["csr_matrix", "coo_array"])
@pytest.mark.parametrize("kind", [DataLoader, torch.utils.data.DataLoader])
def test_a_sparse_wide_matrix(form, kind):
    sparse = getattr(pytest.importorskip("scipy.sparse"), form)(DATA["wide"])
    assert_same(
        batches(kind, WideDeepLoader({**DATA, "wide": sparse})), batches(kind, WideDeepLoader(DATA))
    )
