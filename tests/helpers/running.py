"""Programs under `python` and under `batchloom run`."""

import os
import subprocess
import sys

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


def report_of(result, *, status=0):
    """A line for each place where loaders were made."""
    assert result.returncode == status, result.stderr
    return result.stderr.rpartition("batchloom run")[2].splitlines()[1:]


def assert_same_weights(program, folder, *, loaders, path="C++ gather"):
    """The program takes `--save FILE`. All of its loaders must report this `path`."""
    import torch

    plain = python(*program, "--save", folder / "plain.pt")
    assert plain.returncode == 0, plain.stderr
    ours = python(*RUN, "--check=2", *program, "--save", folder / "ours.pt")
    lines = report_of(ours)
    assert len(lines) == loaders, ours.stderr
    assert all(f"; {path}" in line and line.endswith("equal to torch's") for line in lines), lines
    assert ours.stdout == plain.stdout
    weights = [torch.load(folder / name) for name in ("ours.pt", "plain.pt")]
    assert weights[0]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    return ours
