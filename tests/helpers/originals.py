"""Loads the loaders that the drop-ins replace, from the reference folder."""

import importlib.util
import os
import sys
import warnings
from pathlib import Path
from unittest.mock import MagicMock

import pytest

# They import parts of their own projects that the loaders never use.
_ABSENT = {
    "speech_io_util": ["io_func", "io_func.feat_io"],
    "hidden_utils": ["options", "model", "model.hidden"],
    "wide_deep": ["project.models", "project.wdtypes"]
    + [f"project.models.{name}" for name in ("wide", "deep_dense", "deep_text", "deep_image")],
}


def reference_folder():
    folder = os.environ.get("BATCHLOOM_REFERENCE")
    if not folder:
        pytest.skip("BATCHLOOM_REFERENCE does not name the folder of reference data and loaders")
    return Path(folder).resolve()


def load_original(name, also_absent=()):
    import __future__

    path = reference_folder() / "originals" / f"{name}.py"
    spec = importlib.util.spec_from_loader(f"project.models.{name}", None)
    module = importlib.util.module_from_spec(spec)
    stand_ins = {each: MagicMock(__all__=[]) for each in (*_ABSENT.get(name, ()), *also_absent)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        code = compile(path.read_text(), path, "exec", __future__.annotations.compiler_flag)
        sys.modules.update(stand_ins)
        try:
            exec(code, vars(module))
        finally:
            for each in stand_ins:
                del sys.modules[each]
    return module
