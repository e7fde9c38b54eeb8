import re

import pytest

from support import ROOT, run_python

pytest.importorskip("torch")


def example(name, *arguments, **options):
    return run_python(ROOT / "examples" / f"{name}.py", *arguments, **options)


def percentage(output):
    return float(re.findall(r"([\d.]+)%", output)[-1])


def test_census_on_made_up_data():
    assert percentage(example("census")) > 80


def test_census(reference):
    # Always answering "no" scores 76%.
    assert percentage(example("census", reference / "data/tabular/adult.csv.gz", "--epochs=3")) > 84
