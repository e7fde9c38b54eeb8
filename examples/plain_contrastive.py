"""Contrastive learning with plain torchvision: batchloom run examples/plain_contrastive.py DIR

Nothing here knows of batchloom. Two views of each photo are drawn together, as in SimCLR. DIR holds
train/**/*.jpg; without it, the photos are made up.
"""

import argparse
import random
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image, ImageFilter
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from made_up_photos import make_up_photos

Views = tuple[Tensor, Tensor]


class Photos(Dataset[Views]):
    def __init__(self, folder: Path, transform: Callable[[Image.Image], Views]) -> None:
        self.paths, self.transform = sorted(folder.rglob("*.jpg")), transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Views:
        with Image.open(self.paths[index]) as image:
            return self.transform(image.convert("RGB"))


class PillowBlur:
    def __call__(self, image: Image.Image) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


class TwoViews:
    """One is blurred by torchvision, and the other by Pillow, as in MoCo."""

    def __init__(self, side: int) -> None:
        self.first, self.second = (
            transforms.Compose(
                [
                    transforms.RandomResizedCrop(side, scale=(0.2, 1.0)),
                    transforms.RandomHorizontalFlip(),
                    transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
                    transforms.RandomGrayscale(p=0.2),
                    transforms.RandomApply([blur], p=0.5),
                    transforms.ToTensor(),
                    transforms.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
                ]
            )
            for blur in (transforms.GaussianBlur(side // 20 * 2 + 1), PillowBlur())
        )

    def __call__(self, image: Image.Image) -> Views:
        return self.first(image), self.second(image)


def contrastive_loss(first: Tensor, second: Tensor, temperature: float = 0.2) -> Tensor:
    """Each view has to pick its partner out of all the others in the batch."""
    points = nn.functional.normalize(torch.cat([first, second]))
    likeness = (points @ points.T / temperature).fill_diagonal_(-torch.inf)
    return nn.functional.cross_entropy(likeness, torch.arange(len(points)).roll(len(first)))


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 8, stride=8),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 16),
    )


def fit(folder: Path, epochs: int, workers: int) -> nn.Module:
    loader = DataLoader(Photos(folder / "train", TwoViews(128)), 16, True, num_workers=workers)
    model = make_model()
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.003)
    for epoch in range(epochs):
        total = 0.0
        for first, second in loader:
            loss = contrastive_loss(model(first), model(second))
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / len(loader):.4f}")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--made-up", type=int, default=480, help="how many photos to make up")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--save", type=Path, help="a file for the weights")
    arguments = parser.parse_args()
    torch.manual_seed(1)
    random.seed(1)

    with tempfile.TemporaryDirectory() as scratch:
        if arguments.folder is None:
            make_up_photos(Path(scratch), arguments.made_up)
        model = fit(arguments.folder or Path(scratch), arguments.epochs, arguments.workers)
    if arguments.save:
        torch.save(model.state_dict(), arguments.save)


if __name__ == "__main__":
    main()
