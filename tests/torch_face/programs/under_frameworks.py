"""Runs every kind of loader under Lightning or Accelerate, and writes down the rows that came.

Started by torchrun, from test_lightning_accelerate.py.
"""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

import torch
from torch.utils import data

import batchloom as bl
from batchloom.torch import BatchSampler, DataLoader

ROWS, BATCH_SIZE = 48, 4
FOLDER = Path(sys.argv[2])
rows = torch.arange(ROWS)
dataset = data.TensorDataset(rows)
lengths = rows % 7 + 1
seen = defaultdict(list)


def record(label, batch):
    seen[label] += (batch["row"] if isinstance(batch, dict) else batch[0]).tolist()


def buckets():
    return BatchSampler(bl.Buckets(max_tokens=20), lengths, world_size=None)


def native(world_size=None):
    return bl.Loader({"row": rows}, bl.Shuffled(BATCH_SIZE), to="torch", world_size=world_size)


def under_lightning():
    import lightning

    lightning.seed_everything(0)  # predict shards a shuffled order that each rank draws itself

    class Model(lightning.LightningModule):
        def __init__(self, label):
            super().__init__()
            self.label, self.layer = label, torch.nn.Linear(1, 1)

        def training_step(self, batch, step):
            record(f"{self.label}/fit {self.current_epoch}", batch)
            return self.layer(torch.ones(1)).sum()

        def validation_step(self, batch, step):
            record(f"{self.label}/validate", batch)

        def predict_step(self, batch, step):
            record(f"{self.label}/predict", batch)
            return 0

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    # All are built before the process group exists, as in most scripts.
    kinds = {
        "Loader": native,
        "DataLoader": lambda: DataLoader(dataset, BATCH_SIZE, shuffle=True),
        "DataLoader with workers": lambda: DataLoader(
            dataset, BATCH_SIZE, shuffle=True, num_workers=1
        ),
        "DataLoader on torch's path": lambda: DataLoader(
            [(row,) for row in rows], BATCH_SIZE, shuffle=True
        ),
        "BatchSampler": lambda: DataLoader(dataset, batch_sampler=buckets()),
    }
    loaders = {name: [make() for _ in range(4)] for name, make in kinds.items()}
    for name, (fitted, resumed, validated, predicted) in loaders.items():

        def trainer(name=name, **options):
            return lightning.Trainer(
                accelerator="cpu",
                devices=2,
                strategy="ddp",
                max_epochs=3,
                logger=False,
                enable_progress_bar=False,
                enable_model_summary=False,
                enable_checkpointing=bool(options),
                use_distributed_sampler=name != "BatchSampler",
                **options,
            )

        saving = lightning.pytorch.callbacks.ModelCheckpoint(
            FOLDER / name, "{step}", every_n_train_steps=1, save_top_k=-1
        )
        first = trainer(callbacks=[saving])
        first.fit(Model(name), fitted)
        seen[f"{name}/path"] = getattr(first.train_dataloader, "explain", str)()
        middle = first.num_training_batches + 2
        trainer().fit(
            Model(f"{name} resumed"), resumed, ckpt_path=FOLDER / name / f"step={middle}.ckpt"
        )
        trainer().validate(Model(name), validated, verbose=False)
        trainer().predict(Model(name), predicted)

    checkpoint = FOLDER / "Loader/step=2.ckpt"
    trainer("Loader").fit(Model("resized"), native(world_size=1), ckpt_path=checkpoint)


def under_accelerate():
    from accelerate import Accelerator

    too_early = native()
    len(too_early)
    accelerator = Accelerator(cpu=True)
    try:
        next(iter(too_early))
    except ValueError as error:
        seen["warnings"].append(str(error))
    kinds = {
        "Loader": native(),
        "DataLoader": DataLoader(dataset, BATCH_SIZE, shuffle=True),
        "as_stock": DataLoader(dataset, BATCH_SIZE, shuffle=True).as_stock(),
        "BatchSampler": data.DataLoader(
            dataset, batch_sampler=BatchSampler(bl.Shuffled(BATCH_SIZE), ROWS)
        ),
    }
    prepared = {name: accelerator.prepare(loader) for name, loader in kinds.items()}
    prepared["buckets"] = data.DataLoader(dataset, batch_sampler=buckets())
    for name, loader in prepared.items():
        for epoch in range(3):
            for batch in loader:
                record(f"{name}/fit {epoch}", batch)
                accelerator.wait_for_everyone()  # which hangs unless the steps are equal
    seen["as_stock/path"] = "_fetcher" in vars(prepared["as_stock"].dataset)


{"lightning": under_lightning, "accelerate": under_accelerate}[sys.argv[1]]()
(FOLDER / f"rank{os.environ['RANK']}.json").write_text(json.dumps(seen))
torch.distributed.destroy_process_group()
