"""What the three iterators share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from batchloom._util.optional import require

try:
    _DataIter = require("mxnet", "", "mxnet").io.DataIter
except ImportError:
    _DataIter = object

Array = NDArray[Any]
Shapes = Sequence[tuple[str, tuple[int, ...]]]

GAP = "GAP_UTT"


def read_content(path: str) -> str:
    """The text, with ` <eos> ` for each line end and full stop."""
    text = Path(path).read_text()
    for ending in ("\n", ". "):
        text = text.replace(ending, " <eos> ")
    return text


class SimpleBatch:
    """A batch as MXNet's modules take it, with the ids and lengths of its utterances.

    Args:
        data_names: The names of the arrays in `data`: the features, and then the states.
        label_names: The names of the arrays in `label`.
        bucket_key: The length that the batch is padded to.
        utt_id: The name of each row's utterance.
        utt_len: The frames of each row.
        effective_sample_count: The number of frames that are not padding.

    Example:
        >>> from batchloom.compat.speech import SimpleBatch
        >>> features, labels = np.zeros((2, 50, 40)), np.zeros((2, 50))
        >>> SimpleBatch(["data"], [features], ["label"], [labels], bucket_key=50).provide_data
        [('data', (2, 50, 40))]
    """

    is_pad: list[bool]  # for each lane of a truncated batch, whether it has run out of utterances

    def __init__(
        self,
        data_names: list[str],
        data: list[Any],
        label_names: list[str],
        label: Any,
        bucket_key: int | None,
        utt_id: Any = None,
        utt_len: Any = 0,
        effective_sample_count: int | None = None,
    ) -> None:
        self.data_names, self.data = data_names, data
        self.label_names, self.label = label_names, label
        self.bucket_key, self.utt_id, self.utt_len = bucket_key, utt_id, utt_len
        self.effective_sample_count: int | None = effective_sample_count
        self.pad, self.index = 0, None

    @property
    def provide_data(self) -> Shapes:
        """The name and shape of each input."""
        return _shapes(self.data_names, self.data)

    @property
    def provide_label(self) -> Shapes | None:
        """The name and shape of each label array, or None if there is none."""
        return _shapes(self.label_names, self.label) if self.label_names else None


def _shapes(names: list[str], arrays: list[Any]) -> Shapes:
    return [(name, tuple(array.shape)) for name, array in zip(names, arrays, strict=False)]


class SpeechIter(_DataIter):  # type: ignore[misc, valid-type]
    """Each `for` loop is a whole pass. `next()` follows a pass of its own, until `reset()`."""

    _stepped: Iterator[SimpleBatch] | None = None

    def __iter__(self) -> Iterator[SimpleBatch]:
        raise NotImplementedError

    def __next__(self) -> SimpleBatch:
        """The same as `next()`."""
        return self.next()

    def next(self) -> SimpleBatch:
        """The next batch of the pass that `reset()` starts."""
        self._stepped = self._stepped or iter(self)
        return next(self._stepped)

    def reset(self) -> None:
        """Starts the pass of `next()` again."""
        self._stepped = None
