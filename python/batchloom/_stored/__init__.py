"""Our own formats: saved data sets and pickles. docs/reference/formats.md describes them.

Writers write only the newest format, and only `migrate` knows that there were others.
"""

__all__ = ["folder", "manifest", "migrate", "npy", "pickles", "read", "write"]
