"""Data-parallel training that can be killed, and resumed on another number of ranks.

torchrun --standalone --nproc-per-node 2 examples/distributed.py run.pt --crash-at 7
torchrun --standalone --nproc-per-node 3 examples/distributed.py run.pt
"""

import argparse
import os
import signal
from pathlib import Path

import torch
from torch import distributed, nn

import batchloom as bl

ROWS = 1003


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="continued from, if it exists")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--crash-at", type=int, help="kill every rank in this step")
    arguments = parser.parse_args()

    distributed.init_process_group("gloo")
    torch.manual_seed(0)
    x = torch.randn(ROWS, 8)
    loader = bl.Loader({"x": x, "y": x.sum(dim=1)}, bl.Shuffled(32), to="torch", index=True)
    model = nn.Linear(8, 1)
    visits = torch.zeros(ROWS, dtype=torch.int64)  # how often the model has trained on each row
    if arguments.checkpoint.exists():
        saved = torch.load(arguments.checkpoint)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
        visits = saved["visits"]
    parallel = nn.parallel.DistributedDataParallel(model)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)

    while loader.epoch < arguments.epochs:
        for step, batch in enumerate(loader):
            if step == arguments.crash_at:
                os.kill(os.getpid(), signal.SIGKILL)
            valid = batch["index"] >= 0
            seen = torch.bincount(batch["index"][valid], minlength=ROWS)
            distributed.all_reduce(seen)
            visits += seen
            # Ranks may have unequal last batches, so weigh by rows over all of them.
            errors = (parallel(batch["x"])[:, 0] - batch["y"]).square() * valid
            optimiser.zero_grad()
            (errors.sum() * distributed.get_world_size() / seen.sum()).backward()
            optimiser.step()

            if distributed.get_rank() == 0:  # the state is the same on every rank
                draft = arguments.checkpoint.with_suffix(".partial")
                torch.save(
                    {"model": model.state_dict(), "loader": loader.state_dict(), "visits": visits},
                    draft,
                )
                draft.replace(arguments.checkpoint)
            distributed.barrier()

    if distributed.get_rank() == 0:
        print(f"each row was seen {int(visits.min())} to {int(visits.max())} times")
    del parallel  # torch can deadlock if this wrapper is the last to hold the group
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
