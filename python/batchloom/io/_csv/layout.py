"""How a table in text is laid out. Only its first lines decide that, and only here."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import islice, pairwise, takewhile
from typing import Any, NamedTuple
from unicodedata import normalize

from batchloom._util.limits import MAX_COLUMNS, MAX_LINE
from batchloom.io._csv.cells import is_word, marks_of
from batchloom.io._csv.quotes import QUOTED, encloses_cells
from batchloom.io._errors import question
from batchloom.io._source import Options

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", " ": "spaces"}
_BY_SUFFIX = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_ROWS = 100
_EXCELS_HINT = re.compile(r'"?sep=([!#-~\t])"?\W*')
FILE_NAME = re.compile(r"\.(jpe?g|png|wav|flac|mp3|ogg|opus|m4a|sph|npy)$", re.IGNORECASE)


class CsvLayout(NamedTuple):
    separator: str
    quotes: bool | None  # whether they enclose cells; None until a cell begins with one
    padded: bool  # whether spaces follow the separators
    header: list[str]  # with "" for a column that has no name
    numeric: list[int]  # the columns in which most cells are numbers
    decimal: str | None  # None if no cell shows it
    titles: int  # lines above the table that are not empty
    header_line: int  # 0 if there is none
    first_line: int  # of the rows
    routine: bool  # whether any reader would have taken it so


class _Row(NamedTuple):
    line: int
    end: int  # its last line
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")


class _Trial:
    """The first lines, split at one separator."""

    def __init__(self, lines: list[str], skipped: int, options: Options, separator: str) -> None:
        self.separator, text = separator, "".join(lines)
        given = {"csv": True, "tsv": False}.get(options.format or "")
        self.quotes = encloses_cells(text, separator) if given is None else given
        if separator == " ":
            lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        unescaped = (re.sub(r'\\"(?![,;\r\n])', '""', line) for line in lines)
        reader = csv.reader(unescaped, delimiter=separator, quoting=quoting, skipinitialspace=True)
        self.rows: list[_Row] = []
        limit, line = csv.field_size_limit(2 * MAX_LINE), skipped + 1  # the limit is the process's
        try:
            for cells in islice(reader, _ROWS):
                if any(cells := [cell.strip() for cell in cells]):
                    self.rows.append(_Row(line, skipped + reader.line_num, cells))
                line = skipped + reader.line_num + 1
        finally:
            csv.field_size_limit(limit)
        if len(self.rows) > 1 and self.quotes and text.count('"') % 2 and line > len(lines):
            self.rows.pop()  # the lines end inside its quotes
        counted = [row for row in self.rows if not row.is_comment] or self.rows
        # Of widths that are equally common, the wider is the table's and the other a title's.
        widths = Counter(len(row.cells) for row in counted)
        self.width = max(widths, key=lambda each: (widths[each], each), default=1)
        self.share = widths[self.width] / max(len(counted), 1)
        self.body = [row for row in self.rows if len(row.cells) == self.width]

    @cached_property
    def columns(self) -> list[list[str]]:
        """The filled cells of each column, without the first row if there are others."""
        rows = self.body[1:] or self.body
        return [[row.cells[at] for row in rows if row.cells[at]] for at in range(self.width)]

    @cached_property
    def numeric(self) -> list[int]:
        samples = (cells[:16] for cells in self.columns)
        shares = (sum(map(bool, map(marks_of, own))) / max(len(own), 1) for own in samples)
        return [at for at, share in enumerate(shares) if share >= 0.5]


def find_layout(lines: list[str], suffix: str, options: Options) -> CsvLayout:
    """Guesses a table's layout from its first lines, less those that `options.skip` passes over."""
    skipped, given = options.skip or 0, options.separator
    if lines and (hint := _EXCELS_HINT.fullmatch(lines[0])):
        lines, skipped, given = lines[1:], skipped + 1, given or hint[1]
    usual = _BY_SUFFIX.get(f".{options.format}" if options.format else suffix)
    if max(map(len, lines), default=0) > MAX_COLUMNS:
        mark = given or usual or ","
        if max(re.sub(QUOTED, "", line).count(mark) for line in lines) >= MAX_COLUMNS:
            raise ValueError(f"a line has more than the limit of {MAX_COLUMNS:,} cells")
    split = partial(_Trial, lines, skipped, options)
    trial = split(given) if given else _best(lines[:_ROWS], usual, split)
    header, first = _find_header(trial, options, is_csv=usual is not None)
    top = header.line if header else first
    named = [lines[header.line - skipped - 1]] if header else []
    padded = _is_padded(named, lines[first - skipped - 1 :][:_ROWS], trial.separator)
    names = ((header.cells if header else []) + [""] * trial.width)[: trial.width]
    # Between spaces, 161,80 is more likely a shape, as ESPnet writes one.
    decimal = options.decimal or ("." if trial.separator == " " else _proven_mark(trial))
    titles = sum(row.line < top for row in trial.rows)
    words_above_numbers = header and trial.numeric and not any(map(marks_of, names))
    evident = options.header is not None or words_above_numbers
    routine = bool(evident) and (trial.separator in (usual, given) or trial.width == 1)
    return CsvLayout(
        *(trial.separator, trial.quotes, padded, names, trial.numeric, decimal, titles),
        *(top if header else 0, first, routine),
    )


def _is_padded(header: list[str], rows: list[str], separator: str) -> bool:
    """Whether spaces after the separators are the writer's habit, and no part of the cells."""
    if separator not in ",;|":
        return False
    mark = re.escape(separator)

    def spaces(lines: list[str]) -> list[bool]:
        """For each filled cell after a separator, whether it has one."""
        text = re.sub(QUOTED, "q", "".join(lines))
        closed = re.split(rf'(?m)(?:^|{mark}) *"', text)[0]  # the lines may end inside quotes
        return [each == " " for each in re.findall(rf"{mark}([^{mark}\r\n])", closed)]

    named, spaced = spaces(header), spaces(rows)
    # Only a header shows the habit. Without that, some texts may simply begin with spaces.
    if named and all(named):
        return 2 * sum(named + spaced) > len(named + spaced)
    return bool(spaced) and all(spaced)


def _best(lines: list[str], usual: str | None, split: Callable[[str], _Trial]) -> _Trial:
    """The separator that splits most lines alike."""
    trials = [split(each) for each in SEPARATORS if any(each in line for line in lines)]
    trials = [each for each in trials if each.width > 1 and each.share >= 0.5]
    if usual:  # there, spaces are more likely to part words than cells
        trials = [each for each in trials if each.separator != " " or each.numeric]
    filled = [line.strip() for line in lines if line.strip()]
    if filled[1:] and "," not in filled[0] and all(map(marks_of, filled[1:])):
        return split("\t")  # one column, perhaps with decimal commas
    if not trials:
        whole = split(usual or "\t")
        if not (usual or any(marks_of(row.cells[0]) for row in whole.rows[:2])):
            raise question("no usual separator splits its lines alike", "separator")
        return whole

    def rank(trial: _Trial) -> tuple[object, ...]:
        commas = [cell for cells in trial.columns for cell in cells if "," in cell]
        # As in "a;1,5" or "a 161,80", which commas would split as well.
        explains = bool(commas) and all(re.fullmatch(r"\W?\d[\d.,\s]*\d", c) for c in commas)
        mark = trial.separator
        return mark == "\t", explains, mark != " ", len(trial.numeric)

    most = max(each.share for each in trials)
    first, *others = sorted((each for each in trials if each.share == most), key=rank)[::-1]
    if others and rank(others[0]) == rank(first):
        names = (SEPARATORS[each.separator] for each in (first, others[0]))
        raise question(f"{' or '.join(names)} may separate its cells", "separator")
    return first


def _find_header(trial: _Trial, options: Options, *, is_csv: bool) -> tuple[_Row | None, int]:
    """The line that names the columns, and the number of the line after all that is no row."""
    if not trial.rows:
        raise ValueError("it is empty")

    def is_title(row: _Row) -> bool:
        """A spreadsheet pads a title with empty cells."""
        if row.is_comment and (not trial.numeric or ": " in " ".join(row.cells)):
            return trial.width == 1 or len(row.cells) != trial.width or bool(trial.numeric)
        lone = trial.width > 1 and not any(row.cells[1:]) and not marks_of(row.cells[0])
        return lone and any(map(any, trial.columns[1:]))

    def is_row(row: _Row) -> bool:
        fits = len(row.cells) == trial.width and not is_title(row)
        return fits and not any(is_word(normalize("NFKC", row.cells[at])) for at in trial.numeric)

    above = list(takewhile(lambda row: not is_row(row), trial.rows))
    first = trial.rows[len(above)] if len(above) < len(trial.rows) else trial.body[0]
    found = [_as_header(row, trial) for row in above if not is_title(row)]
    found = [row for row in found if len(row.cells) == trial.width]
    found = [row for row in found if not row.is_comment] or found[-1:]
    if options.skip is not None:  # then the table begins right there
        first = trial.rows[0]
        found = [row for row in found if row.line == first.line]
    # Titles tend to end at an empty line, unless every line does, and to leave most cells empty.
    while any(a.end + 1 < b.line for a, b in pairwise(found)) and found[-1].end + 1 == first.line:
        found.pop(0)
    full = (r for r in found if all(r.cells[1:]) or 2 * sum(map(bool, r.cells)) > trial.width)
    header = next(full, max(found, key=lambda row: sum(map(bool, row.cells)), default=None))
    if header is None:
        named = options.header if options.header is not None else _is_header(first, trial, is_csv)
        return (first, first.end + 1) if named else (None, first.line)
    if options.header is False:
        return None, header.line
    below = next((row for row in found if row.line > header.line), None)
    if below and not options.header and not any(marks_of(below.cells[at]) for at in trial.numeric):
        doubt = "has no numbers. If it holds units, delete it. Or it may be a row, or the header"
        raise question(f"line {below.line:,} {doubt}", "header", "skip")
    return header, header.end + 1


def _as_header(row: _Row, trial: _Trial) -> _Row:
    cells = row.cells
    if row.is_comment and cells[0].lstrip("# "):  # as numpy.savetxt writes a header
        cells = [cells[0].lstrip("# "), *cells[1:]]
    elif row.is_comment and trial.separator == " ":
        cells = cells[1:]
    elif len(cells) == trial.width - 1 and trial.width > 2 and row.end + 1 == trial.body[0].line:
        # R leaves out the name of its row names. Other programs end each row with a separator.
        cells = ["", *cells] if trial.columns[-1] else [*cells, ""]
    return row._replace(cells=cells)


def _is_header(first: _Row, trial: _Trial, is_csv: bool) -> bool:
    """Whether a first line that could be a row names the columns."""
    below = [row.cells for row in trial.body if row.line > first.line and row.cells != first.cells]
    names = {at: first.cells[at] for at in trial.numeric if first.cells[at]}
    # pandas leaves its index without a name, and that may be the only column of numbers.
    if not names and trial.numeric in ([], [0]):
        forms = [list(map(_form, row)) for row in [first.cells, *below]]
        again = any(a and a == b for row in forms[1:] for a, b in zip(forms[0], row, strict=False))
        return not (again or marks_of(first.cells[0]) or any(map(FILE_NAME.search, first.cells)))
    # pandas calls nameless columns 0, 1, 2, and people call them by years.
    numbers = [int(name) for name in names.values() if name.isdecimal() and len(name) < 7]
    if not (below and numbers) or len(numbers) < len(names) or numbers != sorted(set(numbers)):
        return False
    are_counted = numbers[-1] - numbers[0] < len(numbers)
    years = len(numbers) > 1 and numbers[0] >= 1900 and numbers[-1] <= 2100
    from_zero = are_counted and numbers[0] == 0 and (numbers[2:] or not is_word(first.cells[0]))
    if not (years or from_zero):
        return False
    near = [_is_near(int(name), [row[at] for row in below]) for at, name in names.items()]
    if not (first.cells[0] and (all if are_counted else any)(near)):
        return is_csv or len(numbers) > 1
    if is_csv and are_counted:
        raise question(f"line {first.line:,} may be a row, or name columns by numbers", "header")
    return False


def _form(cell: str) -> str:
    """What a cell may share with others of its column, though a column's name would not."""
    return cell[-1] if cell.endswith((".", "!", "?", "\u3002")) else re.sub(r"\d+", "0", cell)


def _is_near(value: int, cells: Sequence[str]) -> bool:
    """Whether an integer could be one more of these cells."""
    numbers = [int(cell) for cell in cells if re.fullmatch(r"-?\d{1,19}", cell)]
    least, greatest = min(numbers, default=0), max(numbers, default=0)
    gap = 2 * max((greatest - least) / max(len(numbers) - 1, 1), 1)
    return bool(numbers) and least - gap <= value <= greatest + gap


def _proven_mark(trial: _Trial) -> str | None:
    """The decimal mark that columns of numbers leave no doubt of."""
    proven: set[str] = set()
    for at in trial.numeric:
        if "." in proven:
            break
        fitting = set(".,").intersection(*filter(None, map(marks_of, set(trial.columns[at]))))
        proven |= fitting if len(fitting) == 1 else set()
    return max(proven, default=None)  # the point, if there are both
