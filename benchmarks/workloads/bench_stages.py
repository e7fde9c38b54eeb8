"""The stages around a dataset's own code, each by itself and in one process, for the gate to count.

The benchmarks of workers, augmentations, Map and remote shards race them in whole loaders.
"""

import pickle
from functools import partial
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch.utils import data

import batchloom as bl
from batchloom import _core
from batchloom._workers.inbox import Inbox
from batchloom._workers.outbox import Outbox
from batchloom.torch import DataLoader
from batchloom.torch._fused.pillow import FILTERS
from harness.race import OURS, Target
from support import assert_same
from workloads import user_datasets as sets

pytestmark = [pytest.mark.gate, pytest.mark.unscaled]

BATCHES = 80


def run(race, builders, target):
    """Every contender must give the last one's batches."""
    expected = list([*builders.values()][-1]()())

    def check(name, batches):
        for batch, wanted in zip(batches, expected, strict=False):
            assert_same(batch, wanted)

    race.run(builders, batches=BATCHES, check=check, targets=[target])


@pytest.mark.parametrize("samples", [sets.tuples, sets.dicts], ids=["tuples", "dicts"])
def test_collating(race, samples):
    options = samples(None, BATCHES) | {"shuffle": False}
    kinds = {OURS: DataLoader, "torch DataLoader": data.DataLoader}
    builders = {name: lambda kind=kind: kind(**options).__iter__ for name, kind in kinds.items()}
    run(race, builders, Target(1.3, "torch"))


def test_shared_pool(race):
    """A batch of 1 MB that a worker has made in private memory, packed and unpacked."""
    images, labels = torch.randn(16, 4, 64, 64), torch.arange(16)

    def make():
        return [images.clone(), labels.clone()]

    def through_the_pool():
        inbox = Inbox()
        outbox = Outbox(inbox.address, 3)

        def epoch(_kept=inbox):
            return (pickle.loads(ForkingPickler.dumps(outbox.pack(make))) for _ in range(BATCHES))

        return epoch

    def as_torch():
        return lambda: (pickle.loads(ForkingPickler.dumps(make())) for _ in range(BATCHES))

    run(race, {OURS: through_the_pool, "torch": as_torch}, Target(2, "torch"))


def test_fused_painting(race, reference):
    """What a `Compose` of a crop, a resize, a flip and `ToTensor` asks of C++ for one photo."""
    photo = Image.open(min(reference.glob("data/images/coco/*/*/*.jpg"))).convert("RGB")
    levels = np.arange(256, dtype=np.float32) / 255
    box, side = (10, 20, 310, 260), 224

    def fused():
        pixels, palette = np.asarray(photo), _core.Palette(np.tile(levels, (3, 1)))

        def paint(_):
            operations = _core.Operations(*pixels.shape)
            operations.crop(box[1], box[0], box[3] - box[1], box[2] - box[0])
            operations.resize(side, side, FILTERS[Image.Resampling.BILINEAR], 0)
            operations.flip(False)
            return torch.from_numpy(operations.paint(pixels, palette))

        return partial(map, paint, range(BATCHES))

    def step_by_step(_):
        image = ImageOps.mirror(photo.crop(box).resize((side, side), Image.Resampling.BILINEAR))
        return torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float().div(255)

    builders = {OURS: fused, "Pillow": lambda: partial(map, step_by_step, range(BATCHES))}
    run(race, builders, Target(2, "Pillow"))


def test_map_rows(race):
    """Small rows, so that seeding and stacking them is most of the work."""
    items = list(np.random.default_rng(0).random((32 * BATCHES, 8), np.float32))

    def row(item, rng=None):
        return {"x": item, "y": 1}

    def ours():
        return bl.Loader(bl.Map(items, row), bl.Sequential(32), to="torch").__iter__

    def theirs():
        rows = sets.Samples(items, row, len(items))
        return data.DataLoader(rows, 32).__iter__

    # It seeds three generators for each row, which torch's loader does not.
    run(race, {OURS: ours, "torch DataLoader": theirs}, Target(0.1, "torch"))


def test_warm_cache(race, tmp_path):
    """Token lines from shards that are all in the cache, beside the same shards in a folder."""
    pytest.importorskip("fsspec")
    tokens = np.arange(BATCHES * 8 * 512, dtype=np.uint16)
    documents = {"tokens": bl.Ragged(tokens, np.arange(0, len(tokens) + 1, 256))}
    bl.save(tmp_path / "set", documents, shard_bytes=2**17)
    bl.save(f"memory://{tmp_path.name}", documents, shard_bytes=2**17)

    def lines(place, **options):
        loader = bl.Loader(bl.load(place, **options), bl.ByShard(bl.Chunks(8, 512)), to="torch")

        def epoch():
            loader.set_epoch(0)
            return iter(loader)

        list(epoch())
        return epoch

    cache = bl.io.Cache(tmp_path / "cache", max_bytes=2**24)
    builders = {
        OURS: partial(lines, f"memory://{tmp_path.name}", cache=cache),
        "a folder": partial(lines, tmp_path / "set"),
    }
    # Opening shards this small is most of an epoch.
    run(race, builders, Target(0.1, "a folder"))
