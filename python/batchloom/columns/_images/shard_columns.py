"""Every kind of file in some tar shards as a column, for `io.read`."""

from collections.abc import Iterable, Sequence
from typing import Any

from batchloom.columns._images.column import Images
from batchloom.columns._images.options import IMAGE_SIZE
from batchloom.columns._images.shards import LABEL, Shards, is_image
from batchloom.columns._images.sources import Source
from batchloom.columns._objects import Objects

_KEY = "__key__"
_ANY_IMAGE = "image"


def read_shards(paths: Iterable[Any], columns: Sequence[str] | None = None) -> dict[str, Any]:
    """A column for each extension, and `__key__`.

    Images stay in the tars, and are centre crops of 224 until `replace` says otherwise. If each
    sample has one, but their formats differ, their column is called `image`. `cls` becomes int64,
    `txt` strings, `json` what it holds, and the rest bytes.
    """
    shards = Shards(paths, lambda name: not is_image(name) and (columns is None or name in columns))
    images = [name for name in shards.extensions if is_image(name)]
    if len(images) > 1 and all(sum(map(is_image, s.members)) == 1 for s in shards.samples()):
        images = [_ANY_IMAGE]
    known = [_KEY, *images, *(name for name in shards.extensions if not is_image(name))]
    for name in columns or ():
        if name not in known:
            raise ValueError(f"the shards have no column {name!r}, but {', '.join(known):.200}")
    return {
        name: _images(shards, name) if name in images else _others(shards, name)
        for name in (known if columns is None else columns)
    }


def _images(shards: Shards, name: str) -> Images:
    return Images(
        Source(encoded=shards.images(None if name == _ANY_IMAGE else name)), size=IMAGE_SIZE
    )


def _others(shards: Shards, name: str) -> Any:
    import json  # slow to import

    if name == _KEY:
        return Objects([sample.key for sample in shards.samples()])
    if name == LABEL:
        return shards.labels()
    parsers: dict[str, Any] = {"txt": bytes.decode, "json": json.loads}
    return Objects(shards.values(name, parsers.get(name.rpartition(".")[2], bytes)))
