"""Seeded mutations of valid files. FUZZ_ROUNDS and FUZZ_SEED give a longer or another run."""

import os
import random
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import hostile

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 400))
SEED = int(os.environ.get("FUZZ_SEED", 0))
NUMBERS = [b"0", b"-1", b"1e999", b"1e308", b"nan", b"0.5", b"9" * 400, b"9" * 5000, b"null", b"[]"]
NUMBERS += [b"%d" % 2**bits for bits in (31, 32, 40, 62, 63, 64)]
WORDS = [struct.pack(order + "i", n) for order in "<>" for n in (0, -1, 2**31 - 1, -(2**31), 2**16)]
MARKS = [bytes([mark]) for mark in b'\0\t\n\r "#(),.:;[]{}\xff'] + ["²".encode(), b"\xff\xfe"]


class Parser(NamedTuple):
    file: str
    samples: list[bytes]
    read: Callable  # takes the file's name
    check: Callable  # takes the result and the file's bytes
    forbidden: bytes = b""


def mutated(sample, chance, forbidden=b""):
    data = bytearray(sample)
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        at, other = (chance.randrange(len(data) + 1) for _ in range(2))
        numbers = [match.span() for match in re.finditer(rb"\d+", data)] or [(at, at)]
        first, end, new = chance.choice(
            [
                (at, at + 1, bytes(byte ^ 1 << chance.randrange(8) for byte in data[at : at + 1])),
                (at, at + 1, chance.randbytes(1)),
                (at, at + chance.randrange(2), chance.choice(MARKS)),
                (at, at + 4, chance.choice(WORDS)),
                (at, len(data), b""),
                (at, at + chance.randrange(9), b""),
                (at, at, data[other : other + chance.randrange(40)]),
                (*chance.choice(numbers), chance.choice(NUMBERS)),
            ]
        )
        data[first:end] = new
    return bytes(data.translate(None, forbidden))


def holds(parser, data):
    """Whether the file was accepted."""
    Path(parser.file).write_bytes(data)

    def read():
        try:
            return parser.read(parser.file)
        except MemoryError as error:
            raise AssertionError("a small file must not ask for much memory") from error

    results = hostile.attempt(read)
    for result in results:
        parser.check(result, data)
    return bool(results)


def survives_mutations(parser):
    chance = random.Random(SEED)
    assert all(holds(parser, sample) for sample in parser.samples)
    accepted = set()
    for _ in range(ROUNDS):
        data = mutated(chance.choice(parser.samples), chance, parser.forbidden)
        try:
            accepted.add(holds(parser, data))
        except Exception as error:
            raise AssertionError(f"with {data!r:.2000}") from error
    assert accepted == {False, True}
