"""The checks that need another environment than .venv, or another build. `nox --list` names them.

Arguments after `--` go to pytest.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import nox

nox.options.sessions = []
nox.options.reuse_venv = "yes"
nox.options.error_on_external_run = False

BIN = Path(".venv/bin").absolute()
RESULTS = Path("build/bench")
MXNET_WORKLOADS = "benchmarks/workloads/bench_mxnet.py"
IN_CI = "BATCHLOOM_EXPECTED_SKIPS" in os.environ
ALL_CORES = ("--numprocesses=logical", "--dist=worksteal")


def make(session: nox.Session, *targets: str) -> None:
    session.run("make", "--silent", *targets, external=True)


def install(session: nox.Session, requirements: str, *, jpeg: str = "ON") -> Path:
    """Fills the session's environment, and returns the wheel of batchloom that it has."""
    session.install("--requirement", f"requirements/{requirements}.txt")
    make(session, f"build/wheel-jpeg-{jpeg}/.built")
    (wheel,) = Path(f"build/wheel-jpeg-{jpeg}").glob("*.whl")
    session.install("--no-deps", "--force-reinstall", str(wheel))
    return wheel


def install_with_mxnet(session: nox.Session, requirements: str) -> None:
    wheel = install(session, requirements, jpeg="OFF")
    session.install("--only-binary=mxnet,numpy", f"{wheel}[mxnet,kaldi]", "scipy")


def files_named(names: str) -> list[str]:
    """The files of tests that have these names, in whichever folder."""
    found = {name: sorted(Path("tests").glob(f"*/test_{name}.py")) for name in names.split()}
    if missing := [name for name, paths in found.items() if not paths]:
        raise FileNotFoundError(f"no file of tests is called {missing}")
    return [str(path) for paths in found.values() for path in paths]


def pytest(session: nox.Session, *arguments: str, skips: str = "", **variables: str) -> None:
    """Runs tests. `skips` names those that CI expects, in tests/helpers/expected_skips.py."""
    variables |= {"BATCHLOOM_EXPECTED_SKIPS": skips if IN_CI else ""}
    session.run("pytest", *arguments, *session.posargs, env=variables)


@nox.session
def mxnet(session: nox.Session) -> None:
    """The tests with MXNet, the oldest NumPy, no torch, and a build without libjpeg-turbo."""
    install_with_mxnet(session, "mxnet")
    others = files_named("docstrings images package speech storage")
    tests = ("tests/with_mxnet", "tests/stability", *others)
    pytest(session, *tests, skips="mxnet", BATCHLOOM_EXPECT_JPEG="Pillow")


@nox.session
def vision(session: nox.Session) -> None:
    """The tests against torchvision and timm, which bring a torch of several gigabytes."""
    install(session, "vision")
    tests = ("tests/with_torchvision", *files_named("hidden readme_table"))
    pytest(session, *tests, *ALL_CORES, skips="vision", OMP_WAIT_POLICY="PASSIVE")


USING_TORCH = """cast cli_run devices first_release golden_batches options pin_memory readme_table
    second_release sparse tensors"""
OLDEST = {
    # Without test_hostile_torch.py: this torch itself crashes on an index of -2**63.
    "torch": [
        *("--hypothesis-profile=brief", "-Wignore::DeprecationWarning"),  # torchvision's, of Pillow
        *(f"tests/{name}" for name in ("torch_face", "workers", "with_torchvision", "compat")),
        *files_named(USING_TORCH),
    ],
    "hugging-face": files_named("collators loss_tokens arrow_datasets"),
    "trainers": ["tests/hugging_face", "-Wignore:`is_gradient_checkpointing`"],  # TRL's own use
}


@nox.session
@nox.parametrize("libraries", list(OLDEST), ids=list(OLDEST))
def oldest(session: nox.Session, libraries: str) -> None:
    """The tests on the old ends of the libraries' ranges. They need Python 3.10 or 3.11."""
    install(session, f"oldest-{libraries}")
    pytest(session, *OLDEST[libraries])


@nox.session(python=["3.10", "3.12", "3.13", "3.14"])
def recogniser(session: nox.Session) -> None:
    """The tests of the __getitem__ recogniser, which reads bytecode, on other Pythons."""
    numpy = "numpy==1.23.*" if session.python == "3.10" else "numpy"  # it promotes by other rules
    session.install("pytest", "pytest-timeout", numpy)
    pytest(session, "--quiet", "--noconftest", *files_named("getitem_proofs"))


ADDRESS_TESTS = """audio augment batches blocks buckets budget by_shard cast changed_files chunks
    collate crop data_loader_passes deepks dense epochs every_plan golden_batches graphs grouped
    hostile_input image_effects image_resizing image_shards image_sources images lanes map megatron
    mix packed parser_fuzz pool process_faults ragged ragged_options saved_images shapes shared_pool
    sparse speech tensors windows"""
THREAD_TESTS = """augment by_shard chunks deepks_threads epochs every_plan graphs image_threads
    images planning pool process_faults ragged shared_pool threads"""
# These take long, on native paths that other tests take too.
REPETITIVE = "each_value_of_a_manifest or resume_at_every_step or the_same_stream or torch_gets"
SLOW_UNDER_THREAD = "a_jpeg_crop or a_signal or every_real"
# pyarrow is not instrumented, so its threads seem to race. The others edit labels while a DeePKS
# reader copies ahead, to see that it drops the copy.
RACING = "parquet or (copying_ahead and (constants or tensor or data_ec or data_dm or shallow))"


def install_sanitized(session: nox.Session, sanitizers: str) -> None:
    """The environment borrows .venv's packages, so that subprocesses load this build too."""
    make(session, ".venv/.dev")
    homes = (session.virtualenv.location, BIN.parent)
    site, main_site = (sysconfig.get_path("platlib", vars={"platbase": each}) for each in homes)
    Path(site, "main.pth").write_text(main_site)
    settings = (
        f"build-dir=build/sanitized-{sanitizers.partition(',')[0]}",
        "cmake.build-type=Sanitized",
        "install.strip=false",
        f"cmake.define.BATCHLOOM_SANITIZE={sanitizers}",
    )
    options = ["--quiet", "--no-build-isolation", "--no-deps", "--upgrade", f"--target={site}"]
    options += [f"--config-settings={each}" for each in settings]
    session.run_install(BIN / "pip", "install", *options, ".", external=True)


def preloaded(runtime: str) -> str:
    """A sanitizer's runtime, which must load before Python, and the C++ library that it wraps."""
    compiler = os.environ.get("CXX", "g++")
    commands = ([compiler, f"-print-file-name={name}"] for name in (runtime, "libstdc++.so"))
    return " ".join(subprocess.check_output(each, text=True).strip() for each in commands)


@nox.session
@nox.parametrize("sanitizer", ["address", "thread"], ids=["address", "thread"])
def sanitize(session: nox.Session, sanitizer: str) -> None:
    """The native paths under gcc's AddressSanitizer with UBSan, and under ThreadSanitizer."""
    # Reports go to files, since pytest's capture would lose them when the process is stopped.
    reports = Path(session.create_tmp()).absolute()
    log = f"log_path={reports}/report"
    variables = {"BATCHLOOM_EXPECTED_SKIPS": "sanitize" if IN_CI else ""}
    if sanitizer == "address":
        install_sanitized(session, "address,undefined")
        prefix, runtime, tests, left_out = [], "libasan.so", ADDRESS_TESTS, REPETITIVE
        # Python frees little at exit, so leaks are left to test_process_faults.py.
        checks = "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=3"
        variables |= {"ASAN_OPTIONS": f"{log}:{checks}"}
        variables |= {"UBSAN_OPTIONS": f"{log}:print_stacktrace=1"}
    else:
        install_sanitized(session, "thread")
        # ThreadSanitizer cannot place its shadow memory in a widely randomised address space.
        prefix, runtime, tests = ["setarch", "-R"], "libtsan.so", THREAD_TESTS
        left_out = f"{REPETITIVE} or {SLOW_UNDER_THREAD} or {RACING}"
        suppressions = Path("tools/thread_sanitizer.supp").absolute()
        variables |= {"TSAN_OPTIONS": f"{log}:halt_on_error=1:suppressions={suppressions}"}
        variables |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [*prefix, "env", f"LD_PRELOAD={preloaded(runtime)}", "python", "-m", "pytest"]
    command += ["--hypothesis-profile=brief", "-m", "not uninstrumented", "-k", f"not ({left_out})"]
    try:
        session.run(
            *command, *(session.posargs or files_named(tests)), env=variables, external=True
        )
    finally:
        for report in reports.glob("report.*"):
            sys.stdout.write(report.read_text())
            report.unlink()


def count(session: nox.Session, *options: str) -> None:
    """Runs the gate's workloads in .venv under valgrind, which counts their instructions."""
    make(session, ".venv/.built", ".venv/.dev")
    folder = Path("build/callgrind")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    source = "benchmarks/harness/callgrind.c"
    session.run("cc", "-shared", "-fPIC", "-o", folder / "callgrind.so", source, external=True)
    session.run(
        *("valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no"),
        f"--callgrind-out-file={folder}/callgrind.out",
        *(BIN / "python", "-m", "pytest", "benchmarks", "-m", "gate", "--count"),
        *(f"--callgrind={folder}", *options, *session.posargs),
        env={"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        external=True,
    )
    install_with_mxnet(session, "mxnet")
    session.run("pytest", MXNET_WORKLOADS, "-m", "gate", "--count", *options)


@nox.session
@nox.parametrize("measure", ["counts", "times"], ids=["counts", "times"])
def gate(session: nox.Session, measure: str) -> None:
    """The quick benchmarks: their counts against the baseline, and their times beside peers."""
    if measure == "counts":
        count(session)
        return
    make(session, ".venv/.built", ".venv/.dev")
    install_with_mxnet(session, "mxnet")
    options = ("-m", "gate", "--gate", *session.posargs)
    session.run(BIN / "pytest", "benchmarks", *options, external=True)
    session.run("pytest", MXNET_WORKLOADS, "-m", "gate", "--gate")


@nox.session
def baseline(session: nox.Session) -> None:
    """Records the gate's counts anew."""
    count(session, "--update-baseline")


@nox.session
@nox.parametrize(
    "peers", ["peers", "mxnet-peers", "remote-peers"], ids=["peers", "mxnet", "remote"]
)
def bench(session: nox.Session, peers: str) -> None:
    """Every workload beside its peers, at its own size and at ten times that."""
    (install_with_mxnet if peers == "mxnet-peers" else install)(session, peers)
    RESULTS.mkdir(parents=True, exist_ok=True)
    apart = {"mxnet-peers": MXNET_WORKLOADS, "remote-peers": "benchmarks/workloads/bench_remote.py"}
    workloads = apart.get(peers, "benchmarks")
    runs = {"plain": [], "scaled": ["--scale=10", "-m", "not unscaled"]}
    if peers == "remote-peers":
        del runs["scaled"]
    for name, options in ({"chosen": session.posargs} if session.posargs else runs).items():
        results = f"--benchmark-json={RESULTS}/{name}-{peers}.json"
        # A missed target fails its benchmark, but does not stop the others.
        session.run("pytest", workloads, results, *options, success_codes=[0, 1])


@nox.session(venv_backend="none")
def report(session: nox.Session) -> None:
    """Writes the benchmarks' results into the manual."""
    make(session, ".venv/.built", ".venv/.dev")
    results = sorted(RESULTS.glob("*.json"), key=os.path.getmtime)
    command = (BIN / "python", "-m", "reporting.update_docs", *results)
    session.run(*map(str, command), env={"PYTHONPATH": "benchmarks"})


@nox.session
def docs(session: nox.Session) -> None:
    """Builds the manual in build/site. Its reference is read from the source, without a build."""
    session.install("--requirement", "requirements/docs.txt")
    session.run("mkdocs", "build", "--strict", env={"NO_MKDOCS_2_WARNING": "1"})
    session.log("Open build/site/index.html.")


@nox.session(venv_backend="none")
def pictures(session: nox.Session) -> None:
    """Draws the manual's pictures of plans."""
    make(session, ".venv/.built")
    session.run(BIN / "python", "tools/docs/draw_plans.py")


@nox.session(venv_backend="none")
def packages(session: nox.Session) -> None:
    """Installs the sdist, a wheel and the repository, and runs each. Arguments name Pythons."""
    session.run("tools/check_packages.sh", *(session.posargs or [sys.executable]))


@nox.session(venv_backend="micromamba")
def workflows(session: nox.Session) -> None:
    """Runs actionlint and shellcheck. The first has no package of its makers' on PyPI."""
    session.conda_install("actionlint=1.7.12", "shellcheck", channel="conda-forge")
    session.run("actionlint")
    session.run("shellcheck", ".ci/run", *Path("tools").glob("*.sh"))
