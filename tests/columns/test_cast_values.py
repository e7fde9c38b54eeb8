"""Each pair of dtypes, against torch and against Python's exact integers."""

import math

import numpy as np
import pytest

import batchloom as bl
from support import run_python

torch = pytest.importorskip("torch")

INTEGERS = [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
NAMES = ["bool", *INTEGERS, *FLOATS]


def samples(name):
    """Every value of a narrow type. Of a wide one, those near ties and limits, and random bits."""
    dtype, random = getattr(torch, name), np.random.default_rng(0)
    if name == "bool":
        return torch.arange(100) % 3 == 0
    if dtype.itemsize <= 2:
        bits = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
        return torch.from_numpy(bits).view(dtype)
    noise = np.frombuffer(random.bytes(8192), name)
    if name in INTEGERS:
        # Just past a tie of a half type, where rounding to float32 first makes a difference.
        near = [
            sign * (2**power + (2**power >> tie) + step)
            for sign in (1, -1)
            for power in range(65)
            for tie in (8, 11, 24, 53, 99)
            for step in (-1, 0, 1)
        ]
        held = [n for n in near if np.iinfo(name).min <= n <= np.iinfo(name).max]
        return torch.from_numpy(np.concatenate([np.array(held, name), noise]))
    halves = [samples(half)[: 1 << 15].double().numpy() for half in FLOATS[:2]]
    limits = [2.0**power + step for power in range(65) for step in (-1, -0.5, 0, 0.5, 1)]
    with np.errstate(all="ignore"):
        ties = [(each[1:] + each[:-1]) / 2 for each in halves]
        exact = np.concatenate([*ties, limits, [65520, np.inf, np.nan]]).astype(name)
        near = np.concatenate([exact, np.nextafter(exact, 0), np.nextafter(exact, np.inf)])
    return torch.from_numpy(np.concatenate([near, -near, noise]))


def gathered(column):
    (batch,) = bl.Loader({"x": column}, bl.Sequential(len(column)), to="torch", threads=1)
    return batch["x"]


def assert_same_bits(ours, theirs):
    assert ours.dtype == theirs.dtype
    if ours.is_floating_point():  # torch's own NaNs differ in their bits
        assert torch.equal(ours.isnan(), theirs.isnan())
        ours, theirs = (each.masked_fill(each.isnan(), 0) for each in (ours, theirs))
    assert torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8))


@pytest.mark.parametrize("source", NAMES)
def test_values_that_fit_are_torchs_and_others_are_refused(source):
    values = samples(source)
    for name in ["bool", *FLOATS]:
        assert_same_bits(gathered(bl.Cast(values, name)), values.to(getattr(torch, name)))

    numbers = values.tolist()
    whole = np.array([int(n) if math.isfinite(n) else 2**70 for n in numbers], object)
    for name in INTEGERS:
        least, most = np.iinfo(name).min, np.iinfo(name).max
        low, high = whole < least, whole > most
        held = torch.from_numpy(
            values.view(torch.uint8).reshape(len(values), -1).numpy()[~(low | high)]
        )
        held = held.view(values.dtype).flatten()
        assert_same_bits(gathered(bl.Cast(held, name)), held.to(getattr(torch, name)))

        for outside in (np.flatnonzero(low), np.flatnonzero(high)):
            by_distance = outside[np.abs(whole[outside]).astype(float).argsort(kind="stable")]
            for row in [*by_distance[:2], *by_distance[-1:]]:
                spoilt = torch.zeros(130, dtype=values.dtype)
                spoilt[77] = values[row]
                with pytest.raises(ValueError, match=f"column 'x': row 77 holds .* fit {name};"):
                    gathered(bl.Cast(spoilt, name))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.uint64(2**64 - 1), "18446744073709551615"),
        (np.int8(-3), "-3"),
        (np.float16(256.5), "256.5"),
        (np.nan, "nan"),
    ],
)
def test_the_error_quotes_the_value(value, text):
    with pytest.raises(ValueError, match=f"row 0 holds {text}, which does not fit uint8"):
        gathered(bl.Cast(np.array([value]), "uint8"))


def test_any_byte_but_zero_is_true():
    flags = np.arange(200, dtype=np.uint8).view(bool)
    for name in ("int8", "float32"):
        assert gathered(bl.Cast(flags, name)).tolist() == [0] + [1] * 199


EVERY_PAIR = f"""
import hashlib, numpy as np, batchloom as bl
noise, digest = np.random.default_rng(0).bytes(8000), hashlib.sha256()
names = {[name for name in NAMES if name != "bfloat16"]}
for source in names:
    for name in names:
        values = np.frombuffer(noise, source)
        if "float" in source and "int" in name:
            values = values[(values >= 0) & (values <= min(np.iinfo(name).max // 2, 2**62))]
        if "int" in source and "int" in name:
            values = values >> (8 * max(values.itemsize - np.dtype(name).itemsize, 0) + 1)
            values = np.maximum(values, 0) if name[0] == "u" else values
        column = bl.Cast(values, name)
        digest.update(next(iter(bl.Loader({{"x": column}}, bl.Sequential(8000))))["x"])
print(digest.hexdigest())
"""


def test_every_instruction_set_gives_the_same_bits():
    levels = ["baseline", "avx2", "avx512"]
    assert len({run_python("-c", EVERY_PAIR, BATCHLOOM_SIMD=level) for level in levels}) == 1
