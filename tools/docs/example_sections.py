"""Griffe shows doctests only under `Examples:`. Our docstrings have one each, under `Example:`."""

import re

import griffe


class ExampleSections(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)
