import gzip
import os

from batchloom.io._text import read_bytes


def test_a_gzipped_file_is_read_once_so_it_may_be_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(gzip.compress(b"3\n5\n"))
    with os.fdopen(reading, "rb"):
        assert read_bytes(f"/dev/fd/{reading}") == b"3\n5\n"
