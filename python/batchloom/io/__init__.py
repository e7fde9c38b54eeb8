"""Readers of other programs' files."""

from batchloom._util.on_demand import import_on_demand
from batchloom.io._cache import Cache
from batchloom.io._formats.audio import read_audio
from batchloom.io._formats.megatron import read_megatron
from batchloom.io._htk import read_htk
from batchloom.io._kaldi.read import read_kaldi
from batchloom.io._read import read

__all__ = ["Cache", "read", "read_audio", "read_htk", "read_kaldi", "read_megatron"]

import_on_demand(globals(), {"RemoteColumn": "batchloom.io._remote.column"})  # as pickles name it
