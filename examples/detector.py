"""A detector whose own Python augments images and boxes. It trains on made-up scenes.

Kill it at any time, and start it again on any number of ranks: each scene that is left comes once,
with the augmentation that it would have had.

torchrun --standalone --nproc-per-node 2 examples/detector.py run.pt
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from torch.nn import functional

import batchloom as bl

SIZE, CROP, STRIDE = 64, 48, 4  # pixels: of a scene, of the model's input, and of an output cell
CLASSES = 3

Scene = dict[str, Any]


def made_up_scene(number: int) -> Scene:
    """Up to four rectangles, whose colour is their class. A box is left, top, right and bottom."""
    rng = np.random.default_rng(number)
    image = rng.integers(0, 64, (SIZE, SIZE, 3), np.uint8)
    labels = rng.integers(CLASSES, size=rng.integers(5))
    corners = rng.integers(SIZE - 20, size=(len(labels), 2))
    boxes = np.hstack([corners, corners + rng.integers(8, 20, corners.shape)])
    for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
        image[top:bottom, left:right, label] = 255
    return {"image": image, "boxes": boxes, "labels": labels}


def augment(scene: Scene, rng: np.random.Generator) -> Scene:
    """Crops, flips and dims a scene. Boxes move with it, and those that leave it are dropped."""
    left, top = rng.integers(SIZE - CROP + 1, size=2)
    image = scene["image"][top : top + CROP, left : left + CROP]
    boxes = (scene["boxes"] - [left, top, left, top]).clip(0, CROP)
    if rng.random() < 0.5:
        image = image[:, ::-1]
        boxes[:, [0, 2]] = CROP - boxes[:, [2, 0]]
    kept = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= STRIDE
    return {
        "image": image.transpose(2, 0, 1).astype(np.float32) * (rng.uniform(0.6, 1) / 255),
        "boxes": boxes[kept].astype(np.float32),
        "labels": scene["labels"][kept],
    }


def new_model() -> nn.Module:
    """For each cell: a score for each class that an object is centred there, and its size."""
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 5, stride=2, padding=2), nn.ReLU()),
        *(nn.Conv2d(16, 16, 5, stride=2, padding=2), nn.ReLU()),
        nn.Conv2d(16, CLASSES + 2, 5, padding=2),
    )


def losses(output: torch.Tensor, batch: dict[str, Any]) -> torch.Tensor:
    """One for each image."""
    scores, sizes = output[:, :CLASSES], output[:, CLASSES:]
    real = batch["labels"] >= 0
    images, boxes = real.nonzero()[:, 0], batch["boxes"][real] / STRIDE
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).long().T
    centres = torch.zeros_like(scores)
    centres[images, batch["labels"][real], y, x] = 1
    missed = functional.binary_cross_entropy_with_logits(scores, centres, reduction="none")
    misfit = (sizes[images, :, y, x] - (boxes[:, 2:] - boxes[:, :2])).abs().sum(dim=1)
    return missed.sum(dim=(1, 2, 3)).index_add(0, images, misfit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="continued from, if it exists")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--scenes", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()

    distributed.init_process_group("gloo")
    scenes = bl.Map(
        [made_up_scene(number) for number in range(arguments.scenes)],
        augment,
        lengths={"boxes": None, "labels": None},
        pad_value={"labels": -1},
    )
    loader = bl.Loader(scenes, bl.Shuffled(16), workers=arguments.workers, to="torch", index=True)

    torch.manual_seed(0)
    model = new_model()
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    parts: dict[str, Any] = {"model": model, "optimiser": optimiser, "loader": loader}
    if arguments.checkpoint.exists():
        for name, state in torch.load(arguments.checkpoint).items():
            parts[name].load_state_dict(state)
    parallel = nn.parallel.DistributedDataParallel(model)

    for epoch in range(loader.epoch, arguments.epochs):
        for batch in loader:
            valid = batch["index"] >= 0
            own = (losses(parallel(batch["image"]), batch) * valid).sum()
            # Ranks may have unequal last batches, so weigh by images over all of them.
            totals = torch.stack([own.detach(), valid.sum()])
            distributed.all_reduce(totals)
            optimiser.zero_grad()
            (own * distributed.get_world_size() / totals[1]).backward()
            optimiser.step()

            if distributed.get_rank() == 0:  # the states are the same on every rank
                draft = arguments.checkpoint.with_suffix(".partial")
                torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
                draft.replace(arguments.checkpoint)
        if distributed.get_rank() == 0:
            print(f"epoch {epoch}: loss {totals[0] / totals[1]:.3f}")
    del parallel  # torch can deadlock if this wrapper is the last to hold the group
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
