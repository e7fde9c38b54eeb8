"""The tables of docs/results.md, as rows of text whose first cell names a workload."""

from itertools import pairwise

MARKER = "<!-- `make report` writes everything below. -->"


def read_tables(text):
    """Each table's rows by its title, the heading first."""
    tables = {}
    for section in text.partition(MARKER)[2].split("\n## ")[1:]:
        title, _, heading, _, *body = section.strip().splitlines()
        rows = [[cell.strip() for cell in line[1:-1].split("|")] for line in (heading, *body)]
        for above, row in pairwise(rows):
            row[0] = row[0] or above[0]
        tables[title] = rows
    return tables


def with_tables(text, tables):
    sections = [f"## {title}\n\n{_markdown(rows)}" for title, rows in tables.items() if rows[1:]]
    return "\n\n".join([text.partition(MARKER)[0] + MARKER, *sections]) + "\n"


def merged(old, new):
    """A workload's new rows take the place of all its old ones. Other workloads keep theirs."""
    kept = _by_workload(old) if old[:1] == new[:1] else {}  # or the columns have changed
    return [new[0], *(row for rows in (kept | _by_workload(new)).values() for row in rows)]


def as_dicts(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def _by_workload(rows):
    groups = {}
    for row in rows[1:]:
        groups.setdefault(row[0], []).append(row)
    return groups


def _markdown(rows):
    # A workload's name stands once.
    body = [["" if row[0] == above[0] else row[0], *row[1:]] for above, row in pairwise(rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *body])
