"""transformers' own Trainer and its default collators, on datasets that are written by hand."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
import tiny_models as tiny
from torch.utils import data
from transformers.trainer_utils import RemoveColumnsCollator

import batchloom.torch
from batchloom.torch import DataLoader
from batchloom.torch._compare import describe
from batchloom.torch._fast_path import ATTRIBUTE, FastPath
from batchloom.torch._recognise.huggingface import collate

COLLATES = "C++ collates them"
GATHERED = "C++ gather"
BERT = "distilbert/distilbert-base-uncased"
# An early version makes floats of labels that are NumPy's integers.
KEEPS_NUMPY_LABELS = (
    transformers.default_data_collator([{"label": np.int64(1)}])["labels"].dtype is torch.int64
)
KINDS = pytest.mark.parametrize("kind", [list, torch.tensor, np.array])


def outcome(loader):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch's, about lists of arrays
            return [describe(batch) for batch in loader]
    except Exception as error:
        return repr(error)


def compare(samples, collator=transformers.default_data_collator, said=COLLATES):
    ours = DataLoader(samples, 3, collate_fn=collator)
    expected = outcome(data.DataLoader(samples, 3, collate_fn=collator))
    assert outcome(ours) == expected
    if said is None:
        assert isinstance(expected, str)
    else:
        assert said in FastPath.of(ours).explanation
        assert isinstance(expected, list)


VALUES = {
    "int": lambda n: n,
    "float": lambda n: n / 3,
    "huge float": lambda n: 1e300 if n else float("nan"),
    "bool": lambda n: n > 1,
    "int, then float": lambda n: n / 2 if n % 3 else n,
    "NumPy's int": np.int32,
    "NumPy's float": np.float64,
    "ints": lambda n: [n, 2**40],
    "floats": lambda n: (n / 3, 1e-50),
    "nested": lambda n: [[n, 1, 2], [3, 4, 5]],
    "empty": lambda n: [],
    "array": lambda n: np.full((2, 3), n, np.float64),
    "array in F order": lambda n: np.arange(n, n + 6).reshape(2, 3).T,
    "scalar array": np.array,
    "tensor": lambda n: torch.full((2,), n, dtype=torch.int16),
    "scalar": torch.tensor,
    "float scalar": lambda n: torch.tensor(n / 3),
    "double scalar": lambda n: torch.tensor(n / 3, dtype=torch.float64),
    "narrow scalar": lambda n: torch.tensor(n, dtype=torch.uint8),
    "transposed": lambda n: torch.arange(n, n + 6).view(2, 3).t(),
    "text": str,
    "none": lambda n: None,
    "none, then int": lambda n: n or None,
    "ragged": lambda n: [1] * n,
    "ragged tensors": torch.ones,
    "ragged arrays": np.ones,
    "too large": lambda n: 2**70,
}


@pytest.mark.parametrize("key", ["value", "label", "label_ids"])
@pytest.mark.parametrize("make", VALUES.values(), ids=VALUES)
def test_the_default_collator_on_any_value(key, make):
    samples = [{"first": n, key: make(n), "last": [n]} for n in range(5)]
    theirs = outcome(data.DataLoader(samples, 3, collate_fn=transformers.default_data_collator))
    compare(samples, said=None if isinstance(theirs, str) else COLLATES)


def test_labels_under_several_keys():
    for label in (1, None):
        compare([{"x": n, "labels": 7, "label_ids": [n], "label": label} for n in range(4)])
        compare([{"x": n, "label_ids": [n], "label": label} for n in range(4)])


def test_usual_values_are_stacked_natively(monkeypatch):
    monkeypatch.setattr(collate, "_by_transformers", None)
    usual = ["int", "float", "ints", "floats", "nested", "array", "tensor", "scalar"]
    compare([{"label": n, **{name: VALUES[name](n) for name in usual}} for n in range(4)])


def test_other_samples():
    compare([SimpleNamespace(x=n) for n in range(4)], said="a sample is a SimpleNamespace")
    compare([transformers.BatchEncoding({"x": [n]}) for n in range(4)])
    compare([{"x": 1}, {"x": 2, "y": 3}], transformers.DefaultDataCollator())
    compare([{"x": 1}, {"y": 3}], said=None)
    compare([{"x": 1}], transformers.DefaultDataCollator("np"), "return_tensors='np'")


def tokenised(kind, *keys):
    made = {
        "attention_mask": lambda ids: kind([1] * len(ids)),
        "token_type_ids": lambda ids: kind([token % 2 for token in ids]),
        "special_tokens_mask": lambda ids: kind([0] * len(ids)),
        "label": lambda ids: len(ids) % 2,
        "label_ids": lambda ids: kind([0.5, len(ids)]),
        "weight": lambda ids: torch.tensor(len(ids), dtype=torch.float64),
        "count": lambda ids: np.int32(len(ids)),
        "labels": kind,
        "text": str,
    }
    rows = tiny.sequences(7)
    return [{**{key: made[key](ids) for key in keys}, "input_ids": kind(ids)} for ids in rows]


@KINDS
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ([], {}),
        (["label", "attention_mask", "token_type_ids"], {"pad_to_multiple_of": 8}),
        (["label_ids", "label", "special_tokens_mask"], {"padding": "longest"}),
        (["weight", "count"], {"padding": "max_length", "max_length": 21}),
    ],
)
def test_the_padding_collator(kind, side, keys, options):
    tokenizer = tiny.tokenizer(BERT, padding_side=side)
    compare(tokenised(kind, *keys), transformers.DataCollatorWithPadding(tokenizer, **options))


@KINDS
def test_what_the_padding_collator_fails_on(kind):
    make, tokenizer = transformers.DataCollatorWithPadding, tiny.tokenizer(BERT)
    for key in ("labels", "text"):
        compare(tokenised(kind, key), make(tokenizer), None)
    compare(tokenised(kind), make(tokenizer, "max_length", 5), None)
    compare(tokenised(kind), make(tiny.tokenizer()), None)


@pytest.mark.parametrize(
    "change",
    [
        lambda wrapper: wrapper.signature_columns.remove("label"),
        lambda wrapper: setattr(wrapper, "data_collator", len),
        lambda wrapper: setattr(wrapper.data_collator, "pad_to_multiple_of", 32),
        lambda wrapper: setattr(wrapper.data_collator.tokenizer, "padding_side", "left"),
    ],
)
def test_a_change_between_batches_is_noticed(change):
    def run(kind, change):
        collator = transformers.DataCollatorWithPadding(tiny.tokenizer(BERT))
        wrapper = RemoveColumnsCollator(collator, ["input_ids", "label"])
        iterator = iter(kind(tokenised(list, "label", "text"), 3, collate_fn=wrapper))
        first = next(iterator)
        change(wrapper)
        return describe([first, *iterator])

    assert run(DataLoader, change) == run(data.DataLoader, change) != run(DataLoader, id)


class Proven(data.Dataset):
    def __init__(self, labels):
        self.ids, self.labels = torch.tensor([ids[:2] for ids in tiny.sequences(12)]), labels
        self.weights, self.planes = np.arange(12) / 3, np.ones((12, 2, 3), np.int16)

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return {
            "input_ids": self.ids[index],
            "weight": self.weights[index],
            "python": float(self.weights[index]),
            "plane": self.planes[index],
            "label": self.labels[index],
            "index": index,
        }


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (torch.arange(12, dtype=torch.uint8), GATHERED),
        (torch.arange(12).double() / 3, GATHERED),
        (np.arange(12), GATHERED if KEEPS_NUMPY_LABELS else COLLATES),
        (np.arange(12) / 3, GATHERED),
        (np.ones((12, 2)), COLLATES),
    ],
)
def test_a_proven_dataset_is_gathered(labels, said):
    compare(Proven(labels), said=said)
    wrapper = RemoveColumnsCollator(transformers.default_data_collator, ["python", "label"])
    compare(data.Subset(Proven(labels), [7, 3, 5, 1]), wrapper, said)
    compare(data.ConcatDataset([Proven(labels)] * 2))


def test_other_columns_of_a_proven_dataset_arrive():
    wrapper = RemoveColumnsCollator(transformers.DefaultDataCollator(), ["index"])
    iterator = iter(DataLoader(Proven(np.arange(12)), 3, collate_fn=wrapper))
    assert list(next(iterator)) == ["index"]
    wrapper.signature_columns.append("label")
    assert list(next(iterator)) == ["labels", "index"]


class Reviews(data.Dataset):
    def __init__(self, width):
        self.rows = [(ids * 9)[:width] if width else ids for ids in tiny.sequences(12)]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        ids = torch.tensor(self.rows[index])
        ids[0] = torch.randint(2, 99, ())
        mask = np.ones(len(ids), np.int64)
        return {"input_ids": ids, "attention_mask": mask, "label": index % 2, "unused": [None]}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("make", "pads", "said"),
    [
        (lambda: Reviews(8), False, COLLATES),
        (lambda: Reviews(None), True, COLLATES),
        (lambda: Proven(torch.arange(12) % 2), False, GATHERED),
    ],
)
def test_inside_a_trainer(tmp_path, workers, make, pads, said):
    pytest.importorskip("accelerate")

    def train():
        net = tiny.model("bert", transformers.AutoModelForSequenceClassification)
        arguments = tiny.arguments(
            tmp_path, per_device_train_batch_size=4, dataloader_num_workers=workers
        )
        trainer = transformers.Trainer(
            net,
            arguments,
            train_dataset=make(),
            processing_class=tiny.byte_tokenizer() if pads else None,
        )
        trainer.train()
        return net, trainer.callback_handler.train_dataloader.base_dataloader

    expected, stock = train()
    assert ATTRIBUTE not in vars(stock)
    batchloom.torch.install()
    try:
        found, loader = train()
    finally:
        batchloom.torch.uninstall()
    tiny.assert_same_weights(found, expected, tolerance=0)
    assert type(loader.collate_fn) is RemoveColumnsCollator
    explanation = FastPath.of(loader).explanation
    assert said in explanation
    assert ("shared buffers" in explanation) == bool(workers)
