"""Classify digits with plain torch and torchvision: batchloom run examples/plain_mnist.py FOLDER

Nothing here knows of batchloom. FOLDER is where torchvision keeps MNIST; without it, the digits
are made up.
"""

import argparse
import struct
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def make_up_digits(folder: Path, count: int) -> None:
    """Ten noisy patterns, in MNIST's own file format."""
    raw = folder / "MNIST" / "raw"
    raw.mkdir(parents=True)
    generator = torch.Generator().manual_seed(0)
    patterns = torch.rand(10, 7, 7, generator=generator).kron(torch.ones(1, 4, 4))
    for name, size in {"train": count, "t10k": count // 6}.items():
        labels = torch.randint(10, (size,), generator=generator)
        images = 100 * patterns[labels] + 155 * torch.rand(size, 28, 28, generator=generator)
        for file, values in {"images-idx3": images, "labels-idx1": labels}.items():
            header = struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape)
            (raw / f"{name}-{file}-ubyte").write_bytes(header + values.byte().numpy().tobytes())


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 5 * 5, 10),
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--made-up", type=int, default=6000, help="how many digits to make up")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--save", type=Path, help="a file for the weights")
    arguments = parser.parse_args()
    torch.manual_seed(1)

    plain = [transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))]
    shifted = transforms.Compose([transforms.RandomCrop(28, padding=2), *plain])
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if arguments.folder is None:
            make_up_digits(folder, arguments.made_up)
        train_set = datasets.MNIST(folder, train=True, download=True, transform=shifted)
        test_set = datasets.MNIST(folder, train=False, transform=transforms.Compose(plain))
    train_loader = DataLoader(train_set, 64, shuffle=True, num_workers=arguments.workers)
    test_loader = DataLoader(test_set, 1000)

    model = make_model()
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(arguments.epochs):
        train(model, optimiser, train_loader)
        print(f"epoch {epoch + 1}: accuracy {accuracy(model, test_loader):.1%}")
    if arguments.save:
        torch.save(model.state_dict(), arguments.save)


if __name__ == "__main__":
    main()
