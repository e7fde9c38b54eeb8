"""Checks, limits and text. Nothing here knows of arrays or batches."""
