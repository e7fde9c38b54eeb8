"""Audio files whose samples the tests know."""

import io

import numpy as np
import pytest

soundfile = pytest.importorskip("soundfile")

RATE = 8000
_KINDS = {"opus": {"format": "OGG", "subtype": "OPUS"}, "ogg": {"format": "OGG"}}


def noise(frames, channels=1, seed=0):
    """Samples that 16 bits hold exactly."""
    levels = np.random.default_rng([seed, frames]).integers(-9000, 9000, (frames, channels))
    return (levels / 2**15).astype(np.float32).reshape(frames, *[channels] * (channels > 1))


def encoded(samples, kind="flac", rate=RATE, **options):
    file = io.BytesIO()
    is_lossless = kind in ("wav", "flac")
    levels = (samples * 2**15).astype(np.int16) if is_lossless else samples
    soundfile.write(file, levels, rate, **_KINDS.get(kind, {"format": kind}), **options)
    return file.getvalue()


def decoded(data):
    return soundfile.read(io.BytesIO(data), dtype="float32")[0]


def written(folder, clips, kind="flac", **options):
    """The paths of a file for each clip."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{row}.{kind}" for row in range(len(clips))]
    for path, clip in zip(paths, clips, strict=True):
        path.write_bytes(encoded(clip, kind, **options))
    return paths
