"""Batches of so many classes, for metric learning."""

from functools import partial

import numpy as np
from torch.utils import data

import batchloom as bl
from batchloom.torch import BatchSampler
from harness.race import OURS, Target

CLASSES, PER_CLASS = 64, 4
BATCH_SIZE = CLASSES * PER_CLASS


def m_per_class(labels, draws):
    from pytorch_metric_learning.samplers import MPerClassSampler

    sampler = MPerClassSampler(labels, PER_CLASS, BATCH_SIZE, length_before_new_iter=draws)
    return lambda: data.BatchSampler(sampler, BATCH_SIZE, drop_last=True)


def grouped(labels, batches):
    sampler = BatchSampler(bl.Grouped(labels, CLASSES, PER_CLASS, num_batches=batches), len(labels))
    sampler.set_epoch(1000)  # the first passes over a class are quicker to draw than later ones
    return lambda: sampler


def test_grouped(race):
    """Lists of rows from 10^6 rows of 10^4 classes. Sorting them by class is timed for neither.

    An epoch has the peer's default length of 10^5 draws.
    """
    labels = np.random.default_rng(0).integers(10**4, size=10**6 * race.scale)
    batches = 10**5 // BATCH_SIZE

    def check(name, epoch):
        for rows in epoch:
            by_class = labels[rows].reshape(CLASSES, PER_CLASS)
            assert (by_class == by_class[:, :1]).all(), name
            assert (len(set(by_class[:, 0])), len(set(rows))) == (CLASSES, BATCH_SIZE), name

    builders = {
        OURS: partial(grouped, labels, batches),
        "pytorch-metric-learning": partial(m_per_class, labels, batches * BATCH_SIZE),
    }
    race.run(
        builders, batches=batches, check=check, targets=[Target(20, "pytorch-metric")], rounds=3
    )
