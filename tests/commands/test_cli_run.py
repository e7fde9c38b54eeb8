"""`batchloom run`: the program cannot tell, and the report is true."""

import importlib.util
import re
import signal
import sys
from pathlib import Path

import pytest

from batchloom.cli import main
from running import RUN, assert_same_weights, passed_its_check, python, reported, ways_of
from support import ROOT

PROGRAMS = ROOT / "tests/torch_face/programs"
NO_LOADER = "batchloom run: this process made no loader\n"
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

SURROUNDINGS = """
import pickle, sys, __main__
class Own: pass
print(sys.argv, sys.path, __name__, __file__, __package__, sorted(globals()), sys.flags)
print(input(), type(pickle.loads(pickle.dumps(Own()))) is __main__.Own, sys.stdout.write_through)
print({"torch", "numpy", "batchloom"} & sys.modules.keys(), getattr(sys, "customised", None))
print("a warning", file=sys.stderr)
exec(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("options", "program", "ending"),
    [
        ([], ["tool/main.py"], "pass"),
        (["-u", "-O"], ["tool/main.py"], "sys.exit(3)"),
        ([], ["tool/main.py"], "1 / 0"),
        ([], ["-m", "tool.main"], "sys.exit('it failed')"),
        ([], ["-m", "tool.main"], "raise KeyboardInterrupt"),
    ],
)
def test_the_program_finds_all_as_under_python(options, program, ending, tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/main.py").write_text(SURROUNDINGS)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.customised = True")
    command = [*program, ending, "--check", "x", "-m", "-h", "--", "a b", ""]
    context = {"cwd": tmp_path, "stdin": "typed\n", "PYTHONPATH": str(tmp_path / "site")}
    theirs = python(*options, *command, **context)
    ours = python(*options, *RUN, "--check", 1, *command, **context)
    assert "typed True" in theirs.stdout
    assert (ours.stdout, ours.returncode) == (theirs.stdout, theirs.returncode)
    assert ours.stderr == theirs.stderr + NO_LOADER
    assert (ours.returncode == -signal.SIGINT) == ("Interrupt" in ending)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "name a script"), (["-m"], "name a script"), (["--check=-1", "a.py"], "at least 0")],
)
def test_bad_arguments(arguments, message, capsys):
    assert main(["run", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_an_option_of_python_that_would_leave_it_without_effect_is_refused():
    result = python("-E", *RUN, "a.py")
    assert (result.returncode, "-E, -I or -S" in result.stderr) == (2, True)


@pytest.fixture(scope="module")
def checked():
    return reported("--check", 4, PROGRAMS / "many_loaders.py", "spawn", status=1)


def made_at(result, comment):
    source = (PROGRAMS / "many_loaders.py").read_text().splitlines()
    (number,) = (at for at, line in enumerate(source, 1) if line.endswith(f"# {comment}"))
    (loader,) = (each for each in result.loaders if each["place"] == f"many_loaders.py:{number}")
    return loader


@needs_torch
def test_the_report_has_an_entry_for_each_place(checked):
    assert len(checked.loaders) == 6
    again = made_at(checked, "again and again")
    assert (again["passes"], again["batches"]) == (3, 9)
    assert ways_of(again) == "C++ gathers whole batches"
    assert "a Python sampler" in ways_of(made_at(checked, "a Python sampler"))
    spawned = made_at(checked, "spawn")
    assert ways_of(spawned) == "the dataset's own code; C++; shared buffers"
    assert spawned["not_gathered"].startswith("Words: __getitem__")
    assert spawned["stages"]["loading"]["seconds"] > 0
    assert spawned["waited_at_ends"] > 0.1 * checked.processes[0]["seconds"]  # to import torch


@needs_torch
def test_the_check_finds_a_wrong_batch(checked):
    counts = {"again and again": 9, "a Python sampler": 3, "workers": 3, "right": 3, "spawn": 2}
    for comment, count in counts.items():
        assert made_at(checked, comment)["check"] == {"equal": count, "difference": None}
    assert checked.stderr.count("checked 3 batches, equal to torch's\n") == 3
    assert made_at(checked, "wrong")["check"]["difference"] == "batch 2: batch has other values"
    assert "CHECK FAILED, batch 2: batch has other values" in checked.stderr


WRONG_LATER = """
import sys, torch
class Clips(torch.utils.data.Dataset):
    x, epoch = torch.rand(4, 2, 3, 3, 2), 0
    def __len__(self): return 4
    def __batchloom_columns__(self): return self.x
    def __getitem__(self, row):
        return eval(sys.argv[1]) if self.epoch else self.x[row]
clips, log = Clips(), open("log", "w")
loader = torch.utils.data.DataLoader(clips, 2, num_workers=int(sys.argv[2]))
def train():
    for clips.epoch in range(2):
        list(loader)
if sys.argv[3] == "child":
    (child := torch.multiprocessing.get_context("fork").Process(target=train)).start()
    child.join()
else:
    train()
log.write("never closed")
sys.exit(int(sys.argv[4]))
"""
OTHER_STRIDES = "self.x[row].contiguous(memory_format=torch.channels_last)"


@needs_torch
@pytest.mark.parametrize(
    ("arguments", "status", "finding"),
    [
        ([OTHER_STRIDES, 0, "parent", 0], 1, "batch 3: batch is torch.float32[2, 2, 3, 3, 2] with"),
        (["self.x[row] + 1", 1, "parent", 3], 3, "batch 3: batch has other values"),
        (["self.x[row] + 0 * torch.rand(1)", 0, "child", 0], 1, "generator has other values"),
    ],
)
def test_a_check_that_fails_in_a_later_pass_fails_the_run(arguments, status, finding, tmp_path):
    (tmp_path / "train.py").write_text(WRONG_LATER)
    (scratch := tmp_path / "scratch").mkdir()
    result = python(*RUN, "--check", 2, "train.py", *arguments, cwd=tmp_path, TMPDIR=str(scratch))
    assert result.returncode == status
    assert re.search(f"CHECK FAILED, .*{re.escape(finding)}", result.stderr), result.stderr
    assert (tmp_path / "log").read_text() == "never closed"
    assert not list(scratch.glob("batchloom*"))


@needs_torch
def test_the_report_says_when_a_build_decodes_jpeg_files_slowly(monkeypatch):
    from batchloom import _core
    from batchloom.cli._run.findings import findings_of

    monkeypatch.setitem(sys.modules, "torchvision", sys)
    monkeypatch.setattr(_core, "jpeg", "libjpeg-turbo")
    assert findings_of([], 1)["notes"] == []
    monkeypatch.setattr(_core, "jpeg", None)
    assert "libjpeg-turbo" in findings_of([], 1)["notes"][0]


RESTLESS = """
import torch
from collections import UserDict
class Lazy(UserDict):
    def __getitem__(self, key): return torch.rand(2)
torch.manual_seed(0)
rows = torch.utils.data.TensorDataset(torch.arange(40))
for batch in torch.utils.data.DataLoader(rows):
    rows.tensors = (rows.tensors[0] + 1,)
print(batch, [each.data for each in torch.utils.data.DataLoader([Lazy(x=0)] * 4, 2)])
"""


@needs_torch
def test_the_check_bears_a_dataset_that_keeps_changing_and_samples_that_draw(tmp_path):
    (script := tmp_path / "restless.py").write_text(RESTLESS)
    result = reported("--check", 40, script)
    assert list(map(passed_its_check, result.loaders)) == [True, True]
    assert result.stdout == python(script).stdout


@needs_torch
def test_the_check_leaves_the_run_unchanged(checked):
    unchecked = reported("--profile", PROGRAMS / "many_loaders.py")
    assert "check" not in unchecked.stderr.lower()
    assert checked.stdout.splitlines()[:-1] == unchecked.stdout.splitlines()
    assert unchecked.stdout.splitlines()[-1].startswith("0 0 1 ")


@needs_torch
@pytest.mark.skipif(
    sys.version_info < (3, 11), reason="there the wrappers' frames cannot be hidden"
)
def test_a_datasets_traceback_is_its_own_and_the_report_follows(tmp_path):
    (script := tmp_path / "fails.py").write_text(
        "import batchloom.torch, torch\n"
        "list(batchloom.torch.DataLoader(torch.arange(3)))\n"
        "list(torch.utils.data.DataLoader({0: 0, 2: 2}))\n"
    )
    result = python(*RUN, script)
    traceback, _, report = result.stderr.partition("batchloom run")
    files = [Path(each).name for each in re.findall(r'File "(.*)"', traceback)]
    assert (result.returncode, files[0], files[-1]) == (1, "fails.py", "fetch.py")
    assert not {"torch_loaders.py", "sites.py", "meter.py", "sitecustomize.py"} & set(files)
    assert re.findall(r"fails.py:(\d): .*\n.* (\d) batch", report) == [("2", "3"), ("3", "1")]


@needs_torch
def test_a_forecasting_script_ends_on_the_same_weights(tmp_path):
    program = [ROOT / "examples/plain_forecast.py", "--made-up=1500", "--epochs=2"]
    output = assert_same_weights(program, tmp_path, loaders=2).stdout
    first, second = map(float, re.findall(r"loss (\S+)", output))
    assert second < first


def test_torchdatas_loader_is_sped_up_when_it_is_the_only_one(tmp_path):
    if not importlib.util.find_spec("torchdata"):
        pytest.skip("needs torchdata")
    (script := tmp_path / "train.py").write_text(
        "import torch, torchdata.stateful_dataloader as stateful\n"
        "for n in 1, 0: list(stateful.StatefulDataLoader(torch.arange(6), 2, num_workers=n))"
    )
    found = [(each["batches"], ways_of(each)[:11]) for each in reported(script).loaders]
    assert found == [(3, "C++ gathers")] * 2


def test_tabnet_and_skorch_end_on_the_same_weights(tmp_path):
    if not all(map(importlib.util.find_spec, ["pytorch_tabnet", "skorch"])):
        pytest.skip("needs pytorch-tabnet and skorch")
    program = [PROGRAMS / "tabular_libraries.py", "tabnet", "skorch"]
    report = assert_same_weights(program, tmp_path, loaders=7).stderr
    assert re.search(r"tabular_libraries.py:\d+ \(skorch/net.py:\d+\)", report)
