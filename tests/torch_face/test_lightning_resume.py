"""Lightning resumed from each kind of checkpoint that it writes, against an unbroken run."""

import logging
from itertools import groupby

import pytest

import batchloom as bl

torch, lightning = pytest.importorskip("torch"), pytest.importorskip("lightning")
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils import data

from batchloom.torch import BatchSampler, DataLoader

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = torch.arange(20)
DATASET = data.TensorDataset(ROWS)


def sampler():
    return BatchSampler(bl.Shuffled(2), len(ROWS))


LOADERS = {
    "Loader": lambda: bl.Loader({"row": ROWS}, bl.Shuffled(2), to="torch"),
    "BatchSampler, workers": lambda: DataLoader(DATASET, batch_sampler=sampler(), num_workers=1),
    "torch's loader": lambda: data.DataLoader(DATASET, batch_sampler=sampler(), num_workers=1),
    "RandomSampler": lambda: DataLoader(DATASET, 2, shuffle=True),
}
# The options of ModelCheckpoint and of the trainer.
CHECKPOINTS = {
    "at an epoch's end": ({}, {"limit_val_batches": 0}),
    "after validation": ({}, {}),
    "after validation in mid-epoch": ({}, {"val_check_interval": 4}),
    "every few steps": ({"every_n_train_steps": 2}, {"limit_val_batches": 0}),
    "at a validated epoch's end": ({"save_on_train_epoch_end": True}, {}),
    "before a validated epoch's end": ({"save_on_train_epoch_end": False}, {}),
}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []
        self.validated_after = []

    def training_step(self, batch, step):
        rows = batch["row"] if isinstance(batch, dict) else batch[0]
        self.seen.append((self.current_epoch, rows.tolist()))
        return self.weight * 1

    def validation_step(self, batch, step):
        self.validated_after.append(len(self.seen))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(loader, callbacks=(), checkpoint=None, **options):
    """The trainer, and the batches of each epoch."""
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu",
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        num_sanity_val_steps=0,
        **quiet,
        **options,
    )
    trainer.fit(model := Model(), loader, data.DataLoader([0]), ckpt_path=checkpoint)
    return trainer, model.seen


def by_epoch(seen):
    return [[rows for _, rows in steps] for _, steps in groupby(seen, lambda step: step[0])]


def assert_goes_on(name, resumed, unbroken):
    resumed, unbroken = by_epoch(resumed), by_epoch(unbroken)
    if name == "RandomSampler":  # which is as torch's: Lightning does not restore its generator,
        if len(resumed[0]) == 1:  # and under max_steps takes one more batch in an epoch that ended
            del resumed[0], unbroken[-1][-1]
        resumed, unbroken = (list(map(len, epochs)) for epochs in (resumed, unbroken))
    assert resumed == unbroken


@pytest.mark.parametrize(("limit", "batches"), [("max_epochs", 10), ("max_steps", 8)])
@pytest.mark.parametrize("kind", CHECKPOINTS)
@pytest.mark.parametrize("name", LOADERS)
def test_the_rest_of_the_run_is_that_of_an_unbroken_one(name, kind, limit, batches, tmp_path):
    saving, options = CHECKPOINTS[kind]
    options = {limit: 3 if limit == "max_epochs" else 3 * batches, **options}
    options["limit_train_batches"] = batches
    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **saving)
    _, whole = fit(LOADERS[name](), [saver], **options)

    steps = [step for step in (batches, batches + 4) if (tmp_path / f"step={step}.ckpt").exists()]
    assert steps
    for step in steps:
        _, rest = fit(LOADERS[name](), checkpoint=tmp_path / f"step={step}.ckpt", **options)
        assert_goes_on(name, rest, whole[step:])


@pytest.mark.parametrize("steps", [14, 20])
@pytest.mark.parametrize("name", ["Loader", "BatchSampler, workers"])
def test_a_checkpoint_that_is_saved_after_fitting(name, steps, tmp_path):
    options = {"limit_val_batches": 0}
    _, whole = fit(LOADERS[name](), max_steps=40, **options)
    fit(LOADERS[name](), max_steps=steps, **options)[0].save_checkpoint(tmp_path / "last.ckpt")
    _, rest = fit(LOADERS[name](), checkpoint=tmp_path / "last.ckpt", max_steps=40, **options)
    assert_goes_on(name, rest, whole[steps:])


def test_a_loader_counts_on_from_its_own_epoch_under_each_new_trainer():
    loader = LOADERS["Loader"]()
    loader.set_epoch(5)
    runs = [fit(loader, max_epochs=2) for _ in range(2)]
    rows = [row for _, seen in runs for _, batch in seen for row in batch]
    assert rows == [row for epoch in range(5, 9) for row in bl.Permutation(20, epoch=epoch)]


def of_ranks(rank, world_size):
    return bl.Loader({"row": ROWS}, bl.Shuffled(2), to="torch", rank=rank, world_size=world_size)


@pytest.mark.parametrize("saving", [{"every_n_train_steps": 1}, {"save_on_train_epoch_end": False}])
@pytest.mark.parametrize(("before", "step", "now"), [(1, 4, 3), (1, 1, 4), (1, 6, 2), (3, 2, 1)])
def test_an_epoch_is_finished_on_another_world_size(before, step, now, saving, tmp_path):
    """Each rank has a trainer to itself, which counts steps as it would among the others."""
    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **saving)
    often = {} if "every_n_train_steps" in saving else {"val_check_interval": 1}
    fit(of_ranks(0, before), [saver], max_epochs=1, **often)
    taken = [list(of_ranks(rank, before))[:step] for rank in range(before)]
    first, second = [row for own in taken for batch in own for row in batch["row"].tolist()], []
    for rank in range(now):
        checkpoint = tmp_path / f"step={step}.ckpt"
        trainer, seen = fit(of_ranks(rank, now), checkpoint=checkpoint, max_epochs=2)
        rest, following = by_epoch(seen)
        first += [row for batch in rest for row in batch]
        second += [row for batch in following for row in batch]
        assert trainer.lightning_module.validated_after == [len(rest), len(seen)]
    assert sorted(first) == sorted(second) == ROWS.tolist()


def test_a_new_trainer_goes_on_from_a_state_in_mid_epoch():
    loader, unbroken = LOADERS["Loader"](), LOADERS["Loader"]()
    loader.seek(0, 4)
    expected = [[batch["row"].tolist() for batch in unbroken] for _ in range(2)]
    assert by_epoch(fit(loader, max_epochs=2)[1]) == [expected[0][4:], expected[1]]


@pytest.mark.parametrize("name", ["Loader", "torch's loader"])
def test_a_trainer_that_stopped_in_mid_epoch_takes_a_whole_epoch_of_a_new_loader(name):
    trainer, seen = fit(LOADERS[name](), max_steps=4, limit_val_batches=0)
    trainer.fit_loop.epoch_loop.max_steps = 14
    trainer.fit(trainer.lightning_module, LOADERS[name]())
    (epoch,) = by_epoch(seen[4:])
    assert sorted(row for batch in epoch for row in batch) == ROWS.tolist()
