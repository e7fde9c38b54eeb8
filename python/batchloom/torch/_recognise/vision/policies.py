"""Readers of `AutoAugment`, `RandAugment` and `TrivialAugmentWide`, whose own tables are read."""

from typing import Any

import numpy as np
import torch
from torchvision import transforms as v1

from batchloom._arrays.keepalive import ChangeCheck
from batchloom._core import Effect, Step
from batchloom._util.origins import is_defined_in
from batchloom.torch._fused.blur import V1, V2
from batchloom.torch._recognise.guards import watch_functions
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision import options
from batchloom.torch._recognise.vision.builder import Builder, Read, chance_up_to, dialect_of
from batchloom.torch._recognise.vision.options import Size

# The operations that have a magnitude, as C++ numbers them, and those that have none.
_SIGNED = (
    *("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *("Brightness", "Color", "Contrast", "Sharpness"),
)
_DISTORTIONS = (*_SIGNED, "Posterize", "Solarize")
_PLAIN = {
    "Identity": [],
    "AutoContrast": [Step.effect(Effect.autocontrast())],
    "Equalize": [Step.effect(Effect.equalize())],
    "Invert": [Step.effect(Effect.solarize(0))],
}
_KERNELS = (
    *("brightness", "saturation", "contrast", "sharpness"),
    *("posterize", "solarize", "autocontrast", "equalize", "invert"),
)

_POLICY_BINS = 10
_LONGEST_SHIFT = 150 / 331  # as a share of the side, where it depends on that
_TRIAL_SIZES = (100, 130), (170, 190)


class _Space:
    """The operations among which one such transform chooses."""

    def __init__(self, builder: Builder, transform: Any, bins: Any) -> None:
        builder.require_kernels(*_KERNELS)
        self.dialect = dialect_of(transform)
        self._bins = options.whole("num_magnitude_bins", bins, 2, 10_000)
        self._resampling = builder.resampling_of(transform)
        if self.dialect == V1:
            watch_functions(v1.autoaugment, ["_apply_op"], builder.recognition)
        else:
            _watch_v2_space(builder, transform)
        self._tables, self._other_tables = (self._read(transform, size) for size in _TRIAL_SIZES)
        self.names = list(self._tables)

    def steps(self, name: str, place: Any) -> list[Step]:
        """One operation, with the magnitude at a place of its table. None is a random place."""
        if name in _PLAIN:
            return _PLAIN[name]
        if place is not None:
            options.whole("magnitude", place, 0, self._bins - 1)
        magnitudes = self._tables[name]
        if relative := magnitudes != self._other_tables[name]:
            side = _TRIAL_SIZES[0][name == "TranslateX"]
            if magnitudes != torch.linspace(0, _LONGEST_SHIFT * side, self._bins).tolist():
                raise Unsupported(f"has unknown magnitudes for {name}")
            magnitudes = np.linspace(0, _LONGEST_SHIFT, self._bins).tolist()
        if name == "Solarize" and self.dialect == V2:
            magnitudes = [255.0 * share for share in magnitudes]
        kind = _DISTORTIONS.index(name)
        return [Step.distortion(kind, magnitudes, place, relative, self._resampling, self.dialect)]

    def any_one(self, place: Any) -> Step:
        branches = [self.steps(name, place) for name in self.names]
        return Step.random_choice(branches, [], self.dialect)

    def _read(self, transform: Any, size: Size) -> dict[str, Any]:
        """The magnitudes of each operation, for images of this size."""
        if self.dialect == V2:
            entries = transform._AUGMENTATION_SPACE.items()
            space = {name: (make(self._bins, *size), signed) for name, (make, signed) in entries}
        elif type(transform) is v1.TrivialAugmentWide:
            space = transform._augmentation_space(self._bins)
        else:
            space = transform._augmentation_space(self._bins, size)
        tables = {}
        for name, (table, signed) in space.items():
            has_table = table is not None and table.ndim > 0
            if name not in (_DISTORTIONS if has_table else _PLAIN) or signed != (name in _SIGNED):
                raise Unsupported(f"has an unknown operation, {name}")
            tables[name] = table.tolist() if has_table else None
        return tables


def _watch_v2_space(builder: Builder, transform: Any) -> None:
    """Programs take operations out of this dict, which its whole class shares."""
    space = ChangeCheck.of(lambda: [*transform._AUGMENTATION_SPACE.items()], by_value=True)
    makers = [make for make, _ in transform._AUGMENTATION_SPACE.values()]
    if not makers or not all(is_defined_in(make, "torchvision") for make in makers):
        raise Unsupported("has magnitudes of its own")
    builder.recognition.checks.append(space)


def _rand_augment(builder: Builder, transform: Any) -> None:
    space = _Space(builder, transform, transform.num_magnitude_bins)
    step = space.any_one(options.whole("magnitude", transform.magnitude, 0, 10_000))
    for _ in range(options.whole("num_ops", transform.num_ops, 0, 100)):
        builder.add_random(step)


def _trivial_augment(builder: Builder, transform: Any) -> None:
    builder.add_random(_Space(builder, transform, transform.num_magnitude_bins).any_one(None))


def _auto_augment(builder: Builder, transform: Any) -> None:
    space = _Space(builder, transform, _POLICY_BINS)

    def part(name: str, chance: Any, place: Any) -> Step:
        if name not in space.names or (place is None) != (name in _PLAIN):
            raise Unsupported(f"has a policy with the operation {name} at magnitude {place}")
        return Step.random_apply(chance_up_to(chance), space.steps(name, place))

    policies = transform.policies if space.dialect == V1 else vars(transform)["_policies"]
    branches = [[part(*each) for each in policy] for policy in policies]
    if not branches or any(len(parts) != 2 for parts in branches):
        raise Unsupported("has policies that are not pairs of operations")
    if space.dialect == V1:
        branches = [[Step.sub_policy(*parts)] for parts in branches]
    builder.add_random(Step.random_choice(branches, [], space.dialect))


READERS: dict[str, Read] = {
    "RandAugment": _rand_augment,
    "TrivialAugmentWide": _trivial_augment,
    "AutoAugment": _auto_augment,
}
