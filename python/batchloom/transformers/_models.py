"""What a model can be given."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate.utils import extract_model_from_parallel

_MASKED_LAYERS = {"full_attention", "sliding_attention"}
_MASKED_ATTENTION = ("eager", "sdpa", "flex_attention")
_TRIAL_LENGTH = 4  # of each of two sequences


def bare(model: Any) -> Any:
    """Without the wrappers of parallel training, compilation and PEFT."""
    model = extract_model_from_parallel(model, keep_torch_compile=False)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def arguments_of(model: Any) -> list[str]:
    return list(inspect.signature(bare(model).forward).parameters)


def is_causal(model: Any) -> bool | None:
    """Whether it predicts each next token. None if it is not one of transformers' models."""
    model = bare(model)
    if not hasattr(model, "can_generate"):
        return None
    return bool(model.can_generate() and not model.config.is_encoder_decoder)


def needs_one_line(model: Any) -> bool:
    """Flash attention finds packed sequences only in a batch of one line. The others pay for the
    square of a line's length, so they are better off with several."""
    return _attention_of(model) not in _MASKED_ATTENTION


def require_packable(model: Any) -> None:
    """As far as its configuration tells."""
    if is_causal(model) is False:
        raise _refusal(model, "it is not a causal language model")
    if hasattr(bare(model), "can_generate"):
        config = bare(model).config.get_text_config()
        if others := set(getattr(config, "layer_types", None) or ()) - _MASKED_LAYERS:
            raise _refusal(model, f"it has layers of type {min(others)!r}")


def require_separation(model: Any, *, flat: bool, half_precision: bool = False) -> None:
    """Runs the model, since many take `position_ids` and yet attend across the seams."""
    weights = next(model.parameters())
    tokens = torch.arange(1, 1 + 3 * _TRIAL_LENGTH, device=weights.device)
    first, other, last = tokens.view(3, _TRIAL_LENGTH)
    with _evaluating(model):
        try:
            packed, changed = (
                _logits(model, [first, last], flat),
                _logits(model, [other, last], flat),
            )
            alone = _logits(model, [last], flat)
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise _refusal(model, f"it fails on a packed batch ({error})") from error
    own_effect, leak = (packed - changed).reshape(2, -1).square().sum(1).sqrt()
    if not own_effect > 0:
        raise _refusal(model, "no trial can tell, since its logits do not follow from the tokens")
    rough = half_precision or torch.is_autocast_enabled() or weights.element_size() < 4
    # Without a leak most models give the same bits, but experts round as they group the tokens.
    if not leak <= own_effect * (2e-2 if rough else 1e-4):
        raise _refusal(model, "in a trial, one sequence changed the logits of the next")
    if not rough and (packed[_TRIAL_LENGTH:] - alone).norm() > own_effect * 1e-2:
        raise _refusal(model, "in a trial, a sequence's logits depended on its place in the line")


def _logits(model: Any, sequences: list[torch.Tensor], flat: bool) -> torch.Tensor:
    tokens = torch.cat(sequences).unsqueeze(0)
    places = torch.arange(tokens.numel() + 1, device=tokens.device)
    inputs = {"position_ids": places[None, :-1] % _TRIAL_LENGTH, "use_cache": False}
    if flat:
        bounds = places[::_TRIAL_LENGTH].int()
        inputs.update(cu_seq_lens_q=bounds, cu_seq_lens_k=bounds)
        inputs.update(max_length_q=_TRIAL_LENGTH, max_length_k=_TRIAL_LENGTH)
    outputs = model(input_ids=tokens, **inputs)
    logits: torch.Tensor = outputs["logits"] if isinstance(outputs, dict) else outputs[0]
    return logits[0].float()


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            yield
    finally:
        for module, training in modes:
            module.training = training


def _attention_of(model: Any) -> str | None:
    return getattr(getattr(bare(model), "config", None), "_attn_implementation", None)


def _refusal(model: Any, reason: str) -> ValueError:
    attention = f" with {name} attention" if (name := _attention_of(model)) else ""
    return ValueError(
        f"{type(bare(model)).__name__}{attention} cannot keep packed sequences apart: {reason}; "
        "use a plan that pads, such as Buckets"
    )
