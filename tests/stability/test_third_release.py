"""What 0.3 stored still opens. The files in stored/ are never written again."""

import json
import os
import zipfile

import numpy as np
import pytest

import batchloom as bl
from pickled_uses import check_pickle
from plan_cases import CASES
from support import ROOT, digest

VERSION_3 = ROOT / "tests/stability/stored/version-3"
EXPECTED = json.loads((VERSION_3 / "expected.json").read_text())
# Saved on two ranks, except under Lanes, which resumes only with as many lanes.
STATES = EXPECTED["states"] | json.loads((VERSION_3 / "lanes-states.json").read_text())
LISTED_AT = 1_700_000_000  # a listing knows a local file by its size and time


def loader_of(name, **ranks):
    return bl.Loader(CASES[name].data, CASES[name].plan, seed=5, index=True, **ranks)


def data_loader_with_workers():
    from batchloom.torch import DataLoader

    return DataLoader(range(40), 4, shuffle=True, num_workers=2, collate_fn=with_noise)


def with_noise(rows):
    return np.array(rows) + np.random.rand()


def batches_of(folder):
    return list(bl.Loader(bl.load(folder), bl.Sequential(2)))


@pytest.mark.parametrize("name", STATES)
def test_a_state_gives_one_rank_the_rest_of_its_epoch_and_the_next(name):
    loader = loader_of(name)
    loader.load_state_dict(STATES[name]["state"])
    assert digest([list(loader), list(loader)]) == STATES[name]["rest"]


def test_a_data_loaders_state_gives_the_rest_with_its_workers_draws():
    pytest.importorskip("torch")
    loader = data_loader_with_workers()
    loader.load_state_dict(EXPECTED["data loader"]["state"])
    assert [batch.tolist() for batch in loader] == EXPECTED["data loader"]["rest"]


@pytest.mark.parametrize("name", EXPECTED["pickles"])
def test_a_pickle(name):
    with zipfile.ZipFile(VERSION_3 / "pickles.zip") as archive:
        check_pickle(name, archive.read(f"{name}.pickle"), EXPECTED["pickles"][name])


@pytest.mark.parametrize("name", EXPECTED["data sets"])
def test_a_saved_data_set(name, tmp_path):
    if needed := name.partition("(")[2].rstrip(")"):
        pytest.importorskip(needed)
    with zipfile.ZipFile(VERSION_3 / "data-sets.zip") as archive:
        archive.extractall(tmp_path, [each for each in archive.namelist() if each.startswith(name)])
    assert digest(batches_of(tmp_path / name)) == EXPECTED["data sets"][name]


@pytest.mark.parametrize(("suffix", "needed"), [("tar", "PIL"), ("parquet", "pyarrow")])
def test_a_listing(suffix, needed, tmp_path):
    pytest.importorskip("fsspec")
    pytest.importorskip(needed)
    with zipfile.ZipFile(VERSION_3 / "listings.zip") as archive:
        archive.extractall(tmp_path)
    shards = sorted((tmp_path / suffix).glob(f"*.{suffix}"))
    for shard in shards:
        os.utime(shard, (LISTED_AT, LISTED_AT))
    url = f"file://{tmp_path}/{suffix}/*.{suffix}"
    cache = bl.io.Cache(tmp_path / "cache", max_bytes=2**24)

    plan = bl.Sequential(2) if suffix == "tar" else bl.Buckets(max_tokens=8)
    listed, local = bl.io.read(url, cache=cache), bl.io.read(shards)
    assert digest(list(bl.Loader(listed, plan))) == digest(list(bl.Loader(local, plan)))

    shards[0].touch()  # which matters only if the stored listing was the one in use
    with pytest.raises(OSError, match="run `batchloom list` again"):
        bl.io.read(url, cache=cache)
