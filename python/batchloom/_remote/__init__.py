"""Files in an object store, and their copies in a host's cache. It knows no format or column."""

__all__ = ["cache", "shard", "store", "threads"]
