import importlib.util
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from originals import load_original
from support import assert_same

torch = pytest.importorskip("torch")
Image = pytest.importorskip("PIL.Image")
from batchloom.compat import hidden

HAS_TORCHVISION = importlib.util.find_spec("torchvision") is not None


@pytest.fixture
def original():
    return load_original(
        "hidden_utils", [] if HAS_TORCHVISION else ["torchvision", "torchvision.utils"]
    )


def loaders(module, folder, size=(128, 128)):
    options = SimpleNamespace(train_folder=folder, validation_folder=folder, batch_size=5)
    return module.get_data_loaders(SimpleNamespace(H=size[0], W=size[1]), options)


@pytest.mark.skipif(not HAS_TORCHVISION, reason="needs torchvision")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", [(128, 128), (501, 97)])
@pytest.mark.parametrize("folder", ["coco/val", "awkward"])
def test_validation_batches_equal_the_originals(original, reference, folder, size):
    folder = reference / "data/images" / folder
    theirs = loaders(original, folder, size)[1]
    ours = loaders(hidden, folder, size)[1]
    assert ours.dataset.paths == [path for path, _ in theirs.dataset.samples]
    kept = torch.tensor(["grey16" not in path for path in ours.dataset.paths])
    assert_same(
        *(
            [torch.cat(column)[kept] for column in zip(*each, strict=True)]
            for each in (ours, theirs)
        )
    )


def test_training_batches_follow_the_torch_seed(reference):
    train, _ = loaders(hidden, reference / "data/images/coco/train")
    torch.manual_seed(0)
    first, second = list(train), list(train)
    torch.manual_seed(0)
    assert_same(list(train), first)
    assert not torch.equal(first[0][0], second[0][0])
    assert (len(train), len(train.dataset), [len(labels) for _, labels in first]) == (
        3,
        12,
        [5, 5, 2],
    )
    assert (first[0][0].shape[1:], first[0][0].min() >= -1, first[0][0].max() <= 1) == (
        (3, 128, 128),
        True,
        True,
    )


def test_all_256_values_survive_a_round_trip():
    batch = np.arange(256, dtype="u1").reshape(2, 8, 16, 1).repeat(3, axis=3)
    assert_same(hidden.tensor_to_image(hidden.image_to_tensor(batch)), batch)


def test_save_images(tmp_path):
    hidden.save_images(
        torch.ones(2, 3, 8, 8), torch.zeros(2, 3, 8, 8, requires_grad=True), 7, tmp_path, (4, 4)
    )
    with Image.open(tmp_path / "epoch-7.png") as sheet:
        assert np.asarray(sheet)[:, 3, 0].tolist() == [0, 0, *[255] * 4, 0, 0, *[128] * 4, 0, 0]
        assert sheet.size == (14, 14)


def test_the_small_helpers_agree(original, tmp_path):
    assert set(hidden.__all__) == {
        n for n, v in vars(original).items() if getattr(v, "__module__", "") == original.__name__
    }
    image = np.arange(24, dtype="u1").reshape(2, 4, 3)
    losses = {"loss  ": SimpleNamespace(avg=0.12345), "bit error": SimpleNamespace(avg=2)}
    with (tmp_path / "options").open("wb") as file:
        for each in ("training", "noise", SimpleNamespace(H=1)):
            pickle.dump(each, file)
    results = []
    for module in (hidden, original):
        lines, table = [], tmp_path / f"{len(results)}.csv"
        module.log_print_helper(losses, lines.append)
        for epoch in (1, 2):
            module.write_losses(table, losses, epoch, 3.6)
        names = module.sorted_nicely(["a10", "a9", "1", "b"])
        results.append(
            [
                lines,
                table.read_bytes(),
                names,
                module.image_to_tensor(image),
                module.load_options(tmp_path / "options"),
            ]
        )
    assert_same(*results)


def network():
    parts = {name: torch.nn.Linear(2, 2) for name in ("encoder_decoder", "discriminator")}
    optimisers = (torch.optim.SGD(part.parameters(), 0.1) for part in parts.values())
    return SimpleNamespace(
        **parts, **dict(zip(("optimizer_enc_dec", "optimizer_discrim"), optimisers, strict=True))
    )


def test_the_newest_checkpoint_is_whole_and_never_a_stray_file(tmp_path):
    folder = Path(hidden.create_folder_for_run(tmp_path / "runs", "try"), "checkpoints")
    saved, restored = network(), network()
    for epoch in (9, 10):
        hidden.save_checkpoint(saved, "try", epoch, folder, extra={"note": epoch})
    (folder / "zebra.txt").touch()
    with pytest.raises((AttributeError, pickle.PicklingError)):
        hidden.save_checkpoint(saved, "try", 11, folder, extra={"note": lambda: 0})
    checkpoint, path = hidden.load_last_checkpoint(folder)
    hidden.model_from_checkpoint(restored, checkpoint)
    assert (Path(path).name, checkpoint["note"], len(list(folder.iterdir()))) == (
        "try--epoch-10.pyt",
        10,
        3,
    )
    assert torch.equal(restored.discriminator.weight, saved.discriminator.weight)
