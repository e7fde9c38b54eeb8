"""Telling a library's own function from one that a program has put in its place."""


def is_defined_in(function: object, *packages: str) -> bool:
    """By the module whose code it runs, since `functools.wraps` copies `__module__`."""
    home = getattr(function, "__globals__", {}).get("__name__", "")
    return home.partition(".")[0] in packages
