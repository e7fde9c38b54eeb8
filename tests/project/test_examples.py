import re
from importlib.util import find_spec

import numpy as np
import pytest

from originals import load_original, reference_folder
from support import ROOT, run_python

torch = pytest.importorskip("torch")
import deepks_energy
import wide_deep
from batchloom.compat import deepks
from census_data import read_census
from killed_runs import assert_resumes_exactly


def example(name, *arguments, **options):
    return run_python(ROOT / "examples" / f"{name}.py", *arguments, **options)


def percentage(output):
    return float(re.findall(r"([\d.]+)%", output)[-1])


def test_census_on_made_up_data():
    assert percentage(example("census")) > 80


def test_census(reference):
    # Always answering "no" scores 76%.
    assert percentage(example("census", reference / "data/tabular/adult.csv.gz", "--epochs=3")) > 84


def losses(output):
    return [float(value) for value in re.findall(r"^epoch \d+:.*?loss (\S+)", output, re.M)]


def test_char_lstm_on_made_up_text():
    first, second = losses(example("char_lstm", "--epochs=2"))
    assert second < 0.7 * first


def test_char_lstm(reference, tmp_path):
    (tmp_path / "text").write_bytes(
        (reference / "data/text/shakespeare.txt").read_bytes()[:100_000]
    )
    first, second = losses(example("char_lstm", tmp_path / "text", "--epochs=2"))
    assert second < 0.85 * first


def test_wide_deep_on_made_up_data(tmp_path):
    output = example("wide_deep", "--text", "--images", "--epochs=2", "--out", tmp_path / "out.npz")
    assert percentage(output) > 80
    with np.load(tmp_path / "out.npz") as saved:
        assert {key: saved[key].shape for key in saved} == {
            "embeddings": (40, 8),
            "predictions": (800,),
            "probabilities": (800, 2),
        }


@pytest.mark.parametrize(
    ("head", "towers"), [("binary", False), ("regression", True), ("multiclass", True)]
)
def test_wide_deep_ends_on_the_same_loss_with_the_replaced_loader(reference, head, towers):
    data = wide_deep.prepare(
        read_census(reference / "data/tabular/adult.csv.gz"), head, towers, towers
    )
    data = {name: column[:3000] for name, column in data.items()}
    replaced = load_original("wide_deep").WideDeepLoader, torch.utils.data.DataLoader
    ours = wide_deep.train(data, head, 2)[1]
    assert ours == wide_deep.train(data, head, 2, *replaced)[1]
    assert ours[1] < ours[0]


def test_deepks_on_made_up_data():
    first, last = losses(example("deepks_energy", "--epochs=100"))
    assert last < first


def test_deepks_ends_on_the_same_loss_with_the_replaced_loader(reference):
    paths = sorted(map(str, reference.glob("data/deepks/water_cluster/*")))
    readers = [module.GroupReader(paths, 16) for module in (deepks, load_original("deepks_reader"))]
    fitted = deepks_energy.statistics(readers[0])
    ours, theirs = (deepks_energy.train(reader, fitted, 100) for reader in readers)
    assert ours == theirs
    assert np.mean(ours[-20:]) < 0.7 * np.mean(ours[:20])


@pytest.mark.parametrize("real", [False, True])
def test_graph_network(tmp_path, real):
    folder = [reference_folder() / "data/graphs/MUTAG"] if real else []
    output = example(
        "graph_network", *folder, "--events=150", "--epochs=12", "--plot", tmp_path / "a.png"
    )
    assert float(re.search(r"largest difference: (\S+)", output)[1]) < 1e-4
    assert losses(output)[-1] < 0.8 * losses(output)[0]
    assert (tmp_path / "a.png").stat().st_size > 0


@pytest.mark.parametrize("real", [False, True])
def test_watermark_continues_as_if_it_had_not_stopped(tmp_path, real):
    folder = [reference_folder() / "data/images/coco"] if real else []
    whole = losses(example("watermark", *folder, "--size=32", "--epochs=4", cwd=tmp_path))
    (run,) = tmp_path.glob("runs/*")
    for epoch in (3, 4):
        (run / f"checkpoints/watermark--epoch-{epoch}.pyt").unlink()
    assert losses(example("watermark", "--resume", run, "--epochs=4")) == whole[2:]
    assert (run / "train.csv").read_text().startswith("epoch,message,image,duration")
    assert len(list(run.glob("images/*.png"))) == 4


def test_detector_resumes_with_the_same_augmentations(tmp_path):
    arguments = "--scenes=193", "--epochs=3", "--workers=1"
    program = ROOT / "examples/detector.py"
    first, _, last = losses(assert_resumes_exactly(program, tmp_path, *arguments, killed_after=10))
    assert last < first


def test_ctc_resumes_with_the_same_augmentations(tmp_path):
    pytest.importorskip("soundfile")
    program = ROOT / "examples/ctc.py"
    first, last = losses(assert_resumes_exactly(program, tmp_path, "--epochs=2", killed_after=15))
    assert last < 0.5 * first


def test_forecast():
    if find_spec("jax") is None:
        pytest.skip("needs jax")
    first, *_, last = losses(example("forecast", "--epochs=3", JAX_PLATFORMS="cpu"))
    assert last < 0.5 * first
