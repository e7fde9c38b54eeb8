"""A Griffe extension that lets the reference read our docstrings as `help()` does."""

import re

import griffe

ATTRIBUTES = re.compile(r"^Attributes:\n((?:    .*\n?)+)", re.M)
ENTRY = re.compile(r"^    (\w+): (.*(?:\n        .*)*)", re.M)


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """Griffe shows doctests only under `Examples:`, and ours have one each."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)

    def on_class_members(self, *, cls, **_):
        """Moves each line of `Attributes:` to its attribute, which then has an entry to link to."""
        if cls.docstring and (section := ATTRIBUTES.search(cls.docstring.value)):
            cls.docstring.value = cls.docstring.value.replace(section[0], "")
            for name, text in ENTRY.findall(section[1]):
                if name not in cls.members:  # Griffe misses those that are set as a tuple
                    cls.set_member(name, griffe.Attribute(name))
                cls[name].docstring = griffe.Docstring(text, parent=cls[name])

    def on_class(self, *, cls, **_):
        """A method with no docstring has that of the one it overrides."""
        for name, method in cls.members.items():
            for base in cls.mro():
                if method.is_function and not method.docstring and name in base.members:
                    method.docstring = base.members[name].docstring

    def on_package(self, *, pkg, **_):
        """Griffe takes a function for the module that defines it, if the two have one name."""
        for name in pkg.exports:
            alias = pkg.members[name]
            if alias.is_alias and alias.is_module and name in alias.members:
                alias.target = alias.members[name].final_target
