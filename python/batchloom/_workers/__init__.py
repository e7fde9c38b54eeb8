"""Worker processes, whose batches leave through shared buffers that are mapped once and reused.

outbox       in a worker: a batch becomes a small parcel, which any queue can carry
inbox        in its parent: unpickling the parcel gives the batch
tensors      both ends of that for torch's tensors
channel      the queue that carries parcels
processes    workers of our own, for Map; the drop-in keeps torch's
generators   the state of the global random generators, as JSON
"""

__all__ = ["channel", "generators", "inbox", "outbox", "processes"]
