"""The random orders written again in plain Python, slowly, as an oracle for the native code."""

import math
from itertools import count

import numpy as np

MASK = 2**64 - 1
STRIDE = 0x9E3779B97F4A7C15


def scramble(bits):
    bits &= MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


class Key:
    def __init__(self, seed):
        self.state = scramble(seed + STRIDE)

    def word(self, position):
        return scramble(self.state + (position + 1) * STRIDE)

    def child(self, label):
        return Key(self.word(label))

    def below(self, bound, position):
        return self.word(position) * bound >> 64

    def unit(self, position):
        return ((self.word(position) >> 12) + 0.5) / 2**52


def fisher_yates(items, key):
    items = list(items)
    for i in range(1, len(items)):
        j = key.below(i + 1, i)
        items[i], items[j] = items[j], items[i]
    return items


def _round_hash(half, key):
    product = (half ^ key) * 0x85EBCA6B % 2**32
    return (product ^ product >> 15) * 0xC2B2AE35 % 2**32


def feistel(size, key, cell):
    bits = ((size - 1).bit_length() + 1) // 2
    height = -(-size // 2**bits)
    words = [key.word(pair) for pair in range(8 if size <= 2**14 else 4)]
    while True:
        row, column = divmod(cell, 2**bits)
        for word in words:
            column = (column + (_round_hash(row, word % 2**32) >> (32 - bits))) % 2**bits
            row = (row + (_round_hash(column, word >> 32) * height >> 32)) % height
        cell = row * 2**bits + column
        if cell < size:
            return cell


def permutation(size, key):
    if size <= 64:
        return fisher_yates(range(size), key)
    return [feistel(size, key, position) for position in range(size)]


def cut(rows, batch_size, drop_last=False):
    batches = [rows[first : first + batch_size] for first in range(0, len(rows), batch_size)]
    return [batch for batch in batches if len(batch) == batch_size or not drop_last]


def weighted_draws(weights, draws, key):
    """Vose's alias table, with the needy served lowest row first."""
    scaled = np.asarray(weights) / max(weights)
    shares = scaled * (len(weights) / np.cumsum(scaled)[-1])
    aliases = np.full(len(weights), np.argmax(weights))
    served = np.zeros(len(weights), bool)
    while (shares >= 1).any() and ((shares < 1) & ~served).any():
        needy, donor = np.argmax((shares < 1) & ~served), np.argmax(shares >= 1)
        aliases[needy], served[needy] = donor, True
        shares[donor] -= 1 - shares[needy]
    cells = [key.child(0).below(len(weights), draw) for draw in range(draws)]
    return [
        cell if key.child(1).unit(draw) < shares[cell] else aliases[cell]
        for draw, cell in enumerate(cells)
    ]


def weighted_shuffle(weights, draws, key):
    arrivals = [
        math.log(-math.log(key.unit(row))) - math.log(weight) if weight else math.inf
        for row, weight in enumerate(weights)
    ]
    return np.argsort(arrivals, kind="stable")[:draws].tolist()


def part_queue(part, size, seed):
    """The rows of one part of a mixture, without end."""
    for cycle in count():
        yield from permutation(size, Key(seed).child(0).child(part).child(cycle))
