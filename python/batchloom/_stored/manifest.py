"""The JSON file that lists a saved data set's columns and their files."""

MANIFEST = "manifest.json"
VERSION = 3
