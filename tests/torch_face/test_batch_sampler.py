from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from support import lengths_only

torch = pytest.importorskip("torch")
from batchloom.torch import BatchSampler, Filler

LENGTHS = np.random.default_rng(0).integers(1, 50, 90)


@pytest.mark.parametrize(
    "plan",
    [bl.Shuffled(8), bl.Weighted(8, LENGTHS), bl.Buckets(max_tokens=200), bl.Mixture(8, [1, 3])],
    ids=lambda plan: type(plan).__name__,
)
def test_it_lists_the_rows_that_a_loader_gives(plan):
    column = bl.Concat([lengths_only(LENGTHS[:30]), lengths_only(LENGTHS[30:])])
    loader = bl.Loader({"x": column}, plan, seed=3, index=True)
    sampler = BatchSampler(plan, LENGTHS.tolist(), seed=3, parts=[30, 60])
    stock = torch.utils.data.DataLoader(range(90), batch_sampler=sampler)
    assert len(stock) == len(loader)
    for stop in (None, 2, None):
        assert [b.tolist() for b in islice(stock, stop)] == [
            b["index"].tolist() for b in islice(loader, stop)
        ]
        assert (sampler.state_dict(), sampler.epoch) == (loader.state_dict(), loader.epoch)


def test_filler_is_marked():
    passes = [list(BatchSampler(bl.Sequential(1), 3, rank=rank, world_size=2)) for rank in (0, 1)]
    assert passes == [[[0], [2]], [[1], [2]]]
    assert [isinstance(batch[0], Filler) for rank in passes for batch in rank] == [False] * 3 + [
        True
    ]


class Recording(torch.utils.data.Dataset):
    def __init__(self):
        self.asked = []

    def __getitem__(self, row):
        self.asked.append(row)
        return row


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*fork")
@pytest.mark.parametrize("num_workers", [0, 2])
def test_it_resumes_inside_a_stateful_data_loader_without_replaying(num_workers):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")

    def make():
        sampler = BatchSampler(bl.Shuffled(10), 90)
        return stateful.StatefulDataLoader(
            Recording(), batch_sampler=sampler, num_workers=num_workers
        )

    loader = make()
    list(loader)
    batches = iter(loader)
    list(islice(batches, 4))
    resumed = make()
    resumed.load_state_dict(loader.state_dict())
    rest = torch.cat(list(resumed)).tolist()
    assert rest == bl.Permutation(90, epoch=1)[40:].tolist()
    assert resumed.dataset.asked == ([] if num_workers else rest)
    assert torch.cat(list(resumed)).tolist() == list(bl.Permutation(90, epoch=2))


@pytest.mark.parametrize(
    ("plan", "rows", "message"),
    [
        (bl.Lanes(2, 2), [1], "needs a Loader"),
        (bl.Buckets(2, overlong="truncate"), [1], "needs a Loader"),
        (bl.Buckets(2), 5, "needs each row's length"),
        (bl.Shuffled(2), ["1.5"], "must be integers, or floats for seconds"),
    ],
)
def test_bad_input(plan, rows, message):
    with pytest.raises(TypeError, match=message):
        BatchSampler(plan, rows)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*fork")
@pytest.mark.parametrize("exhausted", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}],
    ids=["no workers", "workers", "persistent"],
)
def test_a_stateful_data_loader_saved_between_epochs_goes_on_with_the_next(options, exhausted):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")
    loader, resumed = (
        stateful.StatefulDataLoader(
            range(90), batch_sampler=BatchSampler(bl.Shuffled(10), 90), **options
        )
        for _ in range(2)
    )
    list(islice(loader, None if exhausted else 9))
    resumed.load_state_dict(loader.state_dict())
    for epoch in (1, 2):
        assert torch.cat(list(resumed)).tolist() == list(bl.Permutation(90, epoch=epoch))
