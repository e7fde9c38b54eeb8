"""What the stages share that stand in for a library's code, for as long as that is unchanged."""

import warnings
from typing import Any

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._collate import has_a_mode
from batchloom.torch._compare import describe, difference
from batchloom.torch._recognise.recognition import Recogniser, Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._stage import Stage


class WatchingStage(Stage):
    """Checks before each batch that what it has recognised still holds.

    If it recognises nothing, it does not look again until the next review.
    """

    _recognisers: tuple[Recogniser, ...] = ()
    _checks: tuple[ChangeCheck, ...] | None = None
    _unrecognised = False

    def review(self) -> None:
        self._unrecognised = False
        self._is_ready()

    def _recognise(self, recognition: Recognition) -> None:
        """Leaves its checks with the recognition. Raises Unsupported."""
        raise NotImplementedError

    def _is_ready(self) -> bool:
        if self._unrecognised:
            return False
        if has_a_mode():
            self._checks, self.refusal = None, "torch has a mode, such as a default device"
            return False
        if self._checks is None or _core.has_changed(self._checks):
            recognition, self._checks = Recognition(self._recognisers, in_worker=False), None
            try:
                self._recognise(recognition)
            except (Unsupported, TypeError, ValueError) as reason:
                self._unrecognised, self.refusal = True, str(reason)
                return False
            self._checks, self.refusal = tuple(recognition.checks), None
        return True


class KnownCollate(WatchingStage):
    """Stands in for a collate function that neither keeps state nor draws random numbers."""

    def __init__(self, original: Any) -> None:
        self._original, self._tried = original, False

    def __call__(self, samples: Any) -> Any:
        batch = self._attempt(samples)
        return self._original(samples) if batch is None else batch

    def _collate(self, samples: list[Any]) -> Any:
        """Raises Unsupported, or any error for samples that the original fails on."""
        raise NotImplementedError

    def _attempt(self, samples: Any) -> Any:
        if not self._is_ready():
            return None
        try:
            if type(samples) is not list:
                raise Unsupported(f"the samples come in a {type(samples).__name__}")
            if not self._tried:
                self._compare([samples[0], samples[-1]])
            batch = self._collate(samples)
        except Unsupported as reason:
            self.refusal = str(reason)
        except Exception as error:  # the original then raises its own
            self.refusal = f"the samples cause a {type(error).__name__}"
        else:
            self.refusal = None
            return batch
        return None

    def _compare(self, samples: list[Any]) -> None:
        """Compares our batch with the original's, since the installed version may be untested."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ours, theirs = self._collate(samples), self._original(samples)
        if found := difference(describe(ours), describe(theirs)):
            self._unrecognised, self._checks = True, None
            raise Unsupported(f"the installed library gives another batch than expected: {found}")
        self._tried = True
