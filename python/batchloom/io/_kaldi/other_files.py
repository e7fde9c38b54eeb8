"""Tells the user what a file is, when it belongs to Kaldi but holds no table of numbers."""

import re

_AUDIO_NAME = re.compile(
    r"\.(wav|flac|sph|wv[12]|mp3|ogg|opus|m4a)\b(?![./\w])|^(\S*/)?(sox|sph2pipe|ffmpeg|flac)\s",
    re.IGNORECASE,
)
_AUDIO = "audio; batchloom.io.read_audio reads WAV and FLAC files, and a wav.scp of their paths"
_RECORDS = [
    (rb"\x1f\x8b|BZh.1AY|\xfd7zXZ", "compressed data; give it the suffix .gz, .bz2 or .xz"),
    (rb"RIFF|RIFX|RF64|fLaC|OggS|NIST_1A|ID3", _AUDIO),
    (
        rb"(\0B)?\s*<(Nnet\w*Eg|Nnet\w*Example)>",
        "training examples of nnet2 or nnet3, which are not supported",
    ),
    (rb"(\0B)?\s*(<[A-Z]\w+>|ContextDependency)\s", "a model, not a table of numbers"),
    (rb"(\0B)?\xd6\xfd\xb2\x7e", "lattices or graphs, which are not supported"),
    (rb"\0B(SM|SV|FP|DP) ", "sparse or packed matrices, which are not supported"),
]
# What follows the key in a text file.
_LINES = [
    (rb"\S*(\.ark|\.mat|\.vec|:\d+)(\[[\d:,]*\])?|.*\|", "a list of files; read it as scp:{name}"),
    (
        rb"\S+\s+\d*\.\d+\s+-?[\d.]+(\s+\S+)?",
        "the times of segments, as Kaldi's segments file does, not features",
    ),
    (rb"\d*\.\d+", "one real number for each key, as utt2dur does, not sequences"),
    (
        rb"[^][\0]*[^\d\s\0.,;+eE\[\]-]{2}[^\0]*",
        "words, as Kaldi's text and utt2spk do, not numbers",
    ),
]


def names_audio(location: str) -> bool:
    """Whether a file or a command in a list names audio."""
    return _AUDIO_NAME.search(location) is not None


def holds_audio(name: str) -> str:
    return f"{name} holds {_AUDIO}"


def describe(name: str, record: bytes) -> str | None:
    """Says what kind of file it is, from the start of a first record that could not be read."""
    for pattern, contents in _RECORDS:
        if re.match(pattern, record):
            return f"{name} holds {contents}"
    line = next(iter(record.splitlines()), b"").strip()
    if names_audio(line.decode(errors="replace")):
        return holds_audio(name)
    for pattern, contents in _LINES:
        if re.fullmatch(pattern, line):
            return f"{name} holds {contents.format(name=name)}"
    return None
