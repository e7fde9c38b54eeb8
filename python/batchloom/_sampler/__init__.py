"""Which rows come next: a plan, a seed, ranks and a position. It never touches the data."""

__all__ = ["pickling", "position", "ranks", "report", "sampler", "state"]
