"""Predict high income from the census table: python examples/census.py adult.csv.gz"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn

import batchloom as bl
from census_data import Census, read_census

BATCH_SIZE = 256
Batches = Iterable[dict[str, Tensor]]


class Classifier(nn.Module):
    def __init__(self, census: Census, width: int = 8) -> None:
        super().__init__()
        self.embedding = nn.Embedding(census.vocabulary, width)
        inputs = census.numbers.shape[1] + width * census.categories.shape[1]
        self.layers = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        features = torch.cat([batch["numbers"], self.embedding(batch["categories"]).flatten(1)], 1)
        logits: Tensor = self.layers(features)
        return logits.squeeze(1)


def train_epoch(model: Classifier, optimiser: torch.optim.Optimizer, batches: Batches) -> float:
    losses = []
    for batch in batches:
        loss = nn.functional.binary_cross_entropy_with_logits(model(batch), batch["high_income"])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


@torch.no_grad()
def accuracy(model: Classifier, batches: Batches) -> float:
    hits = torch.cat([(model(batch) > 0) == batch["high_income"].bool() for batch in batches])
    return hits.float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, help="default: a made-up table")
    parser.add_argument("--epochs", type=int, default=8)
    arguments = parser.parse_args()

    census = read_census(arguments.path)
    rows = bl.Permutation(len(census.numbers))
    held_out = len(rows) // 5
    test = {name: column[rows[:held_out]] for name, column in census._asdict().items()}
    train = {name: column[rows[held_out:]] for name, column in census._asdict().items()}
    train_loader = bl.Loader(train, bl.Shuffled(BATCH_SIZE), to="torch")
    test_loader = bl.Loader(test, bl.Sequential(4096), to="torch")

    torch.manual_seed(0)
    model = Classifier(census)
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(1, arguments.epochs + 1):
        print(f"epoch {epoch}: loss {train_epoch(model, optimiser, train_loader):.4f}")
    print(f"accuracy on {held_out:,} held-out rows: {accuracy(model, test_loader):.1%}")


if __name__ == "__main__":
    main()
