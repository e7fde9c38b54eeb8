"""Compare ways to batch sequences of your lengths, and recommend one."""

from batchloom.cli._plan.command import add_arguments, run

__all__ = ["add_arguments", "run"]
