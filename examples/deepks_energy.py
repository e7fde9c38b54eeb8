"""Fit DeePKS energies and forces: python examples/deepks_energy.py train.n1 train.n2"""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from batchloom.compat.deepks import GroupReader


class Correction(nn.Module):
    """A sum over atoms of a linear fit and a small network, on normalised descriptors."""

    def __init__(self, shift: Any, scale: Any, weight: Any, bias: Any) -> None:
        super().__init__()
        self.shift, self.scale = torch.tensor(shift), torch.tensor(scale)
        self.weight, self.bias = (
            nn.Parameter(torch.tensor(weight)),
            nn.Parameter(torch.tensor(bias)),
        )
        self.network = nn.Sequential(
            nn.Linear(len(shift), 32), nn.GELU(), nn.Linear(32, 1)
        ).double()

    def forward(self, descriptors: Tensor) -> Tensor:
        normalised = (descriptors - self.shift) / self.scale
        atoms: Tensor = (
            normalised @ self.weight + self.bias + 0.01 * self.network(normalised)[..., 0]
        )
        return atoms.sum(dim=1, keepdim=True)


def statistics(reader: Any) -> tuple[Any, ...]:
    shift, scale = reader.compute_data_stat()
    scale = scale.clip(1e-6)
    return shift, scale, *reader.compute_prefitting(shift, scale, ridge_alpha=10.0)


def train_epoch(
    model: Correction, optimiser: torch.optim.Optimizer, batches: Iterable[dict[str, Tensor]]
) -> float:
    losses = []
    for batch in batches:
        descriptors = batch["eig"].requires_grad_()
        energies = model(descriptors)
        loss = nn.functional.mse_loss(energies, batch["lb_e"])
        if "lb_f" in batch:
            (slopes,) = torch.autograd.grad(energies.sum(), descriptors, create_graph=True)
            forces = -torch.einsum("bixap,bap->bix", batch["gvx"], slopes)
            loss = loss + nn.functional.mse_loss(forces, batch["lb_f"])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


def train(reader: Any, fitted: tuple[Any, ...], epochs: int) -> list[float]:
    np.random.seed(0)
    torch.manual_seed(0)
    model = Correction(*fitted)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-4)
    return [train_epoch(model, optimiser, reader) for _ in range(epochs)]


def write_made_up_system(folder: Path, frames: int = 60, atoms: int = 3, width: int = 18) -> str:
    random = np.random.default_rng(0)
    descriptors = random.random((frames, atoms, width))
    gradients = random.normal(size=(frames, atoms, 3, atoms, width))
    np.save(folder / "dm_eig.npy", descriptors)
    np.save(folder / "grad_vx.npy", gradients)
    np.save(folder / "l_e_delta.npy", 0.01 * np.square(descriptors).sum(axis=(1, 2)))
    np.save(folder / "l_f_delta.npy", -np.einsum("bixap,bap->bix", gradients, 0.02 * descriptors))
    return str(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", help="folders of .npy files (default: a made-up one)")
    parser.add_argument("--epochs", type=int, default=300)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        reader = GroupReader(
            arguments.systems or write_made_up_system(Path(scratch)), batch_size=16
        )
    losses = train(reader, statistics(reader), arguments.epochs)
    for last in range(50, len(losses) + 50, 50):
        print(f"epoch {min(last, len(losses))}: loss {np.mean(losses[last - 50 : last]):.3e}")


if __name__ == "__main__":
    main()
