"""The report of `batchloom run` finds the cause, and its advice helps."""

import json
import sys
import threading

import pytest

from batchloom._measure.meter import Meter
from batchloom.cli import main
from running import reported, ways_of
from support import ROOT

pytest.importorskip("torch")

PROGRAM = ROOT / "tests/torch_face/programs/slow_loaders.py"
ADVISED = {
    "waits_for_a_disk": "more workers",
    "map_waits_for_a_disk": "more workers",
    "forks_too_many": "fewer workers",
    "map_forks_too_many": "fewer workers",
    "starts_slowly": "persistent workers",
    "starts_for_nothing": "no workers",
}
STAGED = {f"{kind} {n}": {"workers": n} for kind in ("stages", "map_stages") for n in (0, 2)}
LISTED = {
    "Listed": 1_000_000,
    "FromFiles": 20_000,
    "Mapped": 100_000,
    "Heavy": 512,
    "Remote": 20_000,
}
UNDISTURBED = """
import gc, itertools, os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # for the threads of libraries
import torch
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
class Looking(torch.utils.data.Dataset):
    def __getitem__(self, row):
        time.sleep(0.001)
        return all(gc.isenabled() for _ in range(50_000))
print(all(torch.utils.data.DataLoader(Looking(), sampler=range(100))))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(0.1)
print(signal.SIGTERM in signal.sigpending())
loader = torch.utils.data.DataLoader(torch.arange(1000))
list(loader), list(itertools.islice(loader, 17))
"""


def run(cases, *options):
    """By case, its loaders."""
    result = reported(*options, PROGRAM, json.dumps(cases))
    by_process = {each["pid"]: each["loaders"] for each in result.processes}
    found = {name: by_process[process] for name, process in json.loads(result.stdout).items()}
    return {**found, "text": result.stderr}


@pytest.fixture(scope="module")
def slow():
    return run({name: {} for name in [*ADVISED, "waits_for_its_step", "streams"]})


@pytest.fixture(scope="module")
def profiled():
    cases = {name: {} for name in ("computes_in_python", "helpers", "draws")}
    cases |= {f"listed {kind}": {"kind": kind, "rows": rows} for kind, rows in LISTED.items()}
    return run(cases | STAGED, "--profile")


def place(comment):
    lines = PROGRAM.read_text().splitlines()
    (number,) = (at for at, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return f"{PROGRAM.name}:{number}"


def kinds(loader):
    return [each["kind"] for each in loader["advice"]]


def not_helped(before, names):
    """The cases that got other advice than is due, or waited nearly as long after following it."""
    due = {name: before[name][0] for name in names if kinds(*before[name]) == [ADVISED[name]]}
    changes = {name: loader["advice"][0]["settings"] for name, loader in due.items()}
    for settings in changes.values():
        assert all(f"{key}={value}" in before["text"] for key, value in settings.items())
    after = run(changes)
    return names - {name for name in due if after[name][0]["waited"] < 0.8 * due[name]["waited"]}


def test_following_each_kind_of_advice_helps(slow):
    # On a busy machine a worker can take seconds to start, so a case gets two more tries alone.
    for name in not_helped(slow, ADVISED.keys()):
        assert any(not not_helped(run({name: {}}), {name}) for _ in range(2)), slow[name]


def test_a_loader_that_keeps_up_gets_no_advice(slow):
    assert kinds(*slow["waits_for_its_step"]) == []


def test_a_stream_is_not_advised_workers_which_would_each_repeat_it(slow):
    assert kinds(*slow["streams"]) == []


def test_lines_are_named_only_on_request(slow):
    assert slow["waits_for_a_disk"][0]["lines"] is None
    assert "--profile names the lines" in slow["text"]


@pytest.mark.parametrize("case", STAGED)
def test_each_stage_gets_its_time_in_any_process(profiled, case):
    (loader,) = profiled[case]
    seconds = {name: stage["seconds"] for name, stage in loader["stages"].items()}
    of_batches = 8 * 0.04 * case.startswith("map")
    assert seconds["loading"] + seconds["transforms"] >= 16 * 0.12 + of_batches
    assert 0.2 < (seconds["transforms"] - of_batches) / seconds["loading"] < 1
    assert 8 * 0.06 <= seconds["collating"] < seconds["loading"]
    assert (seconds["transfer"] >= 8 * 0.05) == ("shared buffers" in ways_of(loader))
    assert ("shared buffers" in ways_of(loader)) == (loader["workers"] == 2)


@pytest.mark.parametrize("case", STAGED)
def test_the_profile_names_the_slow_lines_and_not_what_refused_a_proof(profiled, case):
    (loader,) = profiled[case]
    stages = {"filter": "loading", "blur": "transforms", "collate": "collating"}
    stages |= {"pickle": "transfer"} if loader["workers"] else {}
    found = {each["place"]: each["stage"] for each in loader["lines"][: len(stages)]}
    assert found == {place(comment): stage for comment, stage in stages.items()}
    assert f"at {place('filter')}: time.sleep(0.08)" in profiled["text"]


def test_plain_python_is_not_blamed_on_the_next_call_that_gives_up_the_gil(profiled):
    assert profiled["computes_in_python"][0]["lines"][0]["place"] == place("comprehension")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere reads are not counted")
def test_a_proof_is_advised_only_for_light_samples_in_memory(profiled):
    loaders = {kind: profiled[f"listed {kind}"][0] for kind in LISTED}
    assert all("uses the index" in each["not_gathered"] for each in loaders.values())
    if "proof" not in kinds(loaders["Listed"]):  # a stall among two dozen processes is a wait too
        (loaders["Listed"],) = run({"listed": {"kind": "Listed", "rows": LISTED["Listed"]}})[
            "listed"
        ]
    assert [kind for kind, each in loaders.items() if "proof" in kinds(each)] == ["Listed"]
    assert "keep the data in arrays" in loaders["Listed"]["advice"][-1]["text"]
    assert "keep the data in arrays" not in json.dumps(loaders["FromFiles"])


def test_loaders_from_one_helper_are_told_apart(profiled):
    *made, native = profiled["helpers"]
    callers = ["first", "second", "splits", "splits", "splits"]
    assert [each["place"] for each in made] == [
        f"{place('helper')}, from {place(caller)}" for caller in callers
    ]
    found = [(each["rows"], each["passes"]) for each in made]
    assert found == [(4, 1), (4, 2), (6, 3), (6, 4), (8, 5)]
    assert (native["kind"], native["passes"], native["batches"]) == ("Loader", 2, 6)
    assert ways_of(native) == "C++ gathers the columns"


def test_generators_that_repeat_in_workers_are_pointed_out(profiled):
    names = [
        {each["text"].split()[0] for each in loader["advice"] if each["kind"] == "generator"}
        for loader in profiled["draws"]
    ]
    copied = {"Noise.rng", "Augmented.python", "Augmented.torch", "Augmented.legacy"}
    assert names == [copied, set(), {"Noise.rng"}, {"Noise.rng"}, set(), set()]


def test_the_switch_interval_is_the_programs_own_between_stages():
    usual, meter = sys.getswitchinterval(), Meter(profile=True)
    threads = threading.enumerate()
    with pytest.raises(ZeroDivisionError):
        meter.batch(meter.run, "collating", divmod, 1, 0)
    assert (sys.getswitchinterval(), threading.enumerate()) == (usual, threads)


def test_a_switch_interval_that_the_program_sets_in_a_stage_stays():
    usual = sys.getswitchinterval()
    Meter(profile=True).batch(sys.setswitchinterval, 0.25)
    found = sys.getswitchinterval()
    sys.setswitchinterval(usual + 5e-7)
    assert found == pytest.approx(0.25)


def test_the_program_keeps_its_signals_and_its_collector_and_each_small_batch_counts(tmp_path):
    (script := tmp_path / "train.py").write_text(UNDISTURBED)
    result = reported("--profile", script, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    assert result.stdout.split() == ["True", "True"]
    assert (result.loaders[1]["passes"], result.loaders[1]["batches"]) == (2, 1000 + 17)


def test_a_report_overwrites_nothing_else(tmp_path, capsys):
    (script := tmp_path / "train.py").write_text("print(1)")
    for path, message in [
        (script, "not an earlier report"),
        (tmp_path, "plain file"),
        (tmp_path / "no/report.json", "No such file"),
    ]:
        assert main(["run", "--report", str(path), "data"]) == 2
        assert message in capsys.readouterr().err
    assert script.read_text() == "print(1)"
