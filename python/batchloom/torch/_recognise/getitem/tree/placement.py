from math import prod
from typing import NamedTuple

Shape = tuple[int, ...]


class Span(NamedTuple):
    """For index i, `length` positions on an axis, from `first + i * step` and `stride` apart."""

    step: int
    first: int
    length: int = 1
    stride: int = 1


class Placement(NamedTuple):
    """Where the elements of sample i lie, counted from `offset + i * step`.

    The unit is that of the source's strides: bytes for an array, elements for a tensor.
    """

    shape: Shape
    strides: Shape
    offset: int = 0
    step: int = 0

    def narrow(self, axis: int, span: Span) -> "Placement":
        unit = self.strides[axis]
        return Placement(
            replaced(self.shape, axis, span.length),
            replaced(self.strides, axis, unit * span.stride),
            self.offset + unit * span.first,
            self.step + unit * span.step,
        )

    def permute(self, order: Shape) -> "Placement":
        return self._replace(
            shape=tuple(self.shape[axis] for axis in order),
            strides=tuple(self.strides[axis] for axis in order),
        )

    def reshape(self, shape: Shape) -> "Placement | None":
        """The same elements in C order, or None if no strides can describe them."""
        if not prod(shape):
            return self._replace(shape=shape, strides=(0,) * len(shape))
        runs: list[tuple[int, int]] = []  # the size and stride of each evenly spaced group of axes
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size > 1 and runs and runs[-1][1] == size * stride:
                runs[-1] = (runs[-1][0] * size, stride)
            elif size > 1:
                runs.append((size, stride))
        strides = []
        left, stride = 1, 0
        for size in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return self._replace(shape=shape, strides=tuple(reversed(strides)))


def replaced(values: Shape, axis: int, value: int) -> Shape:
    return (*values[:axis], value, *values[axis + 1 :])
