"""docs/speed.png. It is drawn from the published tables, so that the two cannot disagree."""

from matplotlib.figure import Figure

from harness.race import OURS
from reporting.page import as_dicts
from reporting.tables import CONTENDERS, PROGRAMS, SLEEPING, TARGETS, number

PROGRAM_LABELS = {
    "mnist": "MNIST with torchvision, a small CNN",
    "mnist_with_workers": "MNIST, with two workers",
    "imagenet": "ImageNet's recipe, a small CNN",
    "forecast": "forecasting from sliding windows",
    "skorch": "skorch, an MLP on a table",
    "tabnet": "TabNet on a table",
    "detection": "detection, with boxes",
    "volumes": "patches of 3-D scans",
    "contrastive": "two views of each photo",
    "padded_text": "padded text",
}
# A workload, the start of the name of the loader that it replaces, and its label.
LOADERS = [
    ("table", "torch DataLoader", "a table, against DataLoader"),
    ("dataset", "datasets", "Arrow rows, against datasets"),
    ("collator[padding]", "torch DataLoader", "padded tokens, against DataLoader"),
    ("pretraining_lines", "Megatron", "pre-training lines, against Megatron"),
    ("graphs", "PyG", "graphs, against PyG"),
    ("sparse[kept]", "SciPy", "sparse rows, against SciPy"),
    ("buckets", "pad_sequence", "speech buckets, against pad_sequence"),
    ("image_recipe[train-420]", "ImageFolder", "JPEG files, against ImageFolder"),
]
_USUAL, _OURS, _RIVAL = "#b4b9c0", "#1f6fb5", "#e08a1e"


def draw(tables, path):
    programs = as_dicts(tables[PROGRAMS])
    groups = {
        "unmodified programs, the same weights": [r for r in programs if not _sleeps(r)],
        "each step replaced by a sleep, as on a GPU": [r for r in programs if _sleeps(r)],
    }
    groups = {title: rows for title, rows in groups.items() if rows}
    heights = [count + 1 for count in (*map(len, groups.values()), len(LOADERS))]
    figure = Figure(figsize=(8.4, 0.36 * sum(heights) + 0.5 * len(heights)), layout="constrained")
    *above, below = panels = figure.subplots(len(heights), height_ratios=heights)
    for axes, (title, rows) in zip(above, groups.items(), strict=True):
        _draw_programs(axes, title, rows)
    _draw_loaders(below, as_dicts(tables[CONTENDERS]), as_dicts(tables[TARGETS]))
    for axes in panels:
        axes.invert_yaxis()
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def _sleeps(row):
    return SLEEPING in row["program"]


def _label(row):
    name, _, sleep = row["program"].partition(SLEEPING)
    return PROGRAM_LABELS[name] + f"; {sleep} a step" * bool(sleep)


def _draw_programs(axes, title, rows):
    rows = sorted(rows, key=lambda row: -_figure(row["gain"]))
    plain, ours = ([_figure(row[key]) for row in rows] for key in ("python", "batchloom run"))
    _bars(axes, -0.2, plain, [row["python"] for row in rows], "python", _USUAL)
    texts = [f"{row['batchloom run']}, {row['gain']} as fast" for row in rows]
    _bars(axes, 0.2, ours, texts, "batchloom run", _OURS)
    axes.set_yticks(range(len(rows)), map(_label, rows))
    axes.set_xlim(0, 1.7 * max(*plain, *ours))  # with room for the legend
    axes.set_xlabel("seconds from start to exit, imports included; shorter is better")
    lengths = f"Whole runs of {min(plain):.0f} to {max(plain):.0f} s"
    axes.set_title(f"{lengths}:\n{title}", loc="left", weight="bold")


def _draw_loaders(axes, contenders, targets):
    of_the_field = {
        row["workload"]: _figure(row["measured"])
        for row in targets
        if row["figure"].startswith(f"{OURS} against the fastest")
    }
    ratios = {}
    for workload, replaced, label in LOADERS:
        ratio = min(
            _figure(row["against ours"])
            for row in contenders
            if row["workload"] == workload and row["contender"].startswith(replaced)
        )
        ratios[label] = ratio, of_the_field.get(workload, ratio)  # or it is the only peer
    labels = sorted(ratios, key=ratios.get, reverse=True)
    usual, best = zip(*map(ratios.get, labels), strict=True)
    for shift, values, name, colour in [
        (-0.2, usual, "against that loader", _OURS),
        (0.2, best, "against the fastest peer measured", _RIVAL),
    ]:
        _bars(axes, shift, values, [f"{number(each)}x" for each in values], name, colour)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xscale="log", xlim=(1, 2.5 * max(usual)), xlabel="times as many batches a second")
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.set_title("The loader alone", loc="left", weight="bold")


def _bars(axes, shift, values, texts, label, colour):
    places = [place + shift for place in range(len(values))]
    bars = axes.barh(places, values, 0.4, label=label, color=colour)
    axes.bar_label(bars, texts, padding=3, fontsize=8)


def _figure(cell):
    return float(cell.rstrip(" sx").replace(",", ""))
