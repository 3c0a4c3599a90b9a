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
        self.denies = lambda method, key: False
        self.versioned, self.page = False, 1000
        self.sent = 0  # bytes
        self.before = lambda method, key: None

    def traces(self):
        return sorted(key for key in self.objects if ".jsonl" in key)

    def rows(self):
        return sorted(key for key in self.objects if key.endswith(".parquet"))

    def put(self, key, data, days_ago=0):
        self.objects[key] = data
        self.times[key] = time.strftime(
            "%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - days_ago * 86400)
        )


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        url, s3 = urlsplit(self.path), self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key, query = (
            unquote(url.path).removeprefix("/calls").lstrip("/"),
            dict(parse_qsl(url.query)),
        )
        status, answer = (503, b"") if s3.failing == "before" else self.answer(key, query, body)
        if status == 200 and (span := self.headers["Range"]):
            start, end = map(int, span.removeprefix("bytes=").split("-"))
            status, span, answer = (
                206,
                f"bytes {start}-{end}/{len(answer)}",
                answer[start : end + 1],
            )
        s3.sent += len(answer)
        self.send_response(503 if s3.failing else status)
        self.send_header("Content-Length", len(answer))
        if status == 206:
            self.send_header("Content-Range", span)
        if s3.versioned:
            self.send_header("x-amz-version-id", "v1")
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_PUT = do_POST = serve

    def answer(self, key, query, body):
        s3 = self.server
        s3.before(self.command, key)
        if s3.denies(self.command, key):
            return 403, b"<Error><Code>AccessDenied</Code></Error>"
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
            if (data := s3.objects.get(key)) is None:
                return 404, b""
            s3.downloads.append(key)
            return 200, data
        s3.listings.append(prefix := query.get("prefix", ""))
        after = query.get("continuation-token") or query.get("start-after", "")
        keys = [key for key in sorted(s3.objects) if key.startswith(prefix) and key > after]
        found = set()
        if len(keys) > s3.page and "delimiter" not in query:
            del keys[s3.page :]
            found.add(f"<NextContinuationToken>{keys[-1]}</NextContinuationToken>")
        for key in keys:
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                found.add(f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>")
            else:
                found.add(
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(s3.objects.get(key, ''))}</Size>"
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
