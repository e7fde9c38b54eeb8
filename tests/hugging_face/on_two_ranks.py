"""Both ranks of `test_two_ranks.py`. They are forked, so that the libraries are imported once."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny_models as tiny
import torch
import transformers
import trl

import batchloom as bl
from batchloom.transformers import Trainer, TrainerMixin

CLASSIFIER = transformers.AutoModelForSequenceClassification
TOKENIZER = tiny.byte_tokenizer()


def trainer(model, arguments, dataset, plan, **options):
    own = Trainer(
        model, arguments, train_dataset=dataset, processing_class=TOKENIZER, plan=plan, **options
    )
    assert arguments.world_size == 2
    return own


def filler_never_trains(folder):
    regression = tiny.model("bert", CLASSIFIER, num_labels=1)
    for model, dataset, plan, settings in [
        (tiny.model(), tiny.dataset(7), bl.Shuffled(1), {}),
        (tiny.model(), tiny.dataset(7), bl.Shuffled(1), {"average_tokens_across_devices": False}),
        (tiny.model(), tiny.dataset(7), bl.Packed(1, 20), {}),
        (regression, tiny.dataset(7, label=np.linspace(0, 1, 7).tolist()), bl.Shuffled(1), {}),
    ]:
        expected = tiny.after_one_step(model, dataset)
        own = trainer(model, tiny.one_plain_step(folder, **settings), dataset, plan)
        assert own.get_train_dataloader().loader.report().filler, plan
        metrics = own.train().metrics
        tiny.assert_same_weights(model, expected)
        rows = metrics["train_samples_per_second"] * metrics["train_runtime"]
        assert rows == pytest.approx(7, 1e-3)


def trl_counts_and_weighs_real_tokens(folder):
    class SFTTrainer(TrainerMixin, trl.SFTTrainer):
        pass

    for plan in bl.Shuffled(1), bl.Packed(1, 20):
        model, dataset = tiny.model(), tiny.dataset(7)
        expected = tiny.after_one_step(model, dataset)
        arguments = tiny.one_plain_step(folder, kind=trl.SFTConfig, **tiny.no_checkpointing())
        own = SFTTrainer(model, arguments, None, dataset, processing_class=TOKENIZER, plan=plan)
        own.train()
        tiny.assert_same_weights(model, expected)
        assert own.state.log_history[-1]["num_tokens"] == sum(map(len, dataset["input_ids"]))


def every_pair_weighs_the_same(folder):
    class DPOTrainer(TrainerMixin, trl.DPOTrainer):
        pass

    def make(plan, **settings):
        settings.update(kind=trl.DPOConfig, **tiny.no_checkpointing())
        given = {"train_dataset": tiny.pairs(11), "processing_class": tiny.ending_tokenizer()}
        arguments = tiny.one_plain_step(folder, **settings)
        return DPOTrainer(tiny.model(), tiny.model(rms_norm_eps=1.0), arguments, **given, plan=plan)

    alone = make(None)
    whole = alone.data_collator(alone.train_dataset.to_list())
    alone.compute_loss(alone.model, whole).backward()
    torch.optim.SGD(alone.model.parameters(), lr=1).step()
    for plan in bl.Buckets(max_tokens=150, boundaries=[16, 22, 30]), bl.Shuffled(1):
        own = make(plan)
        sizes = own.accelerator.gather(
            torch.tensor([[b.samples for b in own.get_train_dataloader()]])
        )
        assert (sizes[0] != sizes[1]).any(), plan
        own.train()
        tiny.assert_same_weights(own.model, alone.model)
        assert own.state.log_history[-1]["num_tokens"] == whole["attention_mask"].sum()


def a_collators_filler_never_trains(folder):
    collator = transformers.DataCollatorForLanguageModeling(TOKENIZER, mlm=False)
    model, dataset = tiny.model(), tiny.dataset(7)
    expected = tiny.after_one_step(model, dataset)
    options = {"data_collator": lambda rows: collator(rows)}
    trainer(model, tiny.one_plain_step(folder), dataset, bl.Shuffled(1), **options).train()
    tiny.assert_same_weights(model, expected)


def each_row_is_evaluated_once_in_order(folder):
    classifier = tiny.model("bert", CLASSIFIER, num_labels=16).eval()
    arguments = tiny.arguments(folder, per_device_eval_batch_size=3)
    for rows in (1, 6, 8, 10):  # a rank with none, no short batch, and a short one on each rank
        dataset = tiny.dataset(rows, label=range(rows))
        own = trainer(classifier, arguments, None, bl.Buckets(4))
        logits, labels, metrics = own.predict(dataset)
        assert labels.tolist() == list(range(rows))
        alone = [classifier(torch.tensor([ids])).logits[0].detach() for ids in dataset["input_ids"]]
        np.testing.assert_allclose(logits, torch.stack(alone), atol=1e-5)
        loss = pytest.approx(tiny.mean_loss(classifier, dataset).item(), rel=1e-5)
        assert metrics["test_loss"] == loss
        assert own.evaluate(dataset)["eval_loss"] == loss

    model, dataset = tiny.model().eval(), tiny.dataset(8)
    _, labels, metrics = trainer(model, arguments, None, bl.Packed(2, 24)).predict(dataset)
    assert [row[row != -100].tolist() for row in labels] == [
        ids[1:] for ids in dataset["input_ids"]
    ]
    assert metrics["test_loss"] == pytest.approx(tiny.mean_loss(model, dataset).item(), rel=1e-5)


def a_run_resumes_exactly(folder):
    def run(checkpoint):
        arguments = tiny.arguments(folder, num_train_epochs=2, save_strategy="steps", save_steps=5)
        own = Trainer(
            tiny.model("gpt2"), arguments, train_dataset=tiny.dataset(30), plan=bl.Packed(2, 24)
        )
        own.train(checkpoint)
        assert 5 < own.state.max_steps < 10
        torch.distributed.barrier()
        return own.model

    tiny.assert_same_weights(run(None), run(str(folder / "checkpoint-5")), tolerance=0)


def main(rank, folder):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    for check in (
        filler_never_trains,
        trl_counts_and_weighs_real_tokens,
        every_pair_weighs_the_same,
        a_collators_filler_never_trains,
        each_row_is_evaluated_once_in_order,
        a_run_resumes_exactly,
    ):
        check(folder)
        print(f"\npassed {check.__name__}\n", flush=True)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, (Path(sys.argv[1]),), 2, start_method="fork")
