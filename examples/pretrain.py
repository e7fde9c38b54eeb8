"""Pre-trains a small transformer on a blend of corpora in Megatron's format.

Kill it, and it resumes on any number of ranks with the lines that an unbroken run would see:

torchrun --standalone --nproc-per-node 2 examples/pretrain.py run --batch-size 4 --crash-at 12
torchrun --standalone --nproc-per-node 1 examples/pretrain.py run --batch-size 8

For your own files, add --data 3 web_text_document 1 books_text_document --vocabulary 50304
"""

import argparse
import os
import signal
import struct
import zlib
from pathlib import Path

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


def make_loader(arguments: argparse.Namespace) -> bl.Loader:
    corpora = [read_megatron(prefix)["tokens"] for prefix in arguments.data[1::2]]
    tokens = bl.Concat([corpus.replace(dtype="int64") for corpus in corpora])
    plan = bl.Chunks(
        arguments.batch_size,
        arguments.length,
        segments=True,
        mix=[float(weight) for weight in arguments.data[::2]],
        num_batches=arguments.steps * distributed.get_world_size(),
    )
    return bl.Loader({"tokens": tokens, "labels": tokens.replace(shift=1)}, plan, to="torch")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the checkpoint, which is continued from")
    parser.add_argument("--data", nargs="+", metavar="WEIGHT PREFIX", help="default: made up")
    parser.add_argument("--vocabulary", type=int, default=32)
    parser.add_argument("--batch-size", type=int, default=4, help="of each rank")
    parser.add_argument("--length", type=int, default=32)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--crash-at", type=int, help="kill every rank in this step")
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
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()

        lines = [torch.empty_like(batch["tokens"]) for _ in range(ranks)]
        distributed.all_gather(lines, batch["tokens"])
        mean_loss = loss.detach() / ranks
        distributed.all_reduce(mean_loss)
        if first_rank:  # the loader's state is the same on every rank
            digest = zlib.crc32(torch.cat(lines).numpy().tobytes())
            print(f"step {step}: lines {digest:08x}, loss {mean_loss:.4f}", flush=True)
            state = {
                "model": model.state_dict(),
                "optimiser": optimiser.state_dict(),
                "loader": loader.state_dict(),
                "steps": step + 1,
            }
            torch.save(state, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
        distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
