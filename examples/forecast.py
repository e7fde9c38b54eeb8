"""Forecasts the next day of many hourly series with a jitted JAX model, fed by `Windows`.

python examples/forecast.py
python examples/forecast.py series.npy  # of shape (series, hours)
"""

import argparse
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

import batchloom as bl

CONTEXT, HORIZON, HIDDEN = 96, 24, 64

Weights = list[jax.Array]


def made_up_series() -> list[NDArray[np.float64]]:
    """Daily and weekly cycles with noise, of unequal lengths."""
    random = np.random.default_rng(0)
    series = []
    for length in random.integers(300, 900, 40):
        hours = np.arange(length) + random.integers(168)
        daily, weekly = (np.sin(2 * np.pi * hours / period) for period in (24, 168))
        series.append(random.uniform(0.5, 2) * daily + weekly + random.normal(0, 0.1, length))
    return series


def loss(weights: Weights, batch: dict[str, Any]) -> jax.Array:
    level = batch["past"].mean(axis=1, keepdims=True)
    forecast = jnp.tanh((batch["past"] - level) @ weights[0]) @ weights[1] + level
    errors = jnp.square(forecast - batch["future"]).mean(axis=1)
    return jnp.mean(errors, where=batch["valid"])


@jax.jit
def train_step(weights: Weights, batch: dict[str, Any]) -> tuple[Weights, jax.Array]:
    value, gradients = jax.value_and_grad(loss)(weights, batch)
    return [each - 0.05 * slope for each, slope in zip(weights, gradients, strict=True)], value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", nargs="?", help="a .npy file; the default is made-up data")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    series = np.load(arguments.series) if arguments.series else made_up_series()
    past = bl.Ragged.from_list([(s - s.mean()) / (s.std() or 1) for s in series], dtype="float32")
    data = {"past": past, "future": past.replace(shift=CONTEXT)}
    plan = bl.Windows(128, {"past": CONTEXT, "future": HORIZON})
    order, held_out = bl.Permutation(len(past)), max(len(past) // 5, 1)
    # With static shapes, the short last batch needs no compilation of its own.
    train = bl.Loader(data, plan, to="jax", static=True, rows=order[held_out:])
    test = bl.Loader(data, plan, to="jax", static=True, rows=order[:held_out])

    shapes = [(CONTEXT, HIDDEN), (HIDDEN, HORIZON)]
    weights = [0.05 * jax.random.normal(jax.random.key(n), shape) for n, shape in enumerate(shapes)]
    evaluate = jax.jit(loss)
    for epoch in range(arguments.epochs):
        losses = []
        for batch in train:
            weights, value = train_step(weights, batch)
            losses.append(value)
        unseen = np.mean([evaluate(weights, batch) for batch in test])
        print(f"epoch {epoch}: loss {np.mean(losses):.4f} and on unseen series {unseen:.4f}")


if __name__ == "__main__":
    main()
