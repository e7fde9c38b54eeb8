"""Detection as in torchvision's tutorial. DATA holds photos, and boxes.json their objects."""

import json

import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

from training import parse_arguments, train

SIDE, CELL, CLASSES = 320, 32, 4


class Objects(Dataset):
    def __init__(self, folder, transforms):
        self.folder, self.transforms = folder, transforms
        self.records = json.loads((folder / "boxes.json").read_text())

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        record = self.records[index]
        image = Image.open(self.folder / record["file"]).convert("RGB")
        size = image.height, image.width
        boxes = tv_tensors.BoundingBoxes(record["boxes"], format="XYXY", canvas_size=size)
        return self.transforms(image, {"boxes": boxes, "labels": torch.tensor(record["labels"])})


def collate(samples):
    return tuple(zip(*samples, strict=True))


def main():
    arguments = parse_arguments(__doc__)
    transforms = v2.Compose(
        [
            v2.RandomHorizontalFlip(),
            v2.Resize((SIDE, SIDE)),
            v2.ColorJitter(0.2, 0.2, 0.2),
            v2.SanitizeBoundingBoxes(),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.ToPureTensor(),
        ]
    )
    dataset = Objects(arguments.data, transforms)
    loader = DataLoader(dataset, 8, True, num_workers=arguments.workers, collate_fn=collate)
    model = nn.Sequential(nn.Conv2d(3, 16, 8, 8), nn.ReLU(), nn.Conv2d(16, 4 + CLASSES, 4, 4))

    def loss_of(images, targets):
        """The cell at an object's centre gives its box and its class."""
        losses = []
        for cells, target in zip(model(torch.stack(images)), targets, strict=True):
            boxes = target["boxes"]
            x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2 // CELL).long().T
            found = cells[:, y, x].T
            losses.append(nn.functional.l1_loss(found[:, :4], boxes / SIDE))
            losses.append(nn.functional.cross_entropy(found[:, 4:], target["labels"]))
        return torch.stack(losses).mean()

    train(model, loss_of, loader, arguments)


if __name__ == "__main__":
    main()
