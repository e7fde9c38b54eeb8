"""The releases whose trainers a plan can follow."""

from importlib import import_module

from packaging.version import Version

# The first release that is allowed, and the first that is not. Before these, the trainer lacks the
# hooks for resuming and for scaling a loss, and TRL counts packed padding in its entropy.
RANGES = {"transformers": ("5.27", "6"), "trl": ("1.4", "2")}


def require_versions(*, with_trl: bool) -> None:
    for name in ("transformers", "trl") if with_trl else ("transformers",):
        (first, end), found = RANGES[name], import_module(name).__version__
        if not Version(first) <= Version(Version(found).base_version) < Version(end):
            raise ImportError(
                f"a plan cannot follow the trainer of {name} {found}; leave out plan, or "
                f"install '{name}>={first},<{end}'"
            )
