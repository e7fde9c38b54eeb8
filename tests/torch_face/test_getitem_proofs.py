"""The tracer alone. It depends on the bytecode, so these run on each Python, with only NumPy."""

import abc
import enum
import functools
import sys
from collections import OrderedDict, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

from getitem_core import Refusal, assert_proved, holds, load, make_dataset, prove, tracer
from getitem_grammar import generated, state_of

Pair = namedtuple("Pair", "left right")


class Mode(enum.Enum):
    TRAIN = 1
    TEST = 2


class Scale:
    __slots__ = ("by", "unset")

    def __init__(self, by):
        self.by = by

    def __call__(self, value):
        return value * self.by


class Parent:
    width = 2

    def __getitem__(self, i):
        return self.x[i]

    @property
    def head(self):
        return self.x[:, : self.width]

    @classmethod
    def cut(cls, row):
        return row[: cls.width]

    @staticmethod
    def last(row):
        return row[-1]


def column(data, i, at=1, *, dtype="float32"):
    return data[i, at].astype(dtype)


def shifter(by):
    def shifted(i):
        return i + by

    return shifted


def dataset_with(body, **more):
    x, y = np.arange(40.0).reshape(10, 4), np.arange(10, 20)
    scope = {"Pair": Pair, "Mode": Mode, "OrderedDict": OrderedDict, "column": column, "LAG": 1}
    attributes = {
        **{"x": x, "y": y, "n": 3, "transform": None, "mode": Mode.TRAIN, "scale": Scale(2)},
        **{"named": {"x": x, "y": y}, "parts": [x, y], "pair": Pair(x, y), "log": []},
        **{"config": SimpleNamespace(lag=np.int64(2)), "shift": shifter(2), "flag": True},
        "second": functools.partial(column, x, at=2),
    }
    return make_dataset(body, base=Parent, scope=scope, **{**attributes, **more})


@pytest.mark.parametrize(
    "body",
    [
        "return self.x[i], self.y[i], i, 0, 0.5, False",
        "return super().__getitem__(i), super(Made, self).head[i], Base.__getitem__(self, i)",
        "return self.head[i], self.cut(self.x[i]), self.last(self.x[i]), Base.cut(self.x[i])",
        "return column(self.x, i), column(self.x, i, 0, dtype='int32'), self.second(i)",
        "return self.x[self.shift(i)], self.y[i + LAG], self.y[i + self.config.lag]",
        "return tuple(part[i] for part in self.parts), [part[i] for part in self.pair]",
        "return {name: part[i] for name, part in self.named.items()}",
        "return {**dict(zip('ab', self.parts[0][i][:2])), 'c': self.named.get('z', self.y)[i]}",
        "return Pair(self.pair.left[i], right=self.y[i]), OrderedDict(y=self.y[i])",
        "row = self.x[i]\nfirst, *rest = row\nreturn (first, *rest[::-1]), len(row), row.shape[0]",
        "out = []\nfor k in range(self.n):\n    out.append(self.y[i + k])\nreturn np.stack(out)",
        "start = i\nstart += 1\nend = start + self.n\nreturn self.x[start:end], self.y[end]",
        "return self.x[i : i + 4][:-1], self.x[i : i + 4][1:], self.x[i : i + 4 : 3].T",
        "x = self.x[i]\nif self.transform is not None:\n    x = self.transform(x)\nreturn x",
        "return self.scale(self.x[i]) if self.scale and callable(self.scale) else None",
        "return self.x[i] if self.mode == Mode.TRAIN and self.flag is True else self.y[i]",
        "return getattr(self, 'z', self.x)[i], hasattr(self.scale, 'unset'), 'y' in self.named",
        "if not 0 <= i < len(self):\n    raise IndexError(f'no row {i}')\nreturn self.x[i]",
        "return self.x[i] if isinstance(self.x, np.ndarray) and type(self.n) == int else None",
        "return list(map(lambda part: part[i], self.parts)), any(k > 1 for k in (1, 2))",
        "return self.x[self.y[i] - 12], self.x[i % 4], self.x[i // 2], self.x[i % 9]",
        "return self.x[-1 - i], self.x[len(self) - i], self.x[i - 9 : i - 7]",
        "return (self.x[i] - self.x[0]) / self.x[1], self.x[i, [2, 0]], int(self.y[i])",
        "return np.concatenate((self.y[i, None], self.x[i, :0], self.x[i])), np.zeros((2, 2))",
    ],
)
def test_python_that_is_followed(body):
    assert_proved(dataset_with(body))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("if i == 4:\n    return self.x[0]", "treats some indices differently"),
        ("if self.y[i] > 100:\n    return None", "compares a number from the data"),
        ("if self.y[i]:\n    return None", "branches on a number from the data"),
        ("self.n += 1", "changes an object of type Made"),
        ("self.log.append(1)", "uses .append of a Python list"),
        ("self.named['z'] = 1", "changes a Python dict"),
        ("row = self.x[i]; row *= 2", "changes an array in place"),
        ("self.x[i] = 0", "changes an array"),
        ("self.x[i].sort()", "uses .sort of an array"),
        ("np.concatenate([self.x[i]], out=self.x[0])", "concatenate() with out="),
        ("np.concatenate([self.x[i]], 0, self.x[0])", "3 positional arguments"),
        ("np.ceil(1.5, self.x[0])", "ceil() on the index or the data"),
        ("np.random.rand()", "rand"),
        ("print(1)", "calls print()"),
        ("name = f'{i}.png'", "makes text of the index"),
        ("label = [1, 2, 3, 4, 5, 6][i]", "uses the index as a position in a Python sequence"),
        ("label = self.named[i]", "uses the index as a key"),
        ("global LAG; LAG += 1", "assigns to a variable outside itself"),
        ("import os", "has an import"),
        ("match i:\n    case int(): pass", "has a match statement"),
        ("same = self.x is self.parts[0]", "uses `is`"),
        ("same = self.x is (self.y if i else None)", "uses `is`"),
        ("kind = ().__class__", "reads .__class__"),
        ("kind = getattr((), '__class__')", "getattr() with a name that is special"),
        ("self.x[i : i + 6]", "reaches positions 6 to 11 on an axis of 10"),
        ("self.x[i - 1]", "reaches positions -1 to 4 on an axis of 10"),
        ("self.x[:i]", "whose length depends on the index"),
        ("self.x[i].flatten('F')", "flatten() with something other than integers"),
        ("self.x[i].astype('float16')", "rounds unlike torch"),
        ("np.zeros(i)", "an option that depends on the index"),
        ("self.missing", "raised AttributeError"),
        ("(self.x * 2)[i]", "computes on a whole array"),
    ],
)
def test_a_refusal_names_the_line_and_leaves_no_trace(body, reason, capsys):
    dataset = dataset_with(f"pass\n{body}\nreturn self.x[i]")
    before = repr(vars(dataset)), np.random.get_state()[1].tolist()
    with pytest.raises(Refusal) as caught:
        prove(dataset)
    assert reason in str(caught.value)
    assert str(caught.value).startswith(f"__getitem__ (<cell>, line {5 if 'case' in body else 4})")
    assert (repr(vars(dataset)), np.random.get_state()[1].tolist()) == before
    assert dataset.__getitem__.__globals__["LAG"] == 1
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("body", "members", "reason"),
    [
        ("try:\n    print(1)\nexcept:\n    pass\nreturn i", "", "has a try or with statement"),
        ("with self.x:\n    return i", "", "has a try or with statement"),
        ("return self.x[i], None", "", "returns a Python NoneType"),
        ("return self.x[i], 'name'", "", "returns a Python str"),
        ("return self.x[i], ()", "", "returns an empty tuple"),
        ("int(self.x[i, 0])\nreturn i", "", "a value that it does not return"),
        ("return i", "def __getitems__(self, rows): return rows", "has a __getitems__"),
        ("return i", "def __getattr__(self, name): return 1", "has a __getattr__"),
        ("return i", "def __len__(self): return 0", "is empty"),
        ("return i", "def __len__(self): return print() or 1", "calls print()"),
        ("return self.f(i)", "def f(self, i): return self.f(i)", "RecursionError"),
    ],
)
def test_other_refusals(body, members, reason):
    with pytest.raises(Refusal) as caught:
        prove(dataset_with(body, members=members))
    assert reason in str(caught.value)


def test_a_refusal_in_a_helper_names_both_lines():
    count = 0

    def counting(row):
        nonlocal count
        count += 1
        return row

    with pytest.raises(Refusal) as caught:
        prove(dataset_with("return self.transform(self.x[i])", transform=counting))
    line = counting.__code__.co_firstlineno + 2
    assert f"(<cell>, line 3), through counting ({__file__}, line {line}) assigns" in str(
        caught.value
    )
    assert count == 0


@pytest.mark.parametrize(
    "x",
    [np.ma.zeros((6, 2)), np.zeros(6, object), np.zeros(6, ">f4"), np.zeros(6, "U2"), [0.5] * 6],
    ids=["masked", "objects", "swapped", "strings", "list"],
)
def test_data_that_is_no_plain_array(x):
    with pytest.raises(Refusal):
        prove(dataset_with("return self.x[i]", x=x))
    assert_proved(dataset_with("return i", x=x, members="def __len__(self): return len(self.x)"))


def test_an_unknown_python_or_instruction_refuses(monkeypatch):
    opcodes = sys.modules[f"{tracer.__package__}.sandbox.opcodes"]
    with monkeypatch.context() as patch:
        patch.setattr(opcodes, "_NEWEST_PYTHON", (3, 9))
        with pytest.raises(Refusal, match="bytecode is not known"):
            prove(dataset_with("return i"))
    with pytest.raises(Refusal, match="has the instruction LOAD_BUILD_CLASS"):
        prove(dataset_with("class Local: pass\nreturn i"))


def test_trapped_floating_point_errors_refuse():
    with np.errstate(over="raise"), pytest.raises(Refusal, match="traps"):
        prove(dataset_with("return self.x[i].astype('float32')"))


@pytest.mark.parametrize(
    ("body", "types"),
    [
        ("return self.x[i]", {int, np.int32, np.int64}),
        ("return self.x[i] if isinstance(i, (int, np.integer)) else 0", {int, np.int32, np.int64}),
        ("return self.x[i : i + 2], i", {int, np.int64}),
        ("return self.x[i] if isinstance(i, int) else 0", {int}),
        ("return self.x[i], (i < 50) + (i < 60)", {int}),
    ],
)
def test_the_types_of_index_that_a_proof_covers(body, types):
    assert assert_proved(dataset_with(body)).index_types == types


def _set_cell(dataset):
    dataset.shift.__closure__[0].cell_contents = 1


def _scope(dataset):
    return type(dataset).__getitem__.__globals__


CHANGES = {
    "attribute": lambda d: setattr(d, "n", 2),
    "array": lambda d: setattr(d, "x", d.x + 1),
    "length": lambda d: setattr(d, "rows", 5),
    "bool to int": lambda d: setattr(d, "flag", 1),
    "transform": lambda d: setattr(d, "transform", Scale(3)),
    "nested attribute": lambda d: setattr(d.config, "lag", 1),
    "slot": lambda d: setattr(d.scale, "by", 5),
    "new attribute": lambda d: setattr(d, "z", d.x),
    "class attribute": lambda d: setattr(type(d), "width", 3),
    "shadowed class attribute": lambda d: setattr(d, "width", 1),
    "property": lambda d: setattr(type(d), "head", property(lambda self: self.x)),
    "property over an attribute": lambda d: setattr(type(d), "n", property(lambda self: 1)),
    "method": lambda d: setattr(type(d), "helper", lambda self, i: self.y[i + 1]),
    "method of the instance": lambda d: setattr(d, "helper", lambda i: i),
    "method's code": lambda d: setattr(type(d).helper, "__code__", (lambda self, i: 7).__code__),
    "default": lambda d: setattr(type(d).helper, "__defaults__", (2,)),
    "static method": lambda d: setattr(d, "last", lambda row: row[0]),
    "__getitem__": lambda d: setattr(type(d), "__getitem__", lambda self, i: i),
    "__class__": lambda d: setattr(d, "__class__", type("Other", (type(d),), {"width": 1})),
    "__dict__": lambda d: setattr(d, "__dict__", {**vars(d), "n": 1}),
    "global": lambda d: _scope(d).update(LAG=2),
    "shadowed builtin": lambda d: _scope(d).update(len=lambda _: 0),
    "cell": _set_cell,
    "partial": lambda d: d.second.keywords.update(at=0),
    "dict value": lambda d: d.named.update(x=d.y),
    "dict key": lambda d: d.named.update(z=d.y),
    "dict order": lambda d: d.named.update(x=d.named.pop("x")),
    "list item": lambda d: d.parts.reverse(),
    "list length": lambda d: d.parts.pop(),
    "shape in place": lambda d: d.y.resize((10, 1), refcheck=False),
    "enum": lambda d: setattr(d, "mode", Mode.TEST),
    "registered class": lambda d: _scope(d)["Special"].register(np.ndarray),
}


def changing_dataset():
    dataset = dataset_with(
        """
        x = self.x[i : i + self.n] if self.mode == Mode.TRAIN else self.x[i]
        x = self.transform(x) if self.transform else x
        lags = self.y[i + LAG], self.y[self.shift(i)], self.y[i + self.config.lag]
        stored = {k: v[i] for k, v in self.named.items()}, [v[i] for v in self.parts]
        helped = self.head[i], self.helper(i), self.last(x), self.second(i), self.scale(x)
        answers = self.flag, len(x), hasattr(self, "z"), isinstance(x, Special)
        return x, lags, stored, helped, answers
        """,
        members="def helper(self, i, by=1): return self.y[i + by]",
    )
    _scope(dataset)["Special"] = abc.ABCMeta("Special", (), {})
    return dataset


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_fails_a_guard(change):
    dataset = changing_dataset()
    proof = assert_proved(dataset)
    CHANGES[change](dataset)
    assert not holds(proof)
    assert_proved(dataset)


def test_what_needs_no_new_proof():
    dataset = changing_dataset()
    proof = prove(dataset)
    dataset.x *= -1
    dataset.y[:] = dataset.y[::-1].copy()
    dataset.unread = 1
    assert_proved(dataset, proof)


def test_guards_run_no_python():
    proof, calls = prove(changing_dataset()), []
    sys.setprofile(lambda frame, event, _: calls.append(frame) if event == "call" else None)
    try:
        for guard in proof.guards:
            guard.read()
    finally:
        sys.setprofile(None)
    assert calls == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("with_torch", [False, True])
def test_generated_bodies(with_torch):
    torch = pytest.importorskip("torch") if with_torch else None
    libraries, proved = [load("rules.of_torch").TORCH] if with_torch else [], 0
    for seed in range(1000, 1300):
        body, build = generated(seed, torch)
        dataset = build()
        before = state_of(dataset)
        try:
            proof = prove(dataset, libraries)
        except Refusal:
            proof = None
        assert state_of(dataset) == before, body
        if proof:
            proved += 1
            try:
                assert_proved(dataset, proof)
                assert state_of(dataset) == before
            except Exception as error:
                raise AssertionError(f"seed {seed}:\n{body}") from error
    assert 60 < proved < 240
