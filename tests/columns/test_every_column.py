"""What every kind of column can do, and so every `Concat` and `Take` of it."""

import copy
import pickle

import numpy as np
import pytest

import batchloom as bl
from support import snapshots

ROWS = 9
RAMP = np.arange(ROWS * 6).reshape(ROWS, 6)
SEQUENCES = [np.arange(row % 4) + row for row in range(ROWS)]
WORDS = ["é" * row for row in range(ROWS)]
PIXELS = RAMP.astype(np.uint8).reshape(ROWS, 3, 2, 1).repeat(3, 3)
GRAPHS = [
    {"nodes": RAMP[: row % 3 + 1] + row, "senders": [0] * row, "receivers": [row % 3] * row}
    | {"globals": [row], "marked": [0] * (row % 2)}
    for row in range(ROWS)
]


def unused_ends():
    offsets = np.cumsum([3, *map(len, SEQUENCES)])
    return bl.Ragged(np.concatenate([[-1] * 3, *SEQUENCES, [-1]]).astype(">i4"), offsets), SEQUENCES


def bfloat16():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(RAMP, dtype=torch.bfloat16)
    return bl.Cast(tensor, "float32"), tensor


def sparse():
    matrix = RAMP * (RAMP % 4 == 1)
    return bl.Sparse(pytest.importorskip("scipy.sparse").csr_array(matrix), dense=True), matrix


def encoded_images():
    from pictures import encoded

    files = [encoded(pytest.importorskip("PIL.Image").fromarray(each), "PNG") for each in PIXELS]
    return bl.Images(files, size=2, crop="random", flip=True), files


def audio():
    from recordings import encoded, noise

    clips = [noise(row % 4 * 50 + 1, seed=row) for row in range(ROWS)]
    return bl.Audio(list(map(encoded, clips))), clips


def arrow(rows):
    pa = pytest.importorskip("pyarrow")
    return bl.from_arrow(pa.table({"x": pa.chunked_array([rows[:4], rows[4:]])}))["x"], rows


def categories():
    pa, rows = pytest.importorskip("pyarrow"), [WORDS[row % 3] for row in range(ROWS)]
    return bl.from_arrow(pa.table({"x": pa.array(rows).dictionary_encode()}))["x"], rows


# Each gives a column, and its rows as `[row]` should give them.
KINDS = {
    "cast": lambda: (bl.Cast(RAMP.T.copy().T, "float16"), RAMP),
    "bfloat16": bfloat16,
    "ragged": lambda: (bl.Ragged.from_list(SEQUENCES, pad_value=-1, dtype="int8"), SEQUENCES),
    "ragged with unused ends": unused_ends,
    "objects": lambda: (bl.Objects(WORDS), WORDS),
    "sparse": sparse,
    "graphs": lambda: (bl.Graphs.from_list(GRAPHS, index_fields=["marked"]), GRAPHS),
    "pixels": lambda: (bl.Images(PIXELS, size=2, crop="random"), PIXELS),
    "encoded images": encoded_images,
    "audio": audio,
    "arrow numbers": lambda: arrow(RAMP[:, 0].tolist()),
    "arrow lists": lambda: arrow([each.tolist() for each in SEQUENCES]),
    "arrow strings": lambda: arrow(WORDS),
    "arrow categories": categories,
    "arrays": lambda: (bl.Concat([RAMP[:2], RAMP[:0], RAMP[2:]]), RAMP),
}
TAKEN = {
    "repeats": [8, 0, 3, 3, 8, 5, 0, 0, 2, 3, 8],
    "a subset": [1, 2, 6],
    "all, backwards": list(range(ROWS))[::-1],
    "none": [],
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]()


@pytest.fixture
def column(kind):
    return kind[0]


def batches(column, **options):
    return snapshots(bl.Loader({"x": column}, bl.Shuffled(4), **options))


def plain(row):
    if isinstance(row, dict):
        return {key: plain(row[key]) for key in GRAPHS[0]}
    return row.tolist() if hasattr(row, "tolist") else row


def test_a_row_is_read_by_its_number(kind):
    column, rows = kind
    assert list(map(plain, column)) == list(map(plain, rows))
    assert plain(column[np.int8(-2)]) == plain(rows[-2])
    assert plain(bl.Take(bl.Concat([column, column]), [ROWS + 5])[0]) == plain(rows[5])
    with pytest.raises(IndexError, match=f"row {ROWS} is outside"):
        column[ROWS]


def test_pickled_copied_and_saved_it_gives_the_same_batches(column, tmp_path):
    bl.save(tmp_path, {"x": column})
    loaded = bl.load(tmp_path)["x"]
    for again in (loaded, *pickle.loads(pickle.dumps([column, loaded])), copy.deepcopy(column)):
        assert batches(again) == batches(column)


def test_an_option_that_it_lacks_is_named(column):
    with pytest.raises(TypeError, match="has no option 'colour'"):
        bl.Take(column, [0]).replace(colour=1)


@pytest.mark.parametrize("rows", TAKEN.values(), ids=TAKEN)
def test_take_gives_the_batches_of_those_rows(column, rows, tmp_path):
    take, expected = bl.Take(column, rows), batches(column, rows=rows)
    bl.save(tmp_path, {"x": take})
    loaded = bl.load(tmp_path)["x"]
    for each in (take, loaded, *pickle.loads(pickle.dumps([take, loaded]))):
        assert len(each) == len(rows)
        assert batches(each) == expected


def test_takes_are_joined_taken_from_and_saved_in_chunks(column, tmp_path):
    first, second, every = TAKEN["repeats"], TAKEN["a subset"], list(range(ROWS))
    parts = [
        bl.Take(column, every),
        bl.Take(column, first),
        bl.Take(column, second),
        bl.Take(column, first),
    ]
    rows = np.array(every + first + second + first)
    joined = bl.Concat(parts)
    bl.save(tmp_path / "parts", {"x": joined})
    bl.save(tmp_path / "chunks", ({"x": part} for part in parts))
    for each in (joined, bl.load(tmp_path / "parts")["x"], bl.load(tmp_path / "chunks")["x"]):
        assert batches(each) == batches(column, rows=rows)
        assert batches(each, rows=slice(3, None, 2)) == batches(column, rows=rows[3::2])
        assert batches(bl.Take(each, slice(None, None, -3))) == batches(column, rows=rows[::-3])
