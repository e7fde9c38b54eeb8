"""The JSON file that lists a saved data set's columns and their files."""

MANIFEST = "manifest.json"
VERSION = 2  # the newest; a data set is marked with the oldest that can describe it
