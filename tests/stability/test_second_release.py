"""What 0.2 stored still opens. The files in stored/ are never written again."""

import json
import zipfile
from functools import partial

import numpy as np
import pytest

import batchloom as bl
from corrected_cases import CORRECTED
from pickled_uses import check_pickle
from plan_cases import CASES
from support import ROOT, digest, real_frames

VERSION_2 = ROOT / "tests/stability/stored/version-2"
STATES = json.loads((VERSION_2 / "loader-states.json").read_text())
PICKLES = json.loads((VERSION_2 / "pickles.json").read_text())


def loader_of(case, plan=None, **options):
    return partial(bl.Loader, case.data, plan or case.plan, seed=5, index=True, **options)


LOADERS = {
    **{name: loader_of(case) for name, case in CASES.items()},
    **{
        name: loader_of(case, rank=0, world_size=case.world_size)
        for name, case in CORRECTED.items()
    },
    "rows": loader_of(CASES["shuffled"], rows=np.arange(0, 100, 3)),
    "static": loader_of(CASES["packed"], static=True),
    "resumed with another batch size": loader_of(CASES["chunks"], bl.Chunks(3, 32)),
    "resumed with another mix": loader_of(
        CASES["chunks"], bl.Chunks(4, 32, mix=[3, 1, 1], num_batches=11)
    ),
}


@pytest.mark.parametrize("name", STATES)
def test_a_state_gives_the_rest_of_its_epoch_and_the_next(name):
    loader = LOADERS[name]()
    loader.load_state_dict(STATES[name]["state"])
    assert digest([list(loader), list(loader)]) == STATES[name]["rest"]


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle(name):
    with zipfile.ZipFile(VERSION_2 / "pickles.zip") as archive:
        check_pickle(name, archive.read(f"{name}.pickle"), PICKLES[name])


def test_saved_sparse_rows_and_encoded_images():
    pytest.importorskip("scipy")
    from pictures import centre, decoded

    folder = VERSION_2 / "sparse-and-images"
    (batch,) = bl.Loader(bl.load(folder), bl.Sequential(3))
    rows = [[0, 1.5, 0], [0, 0, 0], [2, 0, -3]]
    assert batch["sparse"].toarray().tolist() == batch["dense"].tolist() == rows
    assert (batch["sparse"].dtype, batch["dense"].dtype) == (np.float32, np.float64)
    values, lengths = (
        np.load(next(folder.glob(f"2-*-{role}.npy"))) for role in ("values", "lengths")
    )
    for crop, file in zip(batch["image"], np.split(values, lengths.cumsum()[:-1]), strict=True):
        np.testing.assert_array_equal(crop, centre(decoded(file.tobytes()), (8, 8)))


def test_saved_offsets():
    (batch,) = bl.Loader(bl.load(VERSION_2 / "offsets"), bl.Sequential(1024))
    assert real_frames(batch) == [[row % 100] * (row % 3) for row in range(1024)]


def test_saved_casts_and_strings():
    loaded = bl.load(VERSION_2 / "data-set")
    (batch,) = bl.Loader(loaded, bl.Sequential(3))
    assert batch.pop("strings") == ["naïve", b"\xff\0", ""]
    assert {name: (array.dtype, array.tolist()) for name, array in batch.items()} == {
        "cast": (np.float16, [255, -1, 0.5]),
        "ragged": (np.int64, [[1, 65535], [-100, -100], [-100, 3]]),
        "ragged_lengths": (np.int64, [2, 0, 1]),
        "ragged_mask": (bool, [[True, True], [False, False], [False, True]]),
    }
