"""Where a loader's time goes. Nothing here runs without a `Meter`, which `batchloom run` makes."""

__all__ = ["meter", "own_generators", "stacks", "stages"]
