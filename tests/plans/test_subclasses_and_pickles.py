import copy
import pickle
import pickletools
from types import SimpleNamespace

import numpy as np
import pytest

import batchloom as bl
from plan_cases import CASES
from support import counting_loader, epoch_rows


class Doubled(bl.Shuffled):
    def __init__(self, half):
        super().__init__(2 * half)


class Forwarding(bl.Shuffled):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)


class Configured(bl.Shuffled):
    def __init__(self, config):
        self.config = config
        super().__init__(config.batch_size)


class Named(bl.Shuffled):
    def __init__(self, batch_size, name="train"):
        super().__init__(batch_size)
        self.name = name


SUBCLASSED = [Doubled(2), Forwarding(4), Configured(SimpleNamespace(batch_size=4)), Named(4, "dev")]


@pytest.mark.parametrize("plan", SUBCLASSED, ids=repr)
def test_a_subclass_with_another_signature(plan):
    loader = counting_loader(10, plan)
    next(iter(loader))
    restored = pickle.loads(pickle.dumps(plan))
    assert (type(restored), vars(restored)) == (type(plan), vars(plan))
    resumed = counting_loader(10, restored)
    resumed.load_state_dict(loader.state_dict())
    assert epoch_rows(resumed) == list(bl.Permutation(10))[4:]


def test_a_subclass_refuses_the_state_of_other_settings():
    with pytest.raises(ValueError, match=r"Doubled\(batch_size=4\), but .* Doubled\(batch_size=6"):
        counting_loader(10, Doubled(3)).load_state_dict(
            counting_loader(10, Doubled(2)).state_dict()
        )


def test_a_subclass_that_keeps_its_arguments_has_the_fingerprint_of_the_first_release():
    state = counting_loader(10, Named(4, "dev")).state_dict()
    assert state["plan"] == "Named(batch_size=4, name='dev')"
    assert state["fingerprint"] == "84b8005827629b7eeff31e2aedfc61dd"


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_names_only_the_class_and_keeps_arrays_read_only(name):
    plan = CASES[name].plan
    stored = pickle.dumps(plan)
    named = sum("GLOBAL" in code.name for code, _, _ in pickletools.genops(stored))
    assert named == 1 + hasattr(plan, "function") + hasattr(plan, "plan")
    for restored in (pickle.loads(stored), copy.deepcopy(plan)):
        assert repr(restored) == repr(plan)
        inner = getattr(restored, "plan", restored)
        np.testing.assert_equal(vars(inner), vars(getattr(plan, "plan", plan)))
        arrays = [value for value in vars(inner).values() if isinstance(value, np.ndarray)]
        assert not any(array.flags.writeable for array in arrays)


def test_a_report_pickles_as_its_class_and_plain_values():
    plan, data = CASES["buckets-mix"][:2]
    report = bl.Loader(data, plan).report()
    stored = pickle.dumps(report)
    assert sum("GLOBAL" in code.name for code, _, _ in pickletools.genops(stored)) == 1
    assert pickle.loads(stored) == report


def test_a_pickle_of_the_first_release_gains_the_arguments_that_it_lacks():
    plan = bl.Weighted.__new__(bl.Weighted)
    plan.__setstate__({"batch_size": 2, "weights": np.ones(3), "num_samples": None, "_draws": 3})
    np.testing.assert_equal(vars(plan), vars(bl.Weighted(2, [1, 1, 1])))
    assert not plan.weights.flags.writeable


@pytest.mark.parametrize("value", [bl.Shuffled(2), bl.Permutation(5, seed=1)], ids=repr)
def test_a_pickle_from_a_later_release_is_refused(value):
    assert repr(pickle.loads(pickle.dumps(value))) == repr(value)
    with pytest.raises(ValueError, match="needs a newer batchloom"):
        type(value).__new__(type(value)).__setstate__({**value.__getstate__(), "version": 99})
