"""Segmentation of scans, from random patches. DATA holds each scan and its mask as .npy files."""

import numpy as np
from torch import nn
from torch.utils.data import DataLoader, Dataset

from training import parse_arguments, train

SIDE, PATCHES_PER_SCAN = 96, 24


class Patches(Dataset):
    def __init__(self, folder):
        self.paths = sorted(folder.glob("scan*.npy"))

    def __len__(self):
        return PATCHES_PER_SCAN * len(self.paths)

    def __getitem__(self, index):
        path = self.paths[index % len(self.paths)]
        scan = np.load(path, mmap_mode="r")
        mask = np.load(path.with_name(path.name.replace("scan", "mask")), mmap_mode="r")
        corner = [np.random.randint(size - SIDE + 1) for size in mask.shape]
        patch = (..., *(slice(first, first + SIDE) for first in corner))
        return self.augment(scan[patch], mask[patch])

    def augment(self, scan, mask):
        axes = tuple(axis for axis in (-3, -2) if np.random.rand() < 0.5)
        return np.flip(scan, axes) * np.random.uniform(0.9, 1.1), np.flip(mask, axes).copy()


def main():
    arguments = parse_arguments(__doc__)
    loader = DataLoader(Patches(arguments.data), 2, True, num_workers=arguments.workers)
    model = nn.Sequential(nn.Conv3d(2, 8, 8, 8), nn.ReLU(), nn.Conv3d(8, 2, 1))

    def loss_of(scans, masks):
        return nn.functional.cross_entropy(model(scans), masks[:, ::8, ::8, ::8].long())

    train(model, loss_of, loader, arguments)


if __name__ == "__main__":
    main()
