"""For the tests that follow an error's advice."""

import re

import pytest

import batchloom as bl


def advises(text):
    """Expects an error with exactly this text in it."""
    return pytest.raises((TypeError, ValueError, OSError, ImportError), match=re.escape(text))


def first(data, plan=None, **options):
    """The first batch, which by default holds all rows."""
    return next(iter(bl.Loader(data, plan or bl.Sequential(99), **options)))


def rows(column, plan=None, **options):
    """The same of one column, as a list."""
    values = first({"x": column}, plan, **options)["x"]
    return values if isinstance(values, list) else values.tolist()
