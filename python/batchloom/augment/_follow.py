"""Moving boxes and points as an image was moved, with operators that every array library has."""

from typing import Any


def move_points(points: Any, matrix: Any) -> Any:
    """Where points of the stored images lie in a batch's crops. Some may lie outside.

    Args:
        points: An array or a tensor of shape (images, ..., 2), each as (x, y). The top left corner
            of an image is (0, 0), and the middle of its first pixel (0.5, 0.5).
        matrix: That of the batch, from `Images(matrix=True)`.

    Example:
        >>> halves = np.array([[[0.5, 0, 0], [0, 0.5, 0], [0, 0, 1]]])
        >>> bl.augment.move_points(np.array([[[10, 20]]]), halves).tolist()
        [[[5.0, 10.0]]]
    """
    along_x, along_y, shift = _columns(matrix, [0, 1], "points", points)
    return along_x * points[..., :1] + along_y * points[..., 1:] + shift


def move_boxes(boxes: Any, matrix: Any) -> Any:
    """The least upright boxes around those of the stored images, in a batch's crops.

    They are not cut to the crops.

    Args:
        boxes: An array or a tensor of shape (images, ..., 4), each as (left, top, right, bottom).
        matrix: That of the batch, from `Images(matrix=True)`.

    Example:
        >>> mirrors = np.array([[[-1.0, 0, 32], [0, 1, 0], [0, 0, 1]]])
        >>> bl.augment.move_boxes(np.array([[0, 4, 10, 8]]), mirrors).tolist()
        [[22.0, 4.0, 32.0, 8.0]]
    """
    along_x, along_y, shift = _columns(matrix, [0, 1, 0, 1], "boxes", boxes)
    x = boxes[..., 0:1] / 2 + boxes[..., 2:3] / 2
    y = boxes[..., 1:2] / 2 + boxes[..., 3:4] / 2
    to_sides, to_ends = boxes[..., [0, 0, 2, 2]] - x, boxes[..., [1, 1, 3, 3]] - y
    return along_x * x + along_y * y + shift + abs(along_x) * to_sides + abs(along_y) * to_ends


def _columns(matrix: Any, rows: list[int], name: str, values: Any) -> list[Any]:
    """The three columns of these rows of each matrix, shaped to broadcast with the values."""
    if not (hasattr(values, "shape") and hasattr(matrix, "shape")):
        raise TypeError(f"{name} and matrix must be arrays or tensors; use np.array on a list")
    shape, count = tuple(values.shape), len(matrix)
    if tuple(matrix.shape[1:]) != (3, 3):
        raise ValueError(f"matrix must have shape (images, 3, 3), not {tuple(matrix.shape)}")
    if len(shape) < 2 or (shape[0], shape[-1]) != (count, len(rows)):
        raise ValueError(f"{name} must have shape ({count}, ..., {len(rows)}), not {shape}")
    wanted = matrix[:, rows].reshape(count, *[1] * (len(shape) - 2), len(rows), 3)
    return [wanted[..., column] for column in range(3)]
