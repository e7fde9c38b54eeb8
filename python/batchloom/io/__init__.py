"""Speech features and labels from Kaldi and HTK files, as keys and a `Ragged`."""

from batchloom.io._htk import read_htk
from batchloom.io._kaldi.read import read_kaldi

__all__ = ["read_htk", "read_kaldi"]
