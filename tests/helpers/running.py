"""Programs under `python` and under `batchloom run`."""

import json
import os
import subprocess
import sys
import tempfile

RUN = ("-m", "batchloom", "run")


def python(*arguments, cwd=None, stdin="", **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=280,
        cwd=cwd,
        env={**os.environ, **environment},
    )


def reported(*arguments, status=0, **options):
    """The result of `batchloom run`, with what all its processes found as `loaders`."""
    with tempfile.NamedTemporaryFile("r") as file:
        result = python(*RUN, "--report", file.name, *arguments, **options)
        assert result.returncode == status, result.stderr
        result.processes = json.load(file)["processes"]
    result.loaders = [loader for each in result.processes for loader in each["loaders"]]
    return result


def ways_of(loader):
    return "; ".join(filter(None, (stage["by"] for stage in loader["stages"].values())))


def passed_its_check(loader):
    return loader["check"]["equal"] > 0 and loader["check"]["difference"] is None


def assert_same_weights(program, folder, *, loaders, path="C++ gather"):
    """The program takes `--save FILE`. All of its loaders must report this `path`."""
    import torch

    plain = python(*program, "--save", folder / "plain.pt")
    assert plain.returncode == 0, plain.stderr
    ours = reported("--check=2", *program, "--save", folder / "ours.pt")
    assert len(ours.loaders) == loaders, ours.stderr
    assert all(path in ways_of(each) and passed_its_check(each) for each in ours.loaders), (
        ours.stderr
    )
    assert ours.stdout == plain.stdout
    weights = [torch.load(folder / name) for name in ("ours.pt", "plain.pt")]
    assert weights[0]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    return ours
