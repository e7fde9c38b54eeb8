"""What a model can be given."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from accelerate.utils import extract_model_from_parallel

_MASKED_LAYERS = {"full_attention", "sliding_attention"}
_MASKED_ATTENTION = ("eager", "sdpa", "flex_attention")
_TRIAL_LENGTH = 4  # of each of two sequences


def bare(model: Any) -> Any:
    """The model without the wrappers of parallel training, compilation and PEFT."""
    model = extract_model_from_parallel(model, keep_torch_compile=False)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def config_of(model: Any) -> Any:
    return getattr(bare(model), "config", None)


def arguments_of(model: Any) -> list[str]:
    return list(inspect.signature(bare(model).forward).parameters)


def is_causal(model: Any) -> bool | None:
    """Whether it predicts each next token. None if it is not one of transformers' models."""
    model = bare(model)
    if not hasattr(model, "can_generate"):
        return None
    return bool(model.can_generate() and not model.config.is_encoder_decoder)


def needs_one_line(model: Any) -> bool:
    """Whether packed lines must be joined into one, where alone flash attention finds the seams.

    The others pay for the square of a line's length, so they are better off with several.
    """
    return _attention_of(model) not in _MASKED_ATTENTION


def require_packable(model: Any) -> None:
    """Refuses a model whose configuration shows that it cannot be packed."""
    if is_causal(model) is False:
        raise _refusal(model, "it is not a causal language model")
    if hasattr(bare(model), "can_generate"):
        config = bare(model).config.get_text_config()
        if others := set(getattr(config, "layer_types", None) or ()) - _MASKED_LAYERS:
            raise _refusal(model, f"it has layers of type {min(others)!r}")


def try_separation(model: Any, *, flat: bool) -> bool:
    """`require_separation`, unless the model cannot run until it is moved. Whether it ran."""
    device = next(model.parameters()).device.type
    if device == "meta":
        return False
    try:
        require_separation(model, flat=flat)
    except RuntimeError:
        if device == "cpu" and needs_one_line(model):  # its kernel is one for a GPU
            return False
        raise
    return True


def require_separation(model: Any, *, flat: bool, half_precision: bool = False) -> None:
    """Runs the model, since many take `position_ids` and yet attend across the seams."""
    weights = next(model.parameters())
    places = torch.arange(_TRIAL_LENGTH, device=weights.device)
    # The first two differ in every place, however few tokens there are.
    first, other, last = ((start + places) % _vocabulary_of(model) for start in (1, 2, 9))
    # Flash attention takes no float32, so such a model is trained under autocast.
    cast = needs_one_line(model) and weights.is_cuda and weights.dtype == torch.float32
    with _evaluating(model), torch.autocast("cuda", torch.bfloat16) if cast else nullcontext():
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
    rough = half_precision or cast or torch.is_autocast_enabled() or weights.element_size() < 4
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


def _vocabulary_of(model: Any) -> int:
    """A number of tokens that the model knows, from 0 on."""
    config = config_of(model)
    config = config.get_text_config() if hasattr(config, "get_text_config") else config
    tables = (each for each in model.modules() if isinstance(each, torch.nn.Embedding))
    smallest = min((table.num_embeddings for table in tables), default=sys.maxsize)
    return getattr(config, "vocab_size", None) or smallest


def _attention_of(model: Any) -> str | None:
    return getattr(config_of(model), "_attn_implementation", None)


def _refusal(model: Any, reason: str) -> ValueError:
    attention = f" with {name} attention" if (name := _attention_of(model)) else ""
    return ValueError(
        f"{type(bare(model)).__name__}{attention} cannot keep packed sequences apart: {reason}; "
        "use a plan that pads, such as Buckets"
    )
