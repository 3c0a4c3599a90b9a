"""As much of S3 as tracekit uses, on loopback. The integration tests use a real MinIO."""

import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

import pytest

from tracekit.bucket import objects

URL = "s3://calls/voice"


def use_endpoint(monkeypatch, endpoint):
    """With credentials and an endpoint, no client looks for a metadata address."""
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy-user",
        "AWS_SECRET_ACCESS_KEY": "dummy-password",
        "AWS_REGION": "us-east-1",
    }.items():
        monkeypatch.setenv(name, value)


class S3(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.times = {}, {}  # by key, with the prefix
        self.downloads, self.listings, self.uploads = [], [], []
        self.failing = None  # "before" or "after" it has done what was asked

    def traces(self):
        return sorted(key for key in self.objects if ".jsonl" in key)

    def put(self, key, data):
        self.objects[key] = data
        self.times[key] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        url, s3 = urlsplit(self.path), self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key, query = (
            unquote(url.path).removeprefix("/calls").lstrip("/"),
            dict(parse_qsl(url.query)),
        )
        status, answer = (503, b"") if s3.failing == "before" else self.answer(key, query, body)
        self.send_response(503 if s3.failing else status)
        self.send_header("Content-Length", len(answer))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_PUT = do_POST = serve

    def answer(self, key, query, body):
        s3 = self.server
        if self.command == "PUT":
            if self.headers["If-None-Match"] and key in s3.objects:
                return 412, b""
            s3.uploads.append(key)
            s3.put(key, body)
            return 200, b""
        if self.command == "POST":
            keys = re.findall("<Key>(.*?)</Key>", body.decode())
            for one in keys:
                s3.objects.pop(one, None)
            deleted = "".join(f"<Deleted><Key>{one}</Key></Deleted>" for one in keys)
            return 200, f"<DeleteResult>{deleted}</DeleteResult>".encode()
        if key:
            s3.downloads.append(key)
            return (200, s3.objects[key]) if key in s3.objects else (404, b"")
        s3.listings.append(prefix := query.get("prefix", ""))
        found = set()
        for key in (key for key in list(s3.objects) if key.startswith(prefix)):
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                found.add(f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>")
            else:
                found.add(
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(s3.objects[key])}</Size>"
                    f"<LastModified>{s3.times[key]}</LastModified></Contents>"
                )
        return 200, f"<ListBucketResult>{''.join(sorted(found))}</ListBucketResult>".encode()

    def log_message(self, *_):
        pass


@pytest.fixture
def s3(monkeypatch, tmp_path):
    pytest.importorskip("obstore")
    with S3() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        use_endpoint(monkeypatch, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setitem(objects._RETRY, "max_retries", 0)
        yield server
        server.shutdown()
