"""The JSON files that list a saved data set's columns and their files, and its shards."""

MANIFEST = "manifest.json"
VERSION = 3
INDEX = "shards.json"
INDEX_VERSION = 1
