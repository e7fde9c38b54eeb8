"""Each test provokes an error that gives advice, and then follows the advice.

Those that need another library are in the other files called test_remedies*.py.
"""

import ast
import base64
import gzip
import json
import pickle
import re
import sys
import tarfile
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from remedies import advises, first, rows
from support import ROOT, counting_loader, epoch_rows, lengths_only, numbered, run_script

sparse = pytest.importorskip("scipy.sparse")
from pictures import Image, encoded

EYE = [[1, 0], [0, 1]]


# Arrays and lists


def test_rows_of_several_lengths():
    with advises("for sequences, use Ragged.from_list"):
        rows([[1], [2, 3]])
    assert rows(bl.Ragged.from_list([[1], [2, 3]])) == [[1, 0], [2, 3]]


def test_a_masked_array():
    values = np.ma.masked_equal([1, 2], 2)
    with advises("pass .filled(value)"):
        rows(values)
    assert rows(values.filled(-1)) == [1, -1]


@pytest.mark.parametrize("listed", [[1, 2], ["a", "bc"], [[1, 2], [3, 4]]])
def test_an_array_of_objects(listed):
    values = np.array(listed, object)
    with advises("pass its tolist(), or give the column as Objects(values)"):
        rows(values)
    assert rows(values.tolist()) == listed
    assert np.array(rows(bl.Objects(values))).tolist() == listed


def test_values_that_are_no_numbers():
    with advises("replace such values with plain numbers, or give the column as Objects(values)"):
        rows([1, None])
    assert rows([1, -1]) == [1, -1]
    assert rows(bl.Objects([1, None])) == [1, None]


def test_nested_strings_that_end_in_zero():
    with advises("give the column as Objects(values)"):
        rows([[b"a\0"]])
    assert rows(bl.Objects([[b"a\0"]])) == [[b"a\0"]]


def test_values_of_several_kinds():
    with advises("convert them to one"):
        rows([1, "a"])
    assert rows([str(each) for each in [1, "a"]]) == ["1", "a"]
    pieces = [np.array([3], "u8"), np.array([-1])]
    with advises("convert them to one"):
        bl.Ragged.from_list(pieces)
    assert rows(bl.Ragged.from_list([each.astype("i8") for each in pieces])) == [[3], [-1]]


def test_what_cast_does_not_take():
    ragged, cast, matrix = bl.Ragged.from_list([[1]]), bl.Cast([1], "int8"), sparse.csr_array(EYE)
    with advises("try its replace(dtype=...)"):
        bl.Cast(ragged, "float32")
    with advises("cast its values"):
        bl.Cast(cast, "float32")
    with advises("use Sparse(matrix, dtype=...)"):
        bl.Cast(matrix, "float32")
    for column in (
        ragged.replace(dtype="float32"),
        bl.Cast(cast.values, "float32"),
        bl.Sparse(matrix, dtype="float32"),
    ):
        assert first({"x": column})["x"].dtype == np.float32


@pytest.mark.parametrize("column", [bl.Objects([1]), bl.Graphs.from_list([{"nodes": [1]}])])
def test_cast_offers_no_option_that_a_column_lacks(column):
    with pytest.raises(TypeError) as caught:
        bl.Cast(column, "float32")
    assert "replace" not in str(caught.value)


def test_a_value_that_does_not_fit():
    with advises("cast to a dtype that holds it, or change the value"):
        rows(bl.Cast([300], "uint8"))
    assert rows(bl.Cast([300], "int16")) + rows(bl.Cast([255], "uint8")) == [300, 255]


def test_a_pad_value_that_does_not_fit():
    column = bl.Ragged(np.ones(1, "u1"), [0, 0, 1])
    with advises("choose another, or a dtype= that holds it"):
        column.replace(pad_value=-1)
    assert rows(column.replace(pad_value=255)) == [[255], [1]]
    assert rows(column.replace(pad_value=-1, dtype="int16")) == [[-1], [1]]


def test_objects_that_cannot_be_saved(tmp_path):
    values = [{"a": 1}]
    with advises("encode it, with json.dumps for example"):
        bl.save(tmp_path / "set", {"x": bl.Objects(values)})
    bl.save(tmp_path / "set", {"x": bl.Objects(map(json.dumps, values))})
    assert list(map(json.loads, rows(bl.load(tmp_path / "set")["x"]))) == values


def test_a_pickle_of_a_file_that_has_changed(tmp_path):
    bl.save(tmp_path / "set", {"x": bl.Ragged.from_list([[1]])})
    pickled = pickle.dumps(bl.load(tmp_path / "set")["x"])
    bl.save(tmp_path / "set", {"x": bl.Ragged.from_list([[2]])}, overwrite=True)
    with advises("load the data again"):
        pickle.loads(pickled)
    assert rows(bl.load(tmp_path / "set")["x"]) == [[2]]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_limit_on_addresses(tmp_path):
    bl.save(tmp_path / "set", {"x": np.zeros(2**24, "u1")})
    said = run_script(
        """
        import resource
        bl.load("set")  # and all that it imports
        limits = resource.getrlimit(resource.RLIMIT_AS)
        with open("/proc/self/statm") as usage:
            used = int(usage.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**22, limits[1]))
        try:
            kept = [bl.load("set") for _ in range(9)]
        except OSError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        assert len([bl.load("set") for _ in range(9)]) == 9""",
        cwd=tmp_path,
    )
    assert "see vm.max_map_count and ulimit -v" in said


def test_a_missing_library_names_an_extra_that_has_it():
    said = run_script("""
        import sys
        sys.modules["PIL"] = None
        try:
            list(bl.Loader({"x": bl.Images([b"BM" + bytes(9)], size=1)}, bl.Sequential(1)))
        except ImportError as error:
            print(error)""")
    assert "pip install '.[images]'" in said
    project = (ROOT / "pyproject.toml").read_text().lower()
    calls = [
        node
        for path in ROOT.glob("python/batchloom/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "require"
    ]
    needs = {(call.args[0], call.args[2]) for call in calls if len(call.args) == 3}
    assert len(needs) > 5
    for module, extra in needs:
        if isinstance(module, ast.Constant) and isinstance(extra, ast.Constant):
            library = module.value.partition(".")[0].replace("PIL", "pillow").replace("_", ".")
            assert re.search(rf'^{extra.value} = \[[^\]]*"{library}', project, re.MULTILINE), (
                library
            )


# Sparse rows and graphs


def dense(matrix):
    return rows(bl.Sparse(matrix, dense=True))


def test_other_matrices_than_csr():
    with advises("pass its tocsr()"):
        dense(sparse.coo_array(EYE))
    with advises("make one with scipy.sparse.csr_array"):
        dense(np.array(EYE))
    assert dense(sparse.coo_array(EYE).tocsr()) == dense(sparse.csr_array(np.array(EYE))) == EYE


def test_a_matrix_of_long_doubles():
    matrix = sparse.csr_array(EYE, dtype=np.longdouble)
    with advises("convert it with astype"):
        dense(matrix)
    assert dense(matrix.astype("f8")) == EYE


def test_an_index_outside_the_matrix():
    arrays = np.array([7]), np.array([2]), np.array([0, 1])
    with advises("build it again with a shape that holds its indices"):
        dense(sparse.csr_array(arrays, shape=(1, 2)))
    assert dense(sparse.csr_array(arrays, shape=(1, 3))) == [[0, 0, 7]]


def test_a_matrix_that_has_been_resized():
    matrix = sparse.csr_array(EYE)
    column = bl.Sparse(matrix, dense=True)
    matrix.resize(1, 2)
    with advises("make the column and its loader again"):
        rows(column)
    assert dense(matrix) == EYE[:1]


def test_halves_for_scipy():
    column = bl.Sparse(sparse.csr_array(EYE), dtype="float16")
    with advises("use float32, or dense=True"):
        first({"x": column})
    assert first({"x": column.replace(dtype="float32")})["x"].toarray().tolist() == EYE
    assert rows(column.replace(dense=True)) == EYE


def test_graphs_that_overflow_their_padding():
    graphs = bl.Graphs.from_list([{"nodes": [1, 2, 3]}] * 2, pad_to=(4, 0, 3))
    with advises("raise it, or use Budget"):
        first({"g": graphs})
    assert first({"g": graphs.replace(pad_to=(7, 0, 3))})["g_nodes"].sum() == 12
    assert first({"g": graphs}, bl.Budget())["g_nodes"].sum() == 6


def test_more_nodes_than_int32_counts():
    def senders(dtype):
        ends = np.zeros(1, dtype)
        graphs = bl.Graphs(n_node=[2**31, 1], n_edge=[0, 1], senders=ends, receivers=ends)
        return first({"g": graphs})["g_senders"].tolist()

    with advises("give its indices as int64"):
        senders("int32")
    assert senders("int64") == [2**31]


def test_shapes_that_static_cannot_fix():
    dicts, room = [{"nodes": [1], "root": [0]}, {"nodes": [2, 3], "root": [1]}], (4, 1, 3)
    for options in ({}, {"pad_to": room, "index_fields": ["root"]}):
        with advises("give Graphs pad_to and no index_fields"):
            first({"g": bl.Graphs.from_list(dicts, **options)}, bl.Sequential(2), static=True)
    batch = first({"g": bl.Graphs.from_list(dicts, pad_to=room)}, bl.Sequential(2), static=True)
    assert batch["g_nodes"].tolist() == [1, 2, 3, 0]


# Images


def picture(mode="L", value=7, kind="PNG"):
    return encoded(Image.new(mode, (1, 1), value), kind)


def pixels(source, **options):
    return np.ravel(rows(bl.Images(source, **{"size": 1, "dtype": "uint8", **options}))).tolist()


def write_tar(path, **options):
    """Of all the files beside it."""
    files = sorted(each for each in path.parent.iterdir() if ".tar" not in each.name)
    with tarfile.open(path, "w", **options) as tar:
        for file in files:
            tar.add(file, file.name)
    return path


def test_a_folder_in_place_of_files(tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/0.png").write_bytes(picture())
    with advises("for a folder, use Images.from_folder"):
        pixels(tmp_path)
    assert pixels(bl.Images.from_folder(tmp_path, size=1)) == [7, 7, 7]


def test_an_image_in_base64():
    text = base64.b64encode(encoded(Image.new("L", (64, 64), 7), "BMP")).decode()
    with advises("if it is a file in base64, decode it"):
        pixels([text])
    assert pixels([base64.b64decode(text)]) == [7, 7, 7]


def test_channels_that_come_first():
    values = np.ones((1, 3, 32, 32), "u1")
    with advises("if channels come first, pass a transposed view"):
        pixels(values)
    assert pixels(values.transpose(0, 2, 3, 1)) == [1, 1, 1]


def test_a_random_crop_without_room():
    values = np.ones((64, 8, 8), "u1")
    with pytest.warns(UserWarning, match="give it room, as with padding=4, or use crop='center'"):
        pixels(values, size=8, crop="random")
    assert set(pixels(values, size=8, crop="random", padding=4)) == {0, 1}
    assert set(pixels(values, size=8, crop="center")) == {1}


def test_options_of_another_crop():
    with advises("use padding=0, or another crop"):
        pixels([picture()], crop="random_resized", padding=1)
    assert pixels([picture()], crop="random_resized", padding=0) == [7, 7, 7]
    assert pixels([picture()], crop="center", padding=1) == [7, 7, 7]


def test_pixels_that_are_floats():
    files = [picture("F", 0.5, "TIFF")]
    with advises("use mode='raw'"):
        pixels(files, dtype="float32")
    with advises("use dtype='float32'"):
        pixels(files, mode="raw")
    assert pixels(files, mode="raw", dtype="float32") == [0.5]


def test_raw_values_past_the_dtype():
    files = [picture("I", 70000, "TIFF")]
    with advises("use dtype='int32'"):
        pixels(files, mode="raw")
    assert pixels(files, mode="raw", dtype="int32") == [70000]


def test_raw_images_of_several_kinds():
    files = [picture(), picture("RGB", (7, 7, 7))]
    with advises("use mode='RGB' or mode='L' for images of several kinds"):
        pixels(files, mode="raw")
    assert (pixels(files, mode="RGB"), pixels(files, mode="L")) == ([7] * 6, [7] * 2)


def test_a_compressed_shard(tmp_path):
    (tmp_path / "0.png").write_bytes(picture())
    packed = tmp_path / "packed.tar.gz"
    packed.write_bytes(gzip.compress(write_tar(tmp_path / "a.tar").read_bytes()))
    with advises("decompress it to a .tar"):
        pixels([packed])
    (tmp_path / "b.tar").write_bytes(gzip.decompress(packed.read_bytes()))
    assert pixels([tmp_path / "b.tar"]) == [7, 7, 7]


def test_a_shard_with_a_link_to_nothing(tmp_path):
    (tmp_path / "0.png").write_bytes(picture())
    link = tarfile.TarInfo("1.png")
    link.type, link.linkname = tarfile.LNKTYPE, "gone.png"
    with tarfile.open(tmp_path / "b.tar", "w") as tar:
        tar.addfile(link)
    with advises("make the tar with --dereference and without --sparse"):
        pixels([tmp_path / "b.tar"])
    (tmp_path / "1.png").hardlink_to(tmp_path / "0.png")
    assert pixels([write_tar(tmp_path / "a.tar", dereference=True)]) == [7] * 6


def test_samples_with_two_images_or_no_label(tmp_path):
    for name in ("0.png", "0.mask.png", "1.png", "1.mask.png"):
        (tmp_path / name).write_bytes(picture())
    with advises("batchloom.io.read gives a column for each"):
        pixels([write_tar(tmp_path / "a.tar")])
    assert sorted(bl.io.read(tmp_path / "a.tar")) == ["__key__", "mask.png", "png"]
    for mask in tmp_path.glob("*.mask.png"):
        mask.unlink()
    (tmp_path / "0.cls").write_text("3")
    with advises("add it, or choose other columns with batchloom.io.read"):
        pixels([write_tar(tmp_path / "a.tar")])
    assert pixels(bl.io.read(tmp_path / "a.tar", columns=["png"])["png"]) == [7] * 6
    (tmp_path / "1.cls").write_text("4")
    assert rows(bl.io.read(write_tar(tmp_path / "a.tar"))["cls"]) == [3, 4]


# Plans and loaders


def test_a_column_with_a_generated_name():
    with advises("rename the column"):
        first({"index": [5]}, index=True)
    assert first({"own": [5]}, index=True)["own"].tolist() == [5]


def test_changing_a_plan():
    with pytest.raises(AttributeError, match="make a new one with another batch_size"):
        bl.Sequential(1).batch_size = 2
    assert rows([1, 2, 3], bl.Sequential(2)) == [1, 2]


@pytest.mark.parametrize("plan", [bl.Packed(1, 2), bl.Chunks(1, 2), bl.Lanes(1, 2)])
def test_padding_on_the_left(plan):
    column = bl.Ragged.from_list([[1, 2]], pad_side="left")
    with advises("use replace(pad_side='right')"):
        rows(column, plan)
    assert rows(column.replace(pad_side="right"), plan) == [[1, 2]]


@pytest.mark.parametrize(
    "plan",
    [lambda n, **more: bl.Packed(9, n, **more), lambda n, **more: bl.Buckets(max_tokens=n, **more)],
)
def test_a_sequence_that_is_too_long(plan):
    def frames(*arguments, **options):
        loader = bl.Loader({"x": numbered([2, 5])}, plan(*arguments, **options))
        return sum(np.count_nonzero(batch["x"]) for batch in loader)

    with advises("allow more, or set overlong to 'skip', 'truncate', 'crop' or 'split'"):
        frames(4)
    ways = ("skip", "truncate", "crop", "split")
    assert [frames(5), *(frames(4, overlong=way) for way in ways)] == [7, 2, 6, 6, 7]


def test_a_window_that_is_too_long():
    for data in ({"x": numbered([2, 2])}, {"x": numbered([3, 2]), "y": numbered([2, 3])}):
        with advises("lower length"):
            first(data, bl.Windows(9, 3, short="drop"))
        assert first(data, bl.Windows(9, 2))["x"].shape == (2, 2)


def test_a_series_that_is_too_short():
    data = {"x": numbered([3, 2])}
    with advises("pass short='drop' or short='pad'"):
        first(data, bl.Windows(9, 3))
    assert [len(first(data, bl.Windows(9, 3, short=way))["x"]) for way in ("drop", "pad")] == [1, 2]
    with advises("lower length, or pass short='pad'"):
        first(data, bl.Windows(9, 4))
    assert sorted(first(data, bl.Windows(9, 4, short="pad"))["x_lengths"]) == [2, 3]


def test_a_line_that_no_memory_holds():
    data = {"x": numbered([3, 2])}
    with pytest.raises(MemoryError, match="lower length or batch_size"):
        first(data, bl.Chunks(1, 2**40, num_batches=1))
    assert first(data, bl.Chunks(1, 2**10, num_batches=1))["x"].shape == (1, 2**10)


def test_too_many_draws():
    with advises("lower num_samples"):
        bl.Weighted(3, [1, 0, 1], replacement=False)
    plan = bl.Weighted(3, [1, 0, 1], replacement=False, num_samples=2)
    assert sorted(rows([4, 5, 6], plan)) == [4, 6]


def two_parts():
    return {"x": bl.Concat([numbered([2] * 8), numbered([3] * 8)])}


def test_weights_for_parts():
    with advises("weights for the parts of a Concat go in mix"):
        first(two_parts(), bl.Buckets(4, weights=[0, 1]))
    assert set(first(two_parts(), bl.Buckets(4, mix=[0, 1]))["x_lengths"]) == {3}


def test_unsorted_rows_with_weights():
    def drawn(chosen, weights):
        plan = bl.Buckets(2, num_buckets=1, mix=[1, 1], weights=weights, num_batches=9)
        return set(epoch_rows(bl.Loader(two_parts(), plan, rows=chosen, index=True), "index"))

    chosen, weights = np.array([9, 0, 1]), np.array([1, 1, 0])
    with advises("sort the weights alike"):
        drawn(chosen, weights)
    assert drawn(np.sort(chosen), weights[chosen.argsort()]) == {0, 9}


def test_an_epoch_of_chunks_that_cannot_be_counted():
    def late(num_batches):
        loader = bl.Loader(two_parts(), bl.Chunks(2, 8, mix=[1, 2], num_batches=num_batches))
        loader.set_epoch(10**5)
        return next(iter(loader))["x"].shape

    with advises("lower num_batches"):
        late(10**13)
    assert late(10**9) == (2, 8)


def test_an_epoch_of_lanes_that_cannot_be_counted():
    data = {"x": bl.Concat([lengths_only([2**40])] * 2**12)}
    with advises("use more lanes, or a longer window"):
        first(data, bl.Lanes(1, 1))
    assert first(data, bl.Lanes(4, 1))["x"].shape == (4, 1, 0)
    assert first(data, bl.Lanes(1, 4))["x"].shape == (1, 4, 0)


def test_more_windows_than_a_plan_lists():
    data = {"x": lengths_only([2**32])}
    with advises("Chunks and Windows have no such limit"):
        first(data, bl.Packed(2, 1, overlong="split"))
    for plan in (bl.Chunks(2, 1), bl.Windows(2, 1)):
        assert first(data, plan)["x"].shape == (2, 1, 0)


def test_a_rank_without_a_world():
    with advises("pass both"):
        list(counting_loader(4, bl.Sequential(1), rank=1))
    assert epoch_rows(counting_loader(4, bl.Sequential(1), rank=1, world_size=2)) == [1, 3]


# Resuming


def resumed(before, after, data=two_parts, **options):
    """The frames of the batch that follows one step under another plan."""
    saved, loader = bl.Loader(data(), before), bl.Loader(data(), after)
    next(iter(saved))
    loader.load_state_dict(saved.state_dict(), **options)
    return next(iter(loader))["x"].size


def test_another_batch_size():
    with advises("for another batch_size, num_batches or mix, pass strict=False"):
        resumed(bl.Chunks(1, 4), bl.Chunks(2, 4))
    assert resumed(bl.Chunks(1, 4), bl.Chunks(2, 4), strict=False) == 8


def test_what_strict_false_cannot_carry_over():
    def carried(before, after):
        return resumed(bl.Chunks(1, 4, **before), bl.Chunks(2, 4, **after), strict=False)

    mixed, counted = {"mix": [1, 1]}, {"num_batches": 5}
    with advises("leave mix out, or give it from the start of the run"):
        carried({}, mixed)
    with advises("give mix as many"):
        carried(mixed, {})
    with advises("give num_batches"):
        carried(counted, {})
    assert carried({}, {}) == carried(mixed, {"mix": [1, 3]}) == carried(counted, counted) == 8


def test_changing_static():
    def loader(static):
        data, plan = {"x": numbered([2, 9] * 8)}, bl.Buckets(2, num_buckets=2)
        return bl.Loader(data, plan, rank=0, world_size=2, static=static)

    saved, other = loader(static=False), loader(static=True)
    batches = iter(saved)
    list(islice(batches, 1))
    with advises("change static between epochs"):
        other.load_state_dict(saved.state_dict())
    list(batches)
    other.load_state_dict(saved.state_dict())
    assert len(list(other)) == 4


def test_a_tar_whose_names_have_dots(tmp_path):
    def packed(*names):
        with tarfile.open(tmp_path / "a.tar", "w") as tar:
            for name in names:
                tar.add(tmp_path / "pets/cat.0.png", name)
        return tmp_path / "a.tar"

    (tmp_path / "pets").mkdir()
    for name in ("cat.0.png", "cat.1.png"):
        pytest.importorskip("PIL.Image").new("L", (8, 8)).save(tmp_path / "pets" / name)
    advice = "rename them without those dots, or unpack the tar and read its folder"
    with pytest.raises(ValueError, match=advice):
        bl.Images(packed("cat.0.png", "cat.1.png"), size=8)
    assert len(bl.Images(packed("cat-0.png", "cat-1.png"), size=8)) == 2
    assert len(bl.io.read(tmp_path / "pets")["image"]) == 2
