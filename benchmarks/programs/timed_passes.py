"""Prints how long passes over padded_text's data take, with nothing to hide the loader's time."""

import json
import sys
import time
from pathlib import Path

from torch.utils.data import DataLoader

import batchloom.torch
from padded_text import Speeches, collate


def main(play, workers, passes):
    batchloom.torch.install()
    dataset, seconds = Speeches(Path(play).read_text()), []
    loader = DataLoader(dataset, 32, True, num_workers=int(workers), collate_fn=collate)
    for _ in range(int(passes)):
        start = time.perf_counter()
        for _ in loader:
            pass
        seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
