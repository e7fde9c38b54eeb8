"""How batches leave worker processes: through shared buffers that are mapped once and used again.

outbox       in a worker: a batch becomes a small parcel, which any queue can carry
inbox        in its parent: unpickling the parcel gives the batch
channel      the queue that carries them
generators   the state of the global random generators, as JSON
"""
