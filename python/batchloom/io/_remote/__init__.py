"""Data at URLs, as columns. A shard is fetched to a local file, which the usual readers open."""
