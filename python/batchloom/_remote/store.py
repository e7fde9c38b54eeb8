"""Requests through fsspec: tried again with a bound, and with no secret in any message.

fsspec's `exists`, `glob` and `find` may take a failed request for an absent file, and so give too
few shards in silence. Only `info` and `ls` are used here.
"""

import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from batchloom._util.optional import require

_T = TypeVar("_T")

ATTEMPTS, FIRST_PAUSE = 6, 0.2  # seconds, which double
_SLASHED = r"[^/:@\[]*:(?!\d*/)[^@]*@"  # a login whose password has a slash, as AWS's keys do
_WEB = re.compile(rf"(https?://)([^/]*@|{_SLASHED})?([^?]*)(\?.*)?", re.DOTALL | re.IGNORECASE)
_LOGIN = re.compile(rf"(.*?://)([^/]*:[^/]*@|{_SLASHED})?(.*)()", re.DOTALL)
_VERSIONS = ("ETag", "etag", "generation", "blob_id", "mtime", "last_modified", "Last-Modified")
_FINAL = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, ImportError)
_BY_STATUS: dict[object, type[Exception]] = {
    401: PermissionError,
    403: PermissionError,
    404: FileNotFoundError,
}
_BEYOND_THE_END = 416
_SHORTEST_SECRET = 4
_jitter = random.SystemRandom()  # not the global generator, which belongs to the program


class File(NamedTuple):
    url: str  # with no login or signature
    size: int
    version: str  # which changes with its contents, if the store tells


class ChangedError(OSError):
    def __init__(self, url: str) -> None:
        super().__init__(f"{url} has changed since it was listed; open the data again")


def public(url: str) -> str:
    """A URL without its login, and without the query that may sign it."""
    scheme, _, rest, _ = _parts(url)
    return scheme + rest


class Store:
    """Reaches the public form of URLs, with the options and the secrets that the user gave."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        if not isinstance(options, Mapping | None):
            raise TypeError(f"storage_options must be a dict, not a {type(options).__name__}")
        self._options = dict(options or {})
        self._secrets: dict[str, tuple[str, str]] = {}  # the login and the query, by URL and host
        self._clients: dict[tuple[int, str], Any] = {}  # by process and host

    def admit(self, url: str) -> str:
        """The public form of a user's URL, whose secrets are kept for requests."""
        scheme, login, rest, query = _parts(url)
        if self._secrets.setdefault(scheme + rest, (login, query)) != (login, query):
            raise ValueError(
                f"{scheme + rest} is given with two different queries or logins, which do not "
                "count as part of a file's name; open each by itself"
            )
        if login or query:
            self._secrets[scheme + rest.partition("/")[0]] = login, query
        return scheme + rest.rstrip("/")

    def call(self, url: str, request: Callable[[Any, str], _T]) -> _T:
        """What `request` makes of the URL's file system and path."""
        scheme, _, rest, _ = _parts(url)
        host = scheme + rest.partition("/")[0]
        login, query = self._secrets.get(url) or self._secrets.get(host, ("", ""))
        locate = require("fsspec.core", f"opening {url}", "remote").url_to_fs
        for attempt in range(ATTEMPTS):
            time.sleep(attempt and FIRST_PAUSE * 2**attempt * _jitter.uniform(0.25, 0.75))
            try:
                system, path = locate(scheme + login + rest + query, **self._options)
                if system.async_impl:  # an older fsspec would connect anew for each thread
                    system = self._clients.setdefault((os.getpid(), host), system)
                return request(system, path)
            except ChangedError:
                raise
            except Exception as error:
                kind, text = _kind_of(error), self._scrubbed(f"{type(error).__name__}: {error}")
            if kind is not TimeoutError:
                break
        # Out here, so that the library's own error, which may show a secret, is not attached.
        if kind is FileNotFoundError:
            raise kind(f"{url} is missing")
        tries = f" in {ATTEMPTS} tries" * (kind is TimeoutError)
        raise kind(f"cannot reach {url}{tries} ({text:.300})")

    def info(self, url: str) -> File | None:
        """The file at a URL, or None for a folder."""

        def request(system: Any, path: str) -> File | None:
            system.invalidate_cache(path)
            return _as_file(url, system.info(path))

        return self.call(url, request)

    def listed(self, url: str) -> dict[str, File | None]:
        """What a folder holds, by name. None stands for a folder."""

        def request(system: Any, path: str) -> dict[str, Any]:
            system.invalidate_cache(path)
            own = (
                e for e in system.ls(path, detail=True) if e["name"].strip("/") != path.strip("/")
            )
            return {e["name"].rstrip("/").rpartition("/")[2]: e for e in own}

        def as_file(own: str, info: Mapping[str, Any]) -> File | None:
            # A web page that lists files does not tell their sizes.
            return self.info(own) if info["size"] is None else _as_file(own, info)

        found = self.call(url, request)
        return {name: as_file(f"{url}/{name}", info) for name, info in found.items()}

    def read(self, file: File, start: int, end: int) -> bytes:
        def request(system: Any, path: str) -> bytes:
            data = _bytes_in(system, path, start, end)
            if len(data) == end - start:
                return data
            system.invalidate_cache(path)
            if system.info(path)["size"] != file.size:
                raise ChangedError(file.url)
            if len(data) == file.size:  # from a server that ignores ranges
                return data[start:end]
            raise EOFError(f"{len(data):,} of {end - start:,} bytes came")

        return self.call(file.url, request) if end > start else b""

    def read_if_there(self, url: str) -> bytes | None:
        """All of a small file."""
        with suppress(FileNotFoundError):
            return self.call(url, _bytes_in)
        return None

    def write(self, url: str, data: bytes, **options: Any) -> None:
        def request(system: Any, path: str) -> None:
            _make_parent(system, path)
            system.pipe_file(path, data, **options)

        self.call(url, request)

    def upload(self, url: str, source: Path) -> None:
        def request(system: Any, path: str) -> None:
            _make_parent(system, path)
            system.put_file(str(source), path)

        self.call(url, request)

    def remove(self, url: str) -> None:
        """Removes a file or a folder, as far as the store allows."""
        with suppress(OSError):
            self.call(url, lambda system, path: system.rm(path, recursive=True))

    def _scrubbed(self, text: str) -> str:
        secrets = {*_strings_in([self._options, self._secrets])}
        for login, _ in self._secrets.values():  # which a library may take apart
            secrets.update(re.split("[:/@]", login))
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return re.sub(r"(?<=://)[^/\s]*@|\?\S+", "", text)  # libraries spell URLs anew


def _parts(url: str) -> tuple[str, ...]:
    """Its scheme, login, host and path, and query."""
    match = _WEB.fullmatch(url) or _LOGIN.fullmatch(url)
    return match.groups("") if match else ("", "", url, "")


def _bytes_in(system: Any, path: str, start: int = 0, end: int | None = None) -> bytes:
    """With no `start`, s3fs would ask for the size first, and believe an old listing."""
    try:
        data: bytes = system.cat_file(path, start=start, end=end)
    except Exception as error:
        if _status_of(error) == _BEYOND_THE_END:
            return b""
        raise
    return data


def _status_of(error: Exception) -> object:
    """The status of the HTTP answer behind an error of aiohttp's or of botocore's."""
    cause = error.__cause__ or error
    if isinstance(answer := getattr(cause, "response", None), Mapping):
        return answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(cause, "status", None)


def _make_parent(system: Any, path: str) -> None:
    # Object stores, whose clients are asynchronous, have no folders, and would make a bucket.
    if not system.async_impl:
        system.makedirs(path.rpartition("/")[0], exist_ok=True)


def _as_file(url: str, info: Mapping[str, Any]) -> File | None:
    if info["type"] == "directory":
        return None
    if info["size"] is None:
        raise ValueError(f"the server does not tell the size of {url}")
    version = next((info[key] for key in (*_VERSIONS, "created") if info.get(key)), "")
    return File(url, info["size"], str(getattr(version, "timestamp", lambda: version)()))


def _kind_of(error: Exception) -> type[Exception]:
    """The error to raise in its place: TimeoutError if another try may work."""
    cause = error.__cause__ or error
    # Over HTTP, `info` says that a file is missing whatever went wrong.
    if type(cause).__module__.startswith("aiohttp") or isinstance(cause, TimeoutError):
        return _BY_STATUS.get(_status_of(error), TimeoutError)
    if "Credential" in type(error).__name__:
        return PermissionError
    final = (*_FINAL, TypeError, ValueError)
    return next((kind for kind in final if isinstance(error, kind)), TimeoutError)


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (Mapping, list, tuple)):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _strings_in(each)
