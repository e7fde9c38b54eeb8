"""The options of `Images`, checked and as values that JSON can hold."""

import math
from collections.abc import Mapping
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from batchloom._arrays.exact import require_unmasked
from batchloom._arrays.numbers import is_float, number_dtype
from batchloom._util.checks import choice, flag, integer, naming
from batchloom.augment import Erase
from batchloom.augment._internal import as_dict, as_steps, colour

SCALE = (0.08, 1.0)
RATIO = (3 / 4, 4 / 3)
DECODING = ("mode", "max_pixels", "exif", "cache_bytes")  # which all views share

_MAX_SIDE = 2**16
_MAX_VIEWS = 256
_DTYPES = ["float32", "float16", "bfloat16", "uint8", "uint16", "int32", "int64"]
_UNUSED = {"resize": None, "padding": 0, "scale": SCALE, "ratio": RATIO}


def checked_options(given: dict[str, Any], channels: int) -> dict[str, Any]:
    dtype = number_dtype(given["dtype"])
    if not is_float(dtype) and not (given["mean"] is None and given["std"] is None):
        raise ValueError("mean and std need dtype float32, float16 or bfloat16")
    options: dict[str, Any] = {
        "size": _sides("size", given["size"]),
        "crop": choice("crop", given["crop"], ["center", "random", "random_resized"]),
        "flip": flag("flip", given["flip"]),
        "mean": _per_channel("mean", given["mean"], channels),
        "std": _per_channel("std", given["std"], channels),
        "dtype": choice("dtype", dtype.name, _DTYPES),
        "exif": flag("exif", given["exif"]),
        "max_pixels": integer("max_pixels", given["max_pixels"], minimum=1),
        "resize": _resize(given["resize"]),
        "padding": integer("padding", given["padding"], maximum=_MAX_SIDE),
        "scale": _bounds("scale", given["scale"]),
        "ratio": _bounds("ratio", given["ratio"]),
        "interpolation": choice(
            "interpolation",
            given["interpolation"],
            ["bilinear", "bicubic", "nearest", "lanczos", "box"],
        ),
        "mode": given["mode"],
        "channels_last": flag("channels_last", given["channels_last"]),
        "view": integer("view", given["view"]),
        "cache_bytes": integer("cache_bytes", given["cache_bytes"]),
        "fill": colour("fill", given["fill"]),
        "augment": _steps(given["augment"]),
        "matrix": flag("matrix", given["matrix"]),
        "views": None,
    }
    if 0 in (options["std"] or ()):
        raise ValueError(f"std must not be zero, but is {options['std']}")
    _check_geometry(options)
    return {**options, "views": _views(given["views"], options, channels)}


def resize_of(options: dict[str, Any]) -> Any:
    """The option `resize`, with "fill" worked out."""
    if options["resize"] != "fill":
        return options["resize"]
    return None if options["crop"] == "random_resized" else max(options["size"])


def resized(size: tuple[int, int], resize: int | tuple[int, int] | None) -> tuple[int, int]:
    if isinstance(resize, int):
        return resize * size[0] // min(size), resize * size[1] // min(size)
    return resize or size


def _check_geometry(options: dict[str, Any]) -> None:
    options = {**options, "resize": resize_of(options)}
    inception = options["crop"] == "random_resized"
    for name in ("resize", "padding") if inception else ("scale", "ratio"):
        if options[name] != _UNUSED[name]:
            raise ValueError(
                f"{name} does not go with crop={options['crop']!r}; "
                f"use {name}={_UNUSED[name]}, or another crop"
            )
    if options["scale"][0] > 1:
        raise ValueError(f"scale is a share of the area, so {options['scale']} must reach below 1")
    name = "size" if inception else "resize"
    if options[name] and math.prod(resized((1, 1), options[name])) > options["max_pixels"]:
        raise ValueError(f"{name}={options[name]} is over max_pixels={options['max_pixels']:,}")


def _steps(given: Any) -> list[dict[str, Any]]:
    with naming("augment"):
        steps = as_steps(() if given is None else given)
        for step, following in pairwise(steps):
            if isinstance(step, Erase) and not isinstance(following, Erase):
                raise ValueError(f"{type(following).__name__} cannot follow Erase; put Erase last")
    return list(map(as_dict, steps))


def _views(given: Any, shared: dict[str, Any], channels: int) -> list[dict[str, Any]] | None:
    """For each view, the options in which it differs."""
    if given is None:
        return None
    if not isinstance(given, (list, tuple)):
        return [{} for _ in range(integer("views", given, minimum=1, maximum=_MAX_VIEWS))]
    integer("the number of views", len(given), minimum=1, maximum=_MAX_VIEWS)
    views = []
    for number, own in enumerate(given):
        with naming(f"views[{number}]"):
            if not isinstance(own, Mapping):
                raise TypeError(f"it must be a dict of options, not {own!r:.60}")
            for name in own:
                if name in (*DECODING, "views"):
                    raise TypeError(f"all views share {name}; give it to Images itself")
                if name not in shared:
                    raise TypeError(f"Images has no option {name!r}")
            checked = checked_options({**shared, **own}, channels)
        views.append({name: checked[name] for name in own})
    return views


def _sides(name: str, given: Any) -> tuple[int, ...]:
    sides = given if isinstance(given, (tuple, list)) else (given, given)
    if len(sides) != 2:
        raise ValueError(f"{name} must be a number or (height, width), not {given!r:.60}")
    return tuple(integer(name, side, minimum=1, maximum=_MAX_SIDE) for side in sides)


def _resize(given: Any) -> int | tuple[int, ...] | str | None:
    if given is None or (isinstance(given, str) and given == "fill"):
        return given
    sides = _sides("resize", given)
    return sides if isinstance(given, (tuple, list)) else sides[0]


def _bounds(name: str, given: Any) -> tuple[float, float]:
    pair: Any = given if isinstance(given, (tuple, list)) else ()
    if len(pair) != 2 or not all(isinstance(each, Real) for each in pair):
        raise TypeError(f"{name} must be two numbers, (least, most), not {given!r:.60}")
    zero_will_do = name == "scale" and pair[0] == 0 < pair[1]
    if not ((pair[0] >= 1e-9 or zero_will_do) and pair[0] <= pair[1] <= 1e9):
        raise ValueError(f"{name} must be positive, finite and in rising order, not {given!r:.60}")
    return float(pair[0]), float(pair[1])


def _per_channel(name: str, given: Any, channels: int) -> list[float] | None:
    if given is None:
        return None
    try:
        with naming(name), np.errstate(over="ignore"):
            require_unmasked(given)
            values = np.asarray(given, np.float32).ravel()
    except (OverflowError, ValueError):  # whose message may quote all of it
        values = np.full(1, np.inf, np.float32)
    if len(values) not in (1, channels) or not np.isfinite(values).all():
        counts = "" if channels == 1 else f", or {channels}"
        raise ValueError(f"{name} must be one finite number{counts}, not {given!r:.60}")
    return [float(value) for value in np.broadcast_to(values, channels)]
