from collections.abc import Callable, Iterator
from typing import Any

from batchloom import _core

AnyBatchSource = _core.BatchSource | Iterator[Any]


class BatchIterator(_core.BatchIterator):
    """One pass over batches, for the native loader and for every drop-in.

    The cursor counts each batch that the caller got or saw fail. After an error that belongs to a
    batch, such as a corrupt image, `next()` gives the batch after it. After Ctrl-C or `MemoryError`
    it gives the same batch, unless the source is a Python iterator, which cannot go back.

    Args:
        open_source: Gives the batches from the cursor on, or some of them, or None at the end. It
            is called at the first `next()`, and whenever the last source has ended or is unusable.
    """

    def __init__(
        self, open_source: Callable[[], AnyBatchSource | None], cursor: _core.Cursor
    ) -> None:
        super().__init__(open_source, cursor)
