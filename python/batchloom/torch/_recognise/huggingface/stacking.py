"""`default_data_collator`, which pads nothing."""

from typing import Any

from batchloom.torch._recognise.huggingface.features import Feature
from batchloom.torch._recognise.huggingface.layout import Layout
from batchloom.torch._recognise.reader import Reader
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples


def stacking(collator: Any, features: dict[str, Feature], reader: Reader) -> Samples:
    layout = Layout()
    if (label := features.get("label")) is not None:
        if label.depth or label.kind == "text":
            raise Unsupported("column 'label' is not a single number")
        layout.keys["labels"] = layout.stacked(
            label, "float32" if label.kind == "float" else "int64"
        )
    elif (label := features.get("label_ids")) is not None:
        if label.depth != 1 or label.kind == "bool":
            raise Unsupported("column 'label_ids' is not a list of numbers")
        layout.keys["labels"] = layout.stacked(label)
    for name, feature in features.items():
        if name not in ("label", "label_ids") and feature.kind != "text":
            layout.keys[name] = layout.stacked(feature)
    if not layout.keys:
        raise Unsupported("the Dataset holds only text, which the collator leaves out")
    return layout.samples()
