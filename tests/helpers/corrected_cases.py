"""Settings whose batches were corrected in 0.2. The changelog lists them."""

from typing import NamedTuple

import numpy as np

import batchloom as bl
from support import lengths_only

_random = np.random.RandomState(0)  # whose stream NumPy never changes
_AUDIO = _random.randint(100, 3000, 6000)
_TEXT = np.maximum(_AUDIO / 8 * _random.uniform(0.5, 1.5, len(_AUDIO)), 1).astype(int)
_SPEECH = {"audio": lengths_only(_AUDIO), "text": lengths_only(_TEXT)}
_TWO_BUDGETS = {"max_tokens": {"audio": 100_000, "text": 10_000}, "by": "audio"}
_FEW_SHAPES = bl.Buckets(max_tokens=40_000, pad_to="boundary")


class Corrected(NamedTuple):
    plan: object
    data: dict
    world_size: int = 1


def _parts(count):
    return {"x": bl.Concat(np.split(np.arange(count * 10), count))}


CORRECTED = {
    "128 parts": Corrected(bl.Mixture(64, [1] * 128), _parts(128)),
    "1,024 parts": Corrected(bl.Mixture(64, [1] * 1024), _parts(1024)),
    "128 parts on 3 ranks": Corrected(bl.Mixture(64, [1] * 128), _parts(128), 3),
    "128 parts, unmixed": Corrected(bl.Mixture(4, [1] * 128, mixed=False), _parts(128)),
    "two budgets": Corrected(bl.Buckets(**_TWO_BUDGETS), _SPEECH),
    "two budgets on 2 ranks": Corrected(bl.Buckets(**_TWO_BUDGETS), _SPEECH, 2),
    "boundary on 2 ranks": Corrected(_FEW_SHAPES, {"audio": _SPEECH["audio"]}, 2),
    "boundary on 8 ranks": Corrected(_FEW_SHAPES, {"audio": _SPEECH["audio"]}, 8),
}
