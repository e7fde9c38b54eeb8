"""A training program that is killed in mid-epoch and resumed, beside one that is not.

The program runs as under torchrun, with gloo and one `Loader`. Its first argument is a checkpoint,
which it writes after each step and goes on from. That is a dict for `torch.load`, with a "model"
and the "loader". Its batches are dicts of tensors, whose first axis counts rows.
"""

import json
import multiprocessing
import os
import runpy
import shutil
import signal
import socket
import sys
import zlib
from pathlib import Path

import torch

import batchloom as bl
from support import run_python

_END_OF_RUN = "end of run\n"


def assert_resumes_exactly(program, folder, *arguments, killed_after):
    """Kills two ranks after so many steps. Returns what the unbroken run printed.

    Resumed on two, it must end on the unbroken run's weights. Resumed on two or on three, it must
    see each remaining row once, with the values that the unbroken run saw.
    """
    printed = run_python(__file__, folder, killed_after, program, *arguments, timeout=280)
    unbroken, killed = _seen(folder, "unbroken"), _seen(folder, "killed")
    assert 0 < len(killed) < len(unbroken)
    assert torch.load(folder / "killed.pt")["loader"]["step"] > 0
    for name in ("on-two", "on-three"):
        assert sorted(killed + _seen(folder, name)) == unbroken, name
    weights = {name: torch.load(folder / f"{name}.pt")["model"] for name in ("on-two", "unbroken")}
    assert weights["unbroken"]
    torch.testing.assert_close(*weights.values(), rtol=0, atol=0)
    return printed.partition(_END_OF_RUN)[0]


def _seen(folder, name):
    logs = folder.glob(f"{name}-*.log")
    return sorted(json.loads(line) for log in logs for line in log.read_text().splitlines())


def _rows(batch):
    """Each real row's number, and a digest of its arrays without their padding."""
    numbers = batch["index"].tolist()
    for entry in (entry for entry, number in enumerate(numbers) if number >= 0):
        digests = {}
        for key, values in batch.items():
            if torch.is_tensor(values) and len(values) == len(numbers):
                lengths = batch.get(f"{key}_lengths")
                own = values[entry] if lengths is None else values[entry][: lengths[entry]]
                digests[key] = zlib.crc32(own.numpy().tobytes())
        yield numbers[entry], str(digests)


def _rank(command, environment, log, steps):
    """Runs the program with a loader that logs its rows, and that dies after so many steps."""

    class Watched(bl.Loader):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **{**options, "index": True})
            self.steps = 0

        def __iter__(self):
            epoch = self.epoch
            for batch in super().__iter__():
                if self.steps == steps:
                    os.kill(os.getpid(), signal.SIGKILL)
                self.steps += 1
                with log.open("a") as file:
                    file.writelines(json.dumps([epoch, *row]) + "\n" for row in _rows(batch))
                yield batch

    os.environ.update(environment)
    bl.Loader, sys.argv = Watched, command
    sys.path.insert(0, str(Path(command[0]).parent))
    torch.set_num_threads(1)
    runpy.run_path(command[0], run_name="__main__")


def _run(folder, name, ranks, command, steps=None):
    """Its ranks are forked, since importing torch in each would take most of the test's time."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    shared |= {"WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    command = [command[0], str(folder / f"{name}.pt"), *command[1:]]
    processes = []
    for rank in map(str, range(ranks)):
        own = {**shared, "RANK": rank, "LOCAL_RANK": rank}, folder / f"{name}-{rank}.log"
        context = multiprocessing.get_context("fork")
        processes.append(context.Process(target=_rank, args=(command, *own, steps)))
        processes[-1].start()
    for process in processes:
        process.join()
    codes = {process.exitcode for process in processes}
    assert codes == {0 if steps is None else -signal.SIGKILL}, (name, codes)
    print(_END_OF_RUN, end="", flush=True)


def _main(folder, killed_after, *command):
    import torch._dynamo  # noqa: F401 (which each rank's optimiser would import)

    folder = Path(folder)
    _run(folder, "unbroken", 2, command)
    _run(folder, "killed", 2, command, int(killed_after))
    for name, ranks in (("on-two", 2), ("on-three", 3)):
        shutil.copy(folder / "killed.pt", folder / f"{name}.pt")
        _run(folder, name, ranks, command)


if __name__ == "__main__":
    _main(*sys.argv[1:])
