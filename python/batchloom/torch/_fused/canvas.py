"""An image whose pixels are still to be painted."""

from collections.abc import Mapping
from typing import Any

from PIL import Image

from batchloom._core import Operations
from batchloom.torch._fused.kernels import DECLINED, Function, Kernel, probe
from batchloom.torch._fused.originals import bypassed
from batchloom.torch._fused.pillow import CHANNELS, MODES, painted
from batchloom.torch._fused.tally import counting_in, leave, thread

Call = tuple[Kernel, Function, tuple[Any, ...], Mapping[str, Any]]

NO_OPTIONS: Mapping[str, Any] = {}


class Canvas(Image.Image):
    """A real image, and the calls that have been made on it since.

    Only the libraries' own code is handed one. Should that ask for anything but its size and mode,
    the canvas turns into the real image that it stands for.

    Attributes:
        operations: The calls as C++ takes them. They pass on to the canvas that follows this one.
    """

    def __init__(
        self, source: Image.Image, calls: tuple[Call, ...], operations: Operations
    ) -> None:
        self.source, self.calls = source, calls
        self.operations: Operations | None = operations
        self._size = operations.width, operations.height
        self.channels = operations.channels

    @property
    def mode(self) -> str:
        return MODES[self.channels]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._turn_real(), name)

    def __eq__(self, other: object) -> bool:
        return self._turn_real() == other

    __hash__ = None  # type: ignore[assignment]

    def then(
        self,
        kernel: Kernel,
        original: Function,
        given: tuple[Any, ...],
        options: Mapping[str, Any] = NO_OPTIONS,
    ) -> "Canvas | None":
        """What `original` would make of this image, or None if it has to do so itself."""
        if (operations := self.operations) is None or not (self.calls or self.load_source()):
            return None
        if failure := probe(kernel, original, self.channels):
            leave(failure)
            return None
        try:
            kernel.add(operations, *given, **options)
        except DECLINED:
            return None
        self.operations = None
        return Canvas(self.source, (*self.calls, (kernel, original, given, options)), operations)

    def load_source(self) -> bool:
        """Decodes the file when Pillow would, so that its errors come after the same draws.

        Returns whether the image is still one that we can paint.
        """
        source = self.source
        source.load()
        same = source.size == self._size and CHANNELS.get(source.mode) == self.channels
        # Pillow's conversions and fills take heed of these two.
        return same and "transparency" not in source.info and source.palette is None

    def real(self) -> Image.Image:
        if not self.calls:
            return self.source
        pays = any(kernel.pays(given, options) for kernel, _, given, options in self.calls)
        if self.operations is None or not pays:
            return self.replayed()
        image = self.painted()
        if (tally := thread.tally) is not None:
            tally.paintings += 1
            if tally.differences is not None and image != self.replayed():
                tally.differences.append(f"the fused {self.describe()} gives another image")
        return image

    def painted(self) -> Image.Image:
        if self.operations is None or not self.calls:
            return self.replayed()
        image = painted(self.operations, self.source)
        if all(kernel.keeps_info(given, options) for kernel, _, given, options in self.calls):
            info = self.source.info.items()
            image.info = {
                key: value.copy() if type(value) is list else value for key, value in info
            }
        return image

    def replayed(self) -> Image.Image:
        """The image as the libraries make it."""
        image = self.source
        with counting_in(None):
            for _, original, given, options in self.calls:
                image = original(image, *given, **options)
        return image

    def describe(self) -> str:
        return ", ".join(original.__name__ for _, original, *_ in self.calls)

    def _turn_real(self) -> Image.Image:
        # The caller may go on to draw on it, which must not show in the canvases that follow.
        image = self.real() if self.calls or self.operations is not None else self.source.copy()
        self.__dict__, self.__class__ = vars(image), type(image)  # type: ignore[assignment]
        return self


def canvas_for(image: Any) -> Canvas | None:
    """A blank canvas over an image, or None for anything that we cannot paint."""
    if not isinstance(image, Image.Image):
        return None
    if not type(image).__module__.startswith("PIL."):
        reason = f"an image is of the class {type(image).__name__}"
    elif (channels := CHANNELS.get(image.mode)) is None:
        reason = f"an image has the mode {image.mode}"
    elif (replaced := bypassed.refusal()) is not None:
        reason = replaced
    else:
        width, height = image.size
        try:
            return Canvas(image, (), Operations(height, width, channels))
        except DECLINED:
            reason = f"an image has the size {image.size}"
    leave(reason)
    return None
