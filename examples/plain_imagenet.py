"""ImageNet's recipe with plain torch and torchvision: batchloom run examples/plain_imagenet.py DIR

Nothing here knows of batchloom. DIR holds train/CLASS/*.jpg and val/CLASS/*.jpg; without it, the
photos are made up.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from made_up_photos import make_up_photos


def make_model(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 8, stride=8),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(32, classes),
    )


def train(model: nn.Module, optimiser: torch.optim.Optimizer, loader: DataLoader[Tensor]) -> None:
    model.train()
    for images, labels in loader:
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(images), labels))
        optimiser.step()


def accuracy(model: nn.Module, loader: DataLoader[Tensor]) -> float:
    model.eval()
    with torch.no_grad():
        right = torch.cat([model(images).argmax(1) == labels for images, labels in loader])
    return right.float().mean().item()


def fit(folder: Path, epochs: int, workers: int) -> nn.Module:
    plain = [
        transforms.ToTensor(),
        transforms.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
    ]
    varied = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), *plain]
    centred = [transforms.Resize(256), transforms.CenterCrop(224), *plain]
    train_set = datasets.ImageFolder(folder / "train", transforms.Compose(varied))
    val_set = datasets.ImageFolder(folder / "val", transforms.Compose(centred))
    train_loader = DataLoader(train_set, 16, shuffle=True, num_workers=workers)
    val_loader = DataLoader(val_set, 16, num_workers=workers)

    model = make_model(len(train_set.classes))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)
    for epoch in range(epochs):
        train(model, optimiser, train_loader)
        print(f"epoch {epoch + 1}: accuracy {accuracy(model, val_loader):.1%}")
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

    with tempfile.TemporaryDirectory() as scratch:
        if arguments.folder is None:
            make_up_photos(Path(scratch), arguments.made_up)
        model = fit(arguments.folder or Path(scratch), arguments.epochs, arguments.workers)
    if arguments.save:
        torch.save(model.state_dict(), arguments.save)


if __name__ == "__main__":
    main()
