"""Run folders, checkpoints, options and losses."""

import csv
import logging
import os
import pickle
import re
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

_CHECKPOINT = re.compile(r"[^.].*--epoch-(\d+)\.pyt")
# The keys of a checkpoint, and the attributes of the network that they come from.
_PARTS = {
    "enc-dec-model": "encoder_decoder",
    "enc-dec-optim": "optimizer_enc_dec",
    "discrim-model": "discriminator",
    "discrim-optim": "optimizer_discrim",
}


def sorted_nicely(l: Iterable[str]) -> list[str]:  # noqa: E741 - the name is part of the signature
    """Sorted with runs of digits compared as numbers."""

    def pieces(text: str) -> list[Any]:
        return [int(run) if at % 2 else run for at, run in enumerate(re.split("([0-9]+)", text))]

    return sorted(l, key=pieces)


def create_folder_for_run(runs_folder: str, experiment_name: str) -> str:
    """Makes a dated folder with `checkpoints` and `images` inside, and returns its path."""
    run = Path(runs_folder, " ".join([experiment_name, time.strftime("%Y.%m.%d--%H-%M-%S")]))
    for part in ("checkpoints", "images"):
        (run / part).mkdir(parents=True)
    return str(run)


def last_checkpoint_from_folder(folder: str) -> str:
    """The path of the last file, by `sorted_nicely`, that is named like `name--epoch-1.pyt`."""
    names = [path.name for path in Path(folder).iterdir() if _CHECKPOINT.fullmatch(path.name)]
    if not names:
        raise FileNotFoundError(f"{folder} has no checkpoint named like name--epoch-1.pyt")
    return str(Path(folder, sorted_nicely(names)[-1]))


def save_checkpoint(
    model: Any,
    experiment_name: str,
    epoch: int,
    checkpoint_folder: str,
    *,
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Writes the file whole or not at all. `extra` is saved too, such as a loader's state."""
    path = Path(checkpoint_folder, f"{experiment_name}--epoch-{epoch}.pyt")
    path.parent.mkdir(parents=True, exist_ok=True)
    logging.info("Saving checkpoint to %s", path)
    states = {key: getattr(model, part).state_dict() for key, part in _PARTS.items()}
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("wb") as file:
            torch.save({**(extra or {}), **states, "epoch": epoch}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    logging.info("Saving checkpoint done.")


def load_last_checkpoint(checkpoint_folder: str) -> tuple[dict[str, Any], str]:
    """The contents and the path of the folder's last checkpoint."""
    path = last_checkpoint_from_folder(checkpoint_folder)
    return torch.load(path), path


def model_from_checkpoint(hidden_net: Any, checkpoint: Mapping[str, Any]) -> None:
    """Restores both networks and their optimisers."""
    for key, part in _PARTS.items():
        getattr(hidden_net, part).load_state_dict(checkpoint[key])


def load_options(options_file_name: str) -> tuple[Any, Any, Any]:
    """The training, model and noise options. The file is a pickle: load only one that you trust."""
    with Path(options_file_name).open("rb") as file:
        training, noise, model = (pickle.load(file) for _ in range(3))
    model.enable_fp16 = getattr(model, "enable_fp16", False)  # which older runs lack
    return training, model, noise


def log_progress(losses_accu: Mapping[str, Any]) -> None:
    """Logs the mean of each loss."""
    log_print_helper(losses_accu, logging.info)


def print_progress(losses_accu: Mapping[str, Any]) -> None:
    """Prints the mean of each loss."""
    log_print_helper(losses_accu, print)


def log_print_helper(
    losses_accu: Mapping[str, Any], log_or_print_func: Callable[[str], Any]
) -> None:
    """Calls the function with a line of text for the mean of each loss."""
    width = max(map(len, losses_accu), default=0) + 4
    for name, meter in losses_accu.items():
        log_or_print_func(f"{name:{width}}{meter.avg:.4f}")


def write_losses(
    file_name: str, losses_accu: Mapping[str, Any], epoch: int, duration: float
) -> None:
    """Appends a line to a CSV file, after a header in epoch 1."""
    header = ["epoch", *map(str.strip, losses_accu), "duration"]
    line = [str(epoch), *(f"{meter.avg:.4f}" for meter in losses_accu.values()), f"{duration:.0f}"]
    with Path(file_name).open("a", newline="") as file:
        csv.writer(file).writerows([header, line] if epoch == 1 else [line])
