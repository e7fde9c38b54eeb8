"""A small file of each format, written by the format's own library, and the rows that it holds."""

import gzip
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from megatron_files import write_megatron

X = [[0.5, 1], [2, -3], [4, 5]]
IDS = [2**62 + 1, -7, 0]
TOKENS = [[1, 2, 3], [4], [5, 6]]
NAMES = ["a, b", 'say "ü"', "c"]
SOUNDS = [[0.5, -0.25, 0], [0.125], [-1, 0.75]]
GREYS = [10, 120, 250]

ARRAYS = {"x": X, "id": IDS}
TABLE = {"id": IDS, "name": NAMES}
RECORDS = {**TABLE, "tokens": TOKENS}
WRITERS = {}
need = pytest.importorskip


def write(name):
    """Into the working folder. Gives the rows by column."""
    return WRITERS[name](Path(name))


def rows_of(columns):
    """As a loader gives them. An image, which has one colour, stands as the level at its centre."""
    (batch,) = bl.Loader(columns, bl.Sequential(1 << 20), to="numpy")
    rows = {}
    for name in columns:
        values = batch[name]
        if f"{name}_lengths" in batch:
            pairs = zip(values, batch[f"{name}_lengths"], strict=True)
            rows[name] = [row[:length].tolist() for row, length in pairs]
        elif isinstance(values, list):
            rows[name] = values
        elif values.ndim == 4:
            rows[name] = np.rint(255 * values[:, 0, 112, 112]).tolist()
        else:
            rows[name] = (values.toarray() if hasattr(values, "toarray") else values).tolist()
    return rows


def _writes(*names):
    def register(function):
        WRITERS.update(dict.fromkeys(names, function))
        return function

    return register


def _arrays():
    return {"x": np.array(X, np.float32), "id": np.array(IDS)}


def _records():
    return [dict(zip(RECORDS, row, strict=True)) for row in zip(*RECORDS.values(), strict=True)]


def write_encrypted(path, *, plaintext_footer):
    """A Parquet file with one open column and one secret."""
    arrow, parquet, keys = map(need, ("pyarrow", "pyarrow.parquet", "pyarrow.parquet.encryption"))

    class Keys(keys.KmsClient):
        def wrap_key(self, key, name):
            return key.hex()

    settings = keys.EncryptionConfiguration(
        "footer", column_keys={"key": ["secret"]}, plaintext_footer=plaintext_footer
    )
    factory = keys.CryptoFactory(lambda _: Keys())
    encryption = factory.file_encryption_properties(keys.KmsConnectionConfig(), settings)
    table = arrow.table({"open": [1, 2], "secret": [3, 4]})
    parquet.write_table(table, path, encryption_properties=encryption)


def picture(grey):
    file = io.BytesIO()
    need("PIL.Image").new("RGB", (40, 30), (grey,) * 3).save(file, "PNG")
    return file.getvalue()


@_writes("x.npy")
def _npy(path):
    np.save(path, np.asfortranarray(X, ">f4"))
    return {"x": X}


@_writes("plain.npz", "packed.npz")
def _npz(path):
    (np.savez if path.stem == "plain" else np.savez_compressed)(path, **_arrays())
    return ARRAYS


@_writes("x.npz")
def _sparse(path):
    scipy = need("scipy.sparse")
    unsorted = np.fliplr(X).ravel(), [1, 0] * 3, [0, 2, 4, 6]
    scipy.save_npz(path, scipy.csr_matrix(unsorted))
    return {"x": X}


@_writes("arrays.safetensors")
def _safetensors(path):
    need("safetensors.numpy").save_file(_arrays(), path)
    return ARRAYS


@_writes("tensors.pt", "old.pt")
def _tensors(path):
    torch = need("torch")
    tensors = {name: torch.from_numpy(each) for name, each in _arrays().items()}
    saved = {**tensors, "tokens": list(map(torch.tensor, TOKENS)), "name": NAMES}
    torch.save(saved, path, _use_new_zipfile_serialization=path.stem != "old")
    return {**ARRAYS, **RECORDS}


@_writes("table.csv", "table.tsv", *(f"table.csv.{each}" for each in ("gz", "bz2", "xz", "zip")))
def _text(path):
    need("pandas").DataFrame(TABLE).to_csv(path, sep=",\t"[path.suffix == ".tsv"], index=False)
    return TABLE


@_writes("records.jsonl", "records.jsonl.gz", "records.jsonl.zst")
def _json_lines(path):
    text = "".join(json.dumps(record) + "\n" for record in _records()).encode()
    if path.suffix == ".zst":
        text = need("pyarrow").compress(text, "zstd", asbytes=True)
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return RECORDS


@_writes("records.json", "lists.json")
def _json(path):
    path.write_text(json.dumps(_records() if path.stem == "records" else RECORDS, indent=1))
    return RECORDS


@_writes("records.parquet")
def _parquet(path):
    need("pyarrow.parquet").write_table(need("pyarrow").table(RECORDS), path, row_group_size=2)
    return RECORDS


@_writes("parquet-parts")
def _parquet_parts(path):
    table = need("pyarrow").table(RECORDS)
    path.mkdir()
    (path / "_SUCCESS").touch()
    for number, part in enumerate([table[:1], table[1:]]):
        need("pyarrow.parquet").write_table(part, path / f"part-{number}.parquet")
    return RECORDS


@_writes("partitioned")
def _partitioned(path):
    table = {**RECORDS, "year": [9, 10, 10], "code": ["007", "007", "a/b"]}
    need("pandas").DataFrame(table).to_parquet(path, partition_cols=["year", "code"])
    return table


@_writes("utterances", "array-shards")
def _array_files(path):
    path.mkdir()
    stem = "utt" if path.name == "utterances" else "shard-"
    arrays = [X, X[:1], X[1:]] if stem == "utt" else [X[:1], X[1:]]
    for number, rows in enumerate(arrays, 9):
        np.save(path / f"{stem}{number}.npy", np.array(rows, np.float32))
    return {"key": ["utt9", "utt10", "utt11"], "values": arrays} if stem == "utt" else {"values": X}


@_writes("file.arrow", "stream.arrow")
def _arrow(path):
    arrow = need("pyarrow")
    table = arrow.table(RECORDS)
    with getattr(arrow.ipc, f"new_{path.stem}")(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return RECORDS


@_writes("packed.feather")
def _feather(path):
    need("pandas").DataFrame(RECORDS).to_feather(path, compression="zstd")
    return RECORDS


@_writes("hugging-face")
def _hugging_face(path):
    datasets = need("datasets")
    images = [{"bytes": picture(grey), "path": None} for grey in GREYS]
    dataset = datasets.Dataset.from_dict({**RECORDS, "image": images})
    dataset.cast_column("image", datasets.Image()).save_to_disk(str(path), num_shards=2)
    return {**RECORDS, "image": GREYS}


@_writes("corpus", "corpus.bin", "corpus.idx")
def _megatron(path):
    write_megatron(path.stem, list(map(len, TOKENS)), np.concatenate(TOKENS))
    return {"tokens": TOKENS}


@_writes("feats.ark", "feats.scp")
def _kaldi(path):
    features = [X, X[:1], X[1:]]
    with need("kaldi_native_io").FloatMatrixWriter("ark,scp:feats.ark,feats.scp") as writer:
        for key, rows in zip("abc", features, strict=True):
            writer.write(key, np.array(rows, np.float32))
    return {"key": list("abc"), "features": features}


@_writes("sounds", "wav.scp")
def _audio(path):
    Path("sounds").mkdir()
    files = ["a.wav", "b.flac", "c d.wav"]
    for name, samples in zip(files, SOUNDS, strict=True):
        need("soundfile").write(f"sounds/{name}", samples, 8000)
    Path("wav.scp").write_text("".join(f"{name[0]} sounds/{name}\n" for name in files))
    keys = files if path.is_dir() else list("abc")
    return {"key": keys, "audio": SOUNDS, "sample_rate": [8000] * 3}


@_writes("photos")
def _image_folder(path):
    for name, grey in zip(["cat/1.png", "cat/2.png", "dog/1.png"], GREYS, strict=True):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(picture(grey))
    return {"image": GREYS, "label": [0, 0, 1]}


@_writes("captioned")
def _images_and_their_table(path):
    path.mkdir()
    files = ["10.png", "2.png", "1.png"]
    for name, grey in zip(files, GREYS, strict=True):
        (path / name).write_bytes(picture(grey))
    need("pandas").DataFrame({"file_name": files, **TABLE}).to_csv(
        path / "metadata.csv", index=False
    )
    return {"file_name": files, **TABLE, "image": GREYS}


@_writes("shard-{0..2}.tar", "shards")
def _shards(path):
    folder = Path() if path.suffix else path
    folder.mkdir(exist_ok=True)
    for number, grey in enumerate(GREYS):
        members = {"png": picture(grey), "cls": b"%d" % number, "txt": NAMES[number].encode()}
        with tarfile.open(folder / f"shard-{number}.tar", "w") as tar:
            for extension, data in members.items():
                member = tarfile.TarInfo(f"{number}.{extension}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    return {"__key__": list("012"), "png": GREYS, "cls": [0, 1, 2], "txt": NAMES}


@_writes("saved")
def _saved(path):
    bl.save(path, {**_arrays(), "tokens": bl.Ragged.from_list(TOKENS), "name": bl.Objects(NAMES)})
    return {**ARRAYS, **RECORDS}
