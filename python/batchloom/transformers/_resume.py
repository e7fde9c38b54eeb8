from collections.abc import Callable
from typing import Any

from transformers import TrainerCallback
from transformers.trainer_callback import ExportableState

from batchloom.transformers._batches import TrainingBatches


class PlanCheck(TrainerCallback, ExportableState):  # type: ignore[misc]
    """Keeps in each checkpoint what decides the batches, and refuses to resume with anything else.

    The trainer works out the position from its step count, which other batches would make wrong.
    """

    def __init__(self, record: dict[str, Any] | None = None) -> None:
        self._record = record
        self._loader_state: Callable[[], dict[str, Any]] | None = None

    def state(self) -> dict[str, Any]:
        record = self._record
        if record and self._loader_state:  # asked anew, since it names the order of this epoch
            record = {**record, "loader": self._loader_state()}
        return {"args": {"record": record}, "attributes": {}}

    def on_train_begin(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        batches, key = objects["train_dataloader"], type(self).__name__
        if not isinstance(batches, TrainingBatches):  # a subclass has its own
            return
        counts = {
            "world size": args.world_size,
            "gradient_accumulation_steps": args.gradient_accumulation_steps,
        }
        self._record, self._loader_state = dict(counts), batches.loader.state_dict
        if state.global_step and not args.ignore_data_skip:
            saved = state.stateful_callbacks.get(key, {}).get("args", {}).get("record")
            try:
                _require_same(saved, batches, counts)
            except ValueError as error:
                raise ValueError(
                    f"cannot resume where the checkpoint stopped: {error}; set "
                    "ignore_data_skip=True to go on from the start of an epoch"
                ) from None
        state.stateful_callbacks[key] = self.state()


def _require_same(
    saved: dict[str, Any] | None, batches: TrainingBatches, counts: dict[str, int]
) -> None:
    if saved is None:
        raise ValueError("it was trained without a plan")
    for name, value in counts.items():
        if saved[name] != value:
            raise ValueError(f"its {name} was {saved[name]}, and is now {value}")
    batches.loader.load_state_dict(saved["loader"])  # which compares the plan, seed and data
