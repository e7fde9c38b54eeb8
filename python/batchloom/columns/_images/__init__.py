"""The image column, and where its pixels come from."""

from batchloom.columns._images.column import Images
from batchloom.columns._images.shard_columns import read_shards
from batchloom.columns._images.shards import is_shard

__all__ = ["Images", "is_shard", "read_shards"]
