"""Casts, masks and strings inside the gather, against doing them afterwards."""

from functools import partial

import numpy as np
import pytest
import torch

import batchloom as bl
from harness.race import OURS, Target
from workloads.data import TABLE, shuffled_batches

AFTERWARDS = "our plain gather, then torch"
PLAIN = "plain gather"
LEFT = f"{OURS}, padded left"


def loader(data, batch_size):
    return bl.Loader(data, bl.Shuffled(batch_size), to="torch")


def then(function, data, batch_size):
    batches = loader(data, batch_size)
    return lambda: map(function, batches)


@pytest.mark.gate
def test_tokens(race):
    """16 rows of about 260 int32 tokens, to int64 with a mask."""
    rows, batch_size = 20_000 * race.scale, 16
    lengths = np.random.default_rng(0).integers(20, 501, rows)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    tokens = np.repeat(lengths, lengths).astype(np.int32)  # each holds its sequence's length
    narrow = bl.Ragged(tokens, offsets, pad_value=-100)
    wide = bl.Ragged(tokens.astype(np.int64), offsets, pad_value=-100)

    def ours(column):
        return lambda: loader({"x": column}, batch_size).__iter__

    def cast_and_mask(batch):
        mask = torch.arange(batch["x"].shape[1]) < batch["x_lengths"][:, None]
        return {**batch, "x": batch["x"].long(), "x_mask": mask}

    def by_hand():
        sequences = np.split(tokens, offsets[1:-1])

        def pad(chosen):
            sizes = lengths[chosen]
            mask = np.arange(sizes.max()) < sizes[:, None]
            x = np.full(mask.shape, -100)
            x[mask] = np.concatenate([sequences[row] for row in chosen.tolist()])
            batch = {"x": x, "x_lengths": sizes, "x_mask": mask}
            return {name: torch.from_numpy(array) for name, array in batch.items()}

        return lambda: map(pad, shuffled_batches(rows, batch_size))

    def check(name, batches):
        for batch in batches:
            x, lengths = batch["x"].numpy(), batch["x_lengths"].numpy()[:, None]
            real = np.arange(x.shape[1])[:: -1 if name == LEFT else 1] < lengths
            assert x.dtype == np.int64, name
            assert np.array_equal(x, np.where(real, lengths, -100)), name
            assert name == PLAIN or np.array_equal(batch["x_mask"], real), name

    race.run(
        {
            OURS: ours(narrow.replace(dtype="int64", mask=True)),
            LEFT: ours(narrow.replace(dtype="int64", mask=True, pad_side="left")),
            PLAIN: ours(wide),
            AFTERWARDS: partial(then, cast_and_mask, {"x": narrow}, batch_size),
            "by hand": by_hand,
        },
        batches=rows // batch_size,
        check=check,
        targets=[Target(1 / 1.5, PLAIN), Target(1 / 1.5, PLAIN, LEFT), Target(3, AFTERWARDS)],
        limits=[PLAIN],
    )


def race_casts(race, rows, batch_size, casts, times):
    """`casts` has each column's width, stored dtype and dtype in a batch."""
    numbers = np.arange(rows)[:, None] % 251
    stored = {
        name: numbers.astype(source).repeat(width, axis=1)
        for name, (width, source, _) in casts.items()
    }
    dtypes = {name: dtype for name, (_, _, dtype) in casts.items()}

    def ours():
        return loader({n: bl.Cast(stored[n], dtypes[n]) for n in casts}, batch_size).__iter__

    def cast(batch):
        return {name: batch[name].to(dtype) for name, dtype in dtypes.items()}

    def by_hand():
        for chosen in shuffled_batches(rows, batch_size):
            yield cast({n: torch.from_numpy(array.take(chosen, 0)) for n, array in stored.items()})

    def check(name, batches):
        for batch in batches:
            first = next(iter(batch.values()))[:, :1].double()
            assert {key: value.dtype for key, value in batch.items()} == dtypes, name
            assert all((value == first).all() for value in batch.values()), name
            assert len(first.unique()) > 1, name

    race.run(
        {
            OURS: ours,
            AFTERWARDS: partial(then, cast, stored, batch_size),
            "by hand": lambda: by_hand,
        },
        batches=-(-rows // batch_size),
        check=check,
        targets=[Target(times, AFTERWARDS)],
    )


@pytest.mark.gate
def test_table_with_casts(race):
    rows, _, batch_size = TABLE
    casts = {
        "numbers": (64, np.float64, torch.float32),
        "categories": (16, np.int16, torch.int64),
        "label": (1, np.uint8, torch.float32),
    }
    race_casts(race, rows // 2 * race.scale, batch_size, casts, 1.3)


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("uint8", "float32"),
        ("float16", "float32"),
        pytest.param("float32", "bfloat16", marks=pytest.mark.gate),
    ],
)
def test_wide_cast(race, source, dtype):
    race_casts(race, race.sized(2**16), 128, {"x": (1024, source, getattr(torch, dtype))}, 1.5)


def test_strings(race):
    rows, batch_size = 500_000 * race.scale, 256
    names = [f"utterance {row}" for row in range(rows)]
    numbers = {"row": np.arange(rows)}

    def look_up(batch):
        return {**batch, "name": [names[row] for row in batch["row"].tolist()]}

    def object_array():
        objects = np.array(names, object)

        def take(batch):
            return {**batch, "name": objects[batch["row"].numpy()].tolist()}

        return then(take, numbers, batch_size)

    def check(name, batches):
        assert all(batch["name"] == look_up(batch)["name"] for batch in batches), name

    race.run(
        {
            OURS: lambda: loader({**numbers, "name": bl.Objects(names)}, batch_size).__iter__,
            "a list comprehension": partial(then, look_up, numbers, batch_size),
            "an array of objects": object_array,
        },
        batches=-(-rows // batch_size),
        check=check,
        targets=[Target(2, "a list comprehension")],
    )
