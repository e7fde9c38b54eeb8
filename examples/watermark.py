"""Hide a message in photos, after HiDDeN (Zhu et al., 2018): python examples/watermark.py coco

The folder holds train/ and val/, each with a folder of photos inside. --resume RUN continues a run.
"""

import argparse
import json
import time
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

import batchloom as bl
from batchloom.compat import hidden

BITS, WIDTH, BATCH_SIZE = 4, 12, 12


def convolutions(inputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, WIDTH, 3, stride, 1), nn.BatchNorm2d(WIDTH), nn.ReLU()]


def reader(outputs: int) -> nn.Module:
    layers = [*convolutions(3, 2), *convolutions(WIDTH, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(WIDTH, outputs))


class EncoderDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(*convolutions(3 + BITS), nn.Conv2d(WIDTH, 3, 1))
        self.decoder = reader(BITS)

    def forward(self, images: Tensor, messages: Tensor) -> tuple[Tensor, Tensor]:
        planes = messages[:, :, None, None].expand(-1, -1, *images.shape[2:])
        marked = images + self.encoder(torch.cat([images, planes], dim=1))
        return marked, self.decoder(marked)


class Network:
    """With the attribute names that HiDDeN's checkpoints use."""

    def __init__(self) -> None:
        self.encoder_decoder, self.discriminator = EncoderDecoder(), reader(1)
        self.optimizer_enc_dec = torch.optim.Adam(self.encoder_decoder.parameters(), lr=0.01)
        self.optimizer_discrim = torch.optim.Adam(self.discriminator.parameters())

    def suspicion(self, images: Tensor, is_marked: float) -> Tensor:
        scores = self.discriminator(images)
        return binary_cross_entropy_with_logits(scores, torch.full_like(scores, is_marked))

    def train_epoch(self, batches: Iterable[dict[str, Tensor]]) -> dict[str, Any]:
        self.encoder_decoder.train()
        steps = []
        for batch in batches:
            images = batch["image"]
            messages = torch.randint(2, (len(images), BITS)).float()
            marked, decoded = self.encoder_decoder(images, messages)
            self.optimizer_discrim.zero_grad()
            torch.autograd.backward(self.suspicion(images, 0) + self.suspicion(marked.detach(), 1))
            self.optimizer_discrim.step()

            losses = [binary_cross_entropy_with_logits(decoded, messages), mse_loss(marked, images)]
            self.optimizer_enc_dec.zero_grad()
            torch.autograd.backward(losses[0] + 0.7 * losses[1] + 1e-3 * self.suspicion(marked, 0))
            self.optimizer_enc_dec.step()
            steps.append([loss.item() for loss in losses])
        means = np.mean(steps, axis=0)
        return {
            name: SimpleNamespace(avg=means[at]) for at, name in enumerate(["message", "image"])
        }

    @torch.no_grad()
    def mark(self, images: Tensor) -> Any:
        self.encoder_decoder.eval()
        return self.encoder_decoder(images, torch.ones(len(images), BITS))[0]


def photos(folder: str | None, part: str, size: int) -> bl.Images:
    options: dict[str, Any] = {"size": size, "mean": 0.5, "std": 0.5}
    options["crop"] = "random" if part == "train" else "center"
    if folder:
        return bl.Images.from_folder(Path(folder, part), **options)
    return bl.Images(made_up_pictures(), **options)


def made_up_pictures() -> NDArray[np.uint8]:
    tiles = np.random.default_rng(0).integers(256, size=(24, 10, 10, 3), dtype=np.uint8)
    return tiles.repeat(16, axis=1).repeat(16, axis=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: made-up pictures")
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=60, help="in all, earlier ones included")
    parser.add_argument("--runs", default="runs", help="where a new run's folder goes")
    parser.add_argument("--resume", type=Path, metavar="RUN")
    arguments = parser.parse_args()

    run = arguments.resume or Path(hidden.create_folder_for_run(arguments.runs, "watermark"))
    if not arguments.resume:
        folder = arguments.folder and str(arguments.folder.resolve())
        (run / "options.json").write_text(json.dumps({"folder": folder, "size": arguments.size}))
    options = json.loads((run / "options.json").read_text())
    loader = bl.Loader(
        {"image": photos(part="train", **options)}, bl.Shuffled(BATCH_SIZE), to="torch"
    )
    samples = next(
        iter(bl.Loader({"x": photos(part="val", **options)}, bl.Sequential(6), to="torch"))
    )["x"]

    torch.manual_seed(0)
    network = Network()
    if arguments.resume:
        checkpoint, path = hidden.load_last_checkpoint(str(run / "checkpoints"))
        hidden.model_from_checkpoint(network, checkpoint)
        loader.load_state_dict(checkpoint["loader"])
        torch.set_rng_state(checkpoint["random"])
        print("continuing from", path)
    while loader.epoch < arguments.epochs:
        start = time.monotonic()
        losses = network.train_epoch(loader)
        epoch = loader.epoch
        print(f"epoch {epoch}:", *(f"{name} loss {each.avg:.4f}" for name, each in losses.items()))
        hidden.save_images(samples, network.mark(samples), epoch, str(run / "images"))
        extra = {"loader": loader.state_dict(), "random": torch.get_rng_state()}
        hidden.save_checkpoint(network, "watermark", epoch, str(run / "checkpoints"), extra=extra)
        hidden.write_losses(str(run / "train.csv"), losses, epoch, time.monotonic() - start)
    print("the run is in", run)


if __name__ == "__main__":
    main()
