"""A bucket of the tests' S3 server, and data to put there."""

import http.client
import io
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np

import batchloom as bl
from object_store import HOST


class Bucket:
    """Its own requests go past the proxy."""

    def __init__(self, proxy, name):
        self.proxy, self.name, self.url = proxy, name, f"s3://{name}"
        self.put("", b"")

    def put(self, key, data):
        self._request("PUT", key, data)

    def put_folder(self, folder):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(str(path), path.read_bytes())
        return f"{self.url}/{folder}"

    def get(self, key):
        return self._request("GET", key)

    def delete(self, key):
        self._request("DELETE", key)

    def keys(self, part=""):
        listed = self._request("GET", "?list-type=2").decode().split("<Key>")[1:]
        return [key for each in listed if part in (key := each.partition("<")[0])]

    def _request(self, method, key, data=None):
        headers = {"x-amz-acl": "public-read", "Content-Type": "application/octet-stream"}
        headers["Authorization"] = "AWS4-HMAC-SHA256 Credential=dummy/0/us-east-1/s3/aws4_request"
        with closing(http.client.HTTPConnection(HOST, self.proxy.upstream)) as upstream:
            upstream.request(method, f"/{self.name}/{key}", data, headers)
            answer = upstream.getresponse()
            body = answer.read()
        assert answer.status < 300, body
        return body


def documents(count=240, first=0):
    """Each token says which row it is of. A row has 400 bytes on average."""
    lengths = np.random.default_rng(first).integers(1, 200, count)
    rows = np.arange(first, first + count)
    tokens = bl.Ragged(np.repeat(rows, lengths).astype(np.int32), np.r_[0, lengths.cumsum()])
    return {"tokens": tokens, "row": rows}


def tar_of(files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return file.getvalue()


def cached_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
