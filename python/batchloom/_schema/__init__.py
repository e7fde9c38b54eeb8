"""What plans and columns tell each other, since neither imports the other."""

__all__ = ["description", "fields", "generated", "shards", "sizes"]
