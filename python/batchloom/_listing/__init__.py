"""What lies in a folder or a tar, for the columns and the readers that take those."""

__all__ = ["folder", "shards", "tar"]
