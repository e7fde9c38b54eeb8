"""The options and the loop that these programs share. None of them knows of batchloom."""

import argparse
import random
import time
from pathlib import Path

import numpy as np
import torch


def parse_arguments(description):
    """Also seeds the global generators."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--sleep", type=float, help="seconds to sleep in place of each step")
    parser.add_argument("--save", type=Path, help="a file for the weights")
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(1)
    return parser.parse_args()


def train(model, loss_of, loader, arguments):
    """A sleep leaves the cores idle, as a step on a GPU does. A sum then stands for the loss."""
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.003)
    for epoch in range(arguments.epochs):
        total = 0.0
        for batch in loader:
            if arguments.sleep is not None:
                time.sleep(arguments.sleep)
                total += _sum_of_some(batch)
                continue
            loss = loss_of(*batch)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: {total / len(loader)}")
    if arguments.save:
        torch.save(model.state_dict(), arguments.save)


def _sum_of_some(value):
    """Of a few hundred numbers of each tensor, which is enough to tell two runs' batches apart."""
    if isinstance(value, torch.Tensor):
        return float(value.numpy().flat[:: value.numel() // 251 + 1].sum())
    return sum(map(_sum_of_some, value.values() if isinstance(value, dict) else value))
