"""The manual's code runs, its tutorial prints what it shows, and its pictures are true."""

import re
import runpy
import shlex
import subprocess

import pytest

from support import ROOT, run_python

TUTORIAL = ROOT / "docs/tutorial.md"
VERSIONS = ROOT / "docs/reference/versions.md"


def blocks(page, heading):
    """The fenced blocks with such a first line: its groups, and the text."""
    return re.findall(rf"^```{heading}\n(.*?)^```", page.read_text(), re.M | re.S)


PAGES = [
    page for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")] if blocks(page, "python")
]


# In this process, since importing the frameworks for each page would take most of the time.
@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # as torch_geometric is imported
@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_the_code_of_a_page(page, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks(page, "python")))
    runpy.run_path(str(script), run_name="__main__")


def test_the_tutorial(tmp_path):
    pytest.importorskip("torch")
    for name, code in blocks(TUTORIAL, 'python title="(.+?)"'):
        (tmp_path / name).write_text(code)
    _, *steps = re.split(r"^\$ ", "".join(blocks(TUTORIAL, "console")), flags=re.M)
    assert steps
    for step in steps:
        command, _, shown = step.partition("\n")
        program, *arguments = shlex.split(command)
        if program == "rm":
            subprocess.run([program, *arguments], cwd=tmp_path, check=True)
        else:
            launcher = {"python": [], "torchrun": ["-m", "torch.distributed.run"]}[program]
            assert run_python(*launcher, *arguments, cwd=tmp_path) == shown, command


def test_the_pictures_show_what_the_plans_do():
    pictures = runpy.run_path(str(ROOT / "tools/docs/draw_plans.py"))["pictures"]()
    assert {path: path.read_text() for path in ROOT.glob("docs/pictures/*.svg")} == pictures


def test_every_extra_is_listed():
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = re.findall(r"^\| `([\w-]+)` \|", VERSIONS.read_text(), re.M)
    assert sorted(listed) == sorted(project["optional-dependencies"])


@pytest.mark.parametrize("library", ["torch", "torchvision", "datasets", "transformers"])
def test_the_tested_versions_include_those_that_are_pinned(library):
    requirements = "".join(path.read_text() for path in ROOT.glob("requirements/*.txt"))
    pinned = re.findall(rf"^{library}==(\d+\.\d+)", requirements, re.M)
    (stated,) = re.findall(rf"^\| {library} \| (.*?) \|", VERSIONS.read_text(), re.M)
    assert pinned
    assert set(pinned) <= set(re.findall(r"\d+\.\d+", stated))
