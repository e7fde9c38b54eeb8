"""The views of an `Images` column: their keys in a batch, and their form in C++."""

from typing import Any

from batchloom import _core
from batchloom._arrays.numbers import number_dtype
from batchloom._schema.fields import Field
from batchloom._util.checks import naming
from batchloom.augment._internal import Frame, as_steps, levels_of, native_step
from batchloom.columns._images.options import resize_of

_PASSED_ON = (
    *("size", "crop", "flip", "padding", "scale", "ratio"),
    *("interpolation", "view", "matrix", "channels_last", "dtype"),
)
# Warps have three interpolations, which C++ numbers. The other two take the most similar.
_WARPS = {"nearest": 0, "bilinear": 1, "bicubic": 2, "box": 1, "lanczos": 2}


def views_of(options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """All the options of each view, by what its key adds to the column's name."""
    if options["views"] is None:
        return {"": options}
    return {
        f"_{number}": {**options, "view": options["view"] + number, **own}
        for number, own in enumerate(options["views"])
    }


def fields_of(name: str, view: dict[str, Any]) -> list[Field]:
    """The keys of one view."""
    matrix = [Field(f"{name}_matrix", number_dtype("float32"), 3)] if view["matrix"] else []
    return [Field(name, number_dtype(view["dtype"]), 4), *matrix]


def native_view(view: dict[str, Any], channels: int) -> _core.ImageView:
    """One view as C++ takes it. Raises ValueError for a step that does not suit the images."""
    raw, resize = view["mode"] == "raw", resize_of(view)
    fill = levels_of("fill", view["fill"], channels)
    # Raw values may be class ids, which no warp must blend. They get no change of colour, so they
    # take any step that RGB does.
    warp = _WARPS["nearest" if raw else view["interpolation"]]
    frame = Frame(view["size"], 3 if raw else channels, (warp, fill))
    with naming("augment"):
        steps = [native_step(step, frame) for step in as_steps(view["augment"])]
    return _core.ImageView(
        shorter_side=resize if isinstance(resize, int) else 0,
        resize=resize if isinstance(resize, tuple) else (0, 0),
        fill=fill,
        steps=steps,
        white=1 if raw else 255,
        means=view["mean"] or [0.0] * channels,
        deviations=view["std"] or [1.0] * channels,
        **{key: view[key] for key in _PASSED_ON},
    )
