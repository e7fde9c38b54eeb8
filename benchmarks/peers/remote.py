"""Loaders that stream from S3, each with a writer of its own format.

`python -m peers.remote` times one epoch for each line `NAME KIND URL CACHE WORKERS SECONDS` of its
input, from opening the data on and for at most so long. Each runs in a fork, which has the imports
but no connection or mapping.
A row of the kind "tokens" is a line of uint16, and one of "jpeg" a file and its label.
"""

import atexit
import gc
import io
import json
import multiprocessing
import os
import sys
import time
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch
from torch.utils.data import DataLoader

import batchloom as bl

LENGTH, SIDE, SHARD_BYTES = 2048, 224, 8 << 20
BATCH_SIZES = {"tokens": 32, "jpeg": 64}
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def decoder(kind):
    """From a row's bytes to its tensor. The JPEG goes through the usual ImageNet recipe."""
    if kind == "tokens":
        return lambda data: torch.from_numpy(np.frombuffer(data, np.uint16).astype(np.int64))
    from PIL import Image
    from torchvision import transforms

    steps = [transforms.RandomResizedCrop(SIDE), transforms.RandomHorizontalFlip()]
    recipe = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    return lambda data: recipe(Image.open(io.BytesIO(data)).convert("RGB"))


def shards_of(rows):
    count = -(-sum(map(len, rows)) // SHARD_BYTES)
    return np.array_split(np.arange(len(rows)), count)


class Batchloom:
    MODULES = ("s3fs", "batchloom.io._internal", "batchloom.io._remote.saved")

    @staticmethod
    def write(kind, rows, folder):
        if kind == "jpeg":
            recipe = {"crop": "random_resized", "flip": True, "mean": MEAN, "std": STD}
            data = {"x": bl.Images(rows, size=SIDE, **recipe), "y": np.arange(len(rows))}
        else:  # as documents, which it packs into lines itself
            tokens = np.frombuffer(b"".join(rows), np.uint16)
            offsets = np.r_[0 : len(tokens) : 700, len(tokens)]
            data = {"x": bl.Ragged(tokens, offsets, dtype="int64")}
        bl.save(folder, data, shard_bytes=SHARD_BYTES)

    @staticmethod
    def open(kind, url, cache, workers):
        size = BATCH_SIZES[kind]
        plan = bl.Shuffled(size) if kind == "jpeg" else bl.Chunks(size, LENGTH)
        data = bl.load(url, cache=bl.io.Cache(cache, max_bytes=2**36))
        return bl.Loader(data, bl.ByShard(plan), to="torch")


class Mosaic:
    MODULES = ("streaming",)

    @staticmethod
    def write(kind, rows, folder):
        from streaming import MDSWriter

        columns = {"x": "bytes", "y": "int"}
        with MDSWriter(out=str(folder), columns=columns, size_limit=SHARD_BYTES) as writer:
            for number, row in enumerate(rows):
                writer.write({"x": row, "y": number})

    @staticmethod
    def open(kind, url, cache, workers):
        from streaming import StreamingDataset

        decode, size = decoder(kind), BATCH_SIZES[kind]

        class Decoded(StreamingDataset):
            def __getitem__(self, row):
                sample = super().__getitem__(row)
                return {"x": decode(sample["x"]), "y": sample["y"]}

        dataset = Decoded(remote=url, local=cache, shuffle=True, batch_size=size)
        dataset.streams[0]._downloader.clean_up()  # or workers share its connection, and mix shards
        return DataLoader(dataset, size, num_workers=workers)


class Litdata:
    MODULES = ("litdata",)

    @staticmethod
    def write(kind, rows, folder):
        from litdata.streaming import Cache, TokensLoader

        loader = TokensLoader() if kind == "tokens" else None
        writer = Cache(str(folder), chunk_bytes=SHARD_BYTES, item_loader=loader)
        for number, row in enumerate(rows):
            writer[number] = np.frombuffer(row, np.uint16) if loader else {"x": row, "y": number}
        writer.done()
        writer.merge()

    @staticmethod
    def open(kind, url, cache, workers):
        from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
        from litdata.streaming import downloader

        downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # the local server has no TLS
        decode, loader = decoder(kind), TokensLoader(LENGTH) if kind == "tokens" else None

        def transform(sample):
            return {"x": decode(sample)} if loader else {**sample, "x": decode(sample["x"])}

        options = {"cache_dir": cache, "item_loader": loader, "transform": transform}
        dataset = StreamingDataset(url, shuffle=True, **options)
        return StreamingDataLoader(dataset, batch_size=BATCH_SIZES[kind], num_workers=workers)


class WebDataset:
    """It reads the bucket over HTTP, which is quicker than a pipe from a command of S3's."""

    MODULES = ("webdataset", "s3fs")

    @staticmethod
    def write(kind, rows, folder):
        from webdataset import TarWriter

        folder.mkdir()
        for shard, numbers in enumerate(shards_of(rows)):
            with TarWriter(str(folder / f"{shard:04}.tar")) as writer:
                for number in numbers:
                    label = {"cls": int(number)} if kind == "jpeg" else {}
                    writer.write({"__key__": str(number), "bin": rows[number], **label})

    @staticmethod
    def open(kind, url, cache, workers):
        import s3fs
        import webdataset

        decode, system = decoder(kind), s3fs.S3FileSystem()
        urls = [f"{system.s3.meta.endpoint_url}/{path}" for path in system.ls(url)]
        dataset = webdataset.WebDataset(urls, shardshuffle=100, empty_check=False).shuffle(1000)
        dataset = dataset.map(lambda row: {"x": decode(row["bin"]), "y": int(row.get("cls", 0))})
        return DataLoader(dataset, BATCH_SIZES[kind], num_workers=workers)


class Datasets:
    MODULES = ("datasets", "s3fs")

    @staticmethod
    def write(kind, rows, folder):
        import pyarrow
        from pyarrow import parquet

        folder.mkdir()
        for shard, numbers in enumerate(shards_of(rows)):
            table = pyarrow.table({"x": [rows[number] for number in numbers], "y": numbers})
            parquet.write_table(table, folder / f"{shard:04}.parquet", compression="none")

    @staticmethod
    def open(kind, url, cache, workers):
        import datasets

        decode = decoder(kind)
        options = {"data_files": f"{url}/*.parquet", "split": "train", "cache_dir": cache}
        dataset = datasets.load_dataset("parquet", streaming=True, **options).shuffle(seed=0)
        dataset = dataset.map(lambda row: {"x": decode(row["x"])})
        # fsspec's clients do not survive a fork.
        start = import_module("fsspec").get_filesystem_class("s3").clear_instance_cache
        return DataLoader(
            dataset, BATCH_SIZES[kind], num_workers=workers, worker_init_fn=lambda _: start()
        )


LOADERS = {
    "batchloom": Batchloom,
    "mosaicml-streaming": Mosaic,
    "litdata": Litdata,
    "webdataset": WebDataset,
    "datasets": Datasets,
}


def mosaic_order(shard_rows, hosts, batch_size):
    """The rows of an epoch under its default shuffle, by host, step and entry."""
    from streaming.base.partition import get_partitions
    from streaming.base.shuffle import get_shuffle

    places = get_partitions("relaxed", int(shard_rows.sum()), hosts, hosts, 1, 1, batch_size, 0)
    rows = get_shuffle("py1e", shard_rows, hosts, 9176, 0, max(4_000_000 // hosts, 1 << 18))
    return rows[places.reshape(hosts, -1, batch_size)]


def installed():
    return {name: each for name, each in LOADERS.items() if all(map(find_spec, each.MODULES))}


def time_epoch(answers, name, kind, url, cache, workers, limit):
    begun, cpu, first, rows = time.perf_counter(), time.process_time(), None, 0
    for batch in LOADERS[name].open(kind, url, cache, int(workers)):
        first = first or time.perf_counter() - begun
        rows += len(batch["x"])
        if time.perf_counter() - begun > float(limit):
            break
    seconds, cpu = time.perf_counter() - begun, time.process_time() - cpu
    form = [str(batch["x"].dtype), *batch["x"].shape[1:]]
    figures = {"seconds": seconds, "first": first, "cpu": cpu, "rows": rows, "form": form}
    print(json.dumps(figures), file=answers, flush=True)
    atexit._run_exitfuncs()  # as a fork does not, though Mosaic frees its shared memory there
    os._exit(0)  # with no wait for the threads of an epoch that was cut short


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # for what the peers print
    for loader in installed().values():
        for module in loader.MODULES:
            import_module(module)
    decoder("jpeg")  # for its imports
    torch.set_num_threads(1)
    gc.freeze()
    for line in sys.stdin:
        fork = multiprocessing.get_context("fork").Process
        (epoch := fork(target=time_epoch, args=(answers, *line.split()))).start()
        epoch.join()
        if epoch.exitcode:
            sys.exit(f"failed: {line}")


if __name__ == "__main__":
    main()
