"""Limits that several packages check. docs/concepts.md lists them for users."""

MAX_COUNT = 2**63 - 1
MAX_LENGTH = 2**40
MAX_LANES = 2**24
MAX_WORLD_SIZE = 2**20
