"""Telling a library's own function from one that a program has put in its place."""


def is_defined_in(function: object, *packages: str) -> bool:
    """Whether its code is from one of the packages. `functools.wraps` would copy `__module__`."""
    home = getattr(function, "__globals__", {}).get("__name__", "")
    return home.partition(".")[0] in packages
