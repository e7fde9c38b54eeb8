from collections.abc import Callable
from dataclasses import replace
from typing import Any

from batchloom.loader import Loader
from batchloom.plans import (
    Buckets,
    Plan,
    arguments_of,
    batching_plan,
    checked_plan,
    traits_of,
    with_arguments,
)
from batchloom.transformers import _models
from batchloom.transformers._columns import (
    LOSS_MASKS,
    USUAL_INPUTS,
    Padding,
    Tokenised,
    unknown_loss_columns,
)
from batchloom.transformers._inputs import Batch, ToInputs

# What other models take, for a loader that is not told its model.
_RARER_INPUTS = (
    *("bbox", "global_attention_mask", "input_features", "pixel_values"),
    *("next_sentence_label", "sentence_order_label"),
)


def loader_for(
    dataset: Any, plan: Plan, *, tokenizer: Any, model: Any = None, **loader_options: Any
) -> Loader:
    """A `Loader` whose batches go straight into `model(**batch)`.

    Columns that are not arguments of a model, such as the text, are left out. Where the data set
    has no labels, a causal language model gets its tokens as labels. A token carries no loss where
    `completion_mask` or `assistant_masks` is 0. Packed sequences cannot see each other, no label
    crosses a seam, and filler has no labels.

    Args:
        dataset: A tokenised `datasets.Dataset`, Arrow table or dict of columns, or a list of them
            to mix.
        plan: Which rows make each batch.
        tokenizer: It tells the pad token and the side to pad.
        model: The model that gets the batches. A plan that packs needs it: a model that cannot
            keep the sequences apart is refused, and the others get their quickest layout.
        **loader_options: Those of `Loader`. A `transform` gets the finished batch, and `index=True`
            adds a key that is not for the model.
    """
    if (to := loader_options.pop("to", "torch")) != "torch":
        raise ValueError(f"transformers' models take torch's tensors, so to cannot be {to!r}")
    then = loader_options.pop("transform", None)
    if not (then is None or callable(then)):
        raise TypeError(f"transform must be a function of a batch, not {then!r:.60}")
    wanted = {*USUAL_INPUTS, *(_RARER_INPUTS if model is None else _models.arguments_of(model))}
    data = Tokenised(dataset, wanted, LOSS_MASKS)
    for name in unknown_loss_columns(dataset, {*wanted, *LOSS_MASKS}):
        raise ValueError(
            f"column {name!r} seems to bear on the loss, but is no argument of the model; "
            "rename it to 'completion_mask' if it marks the tokens to train on, or else remove it"
        )
    columns, plan, to_inputs = prepare(data, plan, tokenizer, model)
    trial = None
    if to_inputs.packed:
        then = trial = _SeparationTrial(model, to_inputs.flat, then)
    transform = replace(to_inputs, static=loader_options.get("static", False), then=then)
    loader = Loader(columns, plan, to="torch", transform=transform, **loader_options)
    if trial is not None:
        trial.attempt()
    return loader


class _SeparationTrial:
    """A transform that tries a model on packed sequences, as soon as the model can run."""

    def __init__(self, model: Any, flat: bool, then: Callable[[Batch], Any] | None) -> None:
        self._untried, self._flat, self._then = model, flat, then

    def __call__(self, inputs: Batch) -> Any:
        self.attempt()
        return inputs if self._then is None else self._then(inputs)

    def attempt(self) -> None:
        if self._untried is not None and _models.try_separation(self._untried, flat=self._flat):
            self._untried = None


def prepare(
    data: Tokenised,
    plan: Plan,
    tokenizer: Any,
    model: Any,
    *,
    multiple: int = 1,
    pads_right: bool = False,
    has_causal_collator: bool = False,
) -> tuple[dict[str, Any], Plan, ToInputs]:
    """The columns, the plan and the transform of a loader. The model may be None."""
    traits = traits_of(checked_plan(plan))
    padding = _padding(tokenizer, model)._replace(multiple=1 if traits.packed else multiple)
    # Cutting rows rules out generation, which is the reason to pad on the left.
    if pads_right or not traits.whole_rows:
        padding = padding._replace(side="right")
    left = padding.side == "left"
    per_token_labels = "labels" in data.per_token or not data.has_targets

    causal = None if model is None else _models.is_causal(model)
    if causal is None:
        # Only encoders have a class token, and only causal models are packed or padded on the left.
        likely = traits.packed or left or not data.has_targets or bool(data.masks)
        is_encoder = getattr(tokenizer, "cls_token", None) is not None
        causal = has_causal_collator or (likely and per_token_labels and not is_encoder)
    if causal and not per_token_labels:
        raise ValueError(
            "a causal language model needs a label for each token, but column 'labels' has other "
            "lengths than 'input_ids'; remove it to train on the tokens themselves"
        )
    if data.masks and not causal:
        raise ValueError(
            f"column {data.masks[0]!r} can mask only a causal language model's labels; "
            "put -100 in 'labels' where it is 0, and remove it"
        )
    if traits.packed:
        _require_packable(data, model, causal=causal)
    flat = traits.packed and _models.needs_one_line(model)
    names, per_token = tuple(data.names), tuple(data.per_token)
    to_inputs = ToInputs(
        names, per_token, causal, left, traits.packed, flat, static=False, masks=tuple(data.masks)
    )
    return data.padded(padding), _completed(plan), to_inputs


def _padding(tokenizer: Any, model: Any) -> Padding:
    """The attention mask hides padding, so any token will do where there is none for it."""
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # of a processor
    if not hasattr(tokenizer, "pad_token_id") and (tokenizer is not None or model is None):
        raise TypeError(f"tokenizer must be one of transformers' tokenizers, not {tokenizer!r:.60}")
    config = None if model is None else _models.config_of(model)
    choices = (tokenizer, "pad_token_id"), (config, "pad_token_id"), (tokenizer, "eos_token_id")
    tokens = (getattr(owner, name, None) for owner, name in choices)
    return Padding(
        next((token for token in tokens if token is not None and token >= 0), 0),
        getattr(tokenizer, "pad_token_type_id", 0),
        getattr(tokenizer, "padding_side", "right"),
    )


def _require_packable(data: Tokenised, model: Any, *, causal: bool) -> None:
    if model is None:
        raise ValueError(
            "some models, such as BLOOM and Mamba, attend across packed sequences; pass model= to "
            "have yours tried"
        )
    _models.require_packable(model)
    if not causal:
        raise ValueError(
            "only a causal language model can keep packed sequences apart, but the tokenizer or "
            "the labels are those of another kind; use a plan that pads, such as Buckets"
        )
    for name in data.names:
        if name in ("position_ids", "shift_labels"):
            raise ValueError(f"column {name!r} would hide the seams of a packed batch; remove it")


def _completed(plan: Plan) -> Plan:
    """The plan, with the settings that go without saying here."""
    kind, given = arguments_of(batching_plan(plan))
    if kind is Buckets and given["by"] is None:
        plan = with_arguments(plan, by="input_ids")
    elif given.get("segments") is False:  # without which the seams would be unknown
        plan = with_arguments(plan, segments=True)
    return plan
