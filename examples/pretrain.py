"""Pre-trains a small transformer on a blend of corpora in Megatron's format.

Kill it, and it resumes on any number of ranks with the lines that an unbroken run would see:

torchrun --standalone --nproc-per-node 2 examples/pretrain.py run --batch-size 4 --crash-at 12
torchrun --standalone --nproc-per-node 1 examples/pretrain.py run --batch-size 8

For your own files, add --data 3 web_text_document 1 books_text_document --vocabulary 50304

For a column `tokens` in an object store, of which each node then fetches only its share, add
--data 1 s3://bucket/corpus --cache /scratch/shards. It then trains for at most one epoch, and
resumes at the same batch size with the lines that it has not seen.
"""

import argparse
import os
import signal
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn

import batchloom as bl
from batchloom.io import read_megatron


class Transformer(nn.Module):
    def __init__(self, vocabulary: int, length: int, width: int = 32) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        layer = nn.TransformerEncoderLayer(width, 2, 4 * width, dropout=0.0, batch_first=True)
        self.layers, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(width, vocabulary)

    def forward(self, tokens: torch.Tensor, position_ids: torch.Tensor) -> torch.Tensor:
        causal = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        hidden = self.tokens(tokens) + self.positions(position_ids)
        logits: torch.Tensor = self.head(self.layers(hidden, causal, is_causal=True))
        return logits


def make_up_corpus(prefix: Path, documents: int, step: int, vocabulary: int) -> None:
    """Each document counts in steps from a random token, and ends in token 0."""
    random = np.random.default_rng(step)
    lengths = random.integers(5, 60, documents, dtype=np.int32)
    texts = [
        (random.integers(99) + step * np.arange(n - 1)) % (vocabulary - 1) + 1 for n in lengths
    ]
    np.concatenate([np.append(text, 0) for text in texts]).astype("<u2").tofile(f"{prefix}.bin")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, documents, documents + 1)
    positions = 2 * (np.cumsum(lengths, dtype=np.int64) - lengths)
    tables = (lengths, positions, np.arange(documents + 1, dtype=np.int64))
    Path(f"{prefix}.idx").write_bytes(header + b"".join(table.tobytes() for table in tables))


def read_tokens(place: str, cache: bl.io.Cache | None) -> Any:
    corpus = bl.io.read(place, cache=cache) if "://" in place else read_megatron(place)
    return corpus["tokens"].replace(dtype="int64")


def make_loader(arguments: argparse.Namespace) -> bl.Loader:
    places = list(map(str, arguments.data[1::2]))
    cache = arguments.cache and bl.io.Cache(arguments.cache, max_bytes=arguments.cache_bytes)
    tokens = bl.Concat([read_tokens(place, cache) for place in places])
    data = {"tokens": tokens, "labels": tokens.replace(shift=1, pad_value=-100)}
    sizes, mix = (arguments.batch_size, arguments.length), list(map(float, arguments.data[::2]))
    if any("://" in place for place in places):
        plan = bl.Chunks(*sizes, segments=True, mix=mix if len(mix) > 1 else None)
        return bl.Loader(data, bl.ByShard(plan, window=arguments.window), to="torch")
    batches = arguments.steps * distributed.get_world_size()
    plan = bl.Chunks(*sizes, segments=True, mix=mix, num_batches=batches)
    return bl.Loader(data, plan, to="torch")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the checkpoint, which is continued from")
    parser.add_argument("--data", nargs="+", metavar="WEIGHT PREFIX", help="default: made up")
    parser.add_argument("--cache", type=Path, help="this node's folder for the shards of a URL")
    parser.add_argument("--cache-bytes", type=int, default=2**36)
    parser.add_argument("--window", type=int, default=8, help="the shards that a node mixes")
    parser.add_argument("--vocabulary", type=int, default=32)
    parser.add_argument("--batch-size", type=int, default=4, help="of each rank")
    parser.add_argument("--length", type=int, default=32)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--crash-at", type=int, help="kill every rank in this step")
    parser.add_argument("--keep-lines", action="store_true", help="save those of each step")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    distributed.init_process_group("gloo")
    first_rank, ranks = distributed.get_rank() == 0, distributed.get_world_size()
    if first_rank:
        arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.data is None:
        arguments.data = [3, arguments.folder / "web", 1, arguments.folder / "books"]
        if first_rank:
            make_up_corpus(arguments.data[1], 400, 1, arguments.vocabulary)
            make_up_corpus(arguments.data[3], 30, 5, arguments.vocabulary)
    distributed.barrier()

    torch.manual_seed(0)
    loader, model = make_loader(arguments), Transformer(arguments.vocabulary, arguments.length)
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.01)
    checkpoint, done = arguments.folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        loader.load_state_dict(saved["loader"], strict=False)  # the batch size may be another
        done = saved["steps"]
    parallel = nn.parallel.DistributedDataParallel(model)

    for step, batch in zip(range(done, arguments.steps), loader, strict=False):
        if step == arguments.crash_at:
            os.kill(os.getpid(), signal.SIGKILL)
        logits = parallel(batch["tokens"], batch["position_ids"])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), batch["labels"].flatten())
        is_real = "valid" not in batch or bool(batch["valid"].any())  # or filler, at the very end
        optimiser.zero_grad()
        (loss * is_real).backward()  # type: ignore[no-untyped-call]
        optimiser.step()

        lines: list[Any] = [None] * ranks
        distributed.all_gather_object(lines, batch["tokens"][: None if is_real else 0].clone())
        mean_loss = loss.detach() / ranks
        distributed.all_reduce(mean_loss)
        if first_rank:  # the loader's state is the same on every rank
            digest = zlib.crc32(torch.cat(lines).numpy().tobytes())
            print(f"step {step}: lines {digest:08x}, loss {mean_loss:.4f}", flush=True)
            if arguments.keep_lines:
                np.save(arguments.folder / f"lines-{step}.npy", torch.cat(lines).numpy())
            state = {
                "model": model.state_dict(),
                "optimiser": optimiser.state_dict(),
                "loader": loader.state_dict(),
                "steps": step + 1,
            }
            torch.save(state, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
        distributed.barrier()
    del parallel  # torch can deadlock if this wrapper is the last to hold the group
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
