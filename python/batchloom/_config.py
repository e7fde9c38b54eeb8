from batchloom import _core
from batchloom._util.cores import available_threads

_WITHOUT_TURBO = (
    "this build lacks libjpeg-turbo, so JPEG files decode slowly: install its headers (on Debian, "
    "libjpeg62-turbo-dev), and then batchloom again, with pip's --no-cache-dir"
)


def build_config() -> dict[str, object]:
    """How this copy was built, and what it uses on this machine. Attach it to a bug report.

    Returns:
        The `version`, the `compiler`, the vector instructions (`simd`), the `jpeg` decoder, and the
            most `threads` that a loader takes by default. A build that lacks libjpeg-turbo also
            has `advice`, which says how to get it.
    """
    config: dict[str, object] = {
        "version": _core.version,
        "compiler": _core.compiler,
        "simd": _core.simd,
        "jpeg": _core.jpeg or "Pillow",
        "threads": available_threads(),
    }
    return config if _core.jpeg else {**config, "advice": _WITHOUT_TURBO}
