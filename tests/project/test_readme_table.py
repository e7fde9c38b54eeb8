"""Each kind of data in the README's table takes the path that the table says."""

from pathlib import Path

import numpy as np
import pytest

from support import ROOT, digest

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom.torch import DataLoader

ROWS = 12
X = np.arange(ROWS * 4.0).reshape(ROWS, 4)


def tensors():
    return data.TensorDataset(torch.tensor(X), torch.arange(ROWS))


def written(getitem):
    methods = {"__len__": lambda self: ROWS, "__getitem__": getitem}
    return type("Written", (data.Dataset,), methods)()


def frame_rows():
    frame = pytest.importorskip("pandas").DataFrame(X)
    return written(lambda self, i: torch.tensor(frame.iloc[i, :-1].values))


def file_rows():
    np.save("x.npy", X)
    return written(lambda self, i: np.load("x.npy")[i])


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(X)


def images(kind, *steps):
    """One of torchvision's sets, over made-up files. A step is a transform's name and arguments."""
    vision = pytest.importorskip("torchvision")
    steps = [*steps, ("ToTensor",), ("Normalize", 0.5, 0.25)]
    pipeline = vision.transforms.Compose([getattr(vision.transforms, n)(*a) for n, *a in steps])
    pixels = torch.arange(ROWS * 32 * 32 * 3).to(torch.uint8).view(ROWS, 32, 32, 3)
    if kind == "ImageFolder":
        Path("photos/cat").mkdir(parents=True)
        for number, image in enumerate(pixels):
            vision.transforms.ToPILImage()(image.numpy()).save(f"photos/cat/{number}.jpg")
        return vision.datasets.ImageFolder("photos", pipeline)
    dataset = object.__new__(getattr(vision.datasets, kind))  # whose __init__ wants the real files
    dataset.data = pixels[..., 0] if kind == "MNIST" else pixels.numpy()
    dataset.targets = torch.arange(ROWS) if kind == "MNIST" else list(range(ROWS))
    dataset.transform, dataset.target_transform = pipeline, None
    return dataset


def tokenised(collator="DataCollatorWithPadding", change=lambda dataset: dataset, **options):
    datasets, hf = pytest.importorskip("datasets"), pytest.importorskip("transformers")
    tokenizer = hf.ByT5Tokenizer(mask_token="<extra_id_0>")
    dataset = datasets.Dataset.from_dict(dict(tokenizer(["word " * n for n in range(ROWS)])))
    return {"dataset": change(dataset), "collate_fn": getattr(hf, collator)(tokenizer, **options)}


# By the table's own words: a dataset, or the arguments of its loader.
FAST = {
    "`TensorDataset`": tensors,
    "`random_split`": lambda: data.random_split(tensors(), [0.5, 0.5])[0],
    "`Subset`": lambda: data.Subset(tensors(), [5, 1, 3]),
    "`ConcatDataset`": lambda: tensors() + tensors(),
    "any sampler": lambda: {"dataset": tensors(), "sampler": [3, 3, 0, 7, 1]},
    "indexes, slices and casts arrays": lambda: written(lambda self, i: np.float32(X[i, 1:])),
    "data frames": frame_rows,
    "MNIST": lambda: images("MNIST"),
    "CIFAR": lambda: images("CIFAR10", ("RandomCrop", 32, 4), ("RandomHorizontalFlip",)),
    "`ImageFolder`": lambda: images("ImageFolder", ("RandomResizedCrop", 16)),
    "`ColorJitter`": lambda: images("CIFAR10", ("ColorJitter", 0.4)),
    "`RandAugment`": lambda: images("CIFAR10", ("RandAugment",)),
    "padding collators": tokenised,
    "`worker_init_fn`": lambda: {**tokenised(), "num_workers": 1, "worker_init_fn": int},
}
OWN_CODE = {
    "a list of samples": lambda: list(tensors()),
    "`IterableDataset`": Stream,
    "your own `collate_fn`": lambda: {"dataset": tensors(), "collate_fn": lambda rows: len(rows)},
    "reads files": file_rows,
    "draws random numbers": lambda: written(lambda self, i: torch.tensor(X[i]) + torch.randn(4)),
    "returns strings": lambda: written(lambda self, i: (X[i], f"row {i}")),
    "`Lambda`": lambda: images("CIFAR10", ("Lambda", lambda image: image)),
    "`AugMix`": lambda: images("CIFAR10", ("AugMix",)),
    "`with_transform`": lambda: tokenised(change=lambda d: d.with_transform(dict)),
    "streaming": lambda: tokenised(change=lambda d: d.to_iterable_dataset()),
    "`mlm=True`": lambda: tokenised("DataCollatorForLanguageModeling", mlm=True),
}


def column(heading):
    table = (ROOT / "README.md").read_text().partition("| your program has |")[2]
    lines = table.partition("\n\n")[0].splitlines()
    headings, *rows = [line.split("|")[-3:-1] for line in lines]
    return "".join(row[headings.index(f" {heading} ")] for row in rows)


@pytest.mark.parametrize("kind", [*FAST, *OWN_CODE])
def test_the_path(kind, tmp_path, monkeypatch):
    assert kind in column(
        "is gathered in C++" if kind in FAST else "runs your code, and gains in the later stages"
    )
    monkeypatch.chdir(tmp_path)
    made = (FAST | OWN_CODE)[kind]()
    arguments = {"batch_size": 4, **(made if type(made) is dict else {"dataset": made})}
    ours = DataLoader(**arguments)
    assert ours.explain().startswith("C++ gather") == (kind in FAST)

    def epoch(loader):
        torch.manual_seed(0)
        return digest(list(loader))

    assert epoch(ours) == epoch(data.DataLoader(**arguments))
