from batchloom import _core
from batchloom._util.cores import available_threads


def build_config() -> dict[str, object]:
    """How this copy was built, and what it uses on this machine. Attach it to a bug report.

    Returns:
        The `version`, the `compiler`, the vector instructions (`simd`), the `jpeg` decoder, and the
            most `threads` that a loader takes by default.
    """
    return {
        "version": _core.version,
        "compiler": _core.compiler,
        "simd": _core.simd,
        "jpeg": _core.jpeg or "Pillow",
        "threads": available_threads(),
    }
