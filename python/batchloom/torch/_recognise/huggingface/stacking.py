"""`default_data_collator`, which pads nothing."""

from typing import Any

from batchloom.torch._recognise.huggingface.batch_keys import BatchKeys
from batchloom.torch._recognise.huggingface.features import Feature
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples


def stacking(collator: Any, features: dict[str, Feature], recognition: Recognition) -> Samples:
    batch_keys = BatchKeys()
    if (label := features.get("label")) is not None:
        if label.depth or label.kind == "text":
            raise Unsupported("column 'label' is not a single number")
        batch_keys.keys["labels"] = batch_keys.stacked(
            label, "float32" if label.kind == "float" else "int64"
        )
    elif (label := features.get("label_ids")) is not None:
        if label.depth != 1 or label.kind == "bool":
            raise Unsupported("column 'label_ids' is not a list of numbers")
        batch_keys.keys["labels"] = batch_keys.stacked(label)
    for name, feature in features.items():
        if name not in ("label", "label_ids") and feature.kind != "text":
            batch_keys.keys[name] = batch_keys.stacked(feature)
    if not batch_keys.keys:
        raise Unsupported("the Dataset holds only text, which the collator leaves out")
    return batch_keys.samples()
