"""A Wide & Deep model on the census table: python examples/wide_deep.py adult.csv.gz

The table has no text or images, so --text reads a row's categories as words and --images draws its
numbers as bars.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from batchloom.compat.widedeep import WideDeepLoader
from batchloom.torch import DataLoader
from census_data import CATEGORICAL, NUMERIC, Census, read_census

BATCH_SIZE = 64
HEADS = {"binary": 1, "regression": 1, "multiclass": 3}


def prepare(census: Census, head: str, text: bool = False, images: bool = False) -> dict[str, Any]:
    """The targets are high income, hours a week, or a third of the range of ages."""
    numbers = census.numbers.copy()
    target: Any = census.high_income
    if head != "binary":
        column = NUMERIC.index("hours-per-week" if head == "regression" else "age")
        target, numbers[:, column] = census.numbers[:, column].copy(), 0
    if head == "multiclass":
        target = np.digitize(target, np.quantile(target, [1 / 3, 2 / 3]))
    wide = np.zeros((len(numbers), census.vocabulary), np.float32)
    np.put_along_axis(wide, census.categories, 1, axis=1)
    data = {"wide": wide, "deep_dense": np.c_[census.categories, numbers].astype(np.float32)}
    if text:
        data["deep_text"] = census.categories
    if images:
        bars = numbers[:, None, :] > np.linspace(-2, 2, 8)[:, None]
        data["deep_img"] = (255 * bars[..., None]).astype(np.uint8)
    return {**data, "target": target}


def channels_first(image: Any) -> Tensor:
    return torch.from_numpy(image).permute(2, 0, 1)


class DenseTower(nn.Module):
    def __init__(self, vocabulary: int, outputs: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, 8)
        inputs = 8 * len(CATEGORICAL) + len(NUMERIC)
        self.layers = nn.Sequential(
            nn.Linear(inputs, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, outputs)
        )

    def forward(self, rows: Tensor) -> Any:
        categories, numbers = rows[:, : len(CATEGORICAL)].long(), rows[:, len(CATEGORICAL) :]
        return self.layers(torch.cat([self.embedding(categories).flatten(1), numbers], dim=1))


class TextTower(nn.Module):
    def __init__(self, vocabulary: int, outputs: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, 8)
        self.reader = nn.GRU(8, 16, batch_first=True)
        self.output = nn.Linear(16, outputs)

    def forward(self, words: Tensor) -> Any:
        return self.output(self.reader(self.embedding(words))[1][0])


class WideAndDeep(nn.Module):
    """The sum of its towers, each with an optimiser and a schedule of its own."""

    def __init__(self, data: dict[str, Any], head: str) -> None:
        super().__init__()
        self.head = head
        vocabulary, outputs = data["wide"].shape[1], HEADS[head]
        self.dense = DenseTower(vocabulary, outputs)
        self.towers = nn.ModuleList([nn.Linear(vocabulary, outputs), self.dense])
        if "deep_text" in data:
            self.towers.append(TextTower(vocabulary, outputs))
        if "deep_img" in data:
            self.towers.append(
                nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(72, outputs))
            )
        wide, *deep = self.towers
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Adagrad(wide.parameters(), lr=0.05)
        ]
        self.optimisers += [torch.optim.Adam(tower.parameters(), lr=3e-3) for tower in deep]
        self.schedules = [
            torch.optim.lr_scheduler.StepLR(optimiser, step_size=period, gamma=0.5)
            for period, optimiser in enumerate(self.optimisers, start=1)
        ]

    def forward(self, inputs: list[Tensor]) -> Tensor:
        scores = [tower(each) for tower, each in zip(self.towers, inputs, strict=True)]
        return torch.stack(scores).sum(dim=0).squeeze(1)

    def fit_epoch(self, batches: Iterable[Any]) -> float:
        self.train()
        criteria: dict[str, Any] = {
            "binary": functional.binary_cross_entropy_with_logits,
            "regression": functional.mse_loss,
            "multiclass": functional.cross_entropy,
        }
        losses = []
        for inputs, target in batches:
            loss = criteria[self.head](self(inputs), target)
            self.zero_grad()
            loss.backward()
            for optimiser in self.optimisers:
                optimiser.step()
            losses.append(float(loss.detach()))
        for schedule in self.schedules:
            schedule.step()
        return sum(losses) / len(losses)

    @torch.no_grad()
    def outputs(self, batches: Iterable[Any]) -> dict[str, Tensor]:
        self.eval()
        scores = torch.cat([self(inputs) for inputs in batches])
        found = {"embeddings": self.dense.embedding.weight.detach(), "predictions": scores}
        if self.head != "regression":
            logits = torch.stack([0 * scores, scores], dim=1) if self.head == "binary" else scores
            found.update(probabilities=logits.softmax(dim=1), predictions=logits.argmax(dim=1))
        return found


def train(
    data: dict[str, Any],
    head: str,
    epochs: int,
    dataset: Any = WideDeepLoader,
    loader: Any = DataLoader,
) -> tuple[WideAndDeep, list[float]]:
    torch.manual_seed(0)
    model = WideAndDeep(data, head)
    batches = loader(dataset(data, channels_first, "train"), batch_size=BATCH_SIZE, shuffle=True)
    return model, [model.fit_epoch(batches) for _ in range(epochs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, help="default: a made-up table")
    parser.add_argument("--head", choices=HEADS, default="binary")
    parser.add_argument("--text", action="store_true", help="add a text tower")
    parser.add_argument("--images", action="store_true", help="add an image tower")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument(
        "--out", type=Path, help="an .npz for predictions, probabilities and embeddings"
    )
    arguments = parser.parse_args()

    data = prepare(read_census(arguments.path), arguments.head, arguments.text, arguments.images)
    held_out = len(data["target"]) // 5
    model, losses = train(
        {k: v[held_out:] for k, v in data.items()}, arguments.head, arguments.epochs
    )
    for epoch, loss in enumerate(losses, start=1):
        print(f"epoch {epoch}: loss {loss:.4f}")

    test = {name: column[:held_out] for name, column in data.items()}
    outputs: dict[str, Any] = model.outputs(
        DataLoader(WideDeepLoader(test, channels_first, "test"), 1024)
    )
    errors = outputs["predictions"].numpy() - test["target"]
    if arguments.head == "regression":
        print(f"held-out mean squared error: {np.square(errors).mean():.3f}")
    else:
        print(f"held-out accuracy: {(errors == 0).mean():.1%}")
    if arguments.out:
        np.savez(arguments.out, **outputs)


if __name__ == "__main__":
    main()
