"""The samples that a program's own collate_fn gets from a Dataset, beside those under torch."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
import tiny_models as tiny
from datasets import Array2D, ClassLabel, Dataset, Features, LargeList, List, Value
from torch.utils import data

from batchloom.torch import DataLoader
from batchloom.torch._check import Verdict
from batchloom.torch._fast_path import FastPath
from batchloom.torch._recognise.huggingface.samples import formats

IN_BULK = "C++ makes its samples"
FORMATS = pytest.mark.parametrize("form", [None, "torch", "numpy"])
ROWS = range(6)
COLUMNS = {
    "ids": ([[n] * n for n in (3, 0, 1, 3, 0, 2)], List(Value("int32"))),
    "long": ([[2**40 + n] * (n % 2 + 1) for n in ROWS], LargeList(Value("int64"))),
    "unsigned": ([[65535] * n for n in ROWS], List(Value("uint16"))),
    "weights": ([[0.1, float("nan")][: n % 3] for n in ROWS], List(Value("float64"))),
    "flags": ([[n > 2] * (n % 2 + 1) for n in ROWS], List(Value("bool"))),
    "even": ([[n, 0.1] for n in ROWS], List(Value("float32"))),
    "fixed": ([[n, 1, 2] for n in ROWS], List(Value("int8"), length=3)),
    "pairs": ([[[n, 1]] * (n % 3 + 1) for n in ROWS], List(List(Value("int16")))),
    "matrix": ([[[n, 1], [2, 3]] for n in ROWS], Array2D((2, 2), "float64")),
    "frames": ([[[n, 1]] * (n % 2 + 1) for n in ROWS], Array2D((None, 2), "int32")),
    "large": ([2**32 - 1 - n for n in ROWS], Value("uint32")),
    "double": ([0.1, float("nan"), 1e-50, -0.0, 1 / 3, 2], Value("float64")),
    "flag": ([n > 2 for n in ROWS], Value("bool")),
    "label": ([n % 2 for n in ROWS], ClassLabel(names=["no", "yes"])),
    "text": (["a", "", "é", "null\0", "e", "f"], Value("string")),
}


def table():
    features = Features({name: feature for name, (_, feature) in COLUMNS.items()})
    whole = Dataset.from_dict({name: values for name, (values, _) in COLUMNS.items()}, features)
    return datasets.concatenate_datasets([whole.select(range(1, 6)), whole])


def seen(value):
    """All that a collate_fn can tell of its samples."""
    if type(value) is dict:
        return [(key, seen(each)) for key, each in value.items()]
    if type(value) is list:
        return list(map(seen, value))
    if isinstance(value, torch.Tensor):
        layout = value.shape, value.numel() and value.stride(), value.untyped_storage().resizable()
        return type(value), value.dtype, layout, repr(value.tolist())
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, repr(value.tolist())
    return type(value), repr(value)


def compare(dataset, collate_fn=seen, said=IN_BULK, **options):
    def run(kind):
        torch.manual_seed(0)
        batches = kind(dataset, collate_fn=collate_fn, **(options or {"batch_size": 3}))
        return [*batches, torch.rand(1).item()], batches

    found, ours = run(DataLoader)
    if "numpy" not in formats() and "format is 'numpy'" in ours.explain():
        said = "torch's own path"
    assert found == run(data.DataLoader)[0]
    assert said in FastPath.of(ours).explanation
    assert said in ours.explain()


@FORMATS
@pytest.mark.parametrize("size", [1, 2, 5])
def test_every_type_of_column(form, size):
    compare(table().shuffle(seed=0).with_format(form), batch_size=size, shuffle=True)


@FORMATS
def test_any_indices_inside_subsets(form):
    inner = data.Subset(table().with_format(form), np.arange(10, 0, -1))
    compare(data.Subset(inner, [0, 3, 6, 9, 1]), batch_sampler=[[0, 0, 4], [-1, 2], [1, 1]])
    compare(table().with_format(form), batch_sampler=[[-1, 2], [np.int32(1)], [0, 3]])


@pytest.mark.parametrize("form", ["torch", "numpy"])
@pytest.mark.parametrize("everything", [False, True])
def test_a_format_that_selects_columns(form, everything):
    compare(table().with_format(form, ["label", "ids"], output_all_columns=everything))


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers(context):
    workers = {"num_workers": 1, "multiprocessing_context": context}
    compare(table().shuffle(seed=0).with_format("torch"), repr, batch_size=4, **workers)


@FORMATS
def test_samples_are_independent_of_each_other_and_of_the_dataset(form):
    def edit_the_first(samples):
        samples[0]["ids"][0] = -1
        if form is None:
            samples[0]["pairs"][0].append(5)
        if form == "torch":
            samples[0]["ids"].resize_(40).fill_(9)
        del samples[0]["text"]
        return seen(samples)

    compare(table().with_format(form), edit_the_first, batch_sampler=[[2, 2, 1]] * 2)


def test_a_known_collator_that_draws_random_numbers():
    tokenizer = tiny.tokenizer("distilbert/distilbert-base-uncased")
    collator = transformers.DataCollatorForLanguageModeling(tokenizer)
    torch.manual_seed(0)
    ours = DataLoader(tiny.dataset(9), 4, collate_fn=collator)
    assert ours.explain().endswith(f"mlm=True; {IN_BULK}")
    found = [seen(dict(batch)) for batch in ours]
    torch.manual_seed(0)
    assert found == [seen(dict(b)) for b in data.DataLoader(ours.dataset, 4, collate_fn=collator)]


@pytest.mark.parametrize(
    ("reason", "columns"),
    [
        ("holds a null", {"a": [1, None, 3]}),
        ("holds a null", {"a": [[1], [2, None], []]}),
        ("holds a dict", {"a": [{"b": 1}] * 3}),
        ("lists of string", {"a": [["b"], [], ["c"]]}),
        ("column 'a'", {"a": [[[1], [2, 3]], [[4]], [[5]]]}),
        ("column 'a'", {"a": [[[1]], [], [[5]]]}),
    ],
)
def test_odd_columns_are_left_to_the_dataset(reason, columns):
    compare(Dataset.from_dict(columns).with_format("torch"), said=reason)


@pytest.mark.parametrize(
    "change",
    [
        lambda subset: subset.dataset.set_format("numpy", ["ids"]),
        lambda subset: subset.dataset.set_transform(lambda rows: {"n": rows["label"]}),
        lambda subset: subset.indices.reverse(),
        lambda subset: setattr(subset, "dataset", list(range(11))),
    ],
)
def test_a_change_between_batches_is_noticed(change):
    def run(kind, change):
        subset = data.Subset(table().with_format("torch"), list(range(9)))
        iterator = iter(kind(subset, 3, collate_fn=seen))
        first = next(iterator)
        change(subset)
        return [first, *iterator]

    assert run(DataLoader, change) == run(data.DataLoader, change) != run(DataLoader, len)


def test_a_default_device_is_followed():
    def devices(samples):
        return samples[0]["ids"].device.type

    iterator = iter(DataLoader(table().with_format("torch"), 3, collate_fn=devices))
    assert next(iterator) == "cpu"
    with torch.device("meta"):
        assert next(iterator) == "meta"
    assert next(iterator) == "cpu"


@pytest.mark.parametrize("workers", [0, 1])
def test_the_check_compares_samples_and_runs_the_collate_fn_once(workers, monkeypatch):
    calls = iter(range(99))
    batches = DataLoader(table(), 4, collate_fn=lambda _: next(calls), num_workers=workers)
    verdict = FastPath.of(batches).verdict = Verdict(2, lambda: None)
    assert list(batches) == [0, 1, 2]
    assert (verdict.equal, verdict.difference) == (2, None)
    monkeypatch.setattr(
        "batchloom.torch._recognise.huggingface.samples.pairwise",
        lambda ends: [(0, 1)] * (len(list(ends)) - 1),
    )
    list(batches)
    assert "samples[0]['ids'] is a list of 1" in verdict.difference
