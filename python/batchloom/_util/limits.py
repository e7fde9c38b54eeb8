"""Limits that several packages check. docs/reference/limits.md lists them for users."""

MAX_COUNT = 2**63 - 1
MAX_LENGTH = 2**40
MAX_PACKED_FRAMES = 2**31 - 1  # of a batch, since cu_seqlens is int32
MAX_LANES = 2**24
MAX_WORLD_SIZE = 2**20

# Of files that are read. Lines, cells and values count characters.
MAX_LINE = 2**26
MAX_CELL = 2**24
MAX_JSON_VALUE = 2**28
MAX_DEPTH = 100
MAX_COLUMNS = 2**17
MAX_CELLS_A_VALUE = 100  # of a large table whose rows lack most keys
# A compressed file may unpack to this many bytes, or to this many times its size if that is more.
MAX_UNPACKED = 2**28
MAX_UNPACKED_RATIO = 200
