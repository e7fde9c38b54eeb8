"""Real tokenizers, and real architectures at a size that trains in milliseconds."""

import copy
from functools import cache

import numpy as np
import torch
import transformers

VOCABULARY = 256  # the tokenizer's single bytes
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_OWN_SIZES = {
    "gpt2": {"n_positions": 64},
    "llama": {"intermediate_size": 32, "num_key_value_heads": 1},
    "mistral": {"intermediate_size": 32, "num_key_value_heads": 1, "sliding_window": 4},
    "bert": {"intermediate_size": 32, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0},
    "t5": {"d_kv": 8, "d_ff": 32, "decoder_start_token_id": 0, "dropout_rate": 0},
}


@cache
def _loaded(name):
    return transformers.AutoTokenizer.from_pretrained(name)


def tokenizer(name="distilbert/distilgpt2", **settings):
    """It shares the vocabulary, which is slow to copy, but none of the settings."""
    own = copy.copy(_loaded(name))
    vars(own).update({n: copy.copy(v) for n, v in vars(own).items() if type(v) in (list, dict)})
    for setting, value in settings.items():
        setattr(own, setting, value)
    return own


def byte_tokenizer(**settings):
    return tokenizer(pad_token="!", **settings)  # which is token 0


def ending_tokenizer():
    """For TRL, which ends each text with a token that the small vocabulary must have."""
    return byte_tokenizer(eos_token='"', bos_token="#")  # tokens 1 and 2


def model(kind="llama", head=transformers.AutoModelForCausalLM, attention=None, **settings):
    tokens = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 1, "pad_token_id": 0}
    own = {**_SIZES, **tokens, "initializer_range": 0.2, **_OWN_SIZES.get(kind, {}), **settings}
    torch.manual_seed(0)
    return head.from_config(
        transformers.AutoConfig.for_model(kind, **own), attn_implementation=attention
    )


def flat_model(kind="llama", **settings):
    """One whose attention has an unknown name, and so gets its packed lines joined into one."""
    for interface in transformers.AttentionInterface, transformers.AttentionMaskInterface:
        interface.register("renamed", interface()["sdpa"])
    return model(kind, attention="renamed", **settings)


def sequences(rows, seed=0, longest=20):
    random = np.random.default_rng(seed)
    return [random.integers(2, VOCABULARY, n).tolist() for n in random.integers(2, longest, rows)]


def dataset(rows, **columns):
    import datasets  # which the tests on a GPU do without

    return datasets.Dataset.from_dict({"input_ids": sequences(rows), **columns})


def pairs(rows):
    """Preference pairs, as text in which no two bytes merge into one token."""
    import datasets

    random = np.random.default_rng(0)

    def texts(longest):
        lengths = random.integers(1, longest, rows)
        return ["".join(f"{digit}z" for digit in random.integers(0, 10, n)) for n in lengths]

    return datasets.Dataset.from_dict(
        {"prompt": texts(4), "chosen": texts(12), "rejected": texts(12)}
    )


def arguments(folder, kind=transformers.TrainingArguments, **settings):
    quiet = {"report_to": [], "disable_tqdm": True, "save_strategy": "no", "logging_strategy": "no"}
    plain = {"use_cpu": True, "bf16": False, "dataloader_pin_memory": False, "num_train_epochs": 1}
    return kind(str(folder), **{**quiet, **plain, **settings})


def no_checkpointing():
    """The setting for TRL, which turns it on. It has had two names."""
    known = transformers.TrainingArguments.__dataclass_fields__
    return {
        "activation_checkpointing"
        if "activation_checkpointing" in known
        else "gradient_checkpointing": False
    }


def one_plain_step(folder, **settings):
    """After which the weights have moved by the gradient of all batches, and nothing else."""
    plain = {
        "optim": "sgd",
        "learning_rate": 1,
        "max_grad_norm": 0,
        "gradient_accumulation_steps": 99,
    }
    return arguments(folder, **{**plain, **settings})


def summed_loss(net, row):
    """Of one row by itself, and the number of its targets."""
    inputs = {name: torch.tensor([values]) for name, values in row.items()}
    labels = inputs.pop("label") if "label" in row else inputs.get("labels", inputs["input_ids"])
    shifted = net.can_generate() and not net.config.is_encoder_decoder
    count = int(((labels[:, 1:] if shifted else labels) != -100).sum())
    return (net(**{**inputs, "labels": labels}).loss * count if count else 0), count


def mean_loss(net, rows):
    sums, counts = zip(*(summed_loss(net, row) for row in rows), strict=True)
    return sum(sums) / sum(counts)


def after_one_step(net, rows):
    net = copy.deepcopy(net)
    mean_loss(net, rows).backward()
    torch.optim.SGD(net.parameters(), lr=1).step()
    return net


def assert_same_weights(ours, theirs, tolerance=2e-5):
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=tolerance)
