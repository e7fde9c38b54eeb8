"""transformers' collators behind a DataLoader, and whole fine-tuning runs."""

import copy
import time
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data

datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
import batchloom as bl
from batchloom.torch import DataLoader
from batchloom.transformers import Trainer, TrainerMixin
from harness.race import OURS, Target
from peers import tokens as token_peers
from peers.rows import torchs_batches

BATCH, LONGEST, VOCABULARY = 16, 2048, 256
_DEFAULT = "Trainer"


def tokenised(rows, *, labels):
    """Log-normal lengths with a mean of 260, of which random batches are 64% padding."""
    import pyarrow

    random = np.random.default_rng(0)
    lengths = np.clip(random.lognormal(5.33, 0.68, rows).astype(int), 2, LONGEST)
    offsets = np.concatenate([[0], lengths.cumsum()])
    ids = random.integers(1, VOCABULARY, offsets[-1], np.int32)
    values = {"input_ids": ids, "attention_mask": np.ones(len(ids), np.int8)}
    values.update({"labels": ids.astype(np.int64)} if labels else {})
    table = pyarrow.table({n: pyarrow.ListArray.from_arrays(offsets, v) for n, v in values.items()})
    return datasets.Dataset(pyarrow.Table.from_batches(table.to_batches(1000))), lengths


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="!")


@pytest.mark.parametrize(
    ("kind", "options", "labels", "times"),
    [
        ("WithPadding", {}, False, 80),
        ("ForLanguageModeling", {"mlm": False}, False, 80),
        ("ForSeq2Seq", {}, True, 80),
        ("ForTokenClassification", {}, True, 80),
        ("WithFlattening", None, True, 40),
    ],
    ids=["padding", "language_modeling", "seq2seq", "token_classification", "flattening"],
)
def test_collator(race, tokenizer, kind, options, labels, times):
    dataset, _ = tokenised(32_000 * race.scale, labels=labels)
    make = getattr(transformers, f"DataCollator{kind}")
    collator = make() if options is None else make(tokenizer, **options)

    def build(loader_type, **options):
        order = torch.Generator()
        loader = loader_type(dataset, BATCH, True, collate_fn=collator, generator=order, **options)
        assert loader_type is data.DataLoader or "C++ gather" in loader.explain()

        def epoch():
            order.manual_seed(0)
            return loader

        return epoch

    expected = dict(next(iter(build(data.DataLoader)())))

    def by_hand():
        collate = token_peers.collator_like(expected, dataset, tokenizer.pad_token_id)
        return lambda: map(collate, torchs_batches(len(dataset), BATCH))

    def check(name, batches):
        torch.testing.assert_close(dict(next(iter(batches))), expected, rtol=0, atol=0)

    race.run(
        {
            OURS: partial(build, DataLoader),
            "torch DataLoader": partial(build, data.DataLoader),
            "torch, 2 workers": partial(build, data.DataLoader, num_workers=2),
            "by hand": by_hand,
        },
        batches=len(dataset) // BATCH,
        check=check,
        targets=[Target(times, "torch DataLoader")],
    )


def pad_sequences(samples):
    return {
        key: pad_sequence([sample[key] for sample in samples], batch_first=True)
        for key in samples[0]
    }


def test_own_collate_fn(race):
    """A torch-formatted Dataset of tokens, in batches of 32 that the program pads itself."""
    dataset = tokenised(16_000 * race.scale, labels=False)[0].with_format("torch")

    def build(loader_type):
        order = torch.Generator()
        loader = loader_type(dataset, 32, True, collate_fn=pad_sequences, generator=order)
        assert loader_type is data.DataLoader or "C++ makes its samples" in loader.explain()

        def epoch():
            order.manual_seed(0)
            return loader

        return epoch

    expected = next(iter(build(data.DataLoader)()))

    def check(name, batches):
        torch.testing.assert_close(next(iter(batches)), expected, rtol=0, atol=0)

    race.run(
        {OURS: partial(build, DataLoader), "torch DataLoader": partial(build, data.DataLoader)},
        batches=len(dataset) // 32,
        check=check,
        targets=[Target(10, "torch DataLoader")],
    )


def test_packed_lines(race):
    """8 lines of 2,048 tokens. We pack in each epoch, and TRL once, beforehand."""
    dataset, lengths = tokenised(32_000 * race.scale, labels=False)
    dataset = dataset.select_columns("input_ids")

    def ours():
        tokens = bl.from_arrow(dataset)["input_ids"].replace(dtype="int64")
        return bl.Loader({"input_ids": tokens}, bl.Packed(8, LONGEST), to="torch").__iter__

    def theirs():
        from trl import pack_dataset
        from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

        collator = DataCollatorForLanguageModeling(0, padding_free=True)
        return data.DataLoader(
            pack_dataset(dataset, LONGEST), 8, True, collate_fn=collator
        ).__iter__

    def check(name, batches):
        counts = [int(batch["input_ids"].count_nonzero()) for batch in batches]
        assert np.median(counts) > 0.98 * 8 * LONGEST, name
        assert not batches.whole or sum(counts) == lengths.sum(), name

    race.run(
        {OURS: ours, "TRL": theirs},
        batches=lengths.sum() // (8 * LONGEST),
        check=check,
        targets=[Target(1, "TRL")],
    )


@pytest.mark.unscaled
def test_fine_tuning(race, tokenizer, tmp_path):
    """One epoch of a small Llama, from making the trainer to its last step. A step has about as
    many real tokens in every run, and no run drops any."""
    trl = pytest.importorskip("trl")
    dataset, lengths = tokenised(256, labels=False)
    tokens = int(lengths.sum())
    line = -(-int(lengths.max()) // 128) * 128
    lines = round(BATCH * lengths.mean() / line)
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(vocab_size=VOCABULARY, num_attention_heads=1, **sizes)
    common = {"num_train_epochs": 1, "use_cpu": True, "bf16": False, "save_strategy": "no"}
    common.update(disable_tqdm=True, per_device_train_batch_size=BATCH, learning_rate=1e-3)

    def trainer(kind, settings, model, **options):
        arguments = transformers.TrainingArguments(str(tmp_path), **{**common, **settings})
        return kind(model, arguments, collator, dataset, **options)

    def packing_trainer(model):
        settings = {"packing": True, "max_length": line, "per_device_train_batch_size": lines}
        arguments = trl.SFTConfig(
            str(tmp_path), activation_checkpointing=False, **{**common, **settings}
        )
        return trl.SFTTrainer(model, arguments, train_dataset=dataset, processing_class=tokenizer)

    grouped = {"train_sampling_strategy": "group_by_length"}
    makers = {
        _DEFAULT: partial(trainer, transformers.Trainer, {}),
        "Trainer, group_by_length": partial(trainer, transformers.Trainer, grouped),
        "TRL, packing": packing_trainer,
        OURS: partial(trainer, Trainer, {}, plan=bl.Buckets(max_tokens=BATCH * 320)),
        f"{OURS}, Packed": partial(trainer, Trainer, {}, plan=bl.Packed(lines, line)),
    }

    def run_all():
        trainer(
            transformers.Trainer, {"max_steps": 1}, transformers.LlamaForCausalLM(config)
        ).train()
        figures = {}
        for name, make in makers.items():
            torch.manual_seed(0)
            model = transformers.LlamaForCausalLM(config)
            start = time.perf_counter()
            output = make(model).train()
            speed = tokens / (time.perf_counter() - start)
            # The tokens are random, so that is the loss of any run that really computes one.
            assert output.training_loss == pytest.approx(np.log(VOCABULARY), rel=0.02), name
            figures[name] = {"real_tokens_a_second": speed, "steps": output.global_step}
        return figures

    figures = race.measure(run_all)
    widths = np.random.default_rng(0).choice(lengths, (1000, BATCH)).max(axis=1)
    race.note(fine_tuning=figures, padding_of_random_batches=1 - lengths.mean() / widths.mean())
    speeds = {name: each["real_tokens_a_second"] for name, each in figures.items()}
    for times, peer, ours in [
        Target(2, _DEFAULT),
        Target(1, "Trainer, group_by_length"),
        Target(1, "TRL, packing"),
        Target(1, "TRL, packing", f"{OURS}, Packed"),
    ]:
        what = f"real tokens a second, {ours} against {peer}"
        race.record(what, speeds[ours] / speeds[peer], at_least=times, unit="x")


@pytest.mark.unscaled
def test_preference_tuning(race, tmp_path):
    """One epoch of DPO with a small Llama, from making the trainer to its last step. A step has
    about as many real tokens in both runs, and ours includes measuring the rows. A much smaller
    set has too few batches to fill more than two or three buckets."""
    trl = pytest.importorskip("trl")
    tokenizer, random = transformers.ByT5Tokenizer(), np.random.default_rng(0)

    def texts(log_mean):
        lengths = np.clip(random.lognormal(log_mean, 0.68, 512).astype(int), 2, 500)
        return [random.integers(97, 123, n, np.uint8).tobytes().decode() for n in lengths]

    columns = {"prompt": texts(4.0), "chosen": texts(5.0), "rejected": texts(5.0)}
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=1, **sizes)

    class DPOTrainer(TrainerMixin, trl.DPOTrainer):
        pass

    def train(kind, max_steps=-1, **options):
        settings = {"num_train_epochs": 1, "use_cpu": True, "bf16": False, "save_strategy": "no"}
        arguments = trl.DPOConfig(str(tmp_path), disable_tqdm=True, max_steps=max_steps, **settings)
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(config)
        given = {"train_dataset": datasets.Dataset.from_dict(columns), **options}
        start = time.perf_counter()
        trainer = kind(model, copy.deepcopy(model), arguments, processing_class=tokenizer, **given)
        output = trainer.train()
        seconds, tokens = time.perf_counter() - start, trainer.state.log_history[-1]["num_tokens"]
        # The model starts as its reference, so that is the loss of any run that computes one.
        assert output.training_loss == pytest.approx(np.log(2), rel=0.02)
        speed = tokens / seconds
        return {"real_tokens_a_second": speed, "tokens": tokens, "steps": output.global_step}

    def run_all():
        train(trl.DPOTrainer, max_steps=1)
        return {
            "DPOTrainer": train(trl.DPOTrainer),
            OURS: train(DPOTrainer, plan=bl.Buckets(max_tokens=6500)),
        }

    figures = race.measure(run_all)
    theirs, ours = figures["DPOTrainer"], figures[OURS]
    assert ours["tokens"] == theirs["tokens"]
    race.note(preference_tuning=figures)
    ratio = ours["real_tokens_a_second"] / theirs["real_tokens_a_second"]
    race.record(f"real tokens a second, {OURS} against DPOTrainer", ratio, at_least=1.5, unit="x")
