"""Check and time shuffled batches of your data, beside the usual ways to load it."""

from batchloom.cli._bench.command import add_arguments, run

__all__ = ["add_arguments", "run"]
