"""A seed gives these batches. One changes only where users gain, and with a migration of states."""

import hashlib

import pytest

import batchloom as bl
from corrected_cases import CORRECTED
from plan_cases import CASES
from support import counting_loader, digest, epoch_rows


def test_shuffles():
    assert list(bl.Permutation(10)) == [9, 4, 8, 2, 7, 0, 3, 5, 6, 1]
    assert bl.Permutation(1000, seed=1, epoch=2)[:5].tolist() == [683, 566, 559, 390, 664]
    assert bl.Permutation(10**10, seed=2**64 - 1)[-3:].tolist() == [
        1199733603,
        7050930082,
        5482352011,
    ]


def test_weighted_draws():
    weights = [1, 2, 3, 4, 0.5, 8]
    assert epoch_rows(counting_loader(6, bl.Weighted(4, weights, num_samples=10))) == [
        5,
        3,
        0,
        5,
        0,
        5,
        5,
        5,
        2,
        5,
    ]
    assert epoch_rows(counting_loader(6, bl.Weighted(4, weights, replacement=False))) == [
        5,
        3,
        2,
        1,
        0,
        4,
    ]


def digests(case):
    """Of three epochs' batches, and of the state's fingerprint."""
    loader = bl.Loader(case.data, case.plan, seed=2026, index=True)
    batches = [
        [value.tolist() for value in batch.values() if getattr(value, "dtype", "f") != "f"]
        for _ in range(3)
        for batch in loader
    ]
    return hashlib.sha256(repr(batches).encode()).hexdigest()[:12], loader.state_dict()[
        "fingerprint"
    ][:12]


PINNED = {
    "sequential": ("9ac81ea6f275", "4fa9a1770e2c"),
    "sequential-drop": ("e99765aeb556", "623deed5fc74"),
    "shuffled": ("4109222d250f", "b26cac232205"),
    "shuffled-drop": ("af6346f2f381", "a5d460cab73f"),
    "shuffled-one-batch": ("3ffe46d59787", "c883629f9d5e"),
    "weighted": ("4bd5fe1dc046", "4481e3a7619d"),
    "weighted-once": ("f60a91c8983a", "927edc0a92b1"),
    "mixture": ("3cd0f77ed8fa", "25eec79be1e6"),
    "mixture-unmixed": ("4767bd606eea", "58cab1750379"),
    "blocks": ("b8ec5b3dc5ca", "c838c627f8d0"),
    "blocks-drop": ("95711a14017c", "5d4a6e511518"),
    "every-column": ("89ac02225099", "7795ed92b680"),
    "every-column-mixture": ("5076b505ad81", "bdd38ff1b8b6"),
    "every-column-buckets": ("6b3ba4794315", "810ee62f9b91"),
    "every-column-taken": ("db1ab5f4620c", "ccf14eb058b9"),
    "buckets": ("75f0541ba4fa", "01d939bec6af"),
    "buckets-in-order": ("972f8769cc7f", "dc4b41de0de0"),
    "buckets-two-budgets": ("9ca2d4213c9a", "9e6f6f9a8a0c"),
    "buckets-skip": ("afe56724411a", "acd6151cefe1"),
    "buckets-split": ("0945d4b433fa", "91d2b3450db3"),
    "packed": ("7c848b0cef8c", "4897e46a0b22"),
    "packed-split": ("086386f85d64", "23ca21eb73fc"),
    "lanes": ("b659950f6af0", "c26efa48a92a"),
    "lanes-stream": ("8907bebe4c13", "e8ab1ac79fce"),
    "budget": ("481ad6fb1752", "f33ee763de8c"),
    "budget-in-order": ("db56e89a8fae", "453e159068ca"),
    "buckets-crop": ("8dd0c767dcbc", "247aadd4d42c"),
    "buckets-by-two": ("314d5027ad11", "dee3e20a372a"),
    "buckets-mix": ("6e96607d58ff", "e6fe897982c4"),
    "buckets-mix-frames": ("169db748d2d8", "1e750e09294b"),
    "buckets-weights": ("3b8c42e93ee2", "42917315ba2d"),
    "packed-crop": ("f3a5c66b92f9", "16fdb43b4ae7"),
    "packed-mix": ("0b3bf144f7c3", "a92ebc0519a7"),
    "chunks": ("d7555a449695", "5da91972a6cb"),
    "chunks-blocks": ("fb30726cada3", "b6899156ed7b"),
    "chunks-in-order": ("477efdb4dd28", "fde69b21adad"),
    "chunks-mix": ("7c157f76f0a1", "0811d871fc9e"),
    "windows": ("11066cf2981d", "f2487771567c"),
    "grouped": ("4970690ca91e", "12a61d746286"),
    "grouped-repeat": ("b0380df5abe8", "c75da52ed8de"),
    "batches": ("cce3f1310811", "39089f03faad"),
    "shards": ("ac125fa74637", "f433137681f8"),
    "shards-in-order": ("bc0eba287889", "c9867cee0e3a"),
    "shards-mixture": ("6f1c07ebf6ff", "f48f83da6a67"),
    "shards-chunks": ("33fa58933926", "dec1ce2bae00"),
    "shards-chunks-mix": ("de4755e3f555", "ce566afcf120"),
    "shards-packed": ("ac27762b047c", "2f56a75bef53"),
    "shards-packed-mix": ("8f792e3c1d43", "8d9f9409b895"),
    "shards-buckets": ("ee0b28dfbc9d", "92f9da719a25"),
    "shards-buckets-mix": ("fd63b2f66890", "ceb8d6fd47b1"),
    "windows-mix": ("70d59371c4b2", "a6e3af19c84a"),
}


@pytest.mark.parametrize("name", CASES)
def test_every_plan(name):
    assert digests(CASES[name]) == PINNED[name]


PINNED_CORRECTIONS = {
    "128 parts": "4a67db5756795586",
    "1,024 parts": "30e464cfa27b3ef8",
    "128 parts on 3 ranks": "50b8f522a52ae82a",
    "128 parts, unmixed": "a36c421f64a9c2bc",
    "two budgets": "4f93d2df9ebea51d",
    "two budgets on 2 ranks": "4d8a8453da401754",
    "boundary on 2 ranks": "2d7cbf37636e363d",
    "boundary on 8 ranks": "a6f1dd3362f41d14",
}


@pytest.mark.parametrize("name", CORRECTED)
def test_the_corrected_settings(name):
    plan, data, size = CORRECTED[name]
    loader = bl.Loader(data, plan, seed=2026, index=True, rank=size - 1, world_size=size)
    assert digest([batch["index"] for batch in loader]) == PINNED_CORRECTIONS[name]
