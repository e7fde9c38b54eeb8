"""What pyproject.toml declares is what gets built and tested. It needs no container or Mac."""

import re
import shlex

import pytest

from support import ROOT

options = pytest.importorskip("cibuildwheel.options")
tomllib = pytest.importorskip("tomllib")

from cibuildwheel.platforms import ALL_PLATFORM_MODULES, get_build_identifiers

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture(params=["linux", "macos"])
def builds(request):
    """The options of each wheel, as cibuildwheel reads them."""
    arguments = options.CommandLineArguments.defaults()
    arguments.package_dir, arguments.archs = ROOT, "x86_64"
    read = options.Options(request.param, arguments, env={})
    chosen = (
        ALL_PLATFORM_MODULES[request.param],
        read.globals.build_selector,
        read.globals.architectures,
    )
    return {name: read.build_options(name) for name in get_build_identifiers(*chosen)}


def test_each_declared_python_has_a_wheel(builds):
    declared = re.findall(r"Python :: 3\.(\d+)", "\n".join(PROJECT["classifiers"]))
    assert [name.partition("-")[0] for name in builds] == [f"cp3{minor}" for minor in declared]
    assert PROJECT["requires-python"] == f">=3.{declared[0]}"


def test_cibuildwheel_can_evaluate_the_environment(builds):
    for build in builds.values():
        assert build.environment.as_dictionary(prev_environment={})["JPEG_ROOT"].startswith("/")


def test_the_wheels_tests_are_among_their_sources(builds):
    for build in builds.values():
        assert all((ROOT / source).exists() for source in build.test_sources)
        for path in shlex.split(build.test_command)[1:]:
            assert (ROOT / path).exists()
            assert path.partition("/")[0] in build.test_sources


@pytest.mark.parametrize(
    ("extra", "environment"),
    [("torch", "oldest-torch"), ("arrow", "oldest-torch"), ("datasets", "oldest-hugging-face")],
)
def test_the_oldest_release_that_is_tested_is_the_oldest_that_is_declared(extra, environment):
    (declared,) = PROJECT["optional-dependencies"][extra]
    pin = re.escape(declared.replace(">=", "==")) + r"(\.0)*(\.\*)?"
    assert re.search(f"^{pin}$", (ROOT / f"requirements/{environment}.txt").read_text(), re.M)
