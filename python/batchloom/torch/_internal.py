"""What this package offers the rest of batchloom, beside its public names."""

from batchloom.torch._check import Verdict
from batchloom.torch._fast_path import DISABLED, FastPath, is_disabled
from batchloom.torch._iterators import ADVANCING
from batchloom.torch._recognise.spec import MappedColumn
from batchloom.torch._worker_start import StartedBy

__all__ = [
    "ADVANCING",
    "DISABLED",
    "FastPath",
    "MappedColumn",
    "StartedBy",
    "Verdict",
    "is_disabled",
]
