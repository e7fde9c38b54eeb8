"""Random `__getitem__` bodies, over data at the edges of each dtype. Many must be refused."""

import random
import warnings

import numpy as np

from getitem_core import make_dataset

ROWS = 7
_DTYPES = ["float64", "float32", "float16", "int64", "int32", "int16", "uint8", "bool"]
_EDGES = [
    *(0, 1, -1, 127, 255, 256, 2**24 + 1, 2**31, 2**53 + 2**29 + 1, 2**62 + 2**38 + 1),
    *(0.1, -0.5, -0.0, 1 + 2**-11 + 2**-30, 65519.9, 1e-40, 1e39, 2.0**63, np.nan, np.inf),
]

_POSITIONS = [
    *["i", "i", "i", "i : i + 2"] * 20,
    *("i + 1", "2 * i", "i - 1", "-1 - i", "-i", "self.rows - 1 - i", "i + self.n", "0", "-2"),
    *("i % 3", "i // 2", "i % 100", "int(i)", "self.order[i]", "self.wild[i]", "i * i", "..."),
    *("i : i + 3", "i : i + self.n", "2 * i : 2 * i + 4 : 2", "i + 1 : i + 4", "i - 1 : i + 1"),
    *("i : i + 12", "i :", ": i", "i : i", "i + 3 : i : -1", "i - 20 : i - 18", "1:4", "[i]"),
    *("i, 0", "i, 1:", "i, ..., -1", "i, None", "i, [1, 0]", "i : i + 2, [0]", "i, :, [0]"),
    *(":2, i % 2", "i, True", "i, self.order[i] % 2"),
]
_SHARED = [
    *("{}[0]", "{}[-1]", "{}[1:]", "{}[:-1]", "{}[::2]", "{}[::-1]", "{}[None]", "{}[..., 0]"),
    *("{}[..., None]", "{}[[0, -1]]", "{}[5:]", "{}.reshape(-1)", "{}.reshape(1, -1)", "{}.T"),
    *("{}.reshape(2, -1)", "{}.flatten()", "{}.squeeze()", "{}.item()", "float({})", "int({})"),
    *("({} / 255)", "({} * 0.1)", "({} - 1)", "(3 / {})", "(1 - {})", "({} + 300)", "({} ** 2)"),
    *("({} * self.scale)", "(self.scale / {})", "({} + i)", "({} - {other})", "({} / {other})"),
    *("({} * 1e39)", "({} / 1e-50)", "({} * 16777217)", "({} - 0.1)", "({} * {})"),
    *("({} * {other})", "{}.sum()", "({} > 0)", "self.same({})", "{}.tolist()", "{}[i]"),
]
_NUMPY = [
    *("{}.astype('{dtype}')", "np.{scalar}({})", "np.array({}, dtype=np.{scalar})", "{}.copy()"),
    *("np.asarray({})", "np.array([{}])", "np.array([{}, {other}], '{dtype}')", "{}.ravel('F')"),
    *("np.array([{}, 2])", "np.expand_dims({}, 0)", "np.transpose({})", "{}.swapaxes(0, -1)"),
    *("np.concatenate(({}, {other}))", "np.concatenate([{}, {}], axis=-1)", "np.hstack([{}, 1])"),
    *("np.concatenate(([7], {}))", "np.stack([{}, {}], -1)", "np.vstack([{}, {other}])"),
    *("np.zeros_like({})", "({} + np.ones(1))", "{}.view('uint8')", "np.nan_to_num({})"),
    *("np.ascontiguousarray({})", "np.concatenate([{}, {}], axis=None)"),
]
_TORCH = [
    *("torch.tensor({})", "torch.tensor({}, dtype=torch.{dtype})", "torch.from_numpy({})") * 3,
    *("torch.as_tensor({}, dtype=torch.{dtype})", "torch.tensor([{}], dtype=torch.{dtype})"),
    *("torch.tensor([{}, {other}])", "torch.FloatTensor([{}])", "torch.LongTensor([{}])"),
    *("torch.Tensor({}[None])", "torch.LongTensor({}[None])", "{}.float()", "{}.long()"),
    *("{}.half()", "{}.bfloat16()", "{}.to(torch.{dtype})", "{}.type(torch.FloatTensor)"),
    *("{}.clone().detach()", "{}.numpy()", "{}.unsqueeze(-1)", "{}.view(-1)", "{}.to('cpu')"),
    *("{}.view(torch.uint8)", "{}.transpose(0, -1)", "{}.permute(1, 0)", "{}.contiguous()"),
    *("torch.cat([{}, {other}])", "torch.stack(({}, {}), dim=-1)", "torch.ones_like({})"),
    *("torch.cat([torch.zeros(1), {}])", "{}.add_(1)", "{}.to('meta')"),
]
_STATEMENTS = [
    *[""] * 40,
    *("if self.transform:\n    a = self.transform(a)", "if self.n > 1:\n    a, b = b, a"),
    *("if i >= len(self):\n    raise IndexError(i)", "assert 0 <= i < self.rows"),
    *("if isinstance(i, int):\n    a = b", "if i == 5:\n    a = b", "if i:\n    b = a"),
    *("self.calls += 1", "self.log.append(i)", "a += 1", "a[...] = 0", "print(end='')"),
    *("if (a != a).any():\n    a = b", "a = a + np.random.rand()", "b = a"),
    *("try:\n    a = self.transform(a)\nexcept Exception:\n    pass", "a = None if i == 3 else a"),
]
_RESULTS = [
    *("a, b", "a, b", "[a, (b,)]", "{'a': a, 'b': b, 'i': i}", "a, b, 1.5, 2, True"),
    *("dict(a=a, rest=[b, self.scale])", "a, a, b"),
]


def generated(seed, torch=None):
    """A body, and a function that makes a fresh dataset with it."""
    rng = random.Random(seed)

    def build(body):
        scope, data = {"torch": torch}, _data(seed, torch)
        state = {"n": 2, "scale": np.float32(0.3), "transform": None, "calls": 0, "log": []}
        members = "def same(self, value): return value"
        return make_dataset(body, rows=ROWS, members=members, scope=scope, **data, **state)

    def works(expression):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                eval(expression, {"np": np, "torch": torch, "self": scratch, "i": 0})
        except Exception:
            return rng.random() < 0.02
        return True

    def expression(depth):
        for _ in range(50):
            if depth:
                inner, dtype = expression(depth - 1), rng.choice(_DTYPES)
                forms = [rng.choice(_SHARED + _NUMPY + (_TORCH if torch else [])) for _ in range(9)]
                options = {"dtype": dtype, "scalar": dtype.replace("bool", "bool_")}
                tries = (
                    form.replace("{}", "{0}").format(inner, other=expression(0), **options)
                    for form in forms
                )
            else:
                tries = [f"self.{rng.choice('uvw')}[{rng.choice(_POSITIONS)}]"]
            if found := next(filter(works, tries), None):
                return found
        return "i"

    scratch = build("pass")
    first, second = expression(rng.randint(1, 3)), expression(rng.randint(0, 1))
    body = f"a = {first}\nb = {second}\n{rng.choice(_STATEMENTS)}\nreturn {rng.choice(_RESULTS)}"
    return body, lambda: build(body)


def state_of(dataset):
    """All that a body could change."""
    arrays = [np.asarray(getattr(dataset, name)).tobytes() for name in "uvw"]
    return arrays, dataset.calls, list(dataset.log), np.random.get_state()[1].tobytes()


def _data(seed, torch):
    rng = np.random.default_rng(seed)
    data = {"order": rng.permutation(ROWS) - 2, "wild": rng.integers(-25, 25, ROWS)}
    for name, shape in zip("uvw", [(18,), (18, 4), (ROWS, 2, 3)], strict=True):
        dtype = rng.choice(_DTYPES)
        values = rng.uniform(0, 100, shape).astype(dtype)
        with np.errstate(all="ignore"):
            for _ in range(rng.choice([0, 4, values.size])):
                edge = np.array(_EDGES[rng.integers(len(_EDGES))])
                values.flat[rng.integers(values.size)] = edge.astype(dtype)
        values = np.asfortranarray(values) if rng.random() < 0.2 else values
        data[name] = torch.from_numpy(values) if torch and rng.random() < 0.4 else values
    return data
