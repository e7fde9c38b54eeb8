"""Quotes in a table. pyarrow takes any, and would join rows or drop a quote without a word."""

import re

import numpy as np

from batchloom.io._csv.cells import libraries

QUOTED = r'"[^"]*(?:""[^"]*)*"'
RARELY_QUOTED = "\t|"  # many programs that write these separators never quote


def fits_quoting(text: str, separator: str, *, may_stay_open: bool = False) -> bool:
    """Whether each quote that begins a cell is closed where that cell ends."""
    arrow, compute = libraries()
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'(?:{QUOTED}|[^"{ends}][^{ends}]*|)'
    last = rf"(?:{cell}|{QUOTED[:-1]})" if may_stay_open else cell
    pattern = rf"\A(?:{cell}[{ends}])*{last}\z"
    return bool(compute.match_substring_regex(arrow.array([text.encode()]), pattern)[0].as_py())


def quotes_pair_up(text: str, separator: str) -> bool:
    """Whether all quotes enclose cells or are doubled: a quick proof of `fits_quoting`."""
    data = np.frombuffer(f"\n{text}\n".encode(), np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    outside = data.take(quotes[::2] - 1).tobytes() + data[1:].take(quotes[1::2]).tobytes()
    return len(quotes) % 2 == 0 and not outside.translate(None, f'"\r\n{separator}'.encode())


def encloses_cells(text: str, separator: str) -> bool | None:
    """Whether quotes enclose cells or are text. None if no cell begins with one."""
    if separator not in RARELY_QUOTED:
        return True
    mark = re.escape(separator)
    if '"' not in text or not re.search(rf'(?:^|[\r\n{mark}]) ?"', text):
        return None
    if not fits_quoting(
        text.replace(f'{separator} "', f'{separator}"'), separator, may_stay_open=True
    ):
        return False
    lines = [line for line in re.split("[\r\n]", text) if line]
    first = next(at for at, line in enumerate(lines) if '"' in line)  # titles may come before
    if len({line.count(separator) for line in lines[max(first - 1, 0) :]}) > 1:
        return True  # some cell holds a separator or a line end
    # A writer quotes all text, the header too, or only what needs it. Spreadsheets quote commas.
    needless = re.search(rf'(?:^|[\r\n{mark}])"[^"\r\n,{mark}]+"(?:$|[\r\n{mark}])', text)
    joins_rows = separator in lines[first] and any(line.count('"') % 2 for line in lines)
    return not joins_rows and (not needless or all('"' in line for line in lines))
