"""Where a save goes, and what becomes of one that is killed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import batchloom as bl
from batchloom import cli

pytestmark = pytest.mark.usefixtures("in_empty_folder")

# It stops after its first chunk, or before its nth rename, until it is given a line.
WRITER = """
import os, pathlib, sys, batchloom as bl

def wait():
    print("waiting", flush=True)
    input()

def chunks():
    yield {"x": [1]}
    if sys.argv[1] == "chunk":
        wait()
    yield {"x": [2]}

def rename(self, target, real=pathlib.Path.rename):
    if self.name == "set" and sys.argv[1] == "renames":
        real(self, target)
        wait()
    return real(self, target)

pathlib.Path.rename = rename
bl.save("set", chunks(), overwrite=True)
"""


@contextmanager
def writer(stop="chunk"):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", WRITER, stop], text=True, **pipes) as process:
        assert process.stdout.readline() == "waiting\n"
        yield process


def hidden():
    return sorted(each.name for each in Path().glob(".*"))


@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL])
def test_the_next_save_reclaims_the_draft_of_a_killed_one(death):
    with writer() as process:
        process.send_signal(death)
    (left,) = hidden()
    bl.save("other", {"x": [3]})
    assert hidden() == [left]
    bl.save("set", {"x": [3]})
    assert hidden() == []


def test_a_writer_that_lives_keeps_its_draft_however_long_it_pauses():
    with writer() as process:
        (draft,) = hidden()
        for each in Path(draft), *Path(draft).iterdir():
            os.utime(each, (0, 0))
        with pytest.raises(ValueError, match="nothing to save"):
            bl.save("set", [])
        assert hidden() == [draft]
        process.communicate("\n")
    assert (bl.load("set")["x"].tolist(), hidden()) == ([1, 2], [])


def test_the_old_data_comes_back_after_a_death_between_the_renames():
    bl.save("set", {"x": [7]})
    with writer("renames") as process:
        process.kill()
    assert not Path("set").exists()
    with pytest.raises(FileExistsError):
        bl.save("set", {"x": [3]})
    assert (bl.load("set")["x"].tolist(), hidden()) == ([7], [])


@pytest.mark.parametrize("name", [".set.0123abcd.on-elsewhere.partial", ".set.0123abcd.partial"])
def test_a_draft_whose_lock_tells_nothing_is_kept_for_a_day(name):
    Path(name).mkdir()
    Path(name, "0-x.npy").touch()
    os.utime(name, (0, 0))
    for hours, left in (23, [name]), (25, []):
        os.utime(f"{name}/0-x.npy", (time.time() - hours * 3600,) * 2)
        bl.save("set", {"x": [3]}, overwrite=True)
        assert hidden() == left


@pytest.mark.parametrize(
    "url",
    [Path("memory://bucket/set"), "simplecache::memory://bucket/set"],
    ids=str,
)
def test_what_is_left_of_a_url_is_never_a_local_folder(url, capsys):
    for use in (lambda: bl.save(url, {"x": [1]}), lambda: bl.load(url)):
        with pytest.raises(ValueError, match=r"expected a local folder; .* as a string"):
            use()
    Path("x.csv").write_text("x\n1\n")
    assert cli.main(["convert", "x.csv", str(url)]) != 0
    assert "expected a local folder" in capsys.readouterr().err
    assert os.listdir() == ["x.csv"]  # noqa: PTH208


@pytest.mark.parametrize("name", ["run:1", "12:30/set", "./s3:/set"])
def test_a_local_name_may_hold_a_colon(name):
    bl.save(name, {"x": [1]})
    assert bl.load(name)["x"].tolist() == [1]
