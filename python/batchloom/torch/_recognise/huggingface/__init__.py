"""A `datasets.Dataset`, and transformers' collators.

Neither library is imported here: where a program has not imported them, it has no such objects.
"""

from batchloom.torch._recognise.huggingface.recogniser import recognise, recogniser_for

__all__ = ["recognise", "recogniser_for"]
