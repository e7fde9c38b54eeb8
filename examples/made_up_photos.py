"""Photos for the examples, when they are given none."""

from pathlib import Path

import torch
from torchvision import transforms


def make_up_photos(folder: Path, count: int) -> None:
    """Blotches of several sizes, whose class is their strongest colour, in train/ and val/."""
    generator = torch.Generator().manual_seed(0)
    for split, size in {"train": count, "val": count // 4}.items():
        for number in range(size):
            blotches = torch.rand(3, 12, 12, generator=generator) * 0.6
            blotches[number % 3] += 0.4
            width, height = torch.randint(300, 500, (2,), generator=generator).tolist()
            path = folder / split / ("red", "green", "blue")[number % 3] / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            transforms.ToPILImage()(blotches).resize((width, height)).save(path, quality=90)
