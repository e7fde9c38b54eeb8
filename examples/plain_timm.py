"""timm's own dataset, augmentations, loader and model: batchloom run examples/plain_timm.py DIR

Nothing here knows of batchloom. DIR holds train/CLASS/*.jpg; without it, the photos are made up.
"""

import argparse
import tempfile
from pathlib import Path

import timm
import torch
from timm.data import ImageDataset, create_loader
from timm.utils import random_seed
from torch import nn

from made_up_photos import make_up_photos


def fit(folder: Path, epochs: int, workers: int) -> nn.Module:
    dataset = ImageDataset(str(folder / "train"))
    loader = create_loader(
        dataset,
        input_size=(3, 96, 96),
        batch_size=16,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
        use_prefetcher=False,
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    classes = len(dataset.reader.class_to_idx)
    model: nn.Module = timm.create_model("test_resnet", num_classes=classes)
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.003)
    for epoch in range(epochs):
        total = 0.0
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels, label_smoothing=0.1)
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
    random_seed(1)

    with tempfile.TemporaryDirectory() as scratch:
        if arguments.folder is None:
            make_up_photos(Path(scratch), arguments.made_up)
        model = fit(arguments.folder or Path(scratch), arguments.epochs, arguments.workers)
    if arguments.save:
        torch.save(model.state_dict(), arguments.save)


if __name__ == "__main__":
    main()
