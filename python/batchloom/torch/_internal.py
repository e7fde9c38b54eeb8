"""What this package offers the rest of batchloom, beside its public names."""

from batchloom.torch._check import Verdict
from batchloom.torch._fast_path import FastPath, why_disabled
from batchloom.torch._iterators import ADVANCING
from batchloom.torch._recognise.spec import MappedColumn
from batchloom.torch._worker_start import StartedBy

__all__ = ["ADVANCING", "FastPath", "MappedColumn", "StartedBy", "Verdict", "why_disabled"]
