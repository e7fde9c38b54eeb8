"""The UCI Adult census table (Becker and Kohavi) as arrays, for the examples that train on it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

NUMERIC = ["age", "educational-num", "capital-gain", "capital-loss", "hours-per-week"]
CATEGORICAL = ["workclass", "marital-status", "occupation", "relationship", "native-country"]


class Census(NamedTuple):
    numbers: NDArray[np.float32]  # standardised
    categories: NDArray[np.int64]  # numbered across all columns, for one embedding table
    high_income: NDArray[np.float32]

    @property
    def vocabulary(self) -> int:
        return int(self.categories.max()) + 1


def read_census(path: Path | None) -> Census:
    """Reads a CSV file with a header, or makes up a small table if there is no path."""
    table = _made_up_table() if path is None else _read_table(path)
    numbers = table[NUMERIC].to_numpy(np.float32)
    codes = np.stack([pd.factorize(table[name], sort=True)[0] for name in CATEGORICAL], axis=1)
    sizes = codes.max(axis=0) + 1
    return Census(
        np.ascontiguousarray((numbers - numbers.mean(axis=0)) / (numbers.std(axis=0) + 1e-6)),
        codes + sizes.cumsum() - sizes,
        table["income"].str.startswith(">").to_numpy(np.float32),
    )


def _read_table(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", dtype=str)
        table = table.rename(columns=lambda name: name.strip().lower()).dropna(how="all")
        table = table[[*NUMERIC, *CATEGORICAL, "income"]].fillna("?").map(str.strip)
        table[NUMERIC] = table[NUMERIC].astype(float)
    except (OSError, KeyError, ValueError) as error:
        raise SystemExit(f"cannot read {path} as the census table: {error}") from error
    return table


def _made_up_table(rows: int = 4000) -> pd.DataFrame:
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.normal(size=rows) for name in NUMERIC})
    for name in CATEGORICAL:
        table[name] = random.integers(8, size=rows)
    score = table["age"] + table["educational-num"] + table["occupation"] % 2
    table["income"] = np.where(score + random.normal(0, 0.5, rows) > 1, ">50K", "<=50K")
    return table
