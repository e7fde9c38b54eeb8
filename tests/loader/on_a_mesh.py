"""The four ranks of `test_model_parallel.py`, which write down the rows that each loader gives.

They are forked, so that the libraries are imported once.
"""

import gc
import json
import os
import pickle
import sys
from pathlib import Path

import accelerate
import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy
from torch import distributed
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

import batchloom as bl
from batchloom.torch import BatchSampler

RANKS, ROWS = 4, torch.arange(24)


def loader(**options):
    return bl.Loader({"row": ROWS}, bl.Shuffled(3), to="torch", **options)


def rows(batches):
    return [row for batch in batches for row in batch["row"].tolist()]


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(torch.nn.Linear(1, 4), torch.nn.Linear(4, 1))
        self.whole, self.seen = [pickle.loads(pickle.dumps(self.layers))], []

    def configure_model(self):
        if self.device_mesh is not None:
            split = {"0": parallel.ColwiseParallel(), "1": parallel.RowwiseParallel()}
            parallel.parallelize_module(self.layers, self.device_mesh["tensor_parallel"], split)

    def training_step(self, batch, step):
        self.seen.append(batch)
        inputs = batch["row"][:, None].float()
        outputs = self.layers(inputs)
        torch.testing.assert_close(outputs + 0, self.whole[0](inputs))
        return outputs.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0)


def fitted(strategy, batches):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=1 if strategy == "auto" else RANKS,
        strategy=strategy,
        max_epochs=1,
        enable_checkpointing=False,
        use_distributed_sampler=False,
        **quiet,
    )
    trainer.fit(model := Model(), batches)
    return rows(model.seen)


def beside(*_alive):
    gc.collect()  # the meshes of earlier cases
    try:
        return rows(loader())
    except ValueError as error:
        return str(error)


def mesh_of(**sizes):
    return init_device_mesh("cpu", tuple(sizes.values()), mesh_dim_names=tuple(sizes))


def on_mesh(shape, names):
    return beside(init_device_mesh("cpu", shape, mesh_dim_names=names))


def after_freezing(mesh):
    made = loader()
    gc.freeze()
    try:
        return beside(mesh, made, init_device_mesh("cpu", (RANKS,)))
    finally:
        gc.unfreeze()


def cases():
    early = loader()
    yield "no mesh", rows(loader())
    yield "dp, tp", on_mesh((2, 2), ("dp", "tp"))
    yield "pp, dp", on_mesh((2, 2), ("pp", "dp"))
    yield "dp, cp", on_mesh((1, 2, 2), ("odd", "dp_shard", "cp"))
    yield "tp", on_mesh((4,), ("tp",))
    yield "hybrid shards", on_mesh((2, 2), ("replicate", "shard"))
    yield "one unnamed dimension", on_mesh((4,), None)
    yield "unnamed", on_mesh((2, 2), None)
    yield "unknown name", on_mesh((2, 2), ("rack", "tp"))
    yield "experts", beside(mesh_of(fsdp=4), mesh_of(efsdp=2, ep=2))
    yield "replicated heads", beside(mesh_of(tp=4), mesh_of(tp=2, unit_replicate=2))
    pairs, _ = distributed.new_subgroups(2)
    yield "part of the ranks", beside(DeviceMesh.from_group(pairs, "cpu", mesh_dim_names=("tp",)))
    yield "frozen heap", after_freezing(mesh_of(dp=2, tp=2))

    unnamed, layer = init_device_mesh("cpu", (RANKS,)), torch.nn.Linear(4, 4)
    yield (
        "unnamed tp",
        beside(parallel.parallelize_module(layer, unnamed, parallel.ColwiseParallel())),
    )
    yield "unnamed FSDP", beside(fully_shard(torch.nn.Linear(4, 4), mesh=unnamed))

    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("rack", "host"))
    grouped = loader(group=mesh["rack"].get_group())
    yield "group, pickled", rows(pickle.loads(pickle.dumps(grouped)))
    yield "group", rows(grouped)
    yield "rank and world_size", rows(loader(rank=mesh.get_local_rank("rack"), world_size=2))

    del mesh
    gc.collect()
    # As an Accelerator does it, which takes such a configuration only on GPUs.
    mesh = accelerate.ParallelismConfig(dp_shard_size=2, cp_size=2).get_device_mesh("cpu")
    yield "Accelerate", rows(loader())

    del mesh
    gc.collect()
    sizes = {"data_parallel_size": 2, "tensor_parallel_size": 2}
    strategy = lightning.fabric.strategies.ModelParallelStrategy(lambda model, _: model, **sizes)
    lightning.Fabric(accelerator="cpu", devices=RANKS, strategy=strategy).launch()
    yield "Fabric", rows(loader())

    # From here on earlier meshes stay alive, but a trainer's word counts for more.
    yield "Lightning", fitted(ModelParallelStrategy(**sizes), early)
    sampler = BatchSampler(bl.Shuffled(3), len(ROWS), world_size=None)
    stock = torch.utils.data.DataLoader([{"row": row} for row in ROWS], batch_sampler=sampler)
    yield "Lightning, BatchSampler", fitted(ModelParallelStrategy(**sizes), stock)
    yield "Lightning, tp", fitted(ModelParallelStrategy(1, RANKS), loader())
    yield "Lightning, DDP", fitted(DDPStrategy(), loader())
    yield "Lightning, one device", fitted("auto", loader())
    yield "meshes that disagree", on_mesh((4,), ("tp",))


def main(rank, folder):
    sizes = {"WORLD_SIZE": str(RANKS), "LOCAL_WORLD_SIZE": str(RANKS)}
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), GROUP_RANK="0", **sizes)
    os.environ["TORCHELASTIC_RUN_ID"] = "test"  # so that Lightning starts no processes
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    (folder / f"rank{rank}.json").write_text(json.dumps(dict(cases())))
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, (Path(sys.argv[1]),), RANKS, start_method="fork")
