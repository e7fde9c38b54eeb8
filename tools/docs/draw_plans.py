"""Draws the manual's pictures of plans, from the batches that those plans really make.

python tools/docs/draw_plans.py
"""

from pathlib import Path

import numpy as np

import batchloom as bl

FOLDER = Path(__file__).parents[2] / "docs/pictures"
COLOURS = ["#9ecae9", "#ffc685", "#a5dba0", "#f5a9b8", "#cdb8e8", "#f2e08a"]
CELL, LINE, MARGIN, GAP = 26, 24, 14, 22
ARROW = 'fill="none" stroke="#222" stroke-width="1.5"'
PADDING = -1


def sequences(*lengths):
    """Frame t of sequence r holds 100 * r + t, so that a batch shows where each frame came from."""
    frames = [100 * row + np.arange(length) for row, length in enumerate(lengths)]
    return bl.Ragged.from_list(frames, pad_value=PADDING)


def batches(column, plan):
    loader = bl.Loader({"x": column}, plan)
    return [(f"batch {n}", batch["x"].tolist(), []) for n, batch in enumerate(loader, 1)]


def buckets():
    column = sequences(2, 6, 3, 5, 3, 2)
    return column, batches(column, bl.Buckets(max_tokens=12, num_buckets=2))


def packing():
    column = sequences(2, 6, 3, 5, 4, 7)
    return column, batches(column, bl.Packed(2, 8))


def chunks():
    column = sequences(3, 7, 2, 6, 4, 5)
    return column, batches(column, bl.Chunks(2, 8, shuffle=False))


def lanes():
    column = sequences(8, 3, 5, 3)
    return column, [
        (f"step {n}", batch["x"].tolist(), np.flatnonzero(batch["reset"]).tolist())
        for n, batch in enumerate(bl.Loader({"x": column}, bl.Lanes(2, 3)), 1)
    ]


def windows():
    column = sequences(8, 6)
    data = {"past": column, "future": column.replace(shift=3)}
    (batch,) = bl.Loader(data, bl.Windows(8, {"past": 3, "future": 2}, shuffle=False))
    return column, [(f'batch["{key}"]', batch[key].tolist(), []) for key in data]


def cell(x, y, value):
    box = f'<rect x="{x}" y="{y}" width="{CELL - 2}" height="{LINE - 3}" rx="3"'
    if value == PADDING:
        return f'{box} fill="none" stroke="#888" stroke-dasharray="2 2"/>'
    row, frame = divmod(value, 100)
    return (
        f'{box} fill="{COLOURS[row]}"/><text x="{x + CELL // 2 - 1}" y="{y + 15}" '
        f'text-anchor="middle" font-size="11">{chr(ord("A") + row)}{frame}</text>'
    )


def draw(column, groups):
    """The data, and to its right the groups: each a title, lines of frames, and lines to mark."""
    data = [column[row].tolist() for row in range(len(column))]
    shapes, x, top, bottom = [], MARGIN, MARGIN + 20, 0
    for number, (title, lines, marked) in enumerate([("the data", data, []), *groups]):
        shapes.append(f'<text x="{x}" y="{top - 9}" font-size="13">{title}</text>')
        for at, line in enumerate(lines):
            y = top + at * LINE
            shapes += [cell(x + place * CELL, y, value) for place, value in enumerate(line)]
            if at in marked:
                shapes.append(f'<circle cx="{x - 7}" cy="{y + 10}" r="3.5"/>')
        bottom = max(bottom, top + len(lines) * LINE)
        x += max(max(map(len, lines)) * CELL, 7 * len(title)) + GAP
        if number == 0:
            shapes.append(f'<path d="M{x - 8} {top + LINE}h22m-7 -6l7 6l-7 6" {ARROW}/>')
            x += 2 * GAP
    size = f'width="{x - GAP + MARGIN}" height="{bottom + MARGIN}"'
    # Its own background keeps the picture legible on a light page and on a dark one.
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} '
            f'viewBox="0 0 {x - GAP + MARGIN} {bottom + MARGIN}" '
            'font-family="sans-serif" fill="#222">',
            f'<rect {size} rx="8" fill="#f5f5f5"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def pictures():
    plans = buckets, packing, lanes, windows, chunks
    return {FOLDER / f"{plan.__name__}.svg": draw(*plan()) for plan in plans}


if __name__ == "__main__":
    for path, picture in pictures().items():
        path.write_text(picture)
