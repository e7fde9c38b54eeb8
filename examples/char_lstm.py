"""A character-level LSTM with truncated BPTT: python examples/char_lstm.py shakespeare.txt"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import batchloom as bl

LANES, WINDOW = 32, 64
IGNORED = -100  # cross_entropy's own default


class CharModel(nn.Module):
    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.embedding = nn.Embedding(256, 32)
        self.lstm = nn.LSTM(32, width, batch_first=True)
        self.output = nn.Linear(width, 256)

    def forward(self, text: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        hidden, state = self.lstm(self.embedding(text), state)
        return self.output(hidden), state


def read_tokens(path: Path | None) -> NDArray[np.int64]:
    made_up = " ".join(f"{n} and {n} make {2 * n}." for n in range(2000)).encode()
    return np.frombuffer(path.read_bytes() if path else made_up, np.uint8).astype(np.int64)


def make_loader(tokens: NDArray[np.int64]) -> bl.Loader:
    whole = [0, len(tokens)]
    text, following = bl.Ragged(tokens, whole), bl.Ragged(tokens, whole, shift=1, pad_value=IGNORED)
    return bl.Loader(
        {"text": text, "next": following}, bl.Lanes(LANES, WINDOW, stream=True), to="torch"
    )


def train_epoch(
    model: CharModel, optimiser: torch.optim.Optimizer, batches: Iterable[dict[str, Tensor]]
) -> float:
    state = [torch.zeros(1, LANES, model.lstm.hidden_size)] * 2
    losses = []
    for batch in batches:
        # The state goes on from the last window, except in lanes that start afresh.
        state = [part.detach().masked_fill(batch["reset"][:, None], 0) for part in state]
        scores, state = model(batch["text"], state)
        loss = nn.functional.cross_entropy(scores.flatten(0, 1), batch["next"].flatten())
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, help="default: a made-up text")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    loader = make_loader(read_tokens(arguments.path))
    torch.manual_seed(0)
    model = CharModel()
    optimiser = torch.optim.Adam(model.parameters(), lr=5e-3)
    for epoch in range(1, arguments.epochs + 1):
        print(f"epoch {epoch}: loss {train_epoch(model, optimiser, loader):.4f}")


if __name__ == "__main__":
    main()
