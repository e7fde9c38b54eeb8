"""Run a Python program with the fast path in every torch DataLoader, and report on its loaders."""

from batchloom.cli._run.command import add_arguments, run

__all__ = ["add_arguments", "run"]
