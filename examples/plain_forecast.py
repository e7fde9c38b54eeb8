"""Forecast a time series with plain torch: batchloom run examples/plain_forecast.py ETTh1.csv

Nothing here knows of batchloom. The file has a header, a first column of dates, and a column for
each series; without it, the series are made up.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

HISTORY, HORIZON = 96, 24
Sample = tuple[Tensor, Tensor]


class Windows(Dataset[Sample]):
    def __init__(self, series: NDArray[np.float64], history: int, horizon: int) -> None:
        self.series, self.history, self.horizon = series, history, horizon

    def __len__(self) -> int:
        return len(self.series) - self.history - self.horizon + 1

    def __getitem__(self, index: int) -> Sample:
        now = index + self.history
        past = self.series[index:now]
        future = self.series[now : now + self.horizon]
        return torch.tensor(past, dtype=torch.float32), torch.tensor(future, dtype=torch.float32)


class Forecaster(nn.Module):
    """One linear map from the past to the future, shared by all series."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Dropout(0.05), nn.Linear(HISTORY, HORIZON))

    def forward(self, past: Tensor) -> Tensor:
        last = past[:, -1:]
        change: Tensor = self.layers((past - last).transpose(1, 2))
        return change.transpose(1, 2) + last


def make_up_series(hours: int) -> NDArray[np.float64]:
    rng = np.random.default_rng(0)
    angles = 2 * np.pi * np.arange(hours)[:, None] / rng.choice([12, 24, 168], 7)
    series: NDArray[np.float64] = np.sin(angles + rng.random(7)) + rng.normal(0, 0.2, (hours, 7))
    return series


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--made-up", type=int, default=17_420, help="how many hours to make up")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--save", type=Path, help="a file for the weights")
    arguments = parser.parse_args()
    torch.manual_seed(1)

    if arguments.file is None:
        series = make_up_series(arguments.made_up)
    else:
        series = np.genfromtxt(arguments.file, delimiter=",", skip_header=1)[:, 1:]
    split = int(0.8 * len(series))
    series = (series - series[:split].mean(0)) / series[:split].std(0)
    train_set = Windows(series[:split], HISTORY, HORIZON)
    test_set = Windows(series[split - HISTORY :], HISTORY, HORIZON)
    train_loader = DataLoader(train_set, 32, shuffle=True, num_workers=arguments.workers)
    test_loader = DataLoader(test_set, 32)

    model = Forecaster()
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(arguments.epochs):
        model.train()
        for past, future in train_loader:
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.mse_loss(model(past), future))
            optimiser.step()
        model.eval()
        with torch.no_grad():
            errors = [nn.functional.mse_loss(model(past), future) for past, future in test_loader]
        print(f"epoch {epoch + 1}: test loss {torch.stack(errors).mean():.4f}")
    if arguments.save:
        torch.save(model.state_dict(), arguments.save)


if __name__ == "__main__":
    main()
