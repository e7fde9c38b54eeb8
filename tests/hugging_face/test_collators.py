"""The drop-in on a Dataset, beside torch's own loader."""

import gc
import weakref
from collections.abc import Mapping

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
import tiny_models as tiny
from datasets import Array2D, ClassLabel, Dataset, Features, LargeList, List, Value
from torch.utils import data

from batchloom.torch import DataLoader
from batchloom.torch._fast_path import FastPath
from batchloom.torch._recognise.huggingface import features

# DataCollatorForSeq2Seq's own, on tensors.
pytestmark = pytest.mark.filterwarnings("ignore:Creating a tensor from a list of numpy")

BERT, END = "distilbert/distilbert-base-uncased", 50256
# An early one takes no position_ids_start, and gives an empty row a label.
LATE_FLATTENING = hasattr(transformers.DataCollatorWithFlattening(), "position_ids_start")
GATHERED = "C++ gather, of indices"
FORMATS = pytest.mark.parametrize("form", [None, "torch"])


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, Mapping):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif torch.is_tensor(ours):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
        assert ours.is_contiguous()
    else:
        assert ours == theirs


def outcomes(loader):
    """Its batches, up to an error, and what it leaves of the generator."""
    torch.manual_seed(0)
    found = []
    try:
        found.extend(loader)
    except (ValueError, TypeError, RuntimeError) as error:
        found.append(repr(error))
    return [*found, torch.get_rng_state()]


def compare(dataset, collator=None, *, reason=None, **options):
    options = {"batch_size": 3, "shuffle": "batch_sampler" not in options, **options}
    ours = DataLoader(dataset, collate_fn=collator, **options)
    assert (reason or GATHERED) in ours.explain()
    assert_same(outcomes(ours), outcomes(data.DataLoader(dataset, collate_fn=collator, **options)))


def gpt2(**settings):
    return tiny.tokenizer(**{"pad_token_id": END, **settings})


@st.composite
def tokenised(draw, *, shortest=0, columns=()):
    """In several chunks and a drawn order, with these and some other columns."""
    row = st.lists(st.sampled_from([0, 1, 7, 999, END]), min_size=shortest, max_size=9)
    ids = draw(st.lists(row, min_size=2, max_size=10).filter(any))
    possible = {
        "attention_mask": ([[int(t != 7) for t in each] for each in ids], List(Value("int8"))),
        "token_type_ids": ([[t % 2 for t in each] for each in ids], List(Value("int8"))),
        "special_tokens_mask": ([[0] * len(each) for each in ids], LargeList(Value("int8"))),
        "weight": ([len(each) / 3 for each in ids], Value("float64")),
        "pair": ([[len(each), 2] for each in ids], List(Value("int16"))),
    }
    chosen = {
        name: possible[name] for name in sorted(draw(st.sets(st.sampled_from(list(possible)))))
    }
    chosen["input_ids"] = ids, List(Value(draw(st.sampled_from(["int32", "int64", "uint16"]))))
    for name, make in draw(st.sampled_from([{}, *columns])).items():
        values = list(map(make, ids))
        chosen[name] = values, List(Value("int64")) if type(values[0]) is list else Value("int32")
    names = draw(st.permutations(list(chosen)))
    features = Features({name: chosen[name][1] for name in names})
    whole = Dataset.from_dict({name: chosen[name][0] for name in names}, features)
    whole = datasets.concatenate_datasets([whole.select(range(1, len(ids))), whole])
    return whole.shuffle(seed=1) if draw(st.booleans()) else whole


@st.composite
def tokenizers(draw):
    side = draw(st.sampled_from(["left", "right"]))
    return draw(st.sampled_from([gpt2, lambda **s: tiny.tokenizer(BERT, **s)]))(padding_side=side)


def per_token(ids):
    return [-100 if token == 1 else token % 5 for token in ids]


def other_length(ids):
    return [*ids[::2], 3]


MULTIPLES = st.sampled_from([None, 1, 4, 8])
FEW = settings(max_examples=12, phases=[Phase.generate])  # shrinking a Dataset takes minutes


@FORMATS
@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("WithPadding", [{"label": len}, {"labels": len}, {"label": len, "labels": sum}]),
        ("ForTokenClassification", [{"labels": per_token}, {"label": per_token}]),
        ("ForSeq2Seq", [{"labels": other_length}, {"label": other_length}, {"labels": per_token}]),
    ],
)
@FEW
@given(tokenizer=tokenizers(), multiple=MULTIPLES, fixed=st.booleans(), draws=st.data())
def test_padding_collators(kind, columns, form, tokenizer, multiple, fixed, draws):
    dataset = draws.draw(tokenised(shortest=int(fixed), columns=columns))
    options = {"padding": "max_length", "max_length": 10} if fixed else {}
    if kind != "WithPadding":
        options["label_pad_token_id"] = draws.draw(st.sampled_from([-100, 0]))
    make = getattr(transformers, f"DataCollator{kind}")
    compare(dataset.with_format(form), make(tokenizer, pad_to_multiple_of=multiple, **options))


@FORMATS
@FEW
@given(dataset=tokenised(columns=[{"labels": len}]), tokenizer=tokenizers(), multiple=MULTIPLES)
def test_language_modeling(form, dataset, tokenizer, multiple):
    make = transformers.DataCollatorForLanguageModeling
    compare(dataset.with_format(form), make(tokenizer, mlm=False, pad_to_multiple_of=multiple))


@FORMATS
@FEW
@given(
    dataset=tokenised(columns=[{"labels": per_token}]),
    options=st.fixed_dictionaries(
        {
            "return_position_ids": st.booleans(),
            "return_flash_attn_kwargs": st.booleans(),
            "return_seq_idx": st.booleans(),
            "separator_id": st.sampled_from([-100, -1]),
            **({"position_ids_start": st.sampled_from([0, 2])} if LATE_FLATTENING else {}),
        }
    ),
)
def test_flattening(form, dataset, options):
    reason = None if LATE_FLATTENING or all(dataset["input_ids"]) else "another batch"
    collator = transformers.DataCollatorWithFlattening(**options)
    compare(dataset.with_format(form), collator, reason=reason)


def test_flattening_nothing_fails_in_the_same_way():
    dataset = Dataset.from_dict({"input_ids": [[1], [], [], [2]]})
    reason = None if LATE_FLATTENING else "another batch"
    compare(dataset, transformers.DataCollatorWithFlattening(), batch_size=1, reason=reason)


def test_a_model_makes_the_decoders_inputs():
    model = tiny.model("t5", transformers.AutoModelForSeq2SeqLM)
    collator = transformers.DataCollatorForSeq2Seq(gpt2(), model=model)
    dataset = tiny.dataset(7, labels=tiny.sequences(7, seed=1))
    assert "decoder_input_ids" in collator([dataset[0]])
    compare(dataset, collator)


def table():
    columns = {
        "small": ([-3, 0, 1, 2, 127], Value("int8")),
        "large": ([0, 1, 2, 3, 2**32 - 1], Value("uint32")),
        "double": ([0.1, float("nan"), 1e-50, -0.0, 1 / 3], Value("float64")),
        "single": ([0.1, 1, 2, 3, float("inf")], Value("float32")),
        "flag": ([True, False, True, True, False], Value("bool")),
        "label": ([0, 1, 1, 0, 1], ClassLabel(names=["no", "yes"])),
        "text": (["a", "", "é", "null\0", "e"], Value("string")),
        "even": ([[n, 0.1] for n in range(5)], List(Value("float64"))),
        "flags": ([[n > 2, True] for n in range(5)], List(Value("bool"))),
        "fixed": ([[n, 1, 2] for n in range(5)], List(Value("int32"), length=3)),
        "nested": ([[[n, 1], [2, 3], [4, 5]] for n in range(5)], List(List(Value("int16")))),
        "matrix": ([[[n, 1], [2, 3], [4, 5]] for n in range(5)], Array2D((3, 2), "float32")),
    }
    features = Features({name: feature for name, (_, feature) in columns.items()})
    return Dataset.from_dict({name: values for name, (values, _) in columns.items()}, features)


@FORMATS
@pytest.mark.parametrize(
    "collator", [None, transformers.default_data_collator, transformers.DefaultDataCollator()]
)
def test_every_type_of_column(form, collator):
    compare(table().shuffle(seed=0).with_format(form), collator, batch_size=2)


@FORMATS
@pytest.mark.parametrize(
    "renamed",
    [{"double": "label"}, {"flag": "label"}, {"even": "label_ids"}, {"fixed": "label_ids"}],
)
def test_the_default_data_collators_labels(form, renamed):
    dataset = table().remove_columns("label").rename_columns(renamed).with_format(form)
    compare(dataset, transformers.default_data_collator)


@pytest.mark.parametrize("everything", [False, True])
def test_a_format_that_selects_columns(everything):
    compare(table().with_format("torch", ["fixed", "double"], output_all_columns=everything))


def test_inside_torchs_datasets():
    tensors = table().with_format("torch")
    compare(data.ConcatDataset([tensors.shuffle(seed=0), data.Subset(tensors, [4, 0])]))
    part, _ = data.random_split(tiny.dataset(9).shuffle(seed=0), [7, 2])
    compare(part, transformers.DataCollatorWithPadding(gpt2()))
    compare(part, transformers.DataCollatorWithFlattening())


@FORMATS
@pytest.mark.parametrize("collator", [None, transformers.default_data_collator])
@pytest.mark.parametrize("length", [-1, None])
def test_parts_of_different_widths_are_not_padded(form, collator, length):
    def part(width):
        columns = {"input_ids": [[width] * width] * 3, "labels": [[1] * width] * 3}
        kinds = Features(dict.fromkeys(columns, List(Value("int32"), length=length or width)))
        return Dataset.from_dict(columns, kinds).with_format(form)

    whole = data.ConcatDataset([part(2), part(4)])
    for size, fails in [(3, False), (2, True)]:
        theirs = outcomes(data.DataLoader(whole, size, collate_fn=collator))
        assert isinstance(theirs[-2], str) == fails
        assert_same(outcomes(DataLoader(whole, size, collate_fn=collator)), theirs)
    if collator is None:
        compare(data.ConcatDataset([part(4), part(4)]))


def test_with_workers_and_with_any_indices():
    dataset, collator = tiny.dataset(9), transformers.DataCollatorWithPadding(gpt2())
    ours = DataLoader(dataset, 2, collate_fn=collator, num_workers=2)
    assert "C++ gather in each worker" in ours.explain()
    assert_same(list(ours), list(data.DataLoader(dataset, 2, collate_fn=collator)))
    compare(dataset, collator, batch_sampler=[[0, 0, 8], [-1, 2]], batch_size=1)


CHANGES = {
    "multiple": lambda _, collator: setattr(collator, "pad_to_multiple_of", 32),
    "width": lambda _, collator: vars(collator).update(padding="max_length", max_length=40),
    "tokenizer": lambda _, collator: setattr(collator, "tokenizer", tiny.tokenizer(BERT)),
    "side": lambda _, collator: setattr(collator.tokenizer, "padding_side", "left"),
    "pad token": lambda _, collator: setattr(collator.tokenizer, "pad_token", "?"),
    "inputs": lambda _, collator: collator.tokenizer.model_input_names.remove("attention_mask"),
    "method": lambda _, collator: setattr(collator.tokenizer, "pad", lambda rows, **_: rows[0]),
    "format": lambda dataset, _: dataset.set_format("torch", ["input_ids"]),
    "columns in place": lambda dataset, _: dataset.format["columns"].remove("label"),
    "transform": lambda dataset, _: dataset.set_transform(lambda _: {"input_ids": [[5], [6]]}),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_between_batches_is_noticed(change):
    def batches(kind, change):
        dataset = tiny.dataset(8, label=range(8)).with_format(None, ["input_ids", "label"])
        tokenizer = gpt2(model_input_names=["input_ids", "attention_mask"])
        loader = kind(dataset, 2, collate_fn=transformers.DataCollatorWithPadding(tokenizer))
        assert kind is data.DataLoader or GATHERED in loader.explain()
        iterator = iter(loader)
        first = next(iterator)
        change(dataset, loader.collate_fn)
        return [first, *iterator]

    expected = batches(data.DataLoader, change)
    assert repr(expected) != repr(batches(data.DataLoader, lambda *_: None))
    assert_same(batches(DataLoader, change), expected)


class OwnCollator(transformers.DataCollatorWithPadding):
    pass


class OwnDataset(Dataset):
    pass


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@pytest.mark.parametrize(
    ("reason", "make"),
    [
        ("OwnCollator, which is not a known", lambda: OwnCollator(gpt2())),
        ("has no pad token", lambda: transformers.DataCollatorWithPadding(tiny.tokenizer())),
        ("padding=False", lambda: transformers.DataCollatorWithPadding(gpt2(), False)),
        ("max_length=5", lambda: transformers.DataCollatorWithPadding(gpt2(), max_length=5)),
        ("over max_length", lambda: transformers.DataCollatorWithPadding(gpt2(), "max_length", 5)),
        ("mlm=True", lambda: transformers.DataCollatorForLanguageModeling(tiny.tokenizer(BERT))),
        ("differ in length", lambda: transformers.default_data_collator),
        ("differ in length", lambda: None),
    ],
)
def test_other_collators_fall_back(reason, make):
    compare(tiny.dataset(7), make(), reason=reason)


@pytest.mark.parametrize(
    ("reason", "make"),
    [
        ("format is 'numpy'", lambda: tiny.dataset(5).with_format("numpy")),
        ("format is 'custom'", lambda: tiny.dataset(5).with_transform(dict)),
        ("option dtype", lambda: tiny.dataset(5).with_format("torch", dtype=torch.int32)),
        ("subclass of Dataset", lambda: OwnDataset(tiny.dataset(5).data)),
        ("holds text", lambda: tiny.dataset(2, text=["a", "b"])),
        ("holds a dict", lambda: tiny.dataset(2, nested=[{"a": 1}, {"a": 2}])),
        ("holds a null", lambda: tiny.dataset(2, label=[1, None])),
        ("other lengths", lambda: tiny.dataset(2, attention_mask=[[1], [1]])),
        ("'labels' differ in length", lambda: tiny.dataset(5, labels=tiny.sequences(5))),
        ("reads a list", lambda: list(tiny.dataset(5))),
    ],
)
def test_other_datasets_fall_back(reason, make):
    compare(make(), transformers.DataCollatorWithPadding(gpt2()), reason=reason)


def test_other_versions_fall_back(monkeypatch):
    loader = DataLoader(tiny.dataset(5), 2, collate_fn=transformers.DataCollatorWithPadding(gpt2()))
    with monkeypatch.context() as patch:
        patch.setattr(loader.collate_fn, "return_tensors", "np")
        assert "return_tensors='np'" in loader.explain()
    with monkeypatch.context() as patch:
        patch.setattr(loader.collate_fn, "new_option", 1, raising=False)
        assert "new_option=1" in loader.explain()
    with monkeypatch.context() as patch:
        patch.setattr("datasets.__version__", "6.0.0")
        assert "datasets is at version 6.0.0" in loader.explain()
    with monkeypatch.context() as patch:
        patch.setattr(
            "transformers.data.data_collator.pad_without_fast_tokenizer_warning",
            lambda tokenizer, *rows, **options: tokenizer.pad(
                *rows, **options, padding_side="left"
            ),
        )
        assert "has been replaced" in loader.explain()
        assert "give another batch" in FastPath.of(loader).refusal
    monkeypatch.setenv("BATCHLOOM_RECOGNISE", "0")
    assert "BATCHLOOM_RECOGNISE is 0" in loader.explain()


def test_columns_are_converted_once_for_each_table(monkeypatch):
    calls, from_arrow = [], features.from_arrow
    monkeypatch.setattr(features, "from_arrow", lambda *all_: calls.append(1) or from_arrow(*all_))
    dataset, collator = tiny.dataset(8), transformers.DataCollatorWithFlattening()
    compare(dataset, collator)
    compare(dataset, collator)
    assert len(calls) == 1
    vars(dataset).update(vars(dataset.select([5, 2, 7, 0])))
    compare(dataset, collator)
    assert len(calls) == 2


@pytest.mark.parametrize("collator", [None, transformers.DataCollatorWithFlattening()])
def test_converted_columns_do_not_keep_their_dataset_alive(collator):
    dataset = Dataset.from_dict({"input_ids": [[1, 2], [3, 4]]}).shuffle(0)
    compare(dataset, collator)
    reference = weakref.ref(dataset)
    del dataset
    gc.collect()
    assert reference() is None
