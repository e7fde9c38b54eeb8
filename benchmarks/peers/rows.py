"""Ways to give shuffled batches of arrays as torch tensors. Each returns an epoch function."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch.utils import data


def tensors_of(columns):
    return [torch.from_numpy(column) for column in columns.values()]


def torchs_batches(rows, batch_size):
    """The rows of each batch of a shuffling DataLoader whose generator has the seed 0."""
    generator = torch.Generator().manual_seed(0)
    torch.empty((), dtype=torch.int64).random_(generator=generator)  # its base seed
    order = torch.randperm(rows, generator=generator).numpy()
    return (order[first : first + batch_size] for first in range(0, rows, batch_size))


def data_loader(columns, batch_size, workers=0, kind=data.DataLoader):
    dataset = data.TensorDataset(*tensors_of(columns))
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    return kind(dataset, batch_size, shuffle=True, **options).__iter__


class _Batched(data.TensorDataset):
    def __getitems__(self, indices):
        rows = torch.tensor(indices)
        return [tensor.index_select(0, rows) for tensor in self.tensors]


def batched_data_loader(columns, batch_size):
    return data.DataLoader(
        _Batched(*tensors_of(columns)), batch_size, shuffle=True, collate_fn=list
    ).__iter__


def numpy_take(columns, batch_size, subset=None):
    arrays, random = list(columns.values()), np.random.default_rng(0)
    shuffled = len(arrays[0]) if subset is None else np.array(subset)

    def epoch():
        order = random.permutation(shuffled)
        for first in range(0, len(order), batch_size):
            rows = order[first : first + batch_size]
            yield [torch.from_numpy(array.take(rows, 0)) for array in arrays]

    return epoch


def index_select(columns, batch_size):
    tensors = tensors_of(columns)
    return lambda: (
        [tensor.index_select(0, rows) for tensor in tensors]
        for rows in torch.randperm(len(tensors[0])).split(batch_size)
    )


def subscript(columns, batch_size):
    tensors = tensors_of(columns)
    return lambda: (
        [tensor[rows] for tensor in tensors]
        for rows in torch.randperm(len(tensors[0])).split(batch_size)
    )


def tensordict(columns, batch_size):
    from tensordict import TensorDict

    table = TensorDict(dict(zip(columns, tensors_of(columns), strict=True))).auto_batch_size_(1)
    return lambda: (table[rows] for rows in torch.randperm(len(table)).split(batch_size))


def mlx_data(columns, batch_size):
    import mlx.data

    rows = zip(*columns.values(), strict=True)
    buffer = mlx.data.buffer_from_vector([dict(zip(columns, row, strict=True)) for row in rows])
    return lambda: (
        [torch.from_numpy(batch[name]) for name in columns]
        for batch in buffer.shuffle().to_stream().batch(batch_size).prefetch(8, 2)
    )


def grain(columns, batch_size):
    import grain

    arrays = list(columns.values())
    # Its fastest form: it batches row numbers, and NumPy gathers.
    numbers = grain.MapDataset.range(len(arrays[0])).shuffle(seed=0).batch(batch_size)
    batches = numbers.map(lambda rows: [torch.from_numpy(array.take(rows, 0)) for array in arrays])
    return batches.to_iter_dataset(
        grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    ).__iter__


def sequential_copy(columns, batch_size):
    """The limit: two threads copy the rows in order, and nothing is handed over."""
    (array,) = columns.values()

    def copy(half):
        buffer = np.empty_like(half[:batch_size])
        for first in range(0, len(half), batch_size):
            np.copyto(buffer, half[first : first + batch_size])
        return buffer

    def epoch():
        with ThreadPoolExecutor(2) as pool:
            last = list(pool.map(copy, np.split(array, 2)))[-1]
        return [[last]] * (len(array) // batch_size)

    return epoch


BY_HAND = {
    "by hand, np.take": numpy_take,
    "by hand, index_select": index_select,
    "by hand, t[rows]": subscript,
}
PEERS = {
    "torch DataLoader": data_loader,
    "torch DataLoader, 1 worker": partial(data_loader, workers=1),
    **{
        f"torch DataLoader, {count} workers": partial(data_loader, workers=count)
        for count in sorted({2, max(2, min(os.cpu_count(), 8))})
    },
    "batched __getitems__": batched_data_loader,
    **BY_HAND,
    "tensordict": tensordict,
    "mlx-data": mlx_data,
    "Grain": grain,
}
