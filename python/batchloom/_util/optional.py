import importlib
from typing import Any


def require(module: str, purpose: str, extra: str) -> Any:
    """Imports an optional dependency, or says which extra of this package brings it."""
    try:
        return importlib.import_module(module)
    except (ImportError, AttributeError) as error:  # MXNet raises the second beside a new NumPy
        raise ImportError(
            f"{purpose} needs {module}, which failed to import ({error}). Install batchloom with "
            f"its {extra} extra, as in: pip install '.[{extra}]'"
        ) from error
