"""moto's S3 server on the loopback interface, behind a proxy that delays and fails.

As a program it prints both ports, and serves with so many seconds of delay until its input ends.
"""

import http.client
import logging
import os
import sys
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HOST = "127.0.0.1"
_ERRORS = {"503": b"ServiceUnavailable", "403": b"AccessDenied"}


def environment(port):
    """Sends every S3 client to this port, with dummy keys and no look-up of any others."""
    return {
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_SESSION_TOKEN": "dummy-token",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        **dict.fromkeys(
            ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "S3_ENDPOINT_URL"], f"http://{HOST}:{port}"
        ),
        **dict.fromkeys(["NO_PROXY", "no_proxy"], HOST),
    }


class Request(NamedTuple):
    method: str
    path: str
    bytes: int  # of the answer's body


class Proxy(ThreadingHTTPServer):
    """`fault` is given a request's method and path, and may answer:

    "503"; "403"; "cut", for half of the body; "lost", for no answer to a request that took effect;
    "stall", for no answer until the client gives up; or "flip", for a wrong byte.
    """

    request_queue_size = 256

    def __init__(self, delay=0):
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        # S3 alone, since moto's search for the service would double the time of a request.
        self._moto = make_server(HOST, 0, create_backend_app("s3"), threaded=True)
        self.upstream = self._moto.port
        super().__init__((HOST, 0), _Handler)
        self.port, self.delay = self.server_address[1], delay
        self.reset()
        for server in self._moto, self:
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def reset(self):
        self.fault, self.faults, self.requests = lambda method, path: None, 0, []

    def close(self):
        for server in self, self._moto:
            server.shutdown()
            server.server_close()

    def fetched(self, part=""):
        """The requests for objects whose paths have this in them."""
        found = (each for each in self.requests if each.method == "GET" and "?" not in each.path)
        return [each for each in found if part in each.path]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # of a client that was killed
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def relay(self):
        proxy, sent = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/_bytes":
            return self._answer(200, [], b"%d" % sum(each.bytes for each in proxy.requests))
        time.sleep(proxy.delay)
        fault = proxy.fault(self.command, self.path)
        proxy.faults += fault is not None
        if fault in _ERRORS:
            return self._answer(int(fault), [], b"<Error><Code>%s</Code></Error>" % _ERRORS[fault])
        if fault == "stall":
            self.close_connection = True
            with suppress(ConnectionError):
                self.rfile.read(1)
            return None
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        with closing(http.client.HTTPConnection(HOST, proxy.upstream)) as upstream:
            upstream.request(self.command, self.path, sent, headers)
            answer = upstream.getresponse()
            body = answer.read()
        proxy.requests.append(Request(self.command, self.path, len(body)))
        if fault == "flip":
            body = body[:-1] + bytes([body[-1] ^ 1])
        self.close_connection = fault in ("cut", "lost")
        if fault == "lost":
            return None
        return self._answer(answer.status, answer.getheaders(), body, is_cut=fault == "cut")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _answer(self, status, headers, body, *, is_cut=False):
        self.send_response_only(status)
        own = {n: value for n, value in headers if n not in ("Connection", "Transfer-Encoding")}
        for name, value in {"Content-Length": len(body), **own}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if is_cut else body)


if __name__ == "__main__":
    server = Proxy(float(sys.argv[1]))
    print(server.port, server.upstream, flush=True)
    sys.stdin.read()
    os._exit(0)
