"""What this package offers the rest of batchloom, beside its public names."""

from batchloom.mxnet._lane_writer import LaneWriter

__all__ = ["LaneWriter"]
