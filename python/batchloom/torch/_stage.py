"""Our ways to load samples and to collate them, for a dataset whose batches are not gathered."""

from typing import Any, NamedTuple


class Stage:
    """One of the two steps of a batch.

    A stage that loads is called with indices. It gives their samples, or None to leave them to the
    dataset, and runs none of the user's code. A stage that collates is called in place of
    `collate_fn`, which it calls itself for samples that it does not know.

    Attributes:
        refusal: Why the stage leaves its work to the original, as of the latest batch or review.
    """

    refusal: str | None = None

    def __call__(self, given: Any, /) -> Any:
        raise NotImplementedError

    def review(self) -> None:
        """Brings `refusal` up to date, as far as that can be done without making a batch."""


class Stages(NamedTuple):
    """The stages of one loader. None is a step for which we have no way of our own."""

    load: Stage | None = None
    collate: Stage | None = None

    def review(self) -> None:
        for stage in filter(None, self):
            stage.review()

    def refusals(self) -> tuple[str | None, str | None]:
        load, collate = self
        return load.refusal if load else None, collate.refusal if collate else None

    def are_ours(self) -> tuple[bool, bool]:
        load, collate = (stage is not None and stage.refusal is None for stage in self)
        return load, collate
