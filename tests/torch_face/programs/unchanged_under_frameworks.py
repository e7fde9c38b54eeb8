"""Lightning and Accelerate on several ranks, first as they are and then after `install()`."""

import os

import lightning
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from torch.utils import data

import batchloom.torch
from batchloom.torch._fast_path import FastPath


class Pairs(data.Dataset):
    def __init__(self):
        self.x = torch.arange(45.0)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, row):
        return self.x[row : row + 1], row


class Model(lightning.LightningModule):
    def __init__(self, seen):
        super().__init__()
        self.seen, self.layer = seen, torch.nn.Linear(1, 1)

    def training_step(self, batch, step):
        self.seen.append((batch[1].tolist(), torch.rand(1).item()))
        return self.layer(batch[0]).sum()

    validation_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.001)


def run():
    torch.manual_seed(0)
    seen = []
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=2,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=False,
    )
    persistent = data.DataLoader(Pairs(), 4, num_workers=1, persistent_workers=True)
    trainer.fit(Model(seen), data.DataLoader(Pairs(), 4, shuffle=True), persistent)
    loaders = [trainer.train_dataloader, trainer.val_dataloaders]
    for options in ({}, {"use_seedable_sampler": True}, {"split_batches": True}):
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options))
        loader = accelerator.prepare(data.DataLoader(Pairs(), 4, shuffle=True))
        seen += [(rows.tolist(), torch.rand(1).item()) for _ in range(2) for _, rows in loader]
        loaders.append(loader.base_dataloader)
    return seen, [FastPath.of(each).explanation for each in loaders]


theirs, _ = run()
batchloom.torch.install()
ours, paths = run()
assert ours == theirs
assert all(path.startswith("C++") for path in paths), paths
print(f"rank {os.environ['RANK']}: {len(ours)} batches")
torch.distributed.destroy_process_group()
