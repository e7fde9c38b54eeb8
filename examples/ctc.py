"""A CTC recogniser that trains from a manifest of FLAC files.

Kill it at any time, and start it again on any number of ranks: each utterance that is left comes
once, with the augmentation that it would have had.

torchrun --standalone --nproc-per-node 2 examples/ctc.py run.pt --manifest train.jsonl

Each line of the manifest is like {"audio_filepath": "1.flac", "duration": 3.25, "text": "hello"}.
Without one, it makes up a corpus in which each letter is a tone.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from torch import distributed, nn

import batchloom as bl

LETTERS = "_ abcdefghijklmnopqrstuvwxyz'"  # the first is CTC's blank
RATE, WINDOW, HOP = 16_000, 320, 320


def prepare(text: str, rng: np.random.Generator) -> dict[str, Any]:
    """An utterance's labels, and how it is augmented in this epoch."""
    labels = np.array([LETTERS.index(each) for each in text.lower() if each in LETTERS[1:]], int)
    return {"labels": labels, "gain": np.float32(rng.uniform(0.5, 2)), "notch": rng.integers(160)}


class Recogniser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(WINDOW // 2 + 1, 64, 3, padding=1), nn.GELU(), nn.Conv1d(64, len(LETTERS), 1)
        )

    def forward(self, batch: dict[str, Any]) -> torch.Tensor:
        """Each utterance's loss."""
        audio = batch["audio"] * batch["gain"][:, None]
        spectra = torch.stft(
            audio, WINDOW, HOP, window=torch.hann_window(WINDOW), return_complex=True
        )
        notches = (torch.arange(spectra.shape[1]) - batch["notch"][:, None]).abs() < 2
        scores = self.layers(spectra.abs().log1p().masked_fill(notches[..., None], 0))
        lengths = batch["audio_lengths"] // HOP + 1, batch["labels_lengths"]
        scores = scores.permute(2, 0, 1).log_softmax(-1)
        return nn.functional.ctc_loss(
            scores, batch["labels"], *lengths, reduction="none", zero_infinity=True
        )


def make_up_corpus(manifest: Path) -> None:
    random, seconds = np.random.default_rng(0), np.arange(1250) / RATE
    manifest.parent.mkdir(exist_ok=True)
    with manifest.open("w") as lines:
        for number in range(150):
            letters = random.choice(range(2, 10), random.integers(2, 9), replace=False)
            samples = np.sin(2 * np.pi * 400 * letters[:, None] * seconds).ravel() / 2
            soundfile.write(manifest.with_name(f"{number}.flac"), samples, RATE)
            row = {"audio_filepath": f"{number}.flac", "duration": round(len(samples) / RATE, 2)}
            print(json.dumps({**row, "text": "".join(LETTERS[n] for n in letters)}), file=lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="continued from, if it exists")
    parser.add_argument("--manifest", type=Path)
    parser.add_argument("--seconds", type=int, help="of audio in a batch; with a manifest, 200")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()

    distributed.init_process_group("gloo")
    is_first = distributed.get_rank() == 0
    manifest = arguments.manifest or arguments.checkpoint.with_name("tones") / "manifest.jsonl"
    if is_first and not arguments.manifest:
        make_up_corpus(manifest)
    distributed.barrier()

    corpus = bl.io.read(manifest, columns=["audio", "text"])
    data = {
        "audio": corpus["audio"].replace(sample_rate=RATE, mono=True),
        "text": bl.Map(corpus["text"], prepare, lengths={"labels": None}),
    }
    seconds = arguments.seconds or (200 if arguments.manifest else 3)
    plan = bl.Buckets(max_tokens=seconds * RATE, by="audio")
    loader = bl.Loader(data, plan, to="torch", index=True)

    torch.manual_seed(0)
    model = Recogniser()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    parts: dict[str, Any] = {"model": model, "optimiser": optimiser, "loader": loader}
    if arguments.checkpoint.exists():
        for name, state in torch.load(arguments.checkpoint).items():
            parts[name].load_state_dict(state)
    parallel = nn.parallel.DistributedDataParallel(model)

    for epoch in range(loader.epoch, arguments.epochs):
        for batch in loader:
            valid = batch["index"] >= 0
            own = parallel(batch)[valid].sum()
            # Ranks have batches of unequal size, so weigh by the letters of all of them.
            totals = torch.stack([own.detach(), batch["labels_lengths"][valid].sum()])
            distributed.all_reduce(totals)
            optimiser.zero_grad()
            (own * distributed.get_world_size() / totals[1]).backward()
            optimiser.step()

            if is_first:  # the states are the same on every rank
                draft = arguments.checkpoint.with_suffix(".partial")
                torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
                draft.replace(arguments.checkpoint)
        if is_first:
            print(f"epoch {epoch}: loss {totals[0] / totals[1]:.3f}")
    del parallel  # torch can deadlock if this wrapper is the last to hold the group
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
