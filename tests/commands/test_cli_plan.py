import json
import re

import numpy as np
import pytest

import batchloom as bl
from batchloom.cli import main
from batchloom.cli._plan.candidates import compare
from batchloom.cli._plan.plot import make_figure
from support import lengths_only

LENGTHS = np.random.default_rng(0).lognormal(4, 0.7, 5000).astype(int)


def test_the_recommendation_is_a_plan_with_the_reported_figures(tmp_path, capsys):
    np.save(tmp_path / "lengths.npy", LENGTHS)
    arguments = ["plan", str(tmp_path / "lengths.npy"), "--max-tokens", "4000"]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    plan = eval(result["recommended"], vars(bl).copy())
    report = bl.Loader({"x": lengths_only(LENGTHS)}, plan).report()
    assert report.padding < 0.15 < result["candidates"][0]["padding"]

    pytest.importorskip("matplotlib")
    assert main([*arguments, "--plot", str(tmp_path / "plan.png")]) == 0
    assert str(report) in capsys.readouterr().out
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")
    assert main([*arguments[:-1], "100"]) == 2
    assert "too long" in capsys.readouterr().err


def test_packing_and_the_cost_of_no_buckets(tmp_path, capsys):
    np.save(tmp_path / "lengths.npy", LENGTHS)
    arguments = ["plan", str(tmp_path / "lengths.npy"), "--max-tokens", "4000"]
    main([*arguments, "--json"])
    result = json.loads(capsys.readouterr().out)
    reports = {}
    for name in ("packed", "within_budget"):
        plan = eval(result[name]["plan"], vars(bl).copy())
        reports[name] = report = bl.Loader({"x": lengths_only(LENGTHS)}, plan).report()
        assert (report.steps, report.padding) == (result[name]["steps"], result[name]["padding"])
        assert report.frames["x"].largest_batch <= 4000
    assert reports["packed"].padding < 0.02

    main(arguments)
    output = capsys.readouterr().out
    best = next(each for each in result["candidates"] if each["plan"] == result["recommended"])
    assert f"in {reports['within_budget'].steps / best['steps']:.2f} times the steps" in output
    assert f"bl.{result['packed']['plan']} pads less" in output


@pytest.mark.parametrize("lengths", [[0], [7], [5, 5, 5], [0, 0, 10**6]], ids=str)
def test_lengths_with_little_to_choose(tmp_path, capsys, lengths):
    pytest.importorskip("matplotlib")
    np.save(tmp_path / "lengths.npy", lengths)
    assert main(["plan", str(tmp_path / "lengths.npy"), "--plot", str(tmp_path / "a.svg")]) == 0
    output = capsys.readouterr().out
    assert "Recommended" in output
    assert not re.search(r"\b1 (buckets|sequences|steps)", output)


@pytest.mark.parametrize("counts", [None, [1]])
def test_the_plot(counts):
    pytest.importorskip("matplotlib")
    limits = {"batch_size": None, "max_tokens": 4000, "overlong": "error"}
    comparison = compare(LENGTHS, limits, counts)
    figure = make_figure(LENGTHS, comparison)
    figure.draw_without_rendering()
    histogram, padding, steps = figure.axes
    reports = [each.report for each in comparison.bucketed]
    assert list(steps.lines[0].get_ydata()) == [each.steps for each in reports]
    assert list(padding.lines[0].get_ydata()) == [100 * each.padding for each in reports]
    assert histogram.collections[0].zorder > histogram.patches[0].zorder
    assert not histogram.get_title().endswith(" 1 buckets")
    for axes in figure.axes:
        labels = [*axes.get_xticklabels(which="both"), *axes.get_yticklabels(which="both")]
        assert all(re.fullmatch(r"\u2212?[\d,]*", label.get_text()) for label in labels)
