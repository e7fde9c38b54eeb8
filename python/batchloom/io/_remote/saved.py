"""A saved set at a URL."""

import json
from collections.abc import Mapping
from typing import Any

from batchloom._remote.store import Store
from batchloom._remote.threads import in_parallel
from batchloom._stored import migrate
from batchloom._stored.manifest import INDEX, INDEX_VERSION, MANIFEST, VERSION
from batchloom._util.checks import checked_fields, naming
from batchloom.io._cache import Cache
from batchloom.io._remote.column import columns_of
from batchloom.io._sharded import reading_index
from batchloom.io._source import Columns


def load_url(given: str, cache: Cache | None, options: Mapping[str, Any] | None) -> Columns:
    store = Store(options)
    url = store.admit(given)
    if (text := saved_index(store, url)) is None:
        raise FileNotFoundError(f"{url} holds no saved data set; for other files, use io.read")
    with reading_index(url, text) as index:
        return columns_of(url, index, list(index["columns"]), store, cache)


def saved_index(store: Store, url: str) -> bytes | None:
    """The index of the saved set at this URL, if there is one. One that is not cut is one shard."""
    try:
        return store.read_if_there(f"{url}/{INDEX}") or _index_of_one(store, url)
    except PermissionError:  # as a store says "missing" to those who cannot list it
        if text := _index_of_one(store, url):
            return text
        raise


def _index_of_one(store: Store, url: str) -> bytes | None:
    if (text := store.read_if_there(f"{url}/{MANIFEST}")) is None:
        return None
    try:
        with naming(f"cannot load {url}/{MANIFEST}"):
            stored = checked_fields(json.loads(text), VERSION, ())
        columns = {
            name: each["parts"] for name, each in migrate.manifest(stored)["columns"].items()
        }
        entries = [
            entry
            for parts in columns.values()
            for part in parts
            for entry in [*part["arrays"].values(), *filter(None, [part.get("order")])]
        ]
        names, rows = [MANIFEST, *(entry["file"] for entry in entries)], stored["rows"]
    except (LookupError, AttributeError, TypeError, json.JSONDecodeError):
        return None  # another program's manifest
    files = in_parallel(store.info, [f"{url}/{name}" for name in names])
    shard = {"folder": "", "rows": rows, "frames": {}}
    shard["files"] = {name: file[1:] for name, file in zip(names, files, strict=True) if file}
    # In an older version, the arrays had other roles.
    older: dict[str, Any] = {"arrays": {}} if stored["version"] < VERSION else {}
    outlines = {name: {**parts[0], **older} for name, parts in columns.items()}
    return json.dumps({"version": INDEX_VERSION, "columns": outlines, "shards": [shard]}).encode()
