"""What the first images of a source say about the rest."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from batchloom._arrays.keepalive import KeepAlive
from batchloom.columns._encoded.chunks import Encoded
from batchloom.columns._images.pillow import opened

_SAMPLED = 8


class Header(NamedTuple):
    size: tuple[int, int]
    channels: int


def first_headers(runs: Sequence[Encoded]) -> Iterator[Header]:
    """The headers of the first few images, where they can be read. Raises OSError if none can."""
    alive, errors, found = KeepAlive(), [], False
    heads = (run.first(_SAMPLED) for run in runs)
    images = ((head, row) for head in heads for row in range(len(head)))
    for number, (head, row) in enumerate(islice(images, _SAMPLED)):
        try:
            source = head.native("the source", alive).read(row, b"")
            name = source if isinstance(source, str) else f"image {number}"
            with opened(source, name) as image:
                header = Header((image.height, image.width), len(image.getbands()))
        except OSError as error:
            errors.append(error)
        else:
            found = True
            yield header
    if errors and not found:
        raise errors[0]
