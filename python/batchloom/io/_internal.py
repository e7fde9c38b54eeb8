"""What this package offers the rest of batchloom, beside its public names."""

from batchloom.io._csv.cells import POINT_SIGNS, is_word, may_be_thousands
from batchloom.io._csv.layout import FILE_NAME
from batchloom.io._csv.source import CsvFile
from batchloom.io._errors import require_equal_rows, require_memory
from batchloom.io._files import Files
from batchloom.io._formats.audio import AudioFiles
from batchloom.io._formats.images import IMAGE_SIZE
from batchloom.io._formats.json import VALUE
from batchloom.io._htk import read_htk_file
from batchloom.io._kaldi.read import kaldi_records
from batchloom.io._remote.column import model_of
from batchloom.io._saved import load, save, save_chunks
from batchloom.io._source import FORMATS, Columns, Options, chosen, plain_name
from batchloom.io._text import TextReader, numbered_lines, open_bytes
from batchloom.io._utterances import locate, report_repeats
from batchloom.io._values import Mixed, all_rows, as_column

__all__ = [
    "FILE_NAME",
    "FORMATS",
    "IMAGE_SIZE",
    "POINT_SIGNS",
    "VALUE",
    "AudioFiles",
    "Columns",
    "CsvFile",
    "Files",
    "Mixed",
    "Options",
    "TextReader",
    "all_rows",
    "as_column",
    "chosen",
    "is_word",
    "kaldi_records",
    "load",
    "locate",
    "may_be_thousands",
    "model_of",
    "numbered_lines",
    "open_bytes",
    "plain_name",
    "read_htk_file",
    "report_repeats",
    "require_equal_rows",
    "require_memory",
    "save",
    "save_chunks",
]
