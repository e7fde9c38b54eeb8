"""Hand-written datasets under batchloom.torch.DataLoader, side by side with torch's."""

import pickle
import sys
import weakref
from collections import namedtuple

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from torch.utils import data

import getitem_datasets as public
from batchloom.torch import DataLoader
from getitem_core import make_dataset
from getitem_grammar import generated, state_of

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
Pair = namedtuple("Pair", "left right")
ROWS = 23


def table(*shape, dtype="float64"):
    rng = np.random.default_rng(0)
    return rng.uniform(0, 200, (ROWS, *shape)).astype(dtype), rng.integers(0, 5, ROWS)


def dataset_with(body, rows=ROWS, **attributes):
    x, y = table(4)
    scope = {"torch": torch, "Pair": Pair}
    return make_dataset(body, rows=rows, scope=scope, **{"x": x, "y": y, **attributes})


def strides_of(batch):
    """That of an axis of length 1 tells nothing, in a batch too flat for a memory format."""
    pairs = zip(batch.shape, batch.stride(), strict=True)
    return [stride for size, stride in pairs if batch.numel() and (size > 1 or batch.ndim > 3)]


def flat(batch):
    """Containers, dtypes, shapes and bits. All NaNs count as one."""
    if isinstance(batch, dict):
        return type(batch), [(key, flat(value)) for key, value in batch.items()]
    if isinstance(batch, (list, tuple)):
        return type(batch), [flat(value) for value in batch]
    values = batch.detach()
    if batch.is_floating_point():
        values = torch.where(values.isnan(), torch.nan, values).double().view(torch.int64)
    traits = batch.dtype, batch.shape, strides_of(batch), batch.requires_grad
    return type(batch), traits, values.tolist()


def outcome(kind, dataset, *, between=None, epochs=1, **options):
    """Each batch or error, and the generator's state after them."""
    torch.manual_seed(0)
    options = options if "sampler" in options else {"shuffle": True, **options}
    loader, seen = kind(dataset, **{"batch_size": 4, **options}), []
    for _ in range(epochs):
        batches = iter(loader)
        for _ in range(len(loader)):
            try:
                seen.append(flat(next(batches)))
            except Exception as error:
                seen.append((type(error), str(error)))
            if between:
                between(dataset, len(seen))
    return seen, torch.get_rng_state().tolist()


def assert_as_torch(build, *, native=True, **options):
    settings = {name: each for name, each in options.items() if name not in ("between", "epochs")}
    explanation = DataLoader(build(), **settings).explain()
    assert explanation.startswith("C++") == native, explanation
    ours = outcome(DataLoader, build(), **options)
    assert ours == outcome(data.DataLoader, build(), **options)
    return ours[0]


def seeded(kind, *arguments):
    torch.manual_seed(1)
    return kind(*arguments)


PUBLIC = {
    "arrays": lambda: public.Rows(*table(5, dtype="float32")),
    "tensors": lambda: public.Rows(*map(torch.from_numpy, table(5))),
    "complex": lambda: public.Rows(*table(2, dtype="complex64")),
    "casts": lambda: public.CastRows(*table(5)),
    "typed": lambda: public.TypedRows(*table(5)),
    "pixels": lambda: seeded(public.Pixels, *table(4, 5, 3, dtype="uint8")),
    "joins": lambda: public.WithClassToken(*table(5)),
    "no columns": lambda: public.WithClassToken(*table(0)),
    "lookups": lambda: public.Interactions(table(3, dtype="int64")[0] % ROWS, table(2)[0]),
    "windows": lambda: public.Forecast(table(3)[0], table(2, dtype="int16")[0], 6, 2, 3),
    "segments": lambda: public.Segments(*table(3), "test"),
    "fixed segments": lambda: public.Segments(*table(3), "train"),
    "tokens": lambda: public.Tokens(table(dtype="uint16")[0], 5),
    "wrapper": lambda: public.Numbered(data.TensorDataset(*map(torch.from_numpy, table(2)))),
    "named tuple": lambda: dataset_with("return Pair(self.x[i], [self.y[i], 0.5])"),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_datasets(name):
    assert not any(issubclass(each[0], Exception) for each in assert_as_torch(PUBLIC[name]))


@pytest.mark.parametrize("name", ["casts", "joins", "windows"])
def test_inside_torchs_datasets(name):
    def build():
        whole = data.ConcatDataset([PUBLIC[name](), data.Subset(PUBLIC[name](), np.arange(3, 9))])
        first, _ = data.random_split(whole, [0.8, 0.2], torch.Generator().manual_seed(0))
        return data.StackDataset(first, torch.arange(len(first)))

    assert_as_torch(build)


def test_a_mapped_file(tmp_path):
    np.save(tmp_path / "tokens.npy", table(dtype="uint16")[0])
    assert_as_torch(lambda: public.Tokens(np.load(tmp_path / "tokens.npy", mmap_mode="r")[2:], 5))


def test_explain_names_the_line_and_what_to_change():
    line = public.Characters.__getitem__.__code__.co_firstlineno + 1
    assert DataLoader(public.Characters("some text", 3)).explain() == (
        f"torch's own path for the samples: Characters: __getitem__ ({public.__file__}, line "
        f"{line}) uses the index as a position in a Python sequence, or as a count; keep the data "
        "in arrays or tensors, and only index those; C++ collates them"
    )


@pytest.mark.filterwarnings("ignore")
def test_generated_bodies():
    native = 0
    for seed in range(300):
        body, build = generated(seed, torch)
        ours, theirs = build(), build()
        before = state_of(ours), torch.get_rng_state().tolist()
        recognised = DataLoader(ours).explain().startswith("C++")
        assert (state_of(ours), torch.get_rng_state().tolist()) == before, body
        if recognised:
            native += 1
            assert outcome(DataLoader, ours) == outcome(data.DataLoader, theirs), (seed, body)
            assert state_of(ours) == state_of(theirs)
    assert 60 < native < 240


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "form",
    [
        "torch.tensor(self.x[i], dtype=torch.{})",
        "torch.tensor(self.x[i : i + 1], dtype=torch.{})",
        "torch.tensor([self.x[i].item()], dtype=torch.{})",
        "torch.from_numpy(self.x[i : i + 1]).to(torch.{})",
        "np.array([self.x[i]], '{}')",
        "self.x[i].astype('{}')",
    ],
)
def test_casts_at_the_edges(form):
    integers = [0, 1, -1, 255, 256, 2**24 + 1, 2**53 + 2**29 + 1, 2**62 + 2**38 + 1, -(2**63)]
    floats = [-0.0, -0.5, 1 + 2**-11 + 2**-30, 1 + 2**-8 + 2**-30, 1e-40, 1e39, 2.0**63, np.nan]
    native = 0
    for x in (np.array(integers), np.array(floats), np.array(floats, "float32")):
        for dtype in ("bool", "uint8", "int32", "int64", "bfloat16", "float16", "float32"):
            dataset = dataset_with(f"return {form.format(dtype)}", len(x), x=x)
            native += DataLoader(dataset).explain().startswith("C++")
            both = [outcome(kind, dataset, batch_size=1) for kind in (DataLoader, data.DataLoader)]
            assert both[0] == both[1], (x.dtype, dtype)
    assert native >= 15


@pytest.mark.parametrize("body", ["return int(self.x[i, 0])", "return self.y[int(self.x[i, 0])]"])
def test_a_bad_value_raises_torchs_error_in_its_batch(body):
    def build():
        dataset = dataset_with(body)
        dataset.x %= ROWS
        dataset.x[7, 0], dataset.x[11, 0] = np.nan, 1e30
        return dataset

    seen = assert_as_torch(build, shuffle=False)
    assert [issubclass(each[0], Exception) for each in seen] == [False, True, True, *[False] * 3]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("body", "attributes", "reason"),
    [
        ("return self.x[i][::-1]", {}, "default_collate"),
        ("return torch.LongTensor(self.y[i]).shape[0]", {}, "LongTensor() on a number"),
        ("return torch.tensor(self.x[i]).to('meta').size(0)", {}, "other than the CPU"),
        ("return torch.tensor(self.x[i], requires_grad=True)", {}, "with requires_grad="),
        ("return self.x[i]", {"x": torch.ones(ROWS, requires_grad=True)}, "requires gradients"),
        ("return torch.tensor(self.x[i]).view(torch.int64)", {}, "other than integers"),
        ("return self.x[i] + torch.rand(4).numpy()", {}, "calls rand()"),
        ("return self.f(torch.tensor(self.x[i]))", {"f": torch.nn.Dropout()}, "calls"),
        ("return self.x[i], data.get_worker_info()", {}, "NameError"),
        ("return self.x[i : i + 3]", {}, "make __len__ count only"),
    ],
)
def test_what_takes_torchs_path(body, attributes, reason):
    assert reason in DataLoader(dataset_with(body, **attributes)).explain()
    assert_as_torch(lambda: dataset_with(body, **attributes), native=False)


INDICES = {
    "negative": [0, 1, -1, -2, 3, -5],
    "past the length": [0, 1, 12, 13, 2, 50],
    "int64": np.arange(6),
    "narrow": np.array([3, 5, 9, 2], np.uint8),
    "tensor": torch.arange(6),
    "masks": torch.tensor([1, 0, 1], dtype=torch.uint8),
    "bools": [True, True, 0, True],
    "mixed": [1, np.int32(2), torch.tensor(3), 4.0],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("indices", INDICES)
@pytest.mark.parametrize(
    "body",
    [
        "return self.x[i], self.t[i]",
        "return self.x[i : i + 3], self.long[i * 100], i",
        "return self.x[i if isinstance(i, int) else 0]",
    ],
)
def test_unusual_indices(body, indices):
    dataset = dataset_with(body, 10, t=torch.arange(ROWS), long=np.arange(1000))
    given = INDICES[indices]
    for wrapped, options in (
        (dataset, {"sampler": given, "batch_size": 2}),
        (dataset, {"sampler": data.SubsetRandomSampler(given), "batch_size": 2}),
        (data.Subset(dataset, given), {"batch_size": 2}),
        (data.StackDataset(dataset), {"sampler": given, "batch_size": 2}),
        (data.ConcatDataset([dataset, dataset]), {"sampler": given, "batch_size": 2}),
    ):
        assert outcome(DataLoader, wrapped, **options) == outcome(
            data.DataLoader, wrapped, **options
        )


@pytest.mark.parametrize("indices", [[4, 0, 9], np.arange(9), torch.arange(9)], ids=type)
def test_plain_indices_are_gathered_natively(indices):
    dataset, calls = PUBLIC["arrays"](), []
    loaders = [
        DataLoader(dataset, 2, sampler=indices),
        DataLoader(dataset, 2, sampler=data.SubsetRandomSampler(indices)),
        DataLoader(data.Subset(dataset, indices), 2),
    ]
    for loader in loaders:
        batches = iter(loader)
        sys.setprofile(lambda frame, *_: calls.append(frame.f_code))
        try:
            assert len(list(batches)) == len(loader)
        finally:
            sys.setprofile(None)
    assert not any(code is public.Rows.__getitem__.__code__ for code in calls)


def _replace_data(dataset):
    dataset.t.data = dataset.t.data.double() + 1


def _reinterpret(dataset):
    dataset.t.data = dataset.t.data.view(torch.int32)


CHANGES = {
    "attribute": lambda d: setattr(d, "n", 2),
    "array": lambda d: setattr(d, "x", -d.x),
    "shorter array": lambda d: setattr(d, "x", d.x[:9]),
    "in place": lambda d: (d.x.__imul__(2), d.t.mul_(3), d.y.sort()),
    "reshaped in place": lambda d: d.y.resize((ROWS, 1), refcheck=False),
    "transposed in place": lambda d: d.t.t_(),
    "data": _replace_data,
    "dtype of the data": _reinterpret,
    "moved": lambda d: d.t.share_memory_().add_(1),
    "gradients": lambda d: d.t.requires_grad_(),
    "transform": lambda d: setattr(d, "transform", lambda x: x * 2),
    "random transform": lambda d: setattr(d, "transform", lambda x: x + torch.rand(())),
    "property": lambda d: setattr(type(d), "n", property(lambda self: 1)),
    "method": lambda d: setattr(type(d), "__getitem__", lambda self, i: self.y[i]),
    "__getitems__": lambda d: setattr(d, "__getitems__", lambda rows: rows),
    "global": lambda d: d.__getitem__.__globals__.update(Pair=lambda *both: both),
    "default dtype": lambda d: torch.set_default_dtype(torch.float64),
}


@pytest.mark.parametrize("after", [2, 5], ids=["between batches", "between epochs"])
@pytest.mark.parametrize("change", CHANGES)
def test_changes(change, after):
    body = """
        x = torch.Tensor(self.x[i : i + self.n])
        return Pair(self.transform(x) if self.transform else x, self.t[i]), self.x[self.y[i]]
    """

    def run(kind, between):
        t = torch.arange(400.0).view(20, 20)
        dataset = dataset_with(body, 20, n=3, transform=None, t=t)
        assert DataLoader(dataset).explain().startswith("C++")
        try:
            return outcome(kind, dataset, between=between, epochs=2)
        finally:
            torch.set_default_dtype(torch.float32)

    def between(dataset, done):
        if done == after:
            CHANGES[change](dataset)

    assert run(DataLoader, between) == run(data.DataLoader, between) != run(DataLoader, None)


def test_the_switch_that_turns_it_off(monkeypatch):
    monkeypatch.setenv("BATCHLOOM_RECOGNISE", "0")
    assert "BATCHLOOM_RECOGNISE" in DataLoader(PUBLIC["arrays"]()).explain()


def test_a_subclass_of_tensor_dataset():
    class Scaled(data.TensorDataset):
        def __getitem__(self, row):
            x, y = super().__getitem__(row)
            return x / 255, y

    assert_as_torch(lambda: Scaled(*map(torch.from_numpy, table(3, dtype="uint8"))))


@pytest.mark.parametrize("kind", [np.ndarray, np.int64, torch.Tensor, tuple])
def test_a_registered_collate_function_is_called(kind, monkeypatch):
    batches = iter(DataLoader(PUBLIC["arrays"](), batch_size=4))
    next(batches)
    monkeypatch.setitem(data._utils.collate.default_collate_fn_map, kind, lambda *_, **__: "mine")
    assert "mine" in str(next(batches))


def test_a_torch_mode_refuses():
    loader = DataLoader(PUBLIC["arrays"](), batch_size=4)
    batches = iter(loader)
    assert next(batches)[0].is_cpu
    with torch.device("meta"):
        assert "torch mode" in loader.explain()
        assert next(batches)[0].is_meta


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_see_the_dataset_as_it_was_when_they_began(persistent):
    def between(dataset, done):
        if done == 2:
            dataset.n, dataset.x[:] = 2, -dataset.x

    def build():
        return dataset_with("return self.x[i : i + self.n], self.x[self.y[i]]", 20, n=3)

    options = {"num_workers": 1, "persistent_workers": persistent, "epochs": 2}
    assert_as_torch(build, between=between, **options, multiprocessing_context="fork")


def test_values_that_a_sample_repeats_do_not_share_memory():
    first, second = next(iter(DataLoader(dataset_with("x = self.x[i] * 2\nreturn x, x"))))
    first.zero_()
    assert second.all()


@pytest.mark.parametrize("transform", [None, torch.sin], ids=["recognised", "refused"])
def test_the_dataset_is_left_as_it_was(transform):
    dataset = public.CastRows(*table(5))
    dataset.transform = transform
    before, alive = pickle.dumps(dataset), weakref.ref(dataset)
    assert DataLoader(dataset).explain().startswith("C++") == (transform is None)
    assert pickle.dumps(dataset) == before
    del dataset
    assert alive() is None


def frame():
    pandas = pytest.importorskip("pandas")
    x, y = table(3)
    made = pandas.DataFrame(x, columns=["a", "b", "c"])
    return made.assign(small=x[:, 0].astype("float32"), label=y)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable", "ignore:The inplace")
@pytest.mark.parametrize(
    "body",
    [
        "return self.df.iloc[i, :-1].values.astype('float32'), self.df.iloc[i, -1]",
        "row = self.df.iloc[i]\nreturn row[['c', 'a']].to_numpy('float32'), row['label']",
        "return torch.tensor(self.df.iloc[i].values), np.array(self.df.iloc[i].iloc[1:3])",
        "return self.df.values[i], self.df['label'].iloc[i], self.df['small'][i]",
        "return self.df[['label', 'b']].iloc[i : i + 2].to_numpy(), self.series.iloc[i]",
        "return {name: self.df[name].values.reshape(-1, 1)[i] for name in self.df}",
    ],
)
def test_pandas(body):
    def between(dataset, done):
        df = dataset.df
        if done == 1:
            df.iloc[:, 1] = df["b"] * 2
        elif done == 2:
            df["label"] = df["label"].astype("int8") + 1
        elif done == 3:
            df.sort_values("a", inplace=True)
        elif done == 4:
            df.loc[:, "small"] = np.float32(1)
        elif done == 5:
            df.columns = ["b", "a", "c", "small", "label"]
        elif done == 6:
            df.insert(0, "new", 1.5)
        dataset.series.iloc[done] = done

    def build():
        return dataset_with(body, ROWS - 1, df=frame(), series=frame()["a"].copy())

    assert_as_torch(build, between=between, epochs=2)


@pytest.mark.parametrize(
    "body",
    [
        "return self.df.iloc[i].values[:2] * 1",
        "return self.df['a'][i]",
        "return self.df.loc[i, 'a']",
    ],
)
def test_pandas_by_label_or_with_text_is_refused(body):
    df = frame().assign(name="text").iloc[::-1]
    assert "store .to_numpy()" in DataLoader(dataset_with(body, df=df)).explain()


def test_pytorch_tabnet():
    tabnet = pytest.importorskip("pytorch_tabnet.utils")
    x, y = table(5, dtype="float32")
    assert_as_torch(lambda: tabnet.TorchDataset(x, y))
    assert_as_torch(lambda: tabnet.PredictDataset(x))


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_skorch():
    skorch = pytest.importorskip("skorch.dataset")
    x, y = table(5, dtype="float32")
    for inputs in (x, torch.from_numpy(x), {"x": x, "y": y}, [x, y], frame()):
        for labels in (y, None):
            whole = skorch.Dataset(inputs, labels)
            for dataset in (whole, *skorch.ValidSplit(3)(whole)):
                assert_as_torch(lambda: dataset)  # noqa: B023
